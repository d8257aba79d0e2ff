"""The arguments that settle what a file leaves open."""

import codecs
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from .._base.checks import check_choice, check_integer

WHITESPACE = " "
_SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    r"\t": "\t",
    "space": WHITESPACE,
    r"\s+": WHITESPACE,
}


def as_marks(marks: Any) -> frozenset[str]:
    """One mark for a gap, or several, as text."""
    return frozenset(
        str(mark).strip() for mark in ([marks] if isinstance(marks, str | Real) else marks)
    )


@dataclass
class Options:
    """The arguments of `read_table`, checked. "auto" and None leave the choice to the reader."""

    separator: str | None = None
    header: bool | str | None = "auto"
    decimal: str | None = None
    encoding: str | None = None
    missing: Any = None
    skip_lines: Any = ()
    sheet: str | int | None = None
    # What a reader can tell from the first row alone, before the general rules are tried.
    judge_header: Callable[[list[str]], bool | None] = lambda _: None

    def __post_init__(self) -> None:
        if self.separator is not None:
            if not isinstance(self.separator, str) or self.separator in ("", '"', "\n", "\r"):
                raise ValueError(
                    f"separator must be text such as ',', 'tab' or '::', not {self.separator!r}."
                )
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
        if self.header is None:
            self.header = False
        if not isinstance(self.header, bool) and self.header != "auto":
            raise ValueError(
                f"header must be True, False or 'auto', not {self.header!r}. "
                "Use skip_lines= for lines above the column names."
            )
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(
                    f"encoding must be a name such as 'utf-8' or 'cp1251', not {self.encoding!r}."
                ) from None
        if self.missing is not None:
            self.missing = as_marks(self.missing)
        if isinstance(self.skip_lines, str) or not isinstance(self.skip_lines, Iterable):
            raise ValueError(
                f"skip_lines must list line numbers, such as [1, 2], not {self.skip_lines!r}."
            )
        self.skip_lines = sorted({check_integer("A line to skip", n) for n in self.skip_lines})

    def skipping(self, *lines: int) -> str:
        """The argument that leaves out these lines too."""
        return f"skip_lines={sorted({*self.skip_lines, *map(int, lines)})}"
