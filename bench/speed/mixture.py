"""The multinomial mixture beside SciPy, NumPy and pandas, on synthetic ratings."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.scipy_em import SciPyEM
from bench.speed.timing import (
    interleaved_medians,
    peak_bytes,
    seconds,
    seconds_per_callback,
    share_of_ideal_speedup,
)


def cpt_v(n_components: int, **settings: object) -> nar.MultinomialMixture:
    defaults = {"selection": "cpt-v", "tol": 0, "random_state": 0, "n_jobs": 2}
    return nar.MultinomialMixture(n_components, **defaults | settings)


def iteration_seconds(ratings: nar.Ratings, n_components: int, n_threads: int = 2) -> float:
    model = cpt_v(n_components, max_iter=25, n_jobs=n_threads)
    return seconds_per_callback(lambda callback: model.set_params(callback=callback).fit(ratings))


def iterations(frame: pd.DataFrame) -> None:
    ratings = nar.Ratings(frame)
    for size in (16, 5, 10, 20, 50):
        measures = {
            "ours": partial(iteration_seconds, ratings, size),
            "scipy": partial(seconds, SciPyEM(frame, size).iterate),
        }
        ours, scipy = interleaved_medians(measures, 7).values()
        print(f"CPT-v iteration, K = {size}: {1e3 * ours:.1f} ms, {scipy / ours:.1f} times SciPy")


def threads(frame: pd.DataFrame) -> None:
    share = share_of_ideal_speedup(partial(iteration_seconds, nar.Ratings(frame), 16))
    print(f"two threads: {share:.0%} of the ideal speed-up")


def memory(frame: pd.DataFrame) -> None:
    peak = peak_bytes(lambda: cpt_v(16, max_iter=8).fit(frame))
    print(f"fit from the frame: {peak / len(frame):.1f} bytes a rating, parameter tables included")


def construction(frame: pd.DataFrame) -> None:
    def peer(table: pd.DataFrame) -> None:
        pairs = pd.factorize(table["user"])[0], pd.factorize(table["item"])[0]
        sparse.coo_array((table["rating"].to_numpy(), pairs)).tocsr()

    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    scattered = shuffled.assign(user=shuffled["user"] * np.int64(1_000_003_019))
    for name, table in (("sorted", frame), ("shuffled, with scattered ids", scattered)):
        measures = {
            "ours": partial(seconds, partial(nar.Ratings, table)),
            "peer": partial(seconds, partial(peer, table)),
        }
        ours, theirs = interleaved_medians(measures, 3).values()
        print(f"Ratings, {name}: {ours:.2f} s, {ours / theirs:.2f} of factorize and tocsr")


def top_ten(frame: pd.DataFrame) -> None:
    model = cpt_v(16, max_iter=10).fit(frame)
    rng = np.random.default_rng(0)
    measures = {"ours": partial(seconds, lambda: model.recommend(by="rating"))}
    for dtype in (np.float64, np.float32):
        users, items = (
            rng.random(shape, dtype) for shape in ((len(model.users_), 16), (16, 10_000))
        )
        blocks = np.array_split(users, len(users) // 256)
        measures[dtype.__name__] = partial(
            seconds, lambda b=blocks, i=items: all((x @ i).size for x in b)
        )
    ours, double, single = interleaved_medians(measures, 3).values()
    peak = peak_bytes(lambda: model.recommend(by="rating"))
    print(
        f"top 10 for all users: {ours:.2f} s and {peak / 1e6:.0f} MB; {ours / double:.2f} of a "
        f"blocked NumPy product in double precision, and {ours / single:.2f} in single"
    )


def passes(folder: Path) -> None:
    kept = nar.Ratings(data.jester(folder, 0.2)[0], users=range(data.JESTER_USERS))
    for seed in range(5):
        plain = cpt_v(10, accelerate=False, tol=1e-7, max_iter=5000, random_state=seed).fit(kept)
        trace = cpt_v(10, max_iter=plain.n_iter_, random_state=seed).fit(kept).objective_trace_
        needed = 1 + np.searchsorted(trace, plain.objective_trace_[-1])
        reached = f"{needed} accelerated" if needed <= len(trace) else "another optimum"
        print(f"passes on Jester, seed {seed}: {plain.n_iter_} plain, {reached}")


def large() -> None:
    tenth = nar.Ratings(data.synthetic(48_000, 18_000, 220))
    frame = data.synthetic(480_000, 18_000, 220)
    peak = peak_bytes(lambda: cpt_v(16, max_iter=4).fit(frame))
    whole = nar.Ratings(frame)
    measures = {
        str(len(part)): lambda part=part: iteration_seconds(part, 16) / len(part)
        for part in (whole, tenth)
    }
    many, few = interleaved_medians(measures, 3).values()
    print(
        f"{len(whole):,} ratings: {peak / 1e9:.2f} GB beyond the frame; {1e9 * many:.2f} ns a "
        f"rating, {many / few:.2f} times that of {len(tenth):,}"
    )


ON_SYNTHETIC = {
    part.__name__: part for part in (iterations, threads, memory, construction, top_ten)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds jester/")
    parts = [*ON_SYNTHETIC, "passes", "large"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    frame = data.synthetic(100_000, 10_000, 100)
    for part in arguments.parts:
        if part == "passes":
            passes(arguments.data)
        elif part == "large":
            large()
        else:
            ON_SYNTHETIC[part](frame)


if __name__ == "__main__":
    main()
