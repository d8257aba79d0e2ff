"""Fit the rating models to a file of ratings, and score them side by side."""

import argparse
import sys

from ..io._ratings import read_ratings
from ..ratings._data import Ratings
from ..ratings._reports._comparison import compare
from ..ratings._simulation import simulate_ratings
from ._options import add_ratings_arguments, ratings_options, read_both_ratings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ratings", nargs="?", help="ratings that users chose to give; simulated if left out"
    )
    parser.add_argument("--random", metavar="FILE", help="ratings of items picked at random")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the models")
    parser.add_argument("--jobs", type=int, metavar="N", help="the number of threads")
    add_ratings_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    chosen, random = _ratings(arguments)
    print(f"Chosen: {chosen}" + ("" if random is None else f"\nRandom: {random}"), flush=True)
    table = compare(
        chosen,
        random,
        random_state=arguments.seed,
        n_jobs=arguments.jobs,
        verbose=sys.stderr.isatty(),
    )
    print(f"\nScored on {table['tested_on'].iloc[0]} ratings that no model was fitted to:\n")
    figures = table[["mae", "mae_se", "mse", "ndcg", "log_score"]].rename_axis(None)
    print(figures.to_string(float_format="{:.3f}".format))
    print("\nLower is better for mae and mse, and higher for ndcg and log_score.")
    for name, warning in table["warning"][table["warning"] != ""].items():
        print(f"Note on {name}: {warning}")


def _ratings(arguments: argparse.Namespace) -> tuple[Ratings, Ratings | None]:
    if arguments.ratings is None:
        if arguments.random is not None:
            raise ValueError(
                "--random needs a file of chosen ratings too: compare RATINGS --random FILE"
            )
        print(
            "No file was given, so these ratings are simulated: users tend to rate what they like."
        )
        return simulate_ratings(1000, 60, random_state=arguments.seed)
    if arguments.random is None:
        return read_ratings(arguments.ratings, **ratings_options(arguments)), None
    return read_both_ratings(arguments)
