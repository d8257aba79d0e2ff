"""The regressor's error and its intervals, on test rows as they are and with more values missing.

Run as `python -m bench.accuracy.regression DATA_FOLDER`. `--peer` adds CatBoost.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.regression import NAMES, Split, load


def for_catboost(X: pd.DataFrame, like: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """CatBoost wants a missing category as a level."""
    text = list(like.select_dtypes(exclude="number"))
    return X.fillna(dict.fromkeys(text, "missing")), text


def relative_error(predicted: Any, split: Split) -> float:
    return np.sqrt(np.mean((predicted - split.y_test) ** 2)) / split.y_test.std()


def ours(split: Split, seed: int) -> list[list[float]]:
    """The error, and the coverage and width of 90% intervals, for each form of the test rows."""
    model = nar.MissingDataRegressor(random_state=seed).fit(split.X_train, split.y_train)
    figures = []
    for X in (split.X_test, split.X_degraded):
        lower, upper = model.predict_interval(X).T
        coverage, width = split.y_test.between(lower, upper).mean(), np.mean(upper - lower)
        figures.append(
            [relative_error(model.predict(X), split), coverage, width / split.y_test.std()]
        )
    return figures


def peer(split: Split) -> list[float]:
    from catboost import CatBoostRegressor

    X, text = for_catboost(split.X_train, split.X_train)
    model = CatBoostRegressor(cat_features=text, verbose=0, allow_writing_files=False)
    model.fit(X, split.y_train)
    tests = (for_catboost(rows, X)[0] for rows in (split.X_test, split.X_degraded))
    return [relative_error(model.predict(rows), split) for rows in tests]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    print("| Table | Test rows | RMSE | Over seeds | CatBoost | Coverage, % | Width |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in arguments.tasks:
        split = load(arguments.folder, name)
        runs = np.array([ours(split, seed) for seed in range(arguments.seeds)])
        theirs = [f"{error:.3f}" for error in peer(split)] if arguments.peer else ["", ""]
        for k, rows in enumerate(("as they are", "30% more missing")):
            (error, coverage, width), errors = runs[:, k].mean(axis=0), runs[:, k, 0]
            print(
                f"| {name} | {rows} | {error:.3f} | {errors.min():.3f} to {errors.max():.3f} | "
                f"{theirs[k]} | {100 * coverage:.1f} | {width:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
