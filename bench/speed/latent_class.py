"""One EM iteration of LatentClass beside StepMix's, on Jester's 24,983 x 100 table in five bins.

python -m bench.speed.latent_class DATA_FOLDER
"""

import argparse
import statistics
import warnings
from pathlib import Path

import numpy as np

import notatrandom as nar
from bench.loaders.ratings import jester_full
from bench.speed.timing import (
    peak_bytes,
    seconds,
    seconds_per_callback,
    seconds_per_step,
    share_of_ideal_speedup,
)

N_CLASSES = 10


def jester_table(folder: Path) -> np.ndarray:
    """Coded from 0, as StepMix requires."""
    return (
        jester_full(folder).pivot(index="user", columns="item", values="rating").to_numpy(float) - 1
    )


def our_iteration(table: np.ndarray, n_jobs: int | None = None) -> float:
    """The mean time between passes, with the extrapolation that is on by default."""
    model = nar.LatentClass(N_CLASSES, max_iter=61, tol=0, n_init=1, random_state=0, n_jobs=n_jobs)
    return seconds_per_callback(lambda callback: model.set_params(callback=callback).fit(table))


def stepmix_iteration(table: np.ndarray) -> float:
    from stepmix import StepMix

    def fit(n_iterations: int) -> None:
        model = StepMix(
            N_CLASSES,
            measurement="categorical_nan",
            max_iter=n_iterations,
            abs_tol=0,
            random_state=0,
            progress_bar=0,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it has not converged
            model.fit(table)

    fit(1)
    return seconds_per_step(fit, 1, 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    table = jester_table(parser.parse_args().data_folder)

    ours = statistics.median(our_iteration(table) for _ in range(3))
    theirs = stepmix_iteration(table)
    print(f"LatentClass, K = {N_CLASSES}: {1e3 * ours:.1f} ms an iteration")
    print(f"StepMix: {1e3 * theirs:.0f} ms, {theirs / ours:.0f} times as long")
    share = share_of_ideal_speedup(lambda n_jobs: our_iteration(table, n_jobs))
    print(f"Two threads: {share:.0%} of a perfectly parallel control's speed-up")

    model = nar.LatentClass(N_CLASSES, n_init=1, random_state=0)
    elapsed = seconds(lambda: model.fit(table))
    print(f"One start to convergence: {model.n_iter_} passes, {elapsed:.1f} s")
    peak = peak_bytes(lambda: our_iteration(table))
    print(
        f"Peak memory of a fit: {peak / 1e6:.0f} MB, beside a table of {table.nbytes / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
