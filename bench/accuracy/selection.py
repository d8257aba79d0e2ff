"""`OrdinalFactors()` with no random ratings, on real ratings that were hidden by known rules."""

import argparse
import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import notatrandom as nar
from bench.loaders import ratings as data
from notatrandom.ratings._scores import summarise
from notatrandom.ratings._tilt import tilted

Task = tuple[str, nar.Ratings, pd.DataFrame]


def tasks(folder: Path) -> Iterator[Task]:
    chosen, random = data.coat(folder)
    yield "coat, unseen", nar.Ratings(chosen), random[~random["seen"]]
    kept, hidden = data.jester(folder, 0.2)
    yield "jester, MAE", nar.Ratings(kept, users=range(data.JESTER_USERS)), hidden
    for name, (kept, hidden) in data.selections(folder).items():
        yield name, nar.Ratings(kept, users=range(data.SELECTED_USERS)), hidden


def error(task: Task, chances: np.ndarray) -> float:
    name, chosen, hidden = task
    statistic, power = ("median", 1) if name.endswith("MAE") else ("mean", 2)
    guesses = summarise(chances, chosen.scale, statistic)
    return float(np.mean(np.abs(guesses - hidden["rating"]) ** power))


def ours(task: Task, seed: int) -> dict[str, float]:
    """The chain does not depend on `tilt`, so one fit gives every setting's predictions."""
    _, chosen, hidden = task
    model = nar.OrdinalFactors(random_state=seed).fit(chosen)
    rated = model.predict_proba(hidden["user"], hidden["item"], given="rated")
    tilts = {name: estimate.effects for name, estimate in model._tilt.estimates.items()}
    errors = {name: error(task, tilted(rated, effects)) for name, effects in tilts.items()}
    return {"off": error(task, rated), **errors}


def rivals(task: Task) -> dict[str, float]:
    from myfm import MyFMOrderedProbit

    _, chosen, hidden = task

    def one_hot(pairs: pd.DataFrame) -> sparse.csr_matrix:
        columns = np.column_stack([pairs["user"], chosen.n_users + pairs["item"]]).ravel()
        parts = np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)
        return sparse.csr_matrix(parts, (len(pairs), chosen.n_users + chosen.n_items))

    train, sizes = chosen.to_frame(), [chosen.n_users, chosen.n_items]
    with contextlib.redirect_stderr(io.StringIO()):
        myfm = MyFMOrderedProbit(rank=8, random_seed=0)
        myfm.fit(one_hot(train), train["rating"].to_numpy() - 1, n_iter=200, group_shapes=sizes)
    mixture = nar.MultinomialMixture(selection="cpt-v", random_state=0).fit(chosen)
    shares = hidden["rating"].value_counts(normalize=True).sort_index().to_numpy()
    return {
        "best constant": error(task, np.tile(shares, (len(hidden), 1))),
        "myFM": error(task, myfm.predict_proba(one_hot(hidden))),
        "CPT-v": error(task, mixture.predict_proba(hidden["user"], hidden["item"])),
    }


def on_coat(folder: Path, seeds: range) -> None:
    chosen, random = data.coat(folder)
    errors = nar.estimate_error(lambda users, items: np.full(len(users), 4), chosen)
    print(f"\n'Always 4' has an MSE of {np.mean((random['rating'] - 4) ** 2):.2f}:\n{errors}")
    unseen = random[~random["seen"]]
    for size in (0, 10, 30, 100):
        gains = []
        for seed in seeds:
            anchor, rest = data.divide(unseen, size / len(unseen), seed)
            model = nar.OrdinalFactors(random_state=seed)
            alone = nar.evaluate(model.fit(chosen), rest if size else random, given="unrated")[
                "mse"
            ]
            if size:
                model.fit(chosen, random_ratings=anchor)
                alone -= nar.evaluate(model, rest, given="unrated")["mse"]
            gains.append(alone)
        label = f"{size} random ratings lower the MSE by" if size else "The MSE on all pairs is"
        print(f"{label} {np.mean(gains):.4f} ({min(gains):.4f} to {max(gains):.4f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds coat/ and jester/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--part", choices=["ours", "rivals", "coat"], default="ours")
    options = parser.parse_args()
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    if options.part == "coat":
        return on_coat(options.data, range(options.seeds))
    for task in tasks(options.data):
        if options.part == "rivals":
            runs = pd.DataFrame([rivals(task)])
        else:
            runs = pd.DataFrame([ours(task, seed) for seed in range(options.seeds)])
        means = "  ".join(f"{name} {mean:.3f}" for name, mean in runs.mean().items())
        worst = f"  (used, at worst {runs['used'].max():.3f})" if "used" in runs else ""
        print(f"{task[0]:16} {means}{worst}", flush=True)


if __name__ == "__main__":
    main()
