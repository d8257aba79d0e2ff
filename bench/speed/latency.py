"""The time that the mixtures and the RBM take to pick ten of 10,000 items for a new user."""

import argparse
import statistics
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders import ratings as data
from bench.speed.timing import seconds

# Few iterations, but as many kept samples as a default fit has.
MODELS = {
    "MultinomialMixture": nar.MultinomialMixture(16, selection="cpt-v", max_iter=10),
    "DirichletProcessMixture": nar.DirichletProcessMixture(selection="ignore", n_sweeps=100),
    "ConditionalRBM": nar.ConditionalRBM(selection="ignore", max_iter=3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="not used")
    parser.parse_args()
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    history = pd.DataFrame({"user": -1, "item": np.arange(20) * 7, "rating": np.arange(20) % 5 + 1})
    for name, model in MODELS.items():
        for n_users in (1000, 100_000) if name == "MultinomialMixture" else (1000,):
            train = nar.Ratings(data.synthetic(n_users, 10_000, 100), items=range(10_000))
            call = partial(
                model.set_params(random_state=0).fit(train).recommend,
                -1,
                by="rating",
                history=history,
            )
            median = statistics.median(seconds(call) for _ in range(31))
            print(f"{name}, fitted to {n_users:,} users: {1e3 * median:.2f} ms", flush=True)


if __name__ == "__main__":
    main()
