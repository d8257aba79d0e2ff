"""`OrdinalFactors()` with no random ratings, under real selection and under known rules."""

import argparse
import contextlib
import io
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import notatrandom as nar
from bench.loaders import ratings as data
from notatrandom.ratings._scores import summarise
from notatrandom.ratings._selection import tilt_basis, tilted

Task = tuple[str, nar.Ratings, pd.DataFrame]


def tasks(folder: Path) -> Iterator[Task]:
    known, others = data.songs(folder)
    yield "songs", nar.Ratings(known), others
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
    tilts = model.tilt_[["rise", "bend"]] @ tilt_basis(len(chosen.scale)).T
    errors = {name: error(task, tilted(rated, row.to_numpy())) for name, row in tilts.iterrows()}
    _, lower, upper = model.unrated_mean_
    interval = {"holds": lower <= hidden["rating"].mean() <= upper, "width": upper - lower}
    return {"off": error(task, rated), **errors, **interval}


def others(task: Task) -> dict[str, float]:
    """The other models of ours, with their defaults."""
    _, chosen, hidden = task
    families = nar.MultinomialMixture, nar.DirichletProcessMixture, nar.ConditionalRBM
    models = (family(random_state=0).fit(chosen) for family in (*families, nar.RatingEnsemble))
    pairs = hidden["user"], hidden["item"]
    return {type(model).__name__: error(task, model.predict_proba(*pairs)) for model in models}


def rivals(task: Task) -> dict[str, float]:
    from myfm import MyFMOrderedProbit

    _, chosen, hidden = task
    train = chosen.to_frame()
    sizes = (pd.concat([train, hidden])[["user", "item"]].max() + 1).tolist()

    def one_hot(pairs: pd.DataFrame) -> sparse.csr_matrix:
        columns = np.column_stack([pairs["user"], sizes[0] + pairs["item"]]).ravel()
        parts = np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)
        return sparse.csr_matrix(parts, (len(pairs), sum(sizes)))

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


def with_random(folder: Path, seeds: range) -> None:
    chosen, random = data.coat(folder)
    errors = nar.estimate_error(lambda users, items: np.full(len(users), 4), chosen)
    print(f"On Coat, 'always 4' has an MSE of {np.mean((random['rating'] - 4) ** 2):.2f}:")
    print(errors)
    for name, chosen, hidden in islice(tasks(folder), 2):
        for size in (0, 30, 300):
            runs = []
            for seed in seeds:
                anchor, rest = data.divide(hidden, size / len(hidden), seed)
                model = nar.OrdinalFactors(random_state=seed)
                model.fit(chosen, random_ratings=anchor if size else None)
                mse = nar.evaluate(model, rest, given="unrated")["mse"]
                runs.append({"MSE": mse, "width": np.ptp(model.unrated_mean_)})
            print(f"{name}, {size} random ratings: {_shown(pd.DataFrame(runs))}", flush=True)


def with_exposures(folder: Path, seeds: range) -> None:
    """The averages of the items with 50 buyers or more."""
    for store, bought in data.stores(folder).items():
        truth = bought.groupby("item")["rating"].mean()[bought["item"].value_counts() >= 50]
        for rule in data.REVIEW_ODDS:
            runs = []
            for seed in seeds:
                written, exposures = data.reviews(bought, rule, seed), bought[["user", "item"]]
                table = nar.item_averages(written, exposures=exposures, random_state=seed)
                table = table.loc[truth.index]
                runs.append(
                    {
                        "raw": (table["observed"] - truth).abs().mean(),
                        "error": (table["average"] - truth).abs().mean(),
                        "holds": truth.between(table["lower"], table["upper"]).mean(),
                        "width": (table["upper"] - table["lower"]).mean(),
                    }
                )
            print(f"{store}, {rule}: {_shown(pd.DataFrame(runs))}", flush=True)


def _shown(runs: pd.DataFrame) -> str:
    return "  ".join(f"{name} {mean:.3f}" for name, mean in runs.mean().items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds songs/, coat/, jester/ and movielens/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--part", choices=["ours", "others", "rivals", "random", "exposures"], default="ours"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    if options.part in ("random", "exposures"):
        report = with_random if options.part == "random" else with_exposures
        return report(options.data, range(options.seeds))
    for task in tasks(options.data):
        if options.part == "ours":
            runs = pd.DataFrame([ours(task, seed) for seed in range(options.seeds)])
            span = f"  (used: {runs['used'].min():.3f} to {runs['used'].max():.3f})"
        else:
            runs, span = pd.DataFrame([(rivals if options.part == "rivals" else others)(task)]), ""
        print(f"{task[0]:16} {_shown(runs)}{span}", flush=True)


if __name__ == "__main__":
    main()
