"""Ordinal factors and CPT-v on two one-thread Dask workers beside fits in memory."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.ratings import divide, synthetic
from bench.speed.timing import interleaved_medians

N_ITEMS = 18_000
RATINGS_PER_USER = 208
RATINGS_PER_FILE = 2_500_000


def peak_resident_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def compare(n_ratings: int, repeats: int, kinds: list[str], folder: Path, client: Any) -> None:
    import dask.dataframe as dd

    # Repeated pairs are dropped, so a few more are drawn.
    frame = synthetic(n_ratings // RATINGS_PER_USER, N_ITEMS, round(1.06 * RATINGS_PER_USER))
    test = divide(frame[frame["user"] < 20_000], 0.02)[0]
    frame = frame.drop(test.index)
    history = frame[frame["user"] < 20_000]
    n_files = max(2, len(frame) // RATINGS_PER_FILE)
    for i in range(n_files):  # every user is spread over all the files
        frame[i::n_files].to_parquet(folder / f"part.{i}.parquet", index=False)
    random = frame.sample(2000, random_state=0).assign(item=np.arange(2000))
    client.run(nar.build_info)  # imports the package before the clock starts

    start = time.perf_counter()
    remote = nar.DaskRatings(dd.read_parquet(folder))
    shuffle = time.perf_counter() - start
    local = nar.Ratings(frame)
    del frame
    print(f"{remote}: reading {n_files} files and the shuffle take {shuffle:.1f} s", flush=True)
    if "ordinal" in kinds:
        compare_ordinal(remote, local, test, history)
    if "mixture" in kinds:
        compare_mixture(remote, local, random, repeats)
    peak = max(client.run(peak_resident_bytes).values())
    print(f"a worker's peak memory is {peak / 1e9:.2f} GB")


def compare_ordinal(
    remote: nar.DaskRatings, local: nar.Ratings, test: pd.DataFrame, history: pd.DataFrame
) -> None:
    def sweep_and_error(train: Any, n_jobs: int, **options: Any) -> tuple[float, float]:
        """The mean time of the last twenty sweeps, with their averaging."""
        times: list[float] = []
        model = nar.OrdinalFactors(n_sweeps=41, burn_in=20, random_state=0, n_jobs=n_jobs)
        model.set_params(callback=lambda *_: times.append(time.perf_counter())).fit(train)
        error = nar.evaluate(model, test, given="rated", **options)["mse"]
        return (times[-1] - times[-21]) / 20, error

    there = sweep_and_error(remote, 1, history=history, history_complete=True)
    here = sweep_and_error(local, 2)
    print(
        f"  a sweep takes {there[0]:.2f} s on Dask and {here[0]:.2f} s in memory: "
        f"{there[0] / here[0]:.2f} times. The MSEs are {there[1]:.4f} and {here[1]:.4f}",
        flush=True,
    )


def compare_mixture(
    remote: nar.DaskRatings, local: nar.Ratings, random: pd.DataFrame, repeats: int
) -> None:
    models = {}

    def iteration_seconds(train: Any, n_jobs: int) -> float:
        """The mean time between callbacks: two cycles of the accelerated EM."""
        times: list[float] = []
        model = nar.MultinomialMixture(16, max_iter=10, tol=0, random_state=0, n_jobs=n_jobs)
        model.set_params(callback=lambda *_: times.append(time.perf_counter()))
        models[train is remote] = model.fit(train, random_ratings=random)
        return (times[-1] - times[-7]) / 6

    times = interleaved_medians(
        {"dask": lambda: iteration_seconds(remote, 1), "here": lambda: iteration_seconds(local, 2)},
        repeats,
    )
    print(
        f"  an iteration takes {1e3 * times['dask']:.0f} ms on Dask and {1e3 * times['here']:.0f} "
        f"ms in memory: {times['dask'] / times['here']:.2f} times"
    )
    objectives = models[True].objective_trace_ / models[False].objective_trace_
    print(
        f"  the objectives differ by {np.abs(objectives - 1).max():.0e} of their size, and the "
        f"profiles by at most {np.abs(models[True].profiles_ - models[False].profiles_).max():.0e}"
    )


def main() -> None:
    from distributed import Client

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="not used: the ratings are synthetic")
    parser.add_argument("--millions", type=float, default=10, help="the number of ratings")
    parser.add_argument("--repeats", type=int, default=3, help="the number of fits of the mixture")
    parser.add_argument("--scratch", type=Path, help="where to keep the Parquet files meanwhile")
    kinds = ["ordinal", "mixture"]
    parser.add_argument("--models", nargs="+", choices=kinds, default=kinds)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=options.scratch) as folder,
        Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as client,
    ):
        compare(
            round(1e6 * options.millions), options.repeats, options.models, Path(folder), client
        )


if __name__ == "__main__":
    main()
