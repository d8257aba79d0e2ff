"""From cells to columns of numbers, booleans, dates and text."""

import datetime
import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .._base.warnings import DataWarning, warn
from . import _numbers
from ._dates import DateError, looks_like_dates, read_dates
from ._decimal import decimal_marks
from ._disguises import warn_of_words
from ._grid import CellColumn, Grid, ParsedColumn, PlainColumns
from ._options import Options
from ._reading import Reading
from ._spellings import usual_spellings, warn_of_spellings
from ._wishes import Wishes


@dataclass
class Typing:
    """Gives a grid's columns their types, and notes how the file spelled each."""

    grid: Grid
    names: list[Hashable]
    options: Options
    wishes: Wishes
    decimals: dict[Hashable, str] = field(default_factory=dict)
    date_spellings: dict[Hashable, str | None] = field(default_factory=dict)
    marks_in_use: set[str] | None = None  # for a gap; None unless every column was seen as text
    _respelled: dict[Hashable, tuple[str, str]] = field(default_factory=dict)

    def frame(self, columns: list[CellColumn | ParsedColumn], plain: PlainColumns) -> pd.DataFrame:
        readings = {
            j: Reading.of(column, self.wishes.gaps(j, self.grid.missing))
            for j, column in enumerate(columns)
            if isinstance(column, CellColumn)
        }
        if len(readings) == len(columns):
            used = (reading.cells.texts[~reading.known] for reading in readings.values())
            self.marks_in_use = set(self.wishes.missing or ()).union(*used)
        undeclared = {self.names[j]: r for j, r in readings.items() if self._kind(j) is None}
        proven = {plain.decimal} if plain.proves_decimal and len(readings) < len(columns) else set()
        self.decimals = decimal_marks(undeclared, proven, self.grid, self.options)
        typed = {
            self.names[j]: self._plain(c, j)
            if isinstance(c, ParsedColumn)
            else self._typed(readings[j], j)
            for j, c in enumerate(columns)
        }
        if self._respelled and self.wishes.merge_spellings is None:
            warn_of_spellings(self.grid.path, self._respelled)
        return pd.DataFrame(typed, copy=False)

    def _kind(self, position: int) -> str | list[str] | None:
        """What the user or the format says that a column is."""
        if position in self.wishes.text:
            return "text"
        return "date" if position in self.wishes.dates else self.grid.declared.get(position)

    def _plain(self, column: ParsedColumn, position: int) -> Any:
        values = column.values
        if column.whole and values.dtype.kind == "f":
            gaps = np.isnan(values)
            return self._without_codes(np.where(gaps, 0, values).astype(np.int64), position, gaps)
        return self._without_codes(values, position)

    def _without_codes(self, values: np.ndarray, position: int, gaps: Any = False) -> Any:
        if len(codes := _numbers.numeric_marks(self.wishes.named_marks(position))):
            gaps = gaps | np.isin(values, codes)
        if not np.any(gaps):
            return values
        if values.dtype.kind == "f":
            return np.where(gaps, np.nan, values)
        return pd.arrays.IntegerArray(values, gaps)

    def _typed(self, reading: Reading, position: int) -> Any:
        name, kind = self.names[position], self._kind(position)
        if position in self.wishes.text:
            return _as_text(reading)
        if (dates := self._dates(reading, position)) is not None:
            return dates
        if isinstance(kind, list):
            levels = dict.fromkeys([*(level.strip() for level in kind), *reading.texts])
            return pd.Categorical(reading.spread(reading.texts), categories=list(levels))
        if kind == "text":
            return _as_text(reading)
        if kind == "number" and "." in reading.marks:
            return self._numbers(reading, position, ".")
        if name in self.decimals:
            return self._numbers(reading, position, self.decimals[name])
        if _numbers.all_match("(?ai:true|false)", reading.texts):
            truths = [text.lower() == "true" for text in reading.texts]
            return _plain_if_complete(reading.spread(pd.array(truths, "boolean")))
        if self.options.decimal or not reading.marks:
            gaps = self.wishes.gaps(position, self.grid.missing)
            codes = {f"{code:g}" for code in self.wishes.own_codes}
            warn_of_words(
                reading, name, self.options.decimal, self.grid, gaps, self.marks_in_use, codes
            )
        return self._levels(reading, name)

    def _numbers(self, reading: Reading, position: int, decimal: str) -> Any:
        values = reading.numbers(decimal, reading.known)
        if not len(values):
            return np.full(len(reading.cells.codes), np.nan)
        declared = self._kind(position) == "number"
        if values.dtype == object or (not declared and self._are_codes(reading, values, position)):
            self.decimals.pop(self.names[position], None)
            return _as_text(reading)
        values = self._without_codes(values, position)
        if values.dtype.kind == "f":
            return reading.spread(values)
        return _plain_if_complete(reading.spread(pd.array(values, "Int64")))

    def _are_codes(self, reading: Reading, values: np.ndarray, position: int) -> bool:
        """Leading zeros mark ids and postal codes. Padded amounts differ in that many are zero."""
        if not (padded := reading.first_with(r"(?m)^0\d")):
            return False
        counts = reading.counts
        if counts[values == 0].sum() > np.median(counts) or not values.any():
            return False
        if values.dtype.kind == "i":
            return True
        # Amounts with a fraction are padded to one shape. Codes such as 008.45 and 250.0 are not.
        name, shapes = self.names[position], {re.sub(r"[-\d]", "0", t) for t in reading.texts}
        are_codes = len(shapes) > 1
        warn(
            f"{self.grid.place(padded[0])}: {padded[1]!r} starts with a zero, as a code does. "
            f"Column {name!r} was read as {'text' if are_codes else 'numbers'}.",
            DataWarning,
            (f"If it holds codes, pass `text_columns={[name]!r}`."),
            "If it holds amounts, save them without the zeros." if are_codes else "",
        )
        return are_codes

    def _dates(self, reading: Reading, position: int) -> Any:
        """None unless the column is one of dates."""
        name, cells, wishes = self.names[position], reading.cells, self.wishes
        named, declared = position in wishes.dates, self.grid.date_formats.get(position)
        open_to_dates = position not in wishes.categorical and not isinstance(
            self._kind(position), list
        )
        sought = (
            wishes.finds_dates and open_to_dates and (declared or looks_like_dates(reading.texts))
        )
        typed = cells.typed_as(datetime.datetime)
        if not (named or sought or typed.any()):
            return None
        marks = wishes.gaps(position, self.grid.missing).among_numbers
        days = replace(reading, known=~_numbers.among(cells.texts, marks))
        if not (named or sought) and 2 * typed.sum() < days.known.sum():
            return None
        try:
            dates = read_dates(days, name, self.grid, self.options.day_first, declared)
        except DateError as error:
            if named:
                raise
            warn((f"{error.cause} The column was read as text."), DataWarning, *error.hints)
            return _as_text(reading)
        self.date_spellings[name] = dates.spelling if cells.values is None else None
        return days.spread(dates.values.array)

    def _levels(self, reading: Reading, name: Hashable) -> pd.Series:
        texts, merge = reading.texts, self.wishes.merge_spellings
        usual = texts if merge is False else usual_spellings(texts, reading.counts)
        if usual is not texts and (rare := np.flatnonzero(usual != texts)).size:
            self._respelled[name] = usual[rare[0]], texts[rare[0]]
        return _spread_text(reading, usual if merge else texts)


def _as_text(reading: Reading) -> pd.Series:
    return _spread_text(reading, reading.texts)


def _spread_text(reading: Reading, texts: np.ndarray) -> pd.Series:
    """In the dtype that this pandas has for text."""
    distinct = pd.Series(texts)
    return pd.Series(reading.spread(texts if distinct.dtype == object else distinct.array))


def _plain_if_complete(values: Any) -> Any:
    return values if values.isna().any() else values.to_numpy(values.dtype.numpy_dtype)
