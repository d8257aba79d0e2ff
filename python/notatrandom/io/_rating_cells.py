"""From a file's cells to the columns user, item and rating."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import _matrix, _numbers
from ._columns import column_names, position_of
from ._grid import Column, Grid
from ._options import Options
from ._totals import refuse_totals
from ._typing import Reading, find_decimal


@dataclass
class RatingCells:
    """Turns a grid into the columns user, item and rating, labelled by line."""

    grid: Grid
    options: Options
    unrated: frozenset[str] | None
    scale: list[Any] | None
    text_axes: set[str]

    @property
    def words(self) -> set[str]:
        return {level for level in self.scale or () if isinstance(level, str)}

    def long_table(self, positions: list[int]) -> dict[str, pd.Series]:
        user, item, rating = self.grid.load(positions)
        declared = self.grid.declared.get(positions[2])
        if isinstance(declared, list) and all(map(_numbers.is_word, declared)):
            self.scale = self.scale or declared
        (values,) = self._values([rating])
        columns = {
            "user": _spread(self._ids(user, "user", positions[0]), user.codes),
            "item": _spread(self._ids(item, "item", positions[1]), item.codes),
            "rating": _spread(values, rating.codes),
        }
        refuse_totals(self.grid, [user, item], columns["rating"], self.options)
        # A row of bare separators is no rating.
        blank = [column.texts == "" for column in (user, item, rating)]
        if all(marks.any() for marks in blank):
            kept = ~(blank[0][user.codes] & blank[1][item.codes] & blank[2][rating.codes])
            return self._labelled({role: column[kept] for role, column in columns.items()}, kept)
        return self._labelled(columns, slice(None))

    def matrix(self, user: Hashable | None) -> tuple[dict[str, pd.Series], dict[str, np.ndarray]]:
        """The rated cells, and the ids of all rows and columns."""
        grid = self.grid
        loaded = grid.load_all()
        if user is None:
            position = _matrix.user_column(grid, loaded, self.words)
        else:
            position = position_of(user, column_names(grid, len(loaded)), grid.path)
        user_ids = np.arange(len(grid.lines))
        if position is not None:
            user_ids = self._ids(loaded[position], "user", position)[loaded[position].codes]
        columns = {j: column for j, column in enumerate(loaded) if j != position}
        if not columns:
            raise ValueError(f"{grid.path} has no column of ratings. Check the separator.")
        pairs = zip(self._values(list(columns.values())), columns.values(), strict=True)
        values = np.column_stack([distinct[column.codes] for distinct, column in pairs])
        refuse_totals(grid, loaded, values, self.options)
        if values.dtype != object:
            if self.unrated is None:
                values[np.isin(values, _matrix.unrated_marks(values, self.scale, grid))] = np.nan
            if _matrix.counts_the_rest(values):
                values, columns = values[:, 1:], dict(list(columns.items())[1:])
        item_ids = np.arange(len(columns))
        if grid.header:
            titles = Column.of([grid.header[j] for j in columns])
            item_ids = self._ids(titles, "item")[titles.codes]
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
        index = pd.Index(self.grid.lines[rows], name=self.grid.unit, copy=False)
        return {role: pd.Series(cells, index=index, copy=False) for role, cells in columns.items()}

    def _ids(self, column: Column, axis: str, position: int = -1) -> np.ndarray:
        """The id of each distinct cell: integers where that loses nothing, and None if empty."""
        given = column.texts != ""
        ids = column.texts[given]
        if axis not in self.text_axes and self.grid.declared.get(position) != "text":
            if _numbers.all_match("0|-?[1-9][0-9]*", ids):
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

    def _values(self, columns: list[Column]) -> list[np.ndarray]:
        """The rating of each distinct cell: floats with NaN, or objects where there are words."""
        marks = self.unrated or frozenset()
        gaps = (_numbers.MISSING | _numbers.MISSING_AMONG_NUMBERS | marks) - self.words
        readings = [Reading.of(column, gaps) for column in columns]
        decimal = "." if self.words else find_decimal(readings, self.grid, self.options)
        found = []
        for reading in readings:
            texts, numeric = reading.column.texts, reading.known
            if self.words or decimal not in reading.marks:
                are_numbers = [_numbers.is_number(text, decimal) for text in texts]
                numeric = numeric & are_numbers & (not self.words)
            values = np.full(len(texts), np.nan)
            values[numeric] = _numbers.parse(texts[numeric], decimal, floats=True)
            values[np.isin(values, _numbers.numeric_marks(marks))] = np.nan
            words = reading.known & ~numeric
            found.append(np.where(words, texts, values) if words.any() else values)
        return found


def _spread(distinct: np.ndarray, codes: np.ndarray) -> Any:
    """`distinct[codes]`, as a categorical where that saves hashing every row's text again."""
    if distinct.dtype != object:
        return distinct[codes]
    merged, categories = pd.factorize(distinct)
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object))
