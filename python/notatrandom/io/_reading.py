"""What a column's cells could be, judged by that column alone."""

import re
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from . import _numbers
from ._grid import CellColumn
from ._wishes import GapMarks


@dataclass
class Reading:
    cells: CellColumn
    known: np.ndarray  # which distinct cells are not gaps
    marks: set[str]  # the decimal marks under which all those are numbers

    @classmethod
    def of(cls, cells: CellColumn, gaps: GapMarks) -> "Reading":
        known = ~_numbers.among(cells.texts, gaps.anywhere)
        numeric = ~_numbers.among(cells.texts, gaps.among_numbers)
        marks = _numbers.decimal_marks(cells.texts[numeric & ~cells.typed_as(Real)])
        if marks and (numeric.any() or not known.any()):
            return cls(cells, numeric, marks)
        return cls(cells, known, set())

    @property
    def texts(self) -> np.ndarray:
        return self.cells.texts[self.known]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.cells.codes)[self.known]

    @cached_property
    def spelled(self) -> np.ndarray:
        """Which distinct cells are known, and are not numbers by the file's own word."""
        return self.known & ~self.cells.typed_as(Real)

    def numbers(self, decimal: str, which: np.ndarray, *, floats: bool = False) -> np.ndarray:
        """The value of some distinct cells. A typed number keeps its own, under any mark."""
        texts = self.cells.texts[which]
        if decimal != "." and (typed := ~self.spelled[which]).any():
            texts[typed] = [text.replace(".", decimal) for text in texts[typed]]
        return _numbers.parse(texts, decimal, floats=floats)

    def first_with(self, pattern: str) -> tuple[int, str] | None:
        """The first row whose spelled cell has the pattern, and that cell."""
        if not re.search(pattern, "\n".join(self.cells.texts[self.spelled])):
            return None
        found = [bool(re.search(pattern, text)) for text in self.cells.texts]
        return self.first_of(self.spelled & found)

    def first_of(self, marked: np.ndarray) -> tuple[int, str]:
        row = self.cells.first_row(marked)
        return row, self.cells.texts[self.cells.codes[row]]

    def spread(self, values: Any) -> Any:
        """A value for each row, from one for each known distinct cell."""
        positions = np.where(self.known, np.cumsum(self.known) - 1, -1)[self.cells.codes]
        return pd.api.extensions.take(values, positions, allow_fill=True)
