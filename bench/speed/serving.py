"""Fits and top-10 lists against implicit's ALS with 64 factors; `compact` and `update`."""

import argparse
import copy
import statistics
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import Work, peak_bytes, seconds

N_THREADS = 2
FIXED = {"random_state": 0, "n_jobs": N_THREADS}


def milliseconds(work: Work, repeats: int) -> float:
    return 1e3 * statistics.median(seconds(work) for _ in range(repeats))


def report(task: str, ours: Work, peer: Work, repeats: int) -> None:
    """implicit is timed with one BLAS thread, as it advises, and with two. The faster counts."""
    # Not interleaved: the threads of BLAS spin for a while, and would slow whoever came next.
    own, theirs = milliseconds(ours, repeats), np.inf
    for n_threads in (1, N_THREADS):
        with threadpool_limits(n_threads, "blas"):
            theirs = min(theirs, milliseconds(peer, repeats))
    print(f"  {task}: {own:.3g} ms, implicit {theirs:.3g} ms, ratio {own / theirs:.2f}", flush=True)


def race(name: str, model: nar.OrdinalFactors | nar.ResponseModel, train: pd.DataFrame) -> None:
    """Each side starts from its own sparse form of the data."""
    ratings = nar.Ratings(train if "rating" in train else train.assign(rating=1))
    users, items = (np.unique(train[axis], return_inverse=True)[1] for axis in ("user", "item"))
    matrix = sparse.csr_matrix((np.ones(len(train), np.float32), (users, items)))
    times: list[float] = []
    size = peak_bytes(lambda: times.append(seconds(lambda: model.fit(ratings))))
    times.append(seconds(lambda: model.recommend(model.users_[0])))
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(64, num_threads=N_THREADS, random_state=0)
        times.append(seconds(lambda: peer.fit(matrix, show_progress=False)))
    line = "{}: fit {:.2f} s, first list {:.2f} s, implicit's fit {:.2f} s; {:.0f} MB"
    print(line.format(name, *times, size / 1e6))
    everyone = np.arange(matrix.shape[0])
    repeats = 9 if len(everyone) < 1000 else 3 if len(everyone) < 50_000 else 1
    report("all users", model.recommend, partial(peer.recommend, everyone, matrix), repeats)
    typical = int(np.argsort(np.diff(matrix.indptr))[len(everyone) // 2])
    user, one = model.users_[typical], partial(peer.recommend, typical, matrix[typical])
    report("one user", partial(model.recommend, user), one, 301)
    visitor = train[train["user"] == user].assign(user=-1)
    refolded = partial(one, recalculate_user=True)
    report("one new user", partial(model.recommend, -1, history=visitor), refolded, 101)


def mse(model: nar.OrdinalFactors, test: pd.DataFrame) -> float:
    predicted = model.predict(test["user"], test["item"], given="rated")
    return float(np.mean((predicted - test["rating"]) ** 2))


def lists(folder: Path) -> None:
    films = data.movielens_with_times(folder)
    race("MovieLens", nar.OrdinalFactors(**FIXED), films.drop(columns="time"))
    race("MovieLens with times", nar.OrdinalFactors(**FIXED), films)
    race("MovieLens as clicks", nar.ResponseModel(**FIXED), films[["user", "item"]])
    race("Beauty", nar.ResponseModel(**FIXED), data.beauty(folder))


def large(folder: Path) -> None:
    clicks = data.synthetic(100_000, 10_000, 100)[["user", "item"]]
    race("10 million clicks", nar.ResponseModel(**FIXED), clicks)


def others(folder: Path) -> None:
    """Few iterations, but as many kept samples as a default fit has."""
    train = nar.Ratings(data.synthetic(1000, 10_000, 100), items=range(10_000))
    visitor = pd.DataFrame({"user": -1, "item": np.arange(20) * 7, "rating": np.arange(20) % 5 + 1})
    for model in (
        nar.MultinomialMixture(16, selection="cpt-v", max_iter=10, **FIXED),
        nar.DirichletProcessMixture(selection="ignore", n_sweeps=100, **FIXED),
        nar.ConditionalRBM(selection="ignore", max_iter=3, **FIXED),
    ):
        call = partial(model.fit(train).recommend, -1, history=visitor)
        times = {by: round(milliseconds(partial(call, by=by), 31), 1) for by in ("liked", "rating")}
        print(f"{type(model).__name__}, a new user's list in ms: {times}", flush=True)


def update(folder: Path) -> None:
    """With the newest twentieth of the training ratings."""
    test, train = data.divide(data.movielens_with_times(folder), 0.1)
    cutoff = train["time"].quantile(0.95)
    news = train[train["time"] > cutoff]
    old, refitted = (nar.OrdinalFactors(**FIXED) for _ in range(2))
    old.fit(train.drop(news.index))
    refit = seconds(lambda: refitted.fit(train))
    quick = milliseconds(lambda: copy.copy(old).update(news), 5)
    print(f"update: {quick:.0f} ms, and a refit {refit:.2f} s")
    models = {"stale": old, "updated": copy.copy(old).update(news), "refitted": refitted}
    for rows in (test, test[test["time"] > cutoff]):
        errors = ", ".join(f"{key} {mse(model, rows):.4f}" for key, model in models.items())
        print(f"MSE on {len(rows):,} test ratings: {errors}")
    with tempfile.TemporaryDirectory() as scratch:
        for name, model in (("whole", refitted), ("compact", refitted.compact())):
            model.save(path := Path(scratch, "model.nar"))
            print(
                f"{name}: {path.stat().st_size / 1e6:.1f} MB, MSE {mse(nar.load(path), test):.4f}"
            )


def main() -> None:
    parts = {part.__name__: part for part in (lists, large, others, update)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.only:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
