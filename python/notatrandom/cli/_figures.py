"""What the two commands that score rating models print and write."""

from argparse import Namespace

import pandas as pd

from ..io._writing import format_of, write_tables
from ..ratings import Ratings
from ._console import show
from ._inputs import check_apart


def check_output(arguments: Namespace) -> None:
    if arguments.output is not None:
        check_apart(arguments.output, arguments.ratings, arguments.random_ratings)
        format_of(arguments.output)


def show_sizes(chosen: Ratings, random: Ratings | None) -> None:
    show(f"Chosen: {chosen}" + ("" if random is None else f"\nRandom: {random}"))


def deliver(figures: pd.DataFrame, report: str, arguments: Namespace) -> None:
    """The fits took long, so a failure of either the file or the screen spares the other."""
    try:
        if arguments.output is not None:
            write_tables({arguments.output: figures})
    finally:
        show(report)
