"""`OrdinalFactors` beside SMURFF's Gaussian sampler, with 16 factors and two threads each."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import interleaved_medians, peak_bytes, seconds

N_FACTORS, N_THREADS = 16, 2


def model(**settings: object) -> nar.OrdinalFactors:
    return nar.OrdinalFactors(N_FACTORS, random_state=0, n_jobs=N_THREADS).set_params(**settings)


def sweep_seconds(ratings: nar.Ratings) -> float:
    """The mean over twenty sweeps, with their move of the cut points."""
    times: list[float] = []
    timed = model(tilt="off", n_sweeps=40, burn_in=39)
    timed.set_params(callback=lambda n, _: times.append(time.perf_counter()) or n == 33)
    timed.fit(ratings)
    return (times[-1] - times[-21]) / 20


def smurff_seconds(frame: pd.DataFrame) -> float:
    import smurff

    centred = frame["rating"] - frame["rating"].mean()
    session = smurff.TrainSession(
        priors=["normal", "normal"], num_latent=N_FACTORS, num_threads=N_THREADS, verbose=0
    )
    matrix = sparse.coo_matrix((centred, (frame["user"], frame["item"])))
    session.addTrainAndTest(matrix, None, smurff.AdaptiveNoise(1.0, 10))
    session.init()
    session.step()
    return float(np.mean([seconds(session.step) for _ in range(2)]))


def beside_smurff(name: str, frame: pd.DataFrame, repeats: int) -> None:
    ratings, whole = nar.Ratings(frame), model()
    times = interleaved_medians(
        {
            "SMURFF": partial(smurff_seconds, frame),
            "sweep": partial(sweep_seconds, ratings),
            "fit": partial(seconds, partial(whole.fit, frame)),
            "untilted": partial(seconds, partial(model(tilt="off").fit, frame)),
        },
        repeats,
    )
    print(
        f"{name}: a sweep takes {1e3 * times['sweep']:.0f} ms,"
        f" {times['SMURFF'] / times['sweep']:.1f} times as fast as SMURFF's."
        f" A fit of {whole.n_sweeps_} sweeps takes {times['fit']:.1f} s,"
        f" or {times['fit'] / times['SMURFF']:.1f} of SMURFF's sweeps, and"
        f" {times['fit'] / times['untilted']:.2f} times as long as with no tilt.",
        flush=True,
    )


def measured(work: partial) -> tuple[float, int]:
    start = time.perf_counter()
    peak = peak_bytes(work)
    return time.perf_counter() - start, peak


def at_scale() -> None:
    for n_users in (100_000, 1_000_000):
        frame, fitted = data.synthetic(n_users, 10_000, 100), model()
        taken, peak = measured(partial(fitted.fit, frame))
        print(
            f"{len(frame):,} ratings: {fitted.n_sweeps_} sweeps, {taken:.0f} s, "
            f"{1e6 * taken / len(frame):.2f} microseconds each, {peak / 1e9:.2f} GB",
            flush=True,
        )


def averages_of_a_long_tail() -> None:
    rng = np.random.default_rng(0)
    frame = data.synthetic(20_000, 45_000, 10)
    frame["rating"] = frame["rating"] - rng.integers(2, size=len(frame)) / 2
    fit = measured(partial(model().fit, frame))
    averages = measured(partial(nar.item_averages, frame, n_jobs=N_THREADS))
    print(
        f"item_averages of {frame['item'].nunique():,} items: {averages[0]:.1f} s and "
        f"{averages[1] / 1e6:.0f} MB, or {averages[0] / fit[0]:.2f} and {averages[1] / fit[1]:.2f} "
        "times a fit's"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds jester/")
    parts = ["jester", "10M", "averages"]
    parser.add_argument("--parts", nargs="+", choices=[*parts, "100M"], default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if "jester" in options.parts:
        beside_smurff("Jester", data.jester_full(options.data), options.repeats)
    if "10M" in options.parts:
        beside_smurff("10M", data.synthetic(100_000, 10_000, 100), options.repeats)
    if "averages" in options.parts:
        averages_of_a_long_tail()
    if "100M" in options.parts:
        at_scale()


if __name__ == "__main__":
    main()
