"""A Gibbs sweep of the ordinal factor model beside myFM's ordered probit, on all of Jester."""

import argparse
import contextlib
import io
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import (
    interleaved_medians,
    peak_bytes,
    seconds_per_callback,
    share_of_ideal_speedup,
)

N_FACTORS = 8


def sweep_seconds(ratings: nar.Ratings, n_threads: int) -> float:
    model = nar.OrdinalFactors(N_FACTORS, n_sweeps=8, burn_in=7, random_state=0, n_jobs=n_threads)
    return seconds_per_callback(lambda callback: model.set_params(callback=callback).fit(ratings))


def myfm_seconds(frame: pd.DataFrame) -> float:
    """myFM samples on one thread."""
    from myfm import MyFMOrderedProbit

    n_users, n_items = frame["user"].max() + 1, frame["item"].max() + 1
    columns = np.column_stack([frame["user"], n_users + frame["item"]]).ravel()
    one_hot = sparse.csr_matrix((np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)))
    times: list[float] = []

    def tick(*_: object) -> tuple[bool, None]:
        times.append(time.perf_counter())
        return False, None

    with contextlib.redirect_stderr(io.StringIO()):
        MyFMOrderedProbit(rank=N_FACTORS).fit(
            one_hot,
            frame["rating"].to_numpy() - 1,
            n_iter=4,
            n_kept_samples=1,
            group_shapes=[n_users, n_items],
            callback=tick,
        )
    return float(np.median(np.diff(times)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds jester/")
    frame = data.jester_full(parser.parse_args().data)
    ratings = nar.Ratings(frame)
    measures = {"ours": partial(sweep_seconds, ratings, 2), "myFM": partial(myfm_seconds, frame)}
    ours, theirs = interleaved_medians(measures, 3).values()
    print(f"sweep, {N_FACTORS} factors: {1e3 * ours:.1f} ms, {theirs / ours:.1f} times myFM")
    share = share_of_ideal_speedup(partial(sweep_seconds, ratings))
    print(f"two threads: {share:.0%} of the ideal speed-up")
    print(f"peak memory: {peak_bytes(partial(sweep_seconds, ratings, 2)) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
