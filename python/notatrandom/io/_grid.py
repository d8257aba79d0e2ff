"""A file's cells, before any text is taken for a number, a date or a gap."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from ._formulas import revived

Row = list[str]
SAMPLE_ROWS = 200
_MOST_COLUMNS = 500_000


def as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


@dataclass
class CellColumn:
    """A column with each distinct cell once, so that a repeated value costs nothing."""

    codes: np.ndarray
    written: np.ndarray  # of str
    # Where each cell has a type of its own, as in a workbook: its value, or None if it is empty.
    values: np.ndarray | None = None
    escaped: bool = False  # whether an apostrophe may have made a formula inert

    @classmethod
    def of_texts(cls, texts: Any) -> "CellColumn":
        return cls(*pd.factorize(np.asarray(texts, dtype=object)))

    @classmethod
    def of_values(cls, values: np.ndarray) -> "CellColumn":
        # As keys, 1 and True would be one cell, and so would the number 1 and the text "1".
        keys = [value if isinstance(value, str) else f"\x01{value}" for value in values]
        codes = pd.factorize(np.array(keys, dtype=object))[0]
        distinct: Any = values[np.unique(codes, return_index=True)[1]]
        return cls(codes, np.array([as_text(value) for value in distinct], object), distinct)

    @classmethod
    def of_series(cls, series: pd.Series) -> "CellColumn":
        if series.dtype == object and pd.api.types.infer_dtype(series) != "string":
            series = series.map(as_text, na_action="ignore")  # lists cannot be hashed
        codes, distinct = pd.factorize(series, use_na_sentinel=False)
        gaps = pd.isna(distinct)
        written = np.where(gaps, "", distinct.astype(str).to_numpy(object))
        values = distinct.to_numpy(object, copy=True)
        values[gaps] = None
        return cls(codes, written, values)

    @cached_property
    def labels(self) -> np.ndarray:
        """Without spaces around them, and otherwise exact, as ids must be."""
        return np.array(list(map(str.strip, self.written)), dtype=object)

    @cached_property
    def texts(self) -> np.ndarray:
        return np.array(revived(self.labels.tolist()), object) if self.escaped else self.labels

    def typed_as(self, kind: Any) -> np.ndarray:
        """Which distinct cells the file itself gives as a `kind`."""
        if self.values is None:
            return np.zeros(len(self.written), bool)
        return np.array([isinstance(v, kind) and not isinstance(v, bool) for v in self.values])

    def first_row(self, marked: np.ndarray) -> int:
        """The first row that holds one of the `marked` distinct cells."""
        return int(marked[self.codes].argmax())


@dataclass
class ParsedColumn:
    """A column that needed no closer look: integers, floats with NaN for gaps, or times."""

    values: np.ndarray
    whole: bool

    def as_cells(self) -> CellColumn:
        series = pd.Series(self.values, copy=False)
        has_gaps = self.whole and self.values.dtype.kind == "f"
        return CellColumn.of_series(series.astype("Int64") if has_gaps else series)


@dataclass
class PlainColumns:
    """Columns that start with plain numbers. One that goes on so may load as a `ParsedColumn`."""

    gaps: dict[int, frozenset[str]] = field(default_factory=dict)  # the marks, by position
    decimal: str = "."
    whole: set[int] = field(default_factory=set)  # those with no fraction in the first rows
    # Others that start with words. pandas makes text far quicker if it is left to find the type.
    words: set[int] = field(default_factory=set)
    proves_decimal: bool = False  # whether one of them could have no other decimal mark
    time: int | None = None  # a column that is wanted as dates, if the format has them
    doubts_fractions: bool = False  # whether one further down such a column could be misread


# The columns at some positions, and the line on which each row stands.
Loaded = tuple[list[CellColumn | ParsedColumn], pd.Index]


@dataclass
class Grid:
    """The rows of a table, without its titles and blank lines."""

    path: Path
    header: Row | None
    sample: list[Row]  # the first rows below the header
    loader: Callable[[Sequence[int], PlainColumns], Loaded]
    separator: str | None = None
    # What the format itself says of a column, by position: "text", "number" or a list of levels.
    declared: dict[int, str | list[str]] = field(default_factory=dict)
    date_formats: dict[int, str] = field(default_factory=dict)
    missing: frozenset[str] | None = None  # the format's own marks for a gap
    unit: str = "line"
    is_large: bool = False  # whether it pays to tell the loader of `PlainColumns`
    lines: pd.Index = field(init=False)  # where each row stands in the file, once it is loaded

    @property
    def width(self) -> int:
        return len(self.header or self.sample[0])

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def title(self, position: int) -> str:
        return revived([self.header[position].strip()])[0] if self.header else ""

    def top(self, position: int) -> Row:
        return [row[position].strip() for row in self.sample]

    def load(
        self, positions: Sequence[int], plain: PlainColumns | None = None
    ) -> list[CellColumn | ParsedColumn]:
        columns, self.lines = self.loader(positions, plain or PlainColumns())
        return columns

    def load_all(self, plain: PlainColumns | None = None) -> list[CellColumn | ParsedColumn]:
        """Every column. A separator at the end of every line makes none."""
        columns = self.load(range(self.width), plain)
        while len(columns) > 1 and not self.title(len(columns) - 1):
            if isinstance(last := columns[-1], ParsedColumn) or any(last.texts):
                break
            columns.pop()
        return columns


def as_cells(column: CellColumn | ParsedColumn) -> CellColumn:
    return column.as_cells() if isinstance(column, ParsedColumn) else column


def grid_of_values(path: Path, header: Row | None, values: np.ndarray, lines: list[int]) -> Grid:
    """A grid of cells that each have a type."""

    def load(positions: Sequence[int], _: PlainColumns) -> Loaded:
        return [CellColumn.of_values(values[:, j]) for j in positions], pd.Index(lines)

    if not values.size:
        raise no_rows(path)
    return Grid(path, header, text_rows(values[:SAMPLE_ROWS]), load)


def text_rows(values: np.ndarray) -> list[Row]:
    return [[as_text(value) for value in row] for row in values]


def no_rows(path: Path) -> InputError:
    return InputError(
        f"{path} has no rows of data.", "Check that it was saved or exported in full."
    )


def check_width(width: int, path: Path) -> None:
    if width > _MOST_COLUMNS:
        raise InputError(
            f"{path} has {width:,} columns, and at most {_MOST_COLUMNS:,} are read.",
            "Check that each row has a line of its own. Ratings can be given one on each line.",
        )
