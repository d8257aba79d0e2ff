"""The user's rules, as functions of rows that `Columns` has coded.

Throughout, `known` holds the cells that are settled and NaN elsewhere, and `values` the same rows
with their gaps filled.
"""

import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from ..._base.errors import InputError
from ..._data import CATEGORY, Columns, as_frame, has_names
from ._expressions import Expression

Limit = float | Expression


@dataclass(frozen=True, eq=False)
class Rules:
    """Columns are named by their positions.

    `slack[d]` is how far a known derived cell may be from its formula through its own rounding.
    `options[d]` holds values that a rule's input can take, with the commonest level first, and
    `units[d]` their step. `cluster_values[d]` is the one value of a column in each fitted cluster.
    """

    columns: Columns
    carry: list[int] = field(default_factory=list)
    clusters: int | None = None
    weights: int | None = None
    derived: dict[int, Expression] = field(default_factory=dict)
    applies: dict[int, Expression] = field(default_factory=dict)
    bounds: dict[int, tuple[Limit, Limit]] = field(default_factory=dict)
    instruments: dict[int, list[int]] = field(default_factory=dict)
    slack: dict[int, float] = field(default_factory=dict)
    options: dict[int, np.ndarray] = field(default_factory=dict)
    units: dict[int, float] = field(default_factory=dict)
    cluster_values: dict[int, np.ndarray] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> dict[int, set[int]]:
        """The columns in the formula and the condition of each column that has one."""
        graph: dict[int, set[int]] = {}
        for d, expression in [*self.derived.items(), *self.applies.items()]:
            graph.setdefault(d, set()).update(expression.inputs)
        return graph

    @cached_property
    def sources(self) -> dict[int, set[int]]:
        """Their inputs at any remove. A column comes after its sources."""
        result: dict[int, set[int]] = {}
        for d in TopologicalSorter(self.inputs).static_order():
            if d in self.inputs:
                result[d] = self.inputs[d].union(*(result.get(e, ()) for e in self.inputs[d]))
        return result

    @property
    def passed(self) -> list[int]:
        """The columns that are never filled."""
        return self.carry if self.clusters is None else [*self.carry, self.clusters]

    def dependants(self, d: int) -> list[int]:
        return [e for e, sources in self.sources.items() if d in sources]

    def encode(self, X: Any, model: Any) -> np.ndarray:
        """As `Columns.encode`, but levels that the fit never saw follow those that it did."""
        columns = self.columns
        values = columns.encode(X, model)
        used = {self.clusters, *itertools.chain(*self.inputs.values(), self.inputs)}
        if categories := [d for d in columns.where(CATEGORY) if d in used]:
            frame = as_frame(X)
            places = columns.positions_in(frame, has_names(X))
            for d in categories:
                cells = frame.iloc[:, places[d]]
                unseen = np.isnan(values[:, d]) & cells.notna().to_numpy()
                values[unseen, d] = columns.n_levels[d] + pd.factorize(cells[unseen])[0]
        return values

    def groups(self, values: np.ndarray) -> np.ndarray:
        """Each row's cluster, numbered from 0. A row that has none is alone in its own."""
        codes = np.full(len(values), np.nan) if self.clusters is None else values[:, self.clusters]
        alone = np.isnan(codes)
        codes = np.where(alone, np.fmax.reduce(codes, initial=-1) + np.cumsum(alone), codes)
        return np.unique(codes, return_inverse=True)[1]

    def deduce(self, values: np.ndarray) -> np.ndarray:
        """The rows with the cells that known ones settle: by formula, or by their cluster."""
        known = values.copy() if self.cluster_values else values
        for d, fitted in self.cluster_values.items():
            shared = pd.Series(known[:, d]).groupby(self.groups(known)).transform("first")
            shared = shared.fillna(
                pd.Series(fitted).reindex(known[:, self.clusters]).set_axis(shared.index)
            )
            settled = np.isnan(known[:, d])
            if d in self.applies:
                settled &= _holds(self.applies[d](known))
            known[settled, d] = shared[settled]
        return self.concluded(known, known)

    def concluded(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The rows with derived gaps computed, and with no fill where a column does not apply."""
        values = values.copy() if self.sources else values
        for d in self.sources:
            gaps = np.isnan(known[:, d])
            if d in self.derived:
                values[gaps, d] = self.formula(d, values[gaps])
            if d in self.applies:
                values[gaps & ~_holds(self.applies[d](values)), d] = np.nan
        return values

    def applicable(self, d: int, values: np.ndarray) -> np.ndarray:
        """The rows, of a `concluded` table, to which column d applies."""
        return _holds(self.applies[d](values)) if d in self.applies else np.ones(len(values), bool)

    def formula(self, d: int, values: np.ndarray) -> np.ndarray:
        result = self.derived[d](values)
        if self.columns.kinds[d] != CATEGORY:
            return result
        codes = pd.Index(np.array(self.columns.levels[d], float)).get_indexer(result)
        return np.where(codes < 0, np.nan, codes)

    def limits(self, d: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of column d in each row. One that cannot be computed is none."""
        low, high = (
            limit(values) if isinstance(limit, Expression) else np.full(len(values), limit)
            for limit in self.bounds.get(d, (-math.inf, math.inf))
        )
        return np.fmax(low, -math.inf), np.fmin(high, math.inf)

    def admits(self, d: int, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The rows whose cell in column d is within bounds and agrees with all that is known."""
        fine = np.ones(len(values), bool)
        if d not in self.bounds and not self.dependants(d):
            return fine
        whole = self.concluded(values, known)
        low, high = self.limits(d, whole)
        for e in self.dependants(d):
            fine &= ~self.conflicts(e, whole, known)
        return fine & (low <= values[:, d]) & (values[:, d] <= high)

    def check(self, known: np.ndarray) -> None:
        """Refuse rules that a table's known cells contradict."""
        labels = self.columns.labels
        for d in self.derived:
            cells = known[:, d]
            # The inputs may have been rounded too, after the column was computed.
            spread = pd.Series(cells).std(ddof=0) if self.columns.kinds[d] != CATEGORY else 0.0
            allowance = 2 * self.slack[d] + 0.05 * spread
            wrong = abs(self.derived[d](known) - self._as_numbers(d, cells)) > allowance
            fault = f"the known {labels[d]!r} differs from {self.derived[d].text!r}"
            _refuse(wrong, "derived", fault, "Mend the formula, or blank those cells.")
        is_void = np.zeros(known.shape if self.applies else 0, bool)
        for d in (d for d in self.sources if d in self.applies):
            condition = self.applies[d]
            inputs, truth = condition.inputs, condition(known)
            is_decided = (~np.isnan(known[:, inputs]) | is_void[:, inputs]).all(axis=1)
            is_void[:, d] = (truth == 0) | (is_decided & np.isnan(truth))
            wrong = ~np.isnan(known[:, d]) & is_void[:, d]
            fault = f"{labels[d]!r} is known although {condition.text!r} does not hold"
            _refuse(wrong, "applies", fault, "Mend the condition, or blank those cells.")
        for d in self.bounds:
            wrong = np.isnan(known[:, d]) & np.greater(*self.limits(d, known))
            fault = f"the lower bound of {labels[d]!r} is above the upper"
            _refuse(wrong, "bounds", fault, "Mend the bounds, or the cells that they use.")

    def unify(self, values: np.ndarray, known: np.ndarray, *, average: bool) -> None:
        """Give each cluster one value: that of its first row, or the mean or mode of its rows'."""
        for d in self.cluster_values:
            gaps = np.isnan(known[:, d])
            cells, groups = pd.Series(values[gaps, d]), self.groups(values)[gaps]
            if average and self.columns.kinds[d] == CATEGORY:
                votes = cells.groupby([groups, cells]).transform("size")
                cells = cells.where(votes == votes.groupby(groups).transform("max"))
            is_mean = average and self.columns.kinds[d] != CATEGORY
            values[gaps, d] = cells.groupby(groups).transform("mean" if is_mean else "first")

    def _as_numbers(self, d: int, cells: np.ndarray) -> np.ndarray:
        if self.columns.kinds[d] != CATEGORY:
            return cells
        return pd.Series(self.columns.levels[d], dtype=float).reindex(cells).to_numpy()

    def conflicts(
        self, d: int, whole: np.ndarray, known: np.ndarray, slack: float = 0.0
    ) -> np.ndarray:
        """The rows, of a `concluded` table, whose fills contradict the known cell of column d."""
        wrong = ~self.applicable(d, whole)
        if d in self.derived:
            wrong |= ~np.isclose(
                self.formula(d, whole), known[:, d], rtol=1e-11, atol=slack + 1e-12
            )
        return wrong & ~np.isnan(known[:, d])


def _holds(truth: np.ndarray) -> np.ndarray:
    return abs(truth) > 0


def _refuse(wrong: np.ndarray, setting: str, fault: str, hint: str) -> None:
    if wrong.any():
        where = f"in {wrong.sum():,} row(s), first at position {wrong.argmax()}"
        raise InputError((f"`{setting}=` contradicts the table: {where}, {fault}."), hint)
