"""Run the nine-model experiment of Marlin's thesis on self-selected and random ratings."""

import argparse
import sys
from contextlib import nullcontext

import pandas as pd

from .._base.atomic import replacing
from ..ratings._reports._experiment import BEST, SIZES, TEST, run_experiment
from ._options import add_ratings_arguments, read_both_ratings

_SHARES = {
    "test": (0.2, "of the chosen ratings that is withheld and tested"),
    "anchor": (0.1, "of the training users' random ratings that CPT-v+ and E-v are given"),
    "validation": (0.1, "of each kind of rating that picks K"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ratings", metavar="RATINGS", help="the ratings that users chose to give")
    parser.add_argument(
        "--random", required=True, metavar="FILE", help="their ratings of items picked at random"
    )
    parser.add_argument("-o", "--output", metavar="CSV", help="write every figure to this file too")
    parser.add_argument(
        "--sizes",
        type=_sizes,
        default=SIZES,
        metavar="K,K",
        help=f"the numbers of components or hidden units (default {','.join(map(str, SIZES))})",
    )
    parser.add_argument("--folds", type=int, default=5, metavar="N", help="of users (default 5)")
    for name, (share, meaning) in _SHARES.items():
        parser.add_argument(
            f"--{name}-size",
            type=float,
            default=share,
            metavar="SHARE",
            help=f"the share {meaning} (default {share})",
        )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default 0)")
    parser.add_argument("--jobs", type=int, metavar="N", help="threads (default all)")
    add_ratings_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    chosen, asked = read_both_ratings(arguments)
    print(f"Chosen: {chosen}\nRandom: {asked}", flush=True)
    # Entered first, so that a path that cannot be written is known before the long run.
    with replacing(arguments.output) if arguments.output else nullcontext() as draft:
        table = run_experiment(
            chosen,
            asked,
            sizes=arguments.sizes,
            n_folds=arguments.folds,
            test_size=arguments.test_size,
            anchor_size=arguments.anchor_size,
            validation_size=arguments.validation_size,
            random_state=arguments.seed,
            verbose=sys.stderr.isatty(),
            n_jobs=arguments.jobs,
        )
        print(f"Means (standard errors) over {arguments.folds} folds of users.")
        for (protocol, kind), rows in table.groupby(TEST, sort=False):
            print(f"\n{protocol.capitalize()} generalisation, tested on {kind} ratings")
            print(_report(rows))
        if draft:
            table.to_csv(draft, index=False)


def _sizes(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) for part in parts):
        raise argparse.ArgumentTypeError(f"give positive integers such as 1,5,10, not {text!r}")
    return [int(part) for part in parts]


def _report(rows: pd.DataFrame) -> str:
    """A line for each model: its scores at the best K, then its MAE at every K."""
    best = rows[rows["size"] == BEST].set_index("model")
    columns = {
        metric.upper(): best[metric].combine(best[f"{metric}_se"], "{:.3f} ({:.3f})".format)
        for metric in ("mae", "nmae", "ndcg")
    }
    columns["best K by fold"] = best["picked"]
    for size, sized in rows[rows["size"] != BEST].groupby("size", sort=False):
        columns[f"MAE K={size}"] = sized.set_index("model")["mae"].map("{:.3f}".format)
    return pd.DataFrame(columns, index=best.index.rename(None)).fillna("").to_string()
