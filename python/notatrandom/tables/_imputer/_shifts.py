"""Departures from missing at random, for sensitivity analysis of multiple imputations."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._frames import Columns, listed
from ._layout import CategoryColumn, Layout


@dataclass(frozen=True)
class Shifts:
    """By part: what is added to numbers, with their lowest result, and to levels' log odds."""

    amounts: dict[int, tuple[float, float]]
    tilts: dict[int, np.ndarray]

    @classmethod
    def of(cls, shift: Any, columns: Columns, layout: Layout) -> "Shifts":
        if not isinstance(shift, Mapping | pd.Series):
            raise TypeError("shift must map columns to amounts, as in {'income': -500}.")
        part_of = {columns.labels[d]: j for j, d in enumerate(layout.places)}
        shifts = cls({}, {})
        for label, amount in shift.items():
            if label not in part_of:
                raise ValueError(
                    f"shift names {label!r}, which is not among the columns that vary: "
                    f"{listed(list(part_of))}."
                )
            j = part_of[label]
            part = layout.parts[j]
            if isinstance(part, CategoryColumn):
                levels = columns.levels[layout.places[j]] or [part.origin, part.origin + 1]
                shifts.tilts[j] = _tilt(amount, levels, label)
            else:
                shifts.amounts[j] = _finite(amount, label), 0.0 if part.low >= 0 else -math.inf
        return shifts

    def added_to(self, cells: np.ndarray) -> np.ndarray:
        cells = cells.copy()
        for j, (amount, lowest) in self.amounts.items():
            cells[:, j] = np.maximum(cells[:, j] + amount, lowest)
        return cells


def _tilt(amount: Any, levels: list[Any], label: Hashable) -> np.ndarray:
    if len(levels) == 2 and not isinstance(amount, Mapping):
        amount = {levels[1]: amount}
    if not isinstance(amount, Mapping) or not set(amount) <= set(levels):
        raise ValueError(
            f"Column {label!r} is a category, so its shift must map some of its levels, such as "
            f"{levels[0]!r}, to changes in log odds."
        )
    return np.array([_finite(amount.get(level, 0.0), label) for level in levels])


def _finite(amount: Any, label: Hashable) -> float:
    if not isinstance(amount, Real) or not math.isfinite(amount):
        raise ValueError(f"The shift of column {label!r} must be a finite number, not {amount!r}.")
    return float(amount)
