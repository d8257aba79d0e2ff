"""`ResponseModel` against implicit's ALS with 64 factors: the fit, and top-10 lists."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import Work, interleaved_medians, peak_bytes, seconds

N_THREADS = 2


def report(task: str, peer: Work, ours: Work, repeats: int) -> None:
    calls = {"peer": partial(seconds, peer), "ours": partial(seconds, ours)}
    theirs, own = interleaved_medians(calls, repeats).values()
    print(f"  {task}: {own:.3g} s, implicit {theirs:.3g} s, ratio {own / theirs:.2f}", flush=True)


def race(name: str, frame: pd.DataFrame, repeats: int) -> None:
    """Each side starts from its own sparse form of the clicks."""
    clicks = nar.Ratings(frame)
    users, items = (np.unique(frame[axis], return_inverse=True)[1] for axis in ("user", "item"))
    matrix = sparse.csr_matrix((np.ones(len(frame), np.float32), (users, items)))
    model = nar.ResponseModel(random_state=0, n_jobs=N_THREADS)
    fit = partial(model.fit, clicks)
    print(f"{name}: the fit takes {peak_bytes(fit) / 1e6:.0f} MB")

    def fit_peer() -> None:
        peer.user_factors = peer.item_factors = None
        peer.fit(matrix, show_progress=False)

    with threadpool_limits(1, "blas"):  # as implicit asks: its own threads do the work
        peer = AlternatingLeastSquares(64, num_threads=N_THREADS, random_state=0)
        report("fit", fit_peer, fit, repeats)
    everyone = np.arange(clicks.n_users)
    report("top 10 for all", partial(peer.recommend, everyone, matrix), model.recommend, repeats)
    one = partial(peer.recommend, 0, matrix[0]), partial(model.recommend, clicks.users[0])
    report("top 10 for one", *one, 101)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    race("MovieLens", data.movielens(folder)[0], 3)
    race("Jester", data.jester_full(folder), 1)
    race("10 million clicks", data.synthetic(100_000, 10_000, 100), 1)


if __name__ == "__main__":
    main()
