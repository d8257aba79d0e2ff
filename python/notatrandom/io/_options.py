"""The arguments that settle what a file leaves open."""

import codecs
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._base.checks import bad_setting, check_choice, check_integer
from .._base.errors import InputError

WHITESPACE = " "
_SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    r"\t": "\t",
    "space": WHITESPACE,
    r"\s+": WHITESPACE,
}


def as_marks(name: str, marks: Any) -> frozenset[str]:
    """One mark for a gap, or several, as text."""
    if not isinstance(marks, Real | Iterable):
        raise bad_setting(name, "a mark such as 'NA' or -99, or a list of them", marks)
    return frozenset(
        str(mark).strip() for mark in ([marks] if isinstance(marks, str | Real) else marks)
    )


def as_columns(name: str, columns: Any) -> list[Hashable]:
    """One column's name or position, or several."""
    if isinstance(columns, bool) or not isinstance(columns, Integral | Iterable):
        raise bad_setting(name, "a list of columns", columns)
    listed: Any = [columns] if isinstance(columns, str | Integral) else columns
    return list(listed)


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_ | None):
        raise bad_setting(name, "True or False", value)


@dataclass(kw_only=True)
class Options:
    """How a file is spelled. "auto" and None leave the choice to the reader."""

    separator: str | None = None
    header: bool | str | None = "auto"
    decimal: str | None = None
    encoding: str | None = None
    skip_lines: Any = ()
    sheet: str | int | None = None
    day_first: bool | None = None
    # What a reader can tell from the first row alone, before the general rules are tried.
    judge_header: Callable[[list[str]], bool | None] = lambda _: None

    def __post_init__(self) -> None:
        if self.separator is not None:
            if not isinstance(self.separator, str) or self.separator in ("", '"', "\n", "\r"):
                raise bad_setting("separator", "text such as ',', 'tab' or '::'", self.separator)
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
        if self.header is None:
            self.header = False
        if not isinstance(self.header, bool) and self.header != "auto":
            raise InputError(
                bad_setting("header", "True, False or 'auto'", self.header).cause,
                ("Use `skip_lines=` for lines above the column names."),
            )
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                wanted = "a name such as 'utf-8' or 'cp1251'"
                raise bad_setting("encoding", wanted, self.encoding) from None
        if isinstance(self.skip_lines, str) or not isinstance(self.skip_lines, Iterable):
            raise bad_setting("skip_lines", "a list of line numbers, as [1, 2]", self.skip_lines)
        self.skip_lines = sorted({check_integer("A line to skip", n) for n in self.skip_lines})
        check_switch("day_first", self.day_first)

    def skipping(self, *lines: int) -> str:
        """The argument that leaves out these lines too."""
        return f"`skip_lines={sorted({*self.skip_lines, *map(int, lines)})!r}`"
