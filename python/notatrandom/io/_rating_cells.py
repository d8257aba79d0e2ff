"""From a file's cells to the columns user, item, rating and time."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._data.gap_marks import GAP_MARKS, GAP_MARKS_AMONG_NUMBERS
from . import _matrix, _numbers
from ._columns import column_names, position_of
from ._dates import DateError, read_dates
from ._decimal import decimal_marks, plain_columns
from ._grid import CellColumn, Grid, ParsedColumn, PlainColumns, as_cells
from ._options import Options
from ._reading import Reading
from ._totals import refuse_totals
from ._wishes import GapMarks

_USUAL_GAPS = GAP_MARKS | GAP_MARKS_AMONG_NUMBERS


@dataclass
class RatingCells:
    """Turns a grid into a column for each role, labelled by line."""

    grid: Grid
    options: Options
    unrated: frozenset[str] | None = None
    scale: list[Any] | None = None
    text_axes: set[str] = field(default_factory=set)

    @property
    def words(self) -> set[str]:
        return {level for level in self.scale or () if isinstance(level, str)}

    def long_table(self, roles: dict[str, int]) -> tuple[dict[str, pd.Series], DateError | None]:
        """The columns at these positions, and why the time is left out if it cannot be read."""
        loaded = dict(
            zip(roles, self.grid.load([*roles.values()], self._plain(roles)), strict=True)
        )
        times = loaded.pop("time", None)
        cells = {role: as_cells(loaded.pop(role)) for role in list(loaded)}
        columns = {
            axis: _spread(self._ids(cells[axis], axis, roles[axis]), cells[axis].codes)
            for axis in ("user", "item")
        }
        if rating := cells.get("rating"):
            declared = self.grid.declared.get(roles["rating"])
            if isinstance(declared, list) and all(map(_numbers.is_word, declared)):
                self.scale = self.scale or declared
            columns["rating"] = _spread(self._values([rating])[0], rating.codes)
            refuse_totals(
                self.grid, [cells["user"], cells["item"]], columns["rating"], self.options
            )
        fault = None
        try:
            columns |= {} if times is None else {"time": self._times(times, roles["time"])}
        except DateError as error:
            fault = error
        # A row of bare separators is no rating.
        blank = {role: column.texts == "" for role, column in cells.items()}
        kept: Any = slice(None)
        if all(marks.any() for marks in blank.values()):
            kept = ~np.all([marks[cells[role].codes] for role, marks in blank.items()], axis=0)
        return self._labelled({role: column[kept] for role, column in columns.items()}, kept), fault

    def _plain(self, roles: dict[str, int]) -> PlainColumns:
        """An id such as NA is no gap, and one such as 7.50 is no number."""
        if not self.grid.is_large or self.words:
            return PlainColumns()
        plain = plain_columns(
            self.grid, dict.fromkeys(roles.values(), frozenset([""])), self.options
        )
        for axis in ("user", "item"):
            if roles[axis] not in plain.whole:
                plain.gaps.pop(roles[axis], None)
        plain.doubts_fractions, plain.time = True, roles.get("time")
        return plain

    def matrix(
        self, user: Hashable | None, skipped: list[Hashable], vouched_for: bool
    ) -> tuple[dict[str, pd.Series], dict[str, np.ndarray]]:
        """The rated cells, and the ids of all rows and columns."""
        grid = self.grid
        loaded = list(map(as_cells, grid.load_all()))
        names = column_names(grid, len(loaded))
        left_out = {position_of(column, names, grid.path) for column in skipped}
        columns = {j: column for j, column in enumerate(loaded) if j not in left_out}
        if user is None:
            position = _matrix.user_column(grid, columns, self.words)
        else:
            position = position_of(user, names, grid.path)
        user_ids = np.arange(len(grid.lines))
        if position is not None:
            user_ids = self._ids(loaded[position], "user", position)[loaded[position].codes]
            columns.pop(position, None)
        if not columns:
            raise InputError(f"{grid.path} has no column of ratings.", "Check the separator.")
        pairs = zip(self._values(list(columns.values())), columns.values(), strict=True)
        values = np.column_stack([distinct[column.codes] for distinct, column in pairs])
        refuse_totals(grid, loaded, values, self.options)
        if values.dtype != object:
            if self.unrated is None:
                values[np.isin(values, _matrix.unrated_marks(values, self.scale, grid))] = np.nan
            if _matrix.counts_the_rest(values):
                values, columns = values[:, 1:], dict(list(columns.items())[1:])
        if not vouched_for and not self.words:
            titles = [names[j] for j in columns]
            _matrix.check_columns(values, titles, skipped, self.scale, grid)
        item_ids = np.arange(len(columns))
        if grid.header:
            header = CellColumn.of_texts([grid.header[j] for j in columns])
            item_ids = self._ids(header, "item")[header.codes]
        rated = pd.notna(values)
        labelled = _matrix.check_labels(user_ids, rated.any(axis=1), grid)
        rows, places = np.nonzero(rated)
        cells = {
            "user": _spread(user_ids, rows),
            "item": _spread(item_ids, places),
            "rating": values[rows, places],
        }
        return self._labelled(cells, rows), {"user": user_ids[labelled], "item": item_ids}

    def _labelled(self, columns: dict[str, Any], rows: Any) -> dict[str, pd.Series]:
        index = self.grid.lines[rows].rename(self.grid.unit)
        return {role: pd.Series(cells, index=index, copy=False) for role, cells in columns.items()}

    def _ids(self, column: CellColumn, axis: str, position: int = -1) -> np.ndarray:
        """The id of each distinct cell: integers where that loses nothing, and None if empty."""
        texts = column.labels
        given = texts != ""
        ids = texts[given]
        if axis not in self.text_axes and self.grid.declared.get(position) != "text":
            if _numbers.all_match(_numbers.PLAIN_INTEGER, ids):
                ids = _numbers.parse(ids, ".")
            elif _numbers.all_match(r"(0|[1-9][0-9]*)(\.0+)?|[0-9](\.[0-9]+)?[eE]\+[0-9]+", ids):
                # Whole numbers that were saved as floats.
                floats = _numbers.parse(ids, ".")
                whole = (floats < 2**53) & (floats == np.rint(floats))
                if whole.all() and len(set(floats)) == len(set(ids)):
                    ids = floats.astype(np.int64)
        if given.all():
            return ids
        padded = np.full(len(given), None, dtype=object)
        padded[given] = ids
        return padded

    def _values(self, columns: list[CellColumn]) -> list[np.ndarray]:
        """The rating of each distinct cell: floats with NaN, or objects where there are words."""
        marks = self.unrated or frozenset()
        gaps = (_USUAL_GAPS | marks) - self.words
        readings = [Reading.of(column, GapMarks(gaps, gaps)) for column in columns]
        decimal = "." if self.words else self._decimal(readings)
        found = []
        for reading in readings:
            texts, numeric = reading.cells.texts, reading.known
            if self.words:
                numeric = np.zeros_like(numeric)
            elif decimal not in reading.marks:
                spelled = [_numbers.is_number(text, decimal) for text in texts]
                numeric = numeric & (~reading.spelled | spelled)
            values = np.full(len(texts), np.nan)
            values[numeric] = reading.numbers(decimal, numeric, floats=True)
            values[np.isin(values, _numbers.numeric_marks(marks))] = np.nan
            words = reading.known & ~numeric
            found.append(np.where(words, texts, values) if words.any() else values)
        return found

    def _decimal(self, readings: list[Reading]) -> str:
        """All the columns of a matrix hold one kind of value, so any may prove its mark."""
        proven = {min(reading.marks) for reading in readings if len(reading.marks) == 1}
        if self.options.decimal or proven:
            return self.options.decimal or max(proven)
        decimal_marks(dict(enumerate(readings)), set(), self.grid, self.options)  # refuses a doubt
        return "."

    def _times(self, column: CellColumn | ParsedColumn, position: int) -> Any:
        if isinstance(column, ParsedColumn):
            return column.values
        reading = Reading.of(column, GapMarks(_USUAL_GAPS, _USUAL_GAPS))
        if reading.marks:
            numbers = reading.numbers(max(reading.marks), reading.known)
            return reading.spread(numbers.astype(float) if numbers.dtype == object else numbers)
        name, declared = self.grid.title(position) or position, self.grid.date_formats.get(position)
        dates = read_dates(reading, name, self.grid, self.options.day_first, declared)
        return reading.spread(dates.values.array)


def _spread(distinct: np.ndarray, codes: np.ndarray) -> Any:
    """`distinct[codes]`, as a categorical where that saves hashing every row's text again."""
    if distinct.dtype != object:
        return distinct[codes]
    merged, categories = pd.factorize(distinct)
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object))
