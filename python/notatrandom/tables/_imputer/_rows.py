"""Rows of a table as the imputer's models see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._layout import Layout


@dataclass(frozen=True, eq=False)
class Rows:
    """Cells, with the codes that replace those of their levels in a training table."""

    layout: Layout
    cells: np.ndarray
    own_codes: dict[int, np.ndarray]

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        codes = {j: codes[rows] for j, codes in self.own_codes.items()}
        return Rows(self.layout, self.cells[rows], codes)

    def without(self, hidden: np.ndarray) -> "Rows":
        codes = {j: np.where(hidden[:, [j]], np.nan, codes) for j, codes in self.own_codes.items()}
        return Rows(self.layout, np.where(hidden, np.nan, self.cells), codes)

    def coordinates(self, warped: bool) -> np.ndarray:
        if warped not in self._coordinates:
            self._coordinates[warped] = self.layout.coordinates(self.cells, warped, self.own_codes)
        return self._coordinates[warped]

    @cached_property
    def _coordinates(self) -> dict[bool, np.ndarray]:
        return {}
