"""The Dirichlet process samplers beside an iteration of SciPy's EM, on all of Jester."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.ratings import jester_full
from bench.speed.scipy_em import SciPyEM
from bench.speed.timing import interleaved_medians, peak_bytes, seconds, share_of_ideal_speedup
from notatrandom._base.native import core
from notatrandom._stats.multinomial.margins import Margins

SETTLING_SWEEPS = 30


def settled_chains(ratings: nar.Ratings, selection: str, n_chains: int) -> list[Any]:
    """The chains of a default model, so that single sweeps can be timed between other work."""
    model = nar.DirichletProcessMixture(n_chains=n_chains, random_state=0)
    model.selection_, model.anchored_ = selection, False
    margins = Margins.of(ratings._cells)
    chains = model._start_chains(ratings._cells, margins, model._prior(margins))
    for _ in range(SETTLING_SWEEPS):
        core().dirichlet.sweep(chains, 2)
    return chains


def sweep_seconds(chains: list[Any], n_threads: int) -> float:
    return seconds(lambda: core().dirichlet.sweep(chains, n_threads))


def report_sweeps(frame: pd.DataFrame, ratings: nar.Ratings, selection: str) -> None:
    chains = settled_chains(ratings, selection, 2)
    n_clusters = len(chains[0].leans())
    scipy_em = SciPyEM(frame, n_clusters)
    times = interleaved_medians(
        {
            "sweep": partial(sweep_seconds, chains[:1], 1),
            "scipy": partial(seconds, scipy_em.iterate),
        },
        repeats=5,
    )
    print(
        f"{selection}: a sweep over {n_clusters} clusters on one thread takes "
        f"{1e3 * times['sweep']:.0f} ms, {times['sweep'] / times['scipy']:.2f} of SciPy's iteration"
    )
    for n_chains in (2,) if selection == "ignore" else (2, 1):
        share = share_of_ideal_speedup(partial(sweep_seconds, chains[:n_chains]))
        print(f"  two threads, {n_chains} chain(s): {share:.0%} of the control's speed-up")


def report_fit(frame: pd.DataFrame, ratings: nar.Ratings) -> None:
    model = nar.DirichletProcessMixture(selection="cpt-v", random_state=0)
    start = time.perf_counter()
    peak = peak_bytes(lambda: model.fit(ratings))
    print(f"a default CPT-v fit: {time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB")
    history = frame.head(20).assign(user=-1)
    waits = [seconds(lambda: model.recommend(-1, by="rating", history=history)) for _ in range(21)]
    print(f"top 10 for a new user with 20 ratings: {1e3 * np.median(waits):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    frame = jester_full(parser.parse_args().data)
    ratings = nar.Ratings(frame)
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    for selection in ("ignore", "cpt-v"):
        report_sweeps(frame, ratings, selection)
    report_fit(frame, ratings)


if __name__ == "__main__":
    main()
