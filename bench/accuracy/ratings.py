"""Score the rating models on Coat, Jester and MovieLens, with default settings."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score, roc_auc_score

import notatrandom as nar
from bench.loaders import ratings as data

ANCHOR_SHARE = 0.05


@dataclass(frozen=True)
class Entry:
    name: str
    model: Any
    anchored: bool = False
    features: bool = False


ENTRIES = [
    Entry("mixture, selection ignored", nar.MultinomialMixture(selection="ignore")),
    Entry("mixture, CPT-v", nar.MultinomialMixture(selection="cpt-v")),
    Entry("mixture, Logit-vd", nar.MultinomialMixture(selection="logit-vd")),
    Entry("DP mixture, selection ignored", nar.DirichletProcessMixture(selection="ignore")),
    Entry("DP mixture, CPT-v", nar.DirichletProcessMixture(selection="cpt-v")),
    Entry("RBM, selection ignored", nar.ConditionalRBM(selection="ignore")),
    Entry("ordinal factors", nar.OrdinalFactors()),
    Entry("mixture, CPT-v+", nar.MultinomialMixture(selection="cpt-v"), anchored=True),
    Entry(
        "mixture, anchored Logit-vd", nar.MultinomialMixture(selection="logit-vd"), anchored=True
    ),
    Entry("DP mixture, CPT-v+", nar.DirichletProcessMixture(selection="cpt-v"), anchored=True),
    Entry("RBM, E-v", nar.ConditionalRBM(selection="e-v"), anchored=True),
    Entry("mixture, anchored", nar.MultinomialMixture(), anchored=True),
    Entry("RBM, anchored", nar.ConditionalRBM(), anchored=True),
    Entry("ordinal factors, tilted", nar.OrdinalFactors(), anchored=True),
    Entry("ordinal factors, tilted, side features", nar.OrdinalFactors(), True, features=True),
    Entry("ensemble", nar.RatingEnsemble(), anchored=True),
]

# A task turns an entry into figures, or into None if the entry does not apply.
Task = Callable[[Entry], dict[str, float] | None]


def errors(model: Any, test: pd.DataFrame, suffix: str = "", **options: str) -> dict[str, float]:
    scores = nar.evaluate(model, test, **options)
    return {f"MAE{suffix}": scores["mae"], f"MSE{suffix}": scores["mse"]}


def ranking(model: Any, test: pd.DataFrame) -> dict[str, float]:
    """AUC over all pairs; NDCG@5 with 0/1 gains, over the users who have a positive."""
    scored = test.assign(score=model.predict(test["user"], test["item"]))
    figures = {}
    for least in (4, 3):
        scored["positive"] = scored["rating"] >= least
        users = (rows for _, rows in scored.groupby("user") if rows["positive"].any())
        figures[f"AUC {least}+"] = roc_auc_score(scored["positive"], scored["score"])
        figures[f"NDCG@5 {least}+"] = np.mean(
            [ndcg_score([rows["positive"]], [rows["score"]], k=5) for rows in users]
        )
    return figures


def coat(folder: Path) -> Task:
    chosen, random = data.coat(folder)
    anchor, rest = data.divide(random, ANCHOR_SHARE)

    def score(entry: Entry) -> dict[str, float]:
        features = data.coat_features(folder) if entry.features else {}
        model = entry.model.fit(
            chosen, random_ratings=anchor if entry.anchored else None, **features
        )
        test = rest if entry.anchored else random
        figures = errors(model, test) | errors(model, test[~test["seen"]], " unseen")
        return figures | (ranking(model, test) if isinstance(model, nar.OrdinalFactors) else {})

    return score


def jester(folder: Path, strength: float = 0.2) -> Task:
    kept, hidden = data.jester(folder, strength)
    chosen = nar.Ratings(kept, users=range(data.JESTER_USERS))
    anchor, rest = data.divide(hidden, ANCHOR_SHARE)

    def score(entry: Entry) -> dict[str, float] | None:
        if entry.features or not (strength or entry in ENTRIES[:2]):
            return None
        model = entry.model.fit(chosen, random_ratings=anchor if entry.anchored else None)
        figures = errors(model, rest if entry.anchored else hidden)
        if np.ndim(mu := getattr(model, "response_probabilities_", 0)) == 1:
            figures["largest error of mu"] = np.abs(mu - data.jester_response(strength)).max()
        return figures

    return score


def held_out(train: pd.DataFrame, test: pd.DataFrame) -> Task:
    def score(entry: Entry) -> dict[str, float] | None:
        if entry.anchored or entry.model.selection not in ("ignore", "auto"):
            return None
        return errors(entry.model.fit(train), test, given="rated")

    return score


TASKS: dict[str, Callable[[Path], Task]] = {
    "coat": coat,
    "jester": jester,
    "jester-mcar": lambda folder: jester(folder, 0.0),
    "movielens": lambda folder: held_out(*data.movielens(folder)),
    "jester-full": lambda folder: held_out(*data.divide(data.jester_full(folder), 0.01)[::-1]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds coat/, jester/ and movielens/")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--models", nargs="+", default=[""], help="words in the models' names")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    for name in arguments.tasks:
        score, rows = TASKS[name](arguments.data), {}
        for entry in ENTRIES:
            if any(word in entry.name for word in arguments.models):
                runs = []
                for seed in range(arguments.seeds):
                    entry.model.set_params(random_state=seed)
                    runs.append(score(entry))
                if runs[0]:
                    rows[entry.name] = pd.DataFrame(runs).mean()
        print(f"\n{name}: the mean of {arguments.seeds} seeds")
        print(pd.DataFrame(rows).T.to_string(float_format="{:.4f}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
