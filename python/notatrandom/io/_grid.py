"""A file's cells as text, before any is taken for a number or a gap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Row = list[str]
_MOST_COLUMNS = 500_000


@dataclass
class Column:
    """Each distinct cell once, so that later steps cost nothing for a repeated value."""

    codes: np.ndarray
    cells: np.ndarray  # of str, as written

    @classmethod
    def of(cls, cells: Any) -> "Column":
        return cls(*pd.factorize(np.asarray(cells, dtype=object)))

    @cached_property
    def texts(self) -> np.ndarray:
        return np.array([cell.strip() for cell in self.cells], dtype=object)

    def first_row(self, marked: np.ndarray) -> int:
        """The first row that holds one of the `marked` distinct cells."""
        return int(marked[self.codes].argmax())


@dataclass
class Grid:
    """The rows of a table, without its titles and blank lines."""

    path: Path
    header: Row | None
    sample: list[Row]  # the first rows below the header
    lines: np.ndarray  # where each row stands in the file, from 1
    load: Callable[[Sequence[int]], list[Column]]  # reads the columns at these positions
    separator: str | None = None
    # What the format itself says of a column, by position: "text", "date" or a list of levels.
    declared: dict[int, str | list[str]] = field(default_factory=dict)
    missing: frozenset[str] | None = None  # the format's own marks for a gap
    typed_cells: np.ndarray | None = None  # a sheet's cells, each with its own type
    unit: str = "line"

    @property
    def width(self) -> int:
        return len(self.header or self.sample[0])

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def title(self, position: int) -> str:
        return self.header[position].strip() if self.header else ""

    def load_all(self) -> list[Column]:
        """Every column. A separator at the end of every line makes none."""
        columns = self.load(range(self.width))
        while len(columns) > 1 and not any(columns[-1].texts) and not self.title(len(columns) - 1):
            columns.pop()
        return columns


def loader(rows: list[Row]) -> Callable[[Sequence[int]], list[Column]]:
    return lambda positions: [Column.of([row[j] for row in rows]) for j in positions]


def no_rows(path: Path) -> ValueError:
    return ValueError(f"{path} has no rows of data. Check that it was saved or exported in full.")


def check_width(width: int, path: Path) -> None:
    if width > _MOST_COLUMNS:
        raise ValueError(
            f"{path} has {width:,} columns, and at most {_MOST_COLUMNS:,} are read. Check that "
            "each row has a line of its own. Ratings can be given one on each line."
        )
