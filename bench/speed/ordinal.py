"""`OrdinalFactors` beside LIBMF, implicit's ALS and SMURFF's Gaussian sampler, on two threads."""

import argparse
import itertools
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import interleaved_medians, peak_bytes, seconds
from bench.speed.wide import sparse_reviews

N_FACTORS, N_THREADS = 16, 2


def model(**settings: object) -> nar.OrdinalFactors:
    return nar.OrdinalFactors(N_FACTORS, random_state=0, n_jobs=N_THREADS).set_params(**settings)


def sweep_seconds(ratings: nar.Ratings) -> float:
    """The mean over twenty sweeps, with a move of the cut points and a merge of the average."""
    times: list[float] = []
    timed = model(tilt="off", n_sweeps=31, burn_in=15)
    timed.set_params(callback=lambda *_: times.append(time.perf_counter()))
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
    sweep = partial(sweep_seconds, nar.Ratings(frame))
    times = interleaved_medians({"SMURFF": partial(smurff_seconds, frame), "we": sweep}, repeats)
    print(
        f"{name}: a sweep takes {1e3 * times['we']:.1f} ms,"
        f" {times['SMURFF'] / times['we']:.1f} times as fast as SMURFF's",
        flush=True,
    )


def squared_error(fitted: nar.OrdinalFactors, test: pd.DataFrame) -> float:
    with warnings.catch_warnings(action="ignore", category=nar.UnknownIdWarning):
        return nar.evaluate(fitted, test, given="rated")["mse"]


def beside_libmf(name: str, frame: pd.DataFrame, repeats: int) -> None:
    from libmf import mf

    (test, train), ours = data.divide(frame, 0.1), model()
    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": 0.08, "lambda_q2": 0.08}
    peer = mf.MF(k=50, nr_iters=20, nr_threads=N_THREADS, quiet=True, **penalties)
    fits = {"LIBMF": partial(peer.fit, train.to_numpy(np.float32)), "we": partial(ours.fit, train)}
    times = interleaved_medians({key: partial(seconds, fit) for key, fit in fits.items()}, repeats)
    print(
        f"{name}: a default fit of {len(train):,} ratings takes {ours.n_sweeps_} sweeps and"
        f" {times['we']:.2f} s, {times['we'] / times['LIBMF']:.2f} of LIBMF's time."
        f" Its RMSE is {squared_error(ours, test) ** 0.5:.4f}",
        flush=True,
    )


def beside_als(repeats: int) -> None:
    from implicit.cpu.als import AlternatingLeastSquares

    (test, train), ours, turns = (
        data.divide(sparse_reviews(100_000), 0.1),
        model(),
        itertools.count(),
    )

    def coded() -> sparse.csr_matrix:
        pairs = tuple(pd.factorize(train[axis])[0] for axis in ("user", "item"))
        return sparse.csr_matrix((train["rating"].to_numpy(np.float32), pairs))

    def fit_als() -> None:
        with threadpool_limits(1, "blas"):
            peer = AlternatingLeastSquares(N_FACTORS, num_threads=N_THREADS, random_state=0)
            peer.fit(coded(), show_progress=False)

    def update() -> None:
        ours.update({"user": [f"new {next(turns)}"], "item": ours.items_[:1], "rating": [4]})

    def timed(work: dict[str, object], count: int) -> dict[str, float]:
        return interleaved_medians({key: partial(seconds, x) for key, x in work.items()}, count)

    fits = timed({"ALS": fit_als, "we": partial(ours.fit, train)}, repeats)
    error = squared_error(ours, test)
    calls = timed({"update": update, "pandas": coded, "we": partial(nar.Ratings, train)}, 15)
    print(
        f"sparse reviews: a default fit takes {ours.n_sweeps_} sweeps and {fits['we']:.2f} s,"
        f" {fits['we'] / fits['ALS']:.2f} of ALS's time. Its MSE is {error:.4f}. An update takes"
        f" {1e3 * calls['update']:.0f} ms, {calls['update'] / fits['ALS']:.4f} of ALS's fit."
        f" Ratings takes {calls['we'] / calls['pandas']:.2f} of factorize and CSR",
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds jester/")
    parts = ["jester", "5M", "reviews", "jester-sweep", "10M-sweep"]
    parser.add_argument("--parts", nargs="+", choices=[*parts, "100M"], default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if "jester" in options.parts:
        beside_libmf("Jester", data.jester_full(options.data), options.repeats)
    if "5M" in options.parts:
        beside_libmf("Synthetic", data.synthetic(57_500, 10_000, 100), options.repeats)
    if "reviews" in options.parts:
        beside_als(options.repeats)
    if "jester-sweep" in options.parts:
        beside_smurff("Jester", data.jester_full(options.data), options.repeats)
    if "10M-sweep" in options.parts:
        beside_smurff("10M", data.synthetic(100_000, 10_000, 100), options.repeats)
    if "100M" in options.parts:
        at_scale()


if __name__ == "__main__":
    main()
