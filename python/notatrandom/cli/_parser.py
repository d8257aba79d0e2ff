"""The commands and their flags. A flag is stored under the name of the argument that it sets."""

import re
import sys
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
)
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import __version__
from ._console import say
from ._wording import Wording

_FORMATS = ".csv, .tsv, .csv.gz, .xlsx or .parquet"


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A flag that is left out is absent, so that the library's default holds.
        super().__init__(allow_abbrev=False, argument_default=SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see '{self.prog} --help')")
        self.exit(2)


def parse(words: Sequence[str]) -> Namespace:
    """The arguments, with the `command`'s name and the `wording` of its messages."""
    parser = _Parser(prog="notatrandom", description="Learn from incomplete data.")
    parser.add_argument("--version", action="version", version=f"notatrandom {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for declare in (_compare, _experiment, _impute, _diagnose):
        name = declare.__name__.lstrip("_")
        command = commands.add_parser(name, help=declare.__doc__, description=declare.__doc__)
        declare(command)
        command.add_argument(
            "--verbose",
            action=BooleanOptionalAction,
            default=sys.stderr is not None and sys.stderr.isatty(),
            help="show progress (by default, on a terminal)",
        )
        command.set_defaults(wording=Wording(command._actions))
    arguments, unknown = parser.parse_known_args(_with_negatives_attached(words))
    if unknown:
        commands.choices[arguments.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _with_negatives_attached(words: Sequence[str]) -> list[str]:
    """argparse would take the value in `--scale -1,0,1` for a flag."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-(\.?\d|inf)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _compare(parser: ArgumentParser) -> None:
    """Fit the rating models to a file of ratings, and score them side by side."""
    _add_ratings(parser, required=False)
    _add_share(parser, "test", 0.2, "of the chosen ratings that is tested, with no --random")
    _add_share(parser, "anchor", 0.2, "of the random ratings that is fitted; the rest is tested")
    _add_fitting(parser)


def _experiment(parser: ArgumentParser) -> None:
    """Run the nine-model experiment of Marlin's thesis on chosen and random ratings."""
    _add_ratings(parser, required=True)
    parser.add_argument(
        "--sizes",
        type=lambda text: list(map(_integer(1), text.split(","))),
        metavar="K,K",
        help="the numbers of components or hidden units (default 1,5,10,20)",
    )
    parser.add_argument(
        "--n-folds", type=_integer(2), default=5, metavar="N", help="of users (default 5)"
    )
    _add_share(parser, "test", 0.2, "of the chosen ratings that is withheld and tested")
    _add_share(parser, "anchor", 0.1, "of the training users' random ratings that is fitted")
    _add_share(parser, "validation", 0.1, "of each kind of rating that picks K")
    _add_fitting(parser)


def _impute(parser: ArgumentParser) -> None:
    """Fill a table's gaps, and write it with its known cells unchanged."""
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help=f"a name that ends in {_FORMATS}, or - to print the table",
    )
    parser.add_argument(
        "--multiple",
        type=_integer(1),
        default=None,
        metavar="N",
        help="draw N tables for multiple imputation: OUT.csv becomes OUT-1.csv, OUT-2.csv, ...",
    )
    _add_table(parser)
    _add_fitting(parser)


def _diagnose(parser: ArgumentParser) -> None:
    """Report a table's gaps, their patterns and what predicts them."""
    parser.add_argument(
        "--plot", default=None, metavar="IMAGE", help="draw the patterns to a .png, .svg or .pdf"
    )
    _add_table(parser)


def _add_fitting(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--random-state", type=_integer(0), default=0, metavar="N", help="the seed (default 0)"
    )
    parser.add_argument(
        "--n-jobs", type=int, metavar="N", help="the number of threads (by default, all cores)"
    )


def _add_share(parser: ArgumentParser, name: str, default: float, meaning: str) -> None:
    parser.add_argument(
        f"--{name}-size",
        type=float,
        default=default,
        metavar="SHARE",
        help=f"the share {meaning} (default {default})",
    )


def _add_table(parser: ArgumentParser) -> None:
    parser.add_argument(
        "table", metavar="TABLE", help="a CSV, TSV, ARFF, xlsx or Parquet file, or - for a pipe"
    )
    names: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "NAMES"}
    parser.add_argument(
        "--categorical",
        default=[],
        help="columns of numbers that are codes of categories, as region,grade",
        **names,
    )
    group = _add_reading(parser)
    group.add_argument(
        "--missing",
        action="append",
        metavar="TEXT",
        help="what marks a gap, in place of ?, NA and the like; may be repeated",
    )
    group.add_argument("--text-columns", help="columns to keep as text, as zip,phone", **names)
    group.add_argument(
        "--merge-spellings",
        action=BooleanOptionalAction,
        help="whether levels such as YES and yes are one",
    )


def _add_ratings(parser: ArgumentParser, *, required: bool) -> None:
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
        "-o", "--output", default=None, metavar="OUT", help=f"write every figure to a {_FORMATS}"
    )
    group = _add_reading(parser)
    group.add_argument(
        "--layout", choices=("long", "matrix"), help="a rating on each line, or users x items"
    )
    for role in ("user", "item", "rating"):
        group.add_argument(
            f"--{role}", metavar="COLUMN", help=f"the {role} column, by name or position from 0"
        )
    group.add_argument(
        "--unrated",
        action="append",
        metavar="TEXT",
        help="what stands for no rating, such as 0; may be repeated",
    )
    group.add_argument(
        "--scale", type=_levels, metavar="LEVELS", help="lowest to highest, as 1,2,3 or bad,ok,good"
    )
    group.add_argument(
        "--bins",
        type=lambda text: int(text) if text.isdecimal() else _levels(text),
        metavar="N",
        help="bin continuous ratings: a count, or edges as -10,0,10",
    )
    group.add_argument(
        "--duplicates", choices=("first", "last"), help="which of a pair's ratings to keep"
    )


def _add_reading(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("reading files", "Needed only where a file is ambiguous.")
    group.add_argument("--separator", metavar="TEXT", help="such as ',', ';', tab, space or ::")
    group.add_argument(
        "--header", action=BooleanOptionalAction, help="whether the first row names the columns"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    group.add_argument(
        "--skip-lines",
        type=_line_numbers,
        action="extend",
        metavar="LINES",
        help="lines to leave out, as 1-3,50",
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    return group


def _integer(minimum: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < minimum:
            raise ArgumentTypeError(f"give a whole number of at least {minimum}, not {text!r}")
        return int(text)

    return convert


def _names(text: str) -> list[str]:
    return text.split(",")


def _levels(text: str) -> list[Any]:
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
