"""`FactorMixture` beside ppca-rs, `Imputer` beside miceforest, and the gain from two threads."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import notatrandom as nar
from bench.accuracy.tables import by_imputer, by_miceforest
from bench.loaders.tables import NUMERIC, numeric_task
from bench.speed.timing import (
    interleaved_medians,
    peak_bytes,
    seconds,
    seconds_per_callback,
    share_of_ideal_speedup,
)

N_COMPONENTS, N_FACTORS = 8, 5


def our_iteration(rows: np.ndarray, n_threads: int | None = None) -> float:
    """Seconds for one iteration, between callbacks and so without the set-up."""
    model = nar.FactorMixture(
        N_COMPONENTS,
        N_FACTORS,
        noise="isotropic",
        max_iter=7,
        tol=0,
        accelerate=False,
        random_state=0,
        n_jobs=n_threads,
    )
    return seconds_per_callback(lambda callback: model.set_params(callback=callback).fit(rows))


def compare_iterations(name: str, rows: np.ndarray) -> None:
    import ppca_rs

    data = ppca_rs.Dataset(rows)
    peer = ppca_rs.PPCAMix.init(N_COMPONENTS, N_FACTORS, data).iterate(data)
    times = interleaved_medians(
        {"ours": partial(our_iteration, rows), "peer": lambda: seconds(lambda: peer.iterate(data))},
        repeats=3,
    )
    print(
        f"{name}: a PPCA mixture iteration takes {1e3 * times['ours']:.1f} ms,",
        f"{times['peer'] / times['ours']:.0f} times faster than ppca-rs;",
        f"{share_of_ideal_speedup(partial(our_iteration, rows)):.0%} of the ideal on two threads;",
        f"peak {peak_bytes(partial(our_iteration, rows)) / 1e6:.0f} MB",
        flush=True,
    )


def compare_imputers(folder: Path, name: str) -> None:
    table = numeric_task(folder, name)[0]
    peaks: list[int] = []
    ours, peer = (
        seconds(lambda fill=fill: peaks.append(peak_bytes(partial(fill, table, 0))))
        for fill in (by_imputer, by_miceforest)
    )
    print(
        f"{name}: Imputer takes {ours:.1f} s, {peer / ours:.1f} times faster than miceforest;",
        f"peak {peaks[0] / 1e6:.0f} MB against {peaks[1] / 1e6:.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--iterations", nargs="*", choices=NUMERIC, default=["nz", "jester"])
    parser.add_argument(
        "--imputers",
        nargs="*",
        choices=NUMERIC,
        default=["thyroid", "bradypus", "nz"],
        help="miceforest is slow on jester",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.iterations:
        rows = numeric_task(arguments.folder, name)[0].to_numpy()
        compare_iterations(name, np.ascontiguousarray(rows))
    if arguments.imputers:
        import miceforest  # noqa: F401  (so that loading it is not timed)
    for name in arguments.imputers:
        compare_imputers(arguments.folder, name)


if __name__ == "__main__":
    main()
