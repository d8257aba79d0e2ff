"""The RBM's epoch beside a SciPy EM iteration, on one and two threads; its memory and latency."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.ratings import jester_full, synthetic
from bench.speed.scipy_em import SciPyEM
from bench.speed.timing import interleaved_medians, peak_bytes, seconds, share_of_ideal_speedup

N_HIDDEN = 20


def model(n_epochs: int, **settings: object) -> nar.ConditionalRBM:
    return nar.ConditionalRBM(N_HIDDEN, selection="ignore", random_state=0).set_params(
        max_iter=n_epochs, early_stopping=False, **settings
    )


def epoch_seconds(train: nar.Ratings, n_epochs: int, n_threads: int) -> float:
    """The median time between callbacks, which includes scoring the epoch."""
    times: list[float] = []
    timed = model(n_epochs, n_jobs=n_threads, callback=lambda *_: times.append(time.perf_counter()))
    timed.fit(train)
    return float(np.median(np.diff(times)))


def report(name: str, frame: pd.DataFrame, n_epochs: int) -> None:
    train, yardstick = nar.Ratings(frame), SciPyEM(frame, N_HIDDEN)
    print(f"{name}: {len(frame):,} ratings, {N_HIDDEN} hidden units")
    times = interleaved_medians(
        {
            "rbm": lambda: epoch_seconds(train, n_epochs, 2),
            "scipy": lambda: seconds(yardstick.iterate),
        },
        repeats=5,
    )
    print(
        f"  an epoch on two threads takes {1e3 * times['rbm']:.1f} ms, "
        f"{times['rbm'] / times['scipy']:.2f} times SciPy's EM iteration"
    )
    share = share_of_ideal_speedup(lambda n_threads: epoch_seconds(train, n_epochs, n_threads))
    print(f"  two threads reach {share:.0%} of the control's speed-up")
    fitted = model(2)
    print(f"  a fit takes {peak_bytes(lambda: fitted.fit(train)) / 1e6:.0f} MB beyond its input")
    history = pd.DataFrame({"user": -1, "item": np.arange(20), "rating": 4})
    latency = np.median(
        [seconds(lambda: fitted.recommend(-1, by="rating", history=history)) for _ in range(51)]
    )
    print(f"  the top 10 for a new user with 20 ratings take {1e3 * latency:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds jester/")
    report("Jester", jester_full(parser.parse_args().data), n_epochs=6)
    report("Synthetic, 10,000 items", synthetic(30_000, 10_000, 100), n_epochs=3)


if __name__ == "__main__":
    main()
