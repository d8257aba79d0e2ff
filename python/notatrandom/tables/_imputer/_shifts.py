"""Departures from missing at random, for sensitivity analysis of multiple imputations."""

import datetime
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._base.errors import InputError, InputTypeError
from ..._data import as_table, listed
from .._rules import Expression
from ._layout import CategoryColumn
from ._plan import Plan

# One number for each row, or the means to compute them from the completed rows.
Amounts = np.ndarray | Expression


@dataclass(frozen=True)
class Shifts:
    """By part: the factors on numbers, what is then added to them, and what to log odds."""

    factors: dict[int, Amounts] = field(default_factory=dict)
    amounts: dict[int, Amounts] = field(default_factory=dict)
    tilts: dict[int, list[Amounts]] = field(default_factory=dict)

    @classmethod
    def of(cls, shift: Any, factor: Any, plan: Plan, index: pd.Index) -> "Shifts":
        """`index` labels the rows."""
        columns, layout, shifts = plan.rules.columns, plan.layout, cls()
        for setting, given in {"shift": shift, "factor": factor}.items():
            if given is not None and not isinstance(given, Mapping | pd.Series):
                example = {"income": -500 if setting == "shift" else 0.8}
                raise InputTypeError(f"`{setting}` must map columns to amounts, as in {example}.")
            for label, amount in ({} if given is None else given).items():
                j = _part(setting, label, plan)
                part, source = layout.parts[j], f"The {setting} of column {label!r}"
                if not isinstance(part, CategoryColumn):
                    by_part = shifts.amounts if setting == "shift" else shifts.factors
                    by_part[j] = _amounts(amount, source, plan, index)
                elif setting == "factor":
                    raise InputError(
                        f"Column {label!r} is a category, so it takes no factor.",
                        ("Give changes in its log odds in `shift=`."),
                    )
                else:
                    levels = columns.levels[layout.places[j]] or [part.origin, part.origin + 1]
                    by_level = _by_level(amount, levels, label)
                    shifts.tilts[j] = [_amounts(each, source, plan, index) for each in by_level]
        return shifts

    @property
    def parts(self) -> list[int]:
        return sorted({*self.factors, *self.amounts, *self.tilts})

    def log_odds(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """Rows x levels for each tilted part."""
        return {
            j: np.column_stack([_by_row(amounts, values, 0.0) for amounts in by_level])
            for j, by_level in self.tilts.items()
        }

    def moved(self, j: int, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Numbers of part j after their factor and their shift."""
        if j in self.factors:
            cells = cells * _by_row(self.factors[j], values, 1.0)
        return cells + _by_row(self.amounts[j], values, 0.0) if j in self.amounts else cells


def row_labels(table: Any) -> pd.Index:
    return table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(as_table(table)))


def retilted(
    levels: np.ndarray, chances: np.ndarray, tilts: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Draws from `chances` made into draws from their tilt, with as few changes as can be."""
    chances = chances + 1e-300
    tilted = chances * np.exp(tilts - tilts.max(axis=1, keepdims=True))
    tilted /= tilted.sum(axis=1, keepdims=True)
    gains = np.maximum(tilted - chances, 0).cumsum(axis=1)
    others = (gains < uniforms[1, :, None] * gains[:, -1:]).sum(axis=1)
    stays = uniforms[0] < (tilted / chances)[np.arange(len(levels)), levels]
    return np.where(stays | (gains[:, -1] == 0), levels, others)


def _by_row(amounts: Amounts, values: np.ndarray, neutral: float) -> np.ndarray:
    return (
        np.nan_to_num(amounts(values), nan=neutral) if isinstance(amounts, Expression) else amounts
    )


def _part(setting: str, label: Hashable, plan: Plan) -> int:
    rules = plan.rules
    part_of = {
        rules.columns.labels[d]: j
        for d, j in plan.design.part_of.items()
        if d != rules.clusters and d not in rules.derived
    }
    if label not in part_of:
        raise InputError(
            f"`{setting}` names {label!r}, which is not among the columns that vary and "
            f"are drawn: {listed(list(part_of))}."
        )
    return part_of[label]


def _by_level(amount: Any, levels: list[Any], label: Hashable) -> list[Any]:
    if len(levels) == 2 and not isinstance(amount, Mapping):
        amount = {levels[1]: amount}
    if not isinstance(amount, Mapping) or not set(amount) <= set(levels):
        raise InputError(
            f"Column {label!r} is a category, so its shift must map some of its levels, such as "
            f"{levels[0]!r}, to changes in log odds."
        )
    return [amount.get(level, 0.0) for level in levels]


def _amounts(amount: Any, source: str, plan: Plan, index: pd.Index) -> Amounts:
    if isinstance(amount, str):
        return Expression.of(amount, plan.rules.columns, source)
    if isinstance(amount, datetime.timedelta | np.timedelta64):
        amount = pd.Timedelta(amount).total_seconds()
    if isinstance(amount, pd.Series) and amount.index.is_unique and index.isin(amount.index).all():
        amount = amount.reindex(index)
    numbers = np.asarray(float(amount) if isinstance(amount, Real) else amount)
    is_valid = numbers.dtype.kind in "biuf" and numbers.shape in ((), (len(index),))
    if not is_valid or not np.isfinite(numbers).all():
        shown = repr(amount) if numbers.ndim == 0 else f"these {numbers.size:,} values"
        raise InputError(
            f"{source} must be a finite number, one for each of the {len(index):,} rows, or an "
            f"expression, not {shown}."
        )
    return np.broadcast_to(numbers.astype(float), len(index))
