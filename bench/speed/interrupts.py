"""How long Ctrl-C can wait: the longest time without a look at signals, in each default fit."""

import argparse
import signal
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import notatrandom as nar
from bench.loaders import classification, presence, ratings, tables
from bench.speed.timing import Work

PATIENCE = 15  # seconds, after which the fit is interrupted


def waits(work: Work) -> tuple[float, float | None]:
    """The longest gap between signal handlers, and how long `work` took to end if interrupted."""
    times = [time.perf_counter()]

    def look(*_: object) -> None:
        times.append(time.perf_counter())
        if times[-1] - times[0] > PATIENCE:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        work()
    except KeyboardInterrupt:
        return np.diff(times).max(), time.perf_counter() - times[-1]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*times, time.perf_counter()]).max(), None


def fits(folder: Path) -> dict[str, tuple[object, ...]]:
    """Each model's name, with the arguments of its fit."""
    jester = (ratings.jester_full(folder),)
    table = tables.numeric_task(folder, "jester")[:1]
    digits = classification.mnist(folder)[0][:2]
    species = next(presence.new_zealand(folder, 0.2))
    return {
        "MultinomialMixture": jester,
        "DirichletProcessMixture": jester,
        "ConditionalRBM": jester,
        "OrdinalFactors": jester,
        "RatingEnsemble": jester,
        "FactorMixture": table,
        "LatentClass": (np.sign(table[0]),),
        "Imputer": table,
        "MissingDataClassifier": digits,
        "KernelLogisticRegression": digits,
        "FactorDiscriminant": digits,
        "Maxent": (species.X, species.y),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    for name, arguments in fits(parser.parse_args().data).items():
        gap, ending = waits(partial(getattr(nar, name)(random_state=0).fit, *arguments))
        note = "" if ending is None else f"; interrupted, it ended in {ending:.2f} s"
        print(f"{name}: {gap:.2f} s{note}", flush=True)


if __name__ == "__main__":
    main()
