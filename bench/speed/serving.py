"""Top-10 lists against implicit's ALS with 64 factors, `compact`, `update` and new items."""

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
from threadpoolctl import ThreadpoolController

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import Work, interleaved_medians, seconds

N_THREADS = 2
BLAS = ThreadpoolController().select(user_api="blas")


def report(name: str, peer: Work, ours: dict[str, Work], repeats: int) -> None:
    """implicit is timed with one BLAS thread, as it advises, and with more. The faster counts."""

    def time_peer(n_threads: int) -> float:
        with BLAS.limit(limits=n_threads):
            return seconds(peer)

    measures = {key: partial(seconds, call) for key, call in ours.items()}
    peers = {f"implicit {n}": partial(time_peer, n) for n in (1, N_THREADS)}
    # Not interleaved: the threads of BLAS spin for a while, and would slow whoever came next.
    times = {}
    for key, measure in (measures | peers).items():
        times[key] = statistics.median(measure() for _ in range(repeats))
    times["implicit"] = min(times[key] for key in peers)
    ratios = ", ".join(
        f"{key} {1e3 * times[key]:.2f} ms ({times[key] / times['implicit']:.2f} x)" for key in ours
    )
    print(f"{name}: implicit {1e3 * times['implicit']:.2f} ms, {ratios}", flush=True)


def lists(name: str, train: pd.DataFrame, model: nar.OrdinalFactors, repeats: int) -> None:
    users, items = (np.unique(train[axis], return_inverse=True)[1] for axis in ("user", "item"))
    matrix = sparse.csr_matrix((np.ones(len(train), np.float32), (users, items)))
    with BLAS.limit(limits=1):
        peer = AlternatingLeastSquares(64, iterations=2, num_threads=N_THREADS, random_state=0)
        peer.fit(matrix, show_progress=False)

    def ours(*arguments: object, **options: object) -> dict[str, Work]:
        recommend = partial(model.recommend, *arguments, **options)
        return {by: partial(recommend, by=by) for by in ("rating", "liked")}

    print(f"{name}, the first list: {seconds(lambda: model.recommend(model.users_[0])):.2f} s")
    everyone = np.arange(matrix.shape[0])
    report(f"{name}, all users", lambda: peer.recommend(everyone, matrix), ours(), repeats)
    typical = int(np.argsort(np.diff(matrix.indptr))[len(everyone) // 2])
    row, user = matrix[typical], model.users_[typical]
    one_call = partial(peer.recommend, typical, row)
    report(f"{name}, one known user", one_call, ours(user), 101)
    history = train[train["user"] == user].assign(user=-1)
    report(f"{name}, one new user", one_call, ours(-1, history=history), 101)


def many_levels(train: pd.DataFrame, model: nar.OrdinalFactors) -> None:
    jitter = np.random.default_rng(0).integers(-9, 1, len(train))
    fine = nar.Ratings(train.assign(rating=20 * train["rating"] + jitter), scale=range(101))
    other = nar.OrdinalFactors(n_sweeps=50, random_state=0, n_jobs=N_THREADS).fit(fine)
    times = interleaved_medians(
        {x: partial(seconds, partial(x.recommend, by="rating")) for x in (model, other)}
    )
    print(f"101 levels against 10, all users by rating: {times[other] / times[model]:.2f} x")


def mse(model: nar.OrdinalFactors, test: pd.DataFrame) -> float:
    predicted = model.predict(test["user"], test["item"], given="rated")
    return float(np.mean((predicted - test["rating"]) ** 2))


def size(model: nar.OrdinalFactors, test: pd.DataFrame) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.compact().save(path := Path(folder, "model.nar"))
        loss = mse(nar.load(path), test) - mse(model, test)
        print(f"compact: {path.stat().st_size / 1e6:.1f} MB, MSE {loss:+.4f}")


def update(train: pd.DataFrame, test: pd.DataFrame, times: pd.Series) -> None:
    cutoff = times[train.index].quantile(0.95)
    is_late = times[train.index] > cutoff
    old, refitted = (nar.OrdinalFactors(random_state=0, n_jobs=N_THREADS) for _ in range(2))
    old.fit(train[~is_late])
    refit = seconds(lambda: refitted.fit(train))
    quick = np.median([seconds(partial(copy.copy(old).update, train[is_late])) for _ in range(5)])
    print(f"update: {quick:.3f} s, {quick / refit:.3f} of a refit's {refit:.2f} s")
    models = {"stale": old, "updated": copy.copy(old).update(train[is_late]), "refitted": refitted}
    for name, rows in {"all": test, "late": test[times[test.index] > cutoff]}.items():
        errors = ", ".join(f"{key} {mse(model, rows):.4f}" for key, model in models.items())
        print(f"MSE on {name} test ratings: {errors}")


def new_items(folder: Path) -> None:
    """A tenth of the films are left out of the fit, and are known by their genres and year."""
    ratings = pd.concat(data.movielens(folder))
    films = pd.read_csv(folder / "movielens/movies.csv", index_col=0)
    year = films["title"].str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    features = films["genres"].str.get_dummies("|").assign(year=year)
    items = np.unique(ratings["item"])
    hidden = np.random.default_rng(0).choice(items, len(items) // 10, replace=False)
    train, test = (ratings[ratings["item"].isin(hidden) == side] for side in (False, True))
    means = test["user"].map(train.groupby("user")["rating"].mean())
    print(f"new films, each user's mean: MSE {np.mean((means - test['rating']) ** 2):.3f}")
    for name, given in (("no features", None), ("genres and year", features)):
        model = nar.OrdinalFactors(random_state=0, n_jobs=N_THREADS).fit(train, item_features=given)
        print(f"new films, {name}: MSE {mse(model, test):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["movielens", "update", "new-items", "synthetic"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    model = nar.OrdinalFactors(random_state=0, n_jobs=N_THREADS)
    train, test = data.movielens(arguments.data)
    if arguments.only in (None, "movielens"):
        lists("MovieLens", train, model.fit(train), repeats=9)
        many_levels(train, model)
        size(model, test)
        times = pd.read_csv(arguments.data / "movielens/ratings.csv")["timestamp"]
        lists("MovieLens with times", train, model.fit(train.assign(time=times)), repeats=9)
    if arguments.only in (None, "update"):
        update(train, test, pd.read_csv(arguments.data / "movielens/ratings.csv")["timestamp"])
    if arguments.only in (None, "new-items"):
        new_items(arguments.data)
    if arguments.only in (None, "synthetic"):
        train = data.synthetic(100_000, 10_000, 100)
        news, train = data.divide(train, 0.01)
        fit = seconds(lambda: model.fit(train))
        lists("10 million ratings", train, model, repeats=3)
        quick = seconds(lambda: model.update(news))
        print(
            f"update with {len(news):,} ratings: {quick:.2f} s, {quick / fit:.2f} of the fit's time"
        )


if __name__ == "__main__":
    main()
