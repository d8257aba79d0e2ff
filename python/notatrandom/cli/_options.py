"""The flags that settle how a file is read, shared by the subcommands."""

import argparse
import re
from typing import Any

from ..io._ratings import read_ratings
from ..ratings._data import Ratings

_FILE_SETTINGS = ("separator", "header", "decimal", "encoding", "skip_lines", "sheet")
_TABLE_SETTINGS = (*_FILE_SETTINGS, "missing", "text_columns", "merge_spellings")
_RATINGS_SETTINGS = (
    *_FILE_SETTINGS,
    *("layout", "user", "item", "rating", "unrated", "scale", "bins", "duplicates"),
)


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    group = _add_file_arguments(parser)
    group.add_argument(
        "--missing",
        action="append",
        metavar="TEXT",
        help="what marks a gap, in place of ?, NA and the like; may be repeated",
    )
    group.add_argument(
        "--text-columns",
        type=lambda names: names.split(","),
        action="extend",
        metavar="NAMES",
        help="columns to keep as text, separated by commas",
    )
    group.add_argument(
        "--merge-spellings",
        action=argparse.BooleanOptionalAction,
        help="whether levels such as YES and yes are one",
    )


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `read_table` and `read_table_file`."""
    return _given(arguments, _TABLE_SETTINGS)


def add_ratings_arguments(parser: argparse.ArgumentParser) -> None:
    group = _add_file_arguments(parser)
    group.add_argument(
        "--layout", choices=("long", "matrix"), help="a rating on each line, or users x items"
    )
    for role in ("user", "item", "rating"):
        group.add_argument(
            f"--{role}", metavar="COLUMN", help=f"the {role} column, by name or position from 0"
        )
    group.add_argument(
        "--unrated", action="append", metavar="TEXT", help="what stands for no rating, such as 0"
    )
    group.add_argument(
        "--scale", type=_levels, metavar="LEVELS", help="lowest to highest, as 1,2,3 or bad,ok,good"
    )
    group.add_argument(
        "--bins",
        type=_bins,
        metavar="N",
        help="bin continuous ratings: a count, or edges as --bins=-10,0,10",
    )
    group.add_argument(
        "--duplicates", choices=("first", "last"), help="which of a pair's ratings to keep"
    )


def ratings_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `read_ratings`."""
    return _given(arguments, _RATINGS_SETTINGS)


def read_both_ratings(arguments: argparse.Namespace) -> tuple[Ratings, Ratings]:
    """The chosen ratings and the random ones, read alike."""
    options = ratings_options(arguments)
    if isinstance(options.get("bins"), int):
        raise ValueError("Both files need the same bins, so give their edges, as --bins=-10,0,10.")
    chosen = read_ratings(arguments.ratings, **options)
    return chosen, read_ratings(arguments.random, like=chosen, **options)


def _levels(text: str) -> list[float] | list[str]:
    levels = [level.strip() for level in text.split(",")]
    try:
        return [float(level) for level in levels]
    except ValueError:
        return levels


def _bins(text: str) -> Any:
    return int(text) if text.isdecimal() else _levels(text)


def _given(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _add_file_arguments(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("reading files", "Needed only where a file is ambiguous.")
    group.add_argument("--separator", metavar="TEXT", help="such as ',', ';', tab, space or ::")
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns",
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    group.add_argument(
        "--skip-lines", type=_line_numbers, metavar="LINES", help="lines to leave out, as 1-3,50"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    return group


def _line_numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"(\d+)(?:-(\d{1,7}))?", part.strip())
        if not span:
            raise argparse.ArgumentTypeError(f"give line numbers such as 1-3,50, not {text!r}")
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return numbers
