"""From cells of text to columns of numbers, booleans, dates and text."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._base.warnings import DataWarning, warn
from . import _numbers
from ._grid import Column, Grid
from ._options import Options
from ._spellings import usual_spellings, warn_of_spellings

_AMOUNT = re.compile(r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,]* ?[%$€£¥]?[-)]?")


@dataclass
class Reading:
    """What a column's distinct cells could be."""

    column: Column
    known: np.ndarray  # which distinct cells are not gaps
    marks: set[str]  # the decimal marks under which all those are numbers

    @classmethod
    def of(cls, column: Column, missing: frozenset[str] | None) -> "Reading":
        gaps = _numbers.MISSING if missing is None else missing | {""}
        known = ~_among(column.texts, gaps)
        numeric = known
        if missing is None:
            numeric = known & ~_among(column.texts, _numbers.MISSING_AMONG_NUMBERS)
        marks = _numbers.decimal_marks(column.texts[numeric])
        if marks and (numeric.any() or not known.any()):
            return cls(column, numeric, marks)
        return cls(column, known, set())

    @property
    def texts(self) -> np.ndarray:
        return self.column.texts[self.known]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.column.codes)[self.known]

    def spread(self, values: Any) -> Any:
        """A value for each row, from one for each known distinct cell."""
        positions = np.where(self.known, np.cumsum(self.known) - 1, -1)[self.column.codes]
        return pd.api.extensions.take(values, positions, allow_fill=True)


def _among(texts: np.ndarray, marks: frozenset[str]) -> np.ndarray:
    return np.fromiter(map(marks.__contains__, texts), bool, len(texts))


def find_decimal(readings: Sequence[Reading], grid: Grid, options: Options) -> str:
    """The file's decimal mark. `1,234` alone does not tell, but `1,5` in any column does."""
    if options.decimal:
        return options.decimal
    for mark in ".,":
        if any(reading.marks == {mark} for reading in readings):
            return mark
    if grid.separator == ",":
        return "."
    doubtful = re.compile("[.,]" if grid.separator == ";" else ",")
    for reading in readings:
        if reading.marks and doubtful.search("".join(reading.texts)):
            column = reading.column
            row = column.first_row(
                reading.known & [bool(doubtful.search(text)) for text in column.texts]
            )
            raise ValueError(
                f"{grid.place(row)}: {column.texts[column.codes[row]]!r} could have a decimal mark "
                f"or a thousands mark. Pass decimal=',' or "
                f"decimal='.'."
            )
    return "."


def typed_frame(
    grid: Grid,
    columns: list[Column],
    names: list[Hashable],
    options: Options,
    as_text: set[int],
    merge_spellings: bool | None,
) -> tuple[pd.DataFrame, str]:
    """The table, and the decimal mark that it was read with."""
    missing = grid.missing if options.missing is None else options.missing | (grid.missing or set())
    readings = [Reading.of(column, missing) for column in columns]
    declared = grid.declared | dict.fromkeys(as_text, "text")
    decimal = find_decimal([r for j, r in enumerate(readings) if j not in declared], grid, options)
    typed = {}
    respelled: dict[Hashable, tuple[str, str]] = {}
    for j, (name, reading) in enumerate(zip(names, readings, strict=True)):
        if j in declared:
            typed[name] = _as_declared(reading, declared[j])
        elif decimal in reading.marks:
            typed[name] = _as_numbers(reading, decimal, missing or frozenset())
        elif _numbers.all_match("(?ai:true|false)", reading.texts):
            truths = [text.lower() == "true" for text in reading.texts]
            typed[name] = _plain_if_complete(reading.spread(pd.array(truths, "boolean")))
        else:
            _warn_if_nearly_numbers(reading, name, decimal, grid, readings)
            texts = reading.texts
            usual = texts if merge_spellings is False else usual_spellings(texts, reading.counts)
            if (rare := np.flatnonzero(usual != texts)).size:
                respelled[name] = usual[rare[0]], texts[rare[0]]
            typed[name] = pd.Series(reading.spread(usual if merge_spellings else texts))
    if respelled and merge_spellings is None:
        warn_of_spellings(grid.path, respelled)
    return pd.DataFrame(typed), decimal


def _as_text(reading: Reading) -> pd.Series:
    return pd.Series(reading.spread(reading.texts))


def _as_declared(reading: Reading, kind: str | list[str]) -> Any:
    if kind == "text":
        return _as_text(reading)
    if kind == "date":
        return reading.spread(reading.texts.astype("datetime64[us]"))
    levels = dict.fromkeys([*(level.strip() for level in kind), *reading.texts])
    return pd.Categorical(reading.spread(reading.texts), categories=list(levels))


def _as_numbers(reading: Reading, decimal: str, missing: frozenset[str]) -> Any:
    values = _numbers.parse(reading.texts, decimal)
    if not len(values):
        return np.full(len(reading.column.codes), np.nan)
    if values.dtype == object or (values.dtype.kind == "i" and _are_codes(reading, values)):
        return _as_text(reading)
    gaps = np.isin(values, _numbers.numeric_marks(missing))
    if values.dtype.kind == "f":
        return reading.spread(np.where(gaps, np.nan, values))
    return _plain_if_complete(reading.spread(pd.arrays.IntegerArray(values, gaps)))


def _are_codes(reading: Reading, values: np.ndarray) -> bool:
    """Leading zeros mark ids and postal codes. Padded amounts differ in that many are zero."""
    if not re.search(r"\x000\d", "\0" + "\0".join(reading.texts)):
        return False
    counts = reading.counts
    return bool(counts[values == 0].sum() <= np.median(counts) and values.any())


def _plain_if_complete(values: Any) -> Any:
    return values if values.isna().any() else values.to_numpy(values.dtype.numpy_dtype)


def _warn_if_nearly_numbers(
    reading: Reading, name: Hashable, decimal: str, grid: Grid, readings: list[Reading]
) -> None:
    column = reading.column
    some = column.codes[reading.known[column.codes]][:1000]
    amounts = [text for text in column.texts[some] if _AMOUNT.fullmatch(text)]
    dotted = sum(text.count(".") > 1 and not _numbers.is_number(text) for text in amounts)
    if len(amounts) - dotted < 0.7 * len(some):
        return
    numbers = [_numbers.is_number(text, decimal) for text in column.texts]
    row = column.first_row(reading.known & ~np.array(numbers))
    text = column.texts[column.codes[row]]
    # `missing` replaces the usual marks, so the cure keeps those that the file uses.
    in_use = {mark for other in readings for mark in other.column.texts[~other.known]}
    marks = [*sorted(in_use - {""}), text]
    warn(
        f"{grid.place(row)}: {text!r} is not a number, so column {name!r} was read as text. Mend "
        f"it, or if it marks a gap, pass missing={marks}. If the column is text, "
        f"pass text_columns={[name]}.",
        DataWarning,
    )
