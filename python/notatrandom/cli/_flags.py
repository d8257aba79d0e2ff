"""Flags that several commands share. Each is stored under the name of the argument that it sets."""

import csv
import re
from argparse import (
    SUPPRESS,
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
)
from collections.abc import Callable
from typing import Any

WRITTEN_FORMATS = ".csv, .tsv, .csv.gz, .xlsx or .parquet"


def add_fitting(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--random-state", type=integer(0), default=0, metavar="N", help="the seed (default 0)"
    )
    add_threads(parser)


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--n-jobs", type=int, metavar="N", help="the number of threads (by default, all cores)"
    )


def add_share(parser: ArgumentParser, name: str, default: float, meaning: str) -> None:
    parser.add_argument(
        f"--{name}-size",
        type=float,
        default=default,
        metavar="SHARE",
        help=f"the share {meaning} (default {default})",
    )


def add_table(parser: ArgumentParser) -> None:
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="a file of text, a workbook, Parquet, SPSS, Stata or SAS, or - for a pipe",
    )
    parser.add_argument(
        "--categorical",
        default=[],
        help="columns of numbers that are codes of categories, as region,grade",
        **COLUMN_LIST,
    )
    group = add_reading(parser)
    group.add_argument(
        "--missing",
        action="append",
        metavar="TEXT",
        help="what means missing, in place of ?, NA and the like; may be repeated",
    )
    group.add_argument(
        "--missing-in",
        action=_MarksByColumn,
        metavar="COLUMN=TEXT",
        help="what means missing in one column, as age=99, or age= for nothing; may be repeated",
    )
    group.add_argument(
        "--dates",
        type=names,
        default=True,
        metavar="NAMES",
        help="the columns of dates (by default, all that hold them)",
    )
    group.add_argument(
        "--no-dates",
        dest="dates",
        action="store_false",
        default=SUPPRESS,
        help="keep dates as text",
    )
    group.add_argument(
        "--value-labels",
        action=BooleanOptionalAction,
        help="whether SPSS, Stata and SAS codes become their labels (by default they do)",
    )
    group.add_argument(
        "--text-columns", help="columns to keep as text, as zip,phone", **COLUMN_LIST
    )
    group.add_argument(
        "--merge-spellings",
        action=BooleanOptionalAction,
        help="whether levels such as YES and yes are one (by default they are)",
    )


def add_ratings(parser: ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "ratings",
        nargs=None if required else "?",
        default=None,
        metavar="RATINGS",
        help="a file of ratings that users chose to give, or - for a pipe"
        + ("" if required else "; simulated if left out"),
    )
    parser.add_argument(
        "--random",
        dest="random_ratings",
        required=required,
        default=None,
        metavar="FILE",
        help="their ratings of items picked at random",
    )
    parser.add_argument(
        "-o",
        "--output",
        default=None,
        metavar="OUT",
        help=f"write every figure to a {WRITTEN_FORMATS}",
    )
    add_rating_reading(parser)


def add_selection(parser: ArgumentParser) -> None:
    """What bears on the correction for selection."""
    parser.add_argument(
        "--random",
        dest="random_ratings",
        default=None,
        metavar="FILE",
        help="the users' ratings of items picked at random",
    )
    parser.add_argument(
        "--exposures",
        default=None,
        metavar="FILE",
        help="who could have rated what: the columns user and item, or item and count",
    )
    parser.add_argument(
        "--tilt",
        choices=("auto", "cautious", "full", "off"),
        help="how far to correct for which ratings users chose to give (default auto)",
    )


def add_rating_reading(parser: ArgumentParser) -> None:
    """The keyword arguments of `read_ratings`."""
    group = add_reading(parser)
    group.add_argument(
        "--layout", choices=("long", "matrix"), help="a rating on each line, or users x items"
    )
    for role in ("user", "item", "rating"):
        group.add_argument(
            f"--{role}", metavar="COLUMN", help=f"the {role} column, by name or position from 0"
        )
    group.add_argument("--time", metavar="COLUMN", help="the column that orders a pair's ratings")
    group.add_argument(
        "--no-time",
        dest="time",
        action="store_false",
        default=SUPPRESS,
        help="go by the order of the lines",
    )
    group.add_argument(
        "--skip-columns", help="columns of a matrix that are no items", **COLUMN_LIST
    )
    group.add_argument(
        "--unrated",
        action="append",
        metavar="TEXT",
        help="what stands for no rating, such as 0; may be repeated",
    )
    group.add_argument(
        "--scale", type=levels, metavar="LEVELS", help="lowest to highest, as 1,2,3 or bad,ok,good"
    )
    group.add_argument(
        "--bins",
        type=lambda text: int(text) if text.isdecimal() else levels(text),
        metavar="N",
        help="bin continuous ratings: a count, or edges as -10,0,10",
    )
    group.add_argument(
        "--duplicates", choices=("first", "last"), help="which of a pair's ratings to keep"
    )


def add_reading(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("reading files", "Needed only where a file is ambiguous.")
    group.add_argument("--separator", metavar="TEXT", help="such as ',', ';', tab, space or ::")
    group.add_argument(
        "--header", action=BooleanOptionalAction, help="whether the first row names the columns"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    group.add_argument(
        "--quoting", action=BooleanOptionalAction, help="whether double quotes enclose fields"
    )
    group.add_argument(
        "--skip-lines",
        type=_line_numbers,
        action="extend",
        metavar="LINES",
        help="lines to leave out, as 1-3,50",
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument(
        "--day-first", action=BooleanOptionalAction, help="whether 01/02/2024 is in February"
    )
    return group


def add_escaping(parser: ArgumentParser) -> None:
    """For a command that writes the user's own text."""
    parser.add_argument(
        "--escape-formulas",
        action=BooleanOptionalAction,
        default=True,
        help="in a CSV, put ' before text that a spreadsheet would run (by default it is put)",
    )


class _MarksByColumn(Action):
    def __call__(self, _: ArgumentParser, arguments: Namespace, text: Any, *__: Any) -> None:
        column, sign, mark = text.partition("=")
        if not sign:
            raise ArgumentError(self, f"give a column and its mark, as age=99, not {text!r}")
        marks = vars(arguments).setdefault(self.dest, {})
        marks.setdefault(column, []).append(mark)


def integer(minimum: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < minimum:
            raise ArgumentTypeError(f"give a whole number of at least {minimum}, not {text!r}")
        return int(text)

    return convert


def names(text: str) -> list[str]:
    """As in a line of CSV, a name with a comma stands in double quotes."""
    if '"' not in text:
        return text.split(",")
    try:
        return next(csv.reader([text]))
    except csv.Error:
        raise ArgumentTypeError("put each name with a line break in double quotes") from None


def levels(text: str) -> list[Any]:
    levels = [level.strip() for level in text.split(",")]
    try:
        return [float(level) for level in levels]
    except ValueError:
        return levels


def _line_numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"(\d{1,18})(?:-(\d{1,7}))?", part.strip())
        if not span or not 0 < int(span[1]) <= int(span[2] or span[1]):
            raise ArgumentTypeError(f"give line numbers from 1, such as 1-3,50, not {text!r}")
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return numbers


# The settings of a flag that takes names of columns, as `--carry id,site`.
COLUMN_LIST: dict[str, Any] = {"type": names, "action": "extend", "metavar": "NAMES"}
