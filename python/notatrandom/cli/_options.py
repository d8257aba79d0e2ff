"""The flags that settle how a file is read, shared by the subcommands."""

import argparse
import re
from typing import Any

_FILE_SETTINGS = ("separator", "header", "decimal", "encoding", "missing", "skip_lines", "sheet")
_TABLE_SETTINGS = (*_FILE_SETTINGS, "text_columns")


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    _add_file_arguments(parser).add_argument(
        "--text-columns",
        type=lambda names: names.split(","),
        action="extend",
        metavar="NAMES",
        help="columns to keep as text, separated by commas",
    )


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `read_table` and `read_table_file`."""
    return _given(arguments, _TABLE_SETTINGS)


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
        "--missing",
        action="append",
        metavar="TEXT",
        help="what marks a gap, in place of ?, NA and the like; may be repeated",
    )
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
