"""The four classification tables of Marlin (2008), and two with missing values only at prediction.

Run as `python -m bench.accuracy.classification DATA_FOLDER`. LightGBM is included if installed.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine

import notatrandom as nar
from bench.loaders import classification as loaders

_LEARNERS = {"LR": "logistic", "NN": "neural", "gKLR": "kernel"}


class Task(NamedTuple):
    load: Callable[[Path], list[loaders.Split]]
    protocol: str
    published: dict[str, tuple[float, float]]  # log loss, and error in percent


_THYROID = "The thesis's protocol is inferred from its tables: five assays and the given split."
_LATER = "Not in the thesis: complete training rows, and 30% of the test cells removed."

TASKS = {
    "hepatitis": Task(
        loaders.hepatitis,
        "The folds are ours (ten, three times over), so the published figures are only context.",
        {
            "LR Zero": (0.4012, 20.67),
            "LR Mean": (0.4064, 18.00),
            "LR MixFA": (0.3517, 13.33),
            "LR Reduced": (0.4443, 19.33),
            "LR Augmented": (0.5812, 19.33),
            "LDA-FA Dis": (0.4312, 20.00),
        },
    ),
    "allhypo": Task(
        partial(loaders.thyroid, name="allhypo"),
        _THYROID,
        {
            "LR Zero": (0.1284, 3.62),
            "LR Mean": (0.1274, 3.43),
            "LR MixFA": (0.1273, 3.88),
            "LR Reduced": (0.1281, 3.53),
            "LR Augmented": (0.1246, 3.49),
            "NN Mean": (0.0630, 2.51),
            "NN MixFA": (0.0673, 2.72),
            "NN Reduced": (0.0650, 2.55),
            "NN Augmented": (0.0612, 2.57),
            "LDA-FA Dis": (0.1246, 3.55),
        },
    ),
    "sick": Task(
        partial(loaders.thyroid, name="sick"),
        _THYROID,
        {
            "LR Zero": (0.2123, 6.75),
            "LR Mean": (0.1112, 5.25),
            "LR MixFA": (0.1270, 6.21),
            "LR Reduced": (0.1263, 5.35),
            "LR Augmented": (0.1166, 5.35),
            "NN Mean": (0.1892, 6.42),
            "NN MixFA": (0.1118, 5.03),
            "NN Reduced": (0.1069, 3.81),
            "NN Augmented": (0.1065, 4.95),
            "LDA-FA Dis": (0.1092, 5.16),
        },
    ),
    "mnist": Task(
        loaders.mnist,
        "The digits and their windows are ours, so the published figures are only context.",
        {
            "LR Zero": (0.6350, 19.75),
            "LR Mean": (0.6150, 19.15),
            "LR Reduced": (0.7182, 22.62),
            "LR Augmented": (0.6160, 19.35),
            "LDA-FA Dis": (0.6355, 19.95),
            "NN Mean": (0.6235, 18.34),
            "NN Reduced": (0.6944, 21.51),
            "NN Augmented": (0.5925, 17.76),
            "gKLR Mean": (0.4147, 13.02),
            "gKLR Reduced": (0.5694, 18.32),
            "gKLR Augmented": (0.3896, 12.34),
        },
    ),
    "cancer": Task(lambda _: loaders.missing_only_at_prediction(load_breast_cancer), _LATER, {}),
    "wine": Task(lambda _: loaders.missing_only_at_prediction(load_wine), _LATER, {}),
}


def make_model(method: str) -> Any:
    """A model for one of the thesis's names, for "Default" or for "LightGBM"."""
    if method == "LightGBM":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(random_state=0, verbose=-1)
    if method == "Default":
        return nar.MissingDataClassifier(random_state=0)
    if method == "LDA-FA Dis":
        return nar.FactorDiscriminant(random_state=0)
    learner, strategy = method.split()
    strategy = "multiple" if strategy == "MixFA" else strategy.lower()
    return nar.MissingDataClassifier(_LEARNERS[learner], strategy, random_state=0)


def measure(method: str, splits: list[loaders.Split]) -> tuple[float, float, float]:
    """Log loss and error in percent over all test rows, and the processor seconds of one fit."""
    probabilities, mistakes, seconds = [], [], 0.0
    for split in splits:
        start = time.process_time()
        model = make_model(method).fit(split.X_train, split.y_train)
        seconds += time.process_time() - start
        proba = model.predict_proba(split.X_test)
        probabilities += list((proba * (model.classes_ == split.y_test[:, None])).sum(axis=1))
        mistakes += list(model.classes_[proba.argmax(axis=1)] != split.y_test)
    loss = -np.log(np.maximum(probabilities, 1e-15)).mean()
    return loss, 100 * np.mean(mistakes), seconds / len(splits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", help="only the rows that begin with these words")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # from LightGBM
    for name in arguments.tasks:
        task = TASKS[name]
        splits = task.load(arguments.folder)
        print(f"\n## {name}\n\n{task.protocol}\n")
        print("| Method | Log loss | Error, % | Published loss | Published error | CPU seconds |")
        print("| --- | --- | --- | --- | --- | --- |")
        for method in ["Default", *["LightGBM"] * bool(find_spec("lightgbm")), *task.published]:
            if method.startswith(tuple(arguments.methods or [""])):
                loss, error, seconds = measure(method, splits)
                then = task.published.get(method)
                published = f"{then[0]:.3f} | {then[1]:.1f}" if then else "|"
                row = f"| {method} | {loss:.3f} | {error:.1f} | {published} | {seconds:.1f} |"
                print(row, flush=True)


if __name__ == "__main__":
    main()
