"""What the user knows of a table, as functions of rows that `Columns` has coded.

Throughout, `known` holds the cells that are settled and NaN elsewhere, and `values` the same rows
with their missing values filled. Columns are named by their positions.
"""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from ..._base.errors import InputError
from ..._data import CATEGORY, Columns, as_frame, has_names
from ..._persist import lasting_state
from .expressions import Expression


@dataclass(frozen=True, eq=False)
class Rules:
    """`clusters` are nested, outermost first. With a `visit` the last of them is the subject.

    `serials` count the rows, as ids or as times do, and are no evidence beyond their range.
    `cluster_level[d]` is the position in `clusters` of those in which column d has one value.
    `slack[d]` is how far a known derived cell may be from its formula through its own rounding.
    `options[d]` holds values that a rule's input can take, with the commonest level first, and
    `units[d]` their step.
    """

    columns: Columns
    carry: list[int] = field(default_factory=list)
    serials: list[int] = field(default_factory=list)
    clusters: list[int] = field(default_factory=list)
    visit: int | None = None
    weights: int | None = None
    derived: dict[int, str] = field(default_factory=dict)
    applies: dict[int, str] = field(default_factory=dict)
    bounds: dict[int, tuple[float | str, float | str]] = field(default_factory=dict)
    instruments: dict[int, list[int]] = field(default_factory=dict)
    cluster_level: dict[int, int] = field(default_factory=dict)
    slack: dict[int, float] = field(default_factory=dict)
    options: dict[int, np.ndarray] = field(default_factory=dict)
    units: dict[int, float] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)

    @cached_property
    def formulas(self) -> dict[int, Expression]:
        return {d: self._compiled("derived", d, text) for d, text in self.derived.items()}

    @cached_property
    def conditions(self) -> dict[int, Expression]:
        return {d: self._compiled("applies", d, text) for d, text in self.applies.items()}

    @cached_property
    def ends(self) -> dict[int, list[float | Expression]]:
        return {
            d: [self._compiled("bounds", d, end) if isinstance(end, str) else end for end in pair]
            for d, pair in self.bounds.items()
        }

    def _compiled(self, setting: str, d: int, text: str) -> Expression:
        source = f"The rule in {setting} for {self.columns.labels[d]!r}"
        return Expression(text, self.columns, source)

    @cached_property
    def inputs(self) -> dict[int, set[int]]:
        """The columns in the formula and the condition of each column that has one."""
        graph: dict[int, set[int]] = {}
        for d, expression in [*self.formulas.items(), *self.conditions.items()]:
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

    @cached_property
    def mentioned(self) -> set[int]:
        """The columns that some expression reads."""
        ends = (end for pair in self.ends.values() for end in pair if isinstance(end, Expression))
        return set().union(*self.inputs.values(), *(end.inputs for end in ends))

    @property
    def passed(self) -> list[int]:
        """The columns that are never filled, and are no evidence."""
        return [*self.carry, *self.clusters]

    def dependants(self, *columns: int) -> list[int]:
        return [e for e, sources in self.sources.items() if not sources.isdisjoint(columns)]

    def without_ids(self) -> "Rules":
        """With no labels of clusters, unless an expression needs them."""
        levels = list(self.columns.levels)
        for d in set(self.clusters) - self.mentioned:
            levels[d] = []
        return replace(self, columns=replace(self.columns, levels=levels))

    def encode(self, X: Any, model: Any) -> np.ndarray:
        """As `Columns.encode`, but levels that the fit never saw follow those that it did."""
        columns = self.columns
        values = columns.encode(X, model)
        used = {*self.clusters, self.visit, *itertools.chain(*self.inputs.values(), self.inputs)}
        if categories := [d for d in used if d is not None and columns.kinds[d] == CATEGORY]:
            frame = as_frame(X)
            places = columns.positions_in(frame, has_names(X))
            for d in categories:
                cells = frame.iloc[:, places[d]]
                unseen = np.isnan(values[:, d]) & cells.notna().to_numpy()
                codes = pd.factorize(cells[unseen], sort=True)[0]
                values[unseen, d] = len(columns.levels[d]) + codes
        return values

    def groups(self, values: np.ndarray) -> list[np.ndarray]:
        """Each row's cluster at each level, numbered from 0. A row with none stands alone."""
        levels, outer = [], np.zeros(len(values), np.int64)
        for d in self.clusters:
            alone = np.isnan(codes := values[:, d])
            codes = np.where(alone, np.fmax.reduce(codes, initial=-1) + np.cumsum(alone), codes)
            keys = outer * (int(codes.max(initial=0)) + 1) + codes.astype(np.int64)
            levels.append(outer := np.unique(keys, return_inverse=True)[1])
        return levels

    def deduce(self, values: np.ndarray) -> np.ndarray:
        """The rows with the cells that known ones settle: by their cluster, or by formula."""
        known = values.copy() if self.cluster_level else values
        groups = self.groups(known) if self.cluster_level else []
        for d, level in sorted(
            self.cluster_level.items(), key=lambda item: item[0] in self.applies
        ):
            homes, missing = groups[level], np.isnan(known[:, d])
            shared = np.full(len(known), np.nan)
            seen, first = np.unique(homes[~missing], return_index=True)
            shared[seen] = known[~missing, d][first]
            missing &= self.applicable(d, known)
            known[missing, d] = shared[homes[missing]]
        return self.concluded(known, known)

    def concluded(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The rows with derived cells computed, and with no fill where a column does not apply."""
        values = values.copy() if self.sources else values
        for d in self.sources:
            missing = np.isnan(known[:, d])
            if d in self.derived and missing.any():
                values[:, d] = np.where(missing, self.formula(d, values), values[:, d])
            if d in self.applies:
                values[missing & ~self.applicable(d, values), d] = np.nan
        return values

    def applicable(self, d: int, values: np.ndarray) -> np.ndarray:
        """The rows, of a `concluded` table, to which column d applies."""
        if d not in self.applies:
            return np.ones(len(values), bool)
        return abs(self.conditions[d](values)) > 0

    def formula(self, d: int, values: np.ndarray) -> np.ndarray:
        result = self.formulas[d](values)
        if self.columns.kinds[d] != CATEGORY:
            return result
        codes = pd.Index(np.array(self.columns.levels[d], float)).get_indexer(result)
        return np.where(codes < 0, np.nan, codes)

    def limits(self, d: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of column d in each row. One that cannot be computed is none."""
        low, high = (
            end(values) if isinstance(end, Expression) else np.full(len(values), end)
            for end in self.ends.get(d, (-math.inf, math.inf))
        )
        return np.fmax(low, -math.inf), np.fmin(high, math.inf)

    def conflicts(
        self, d: int, whole: np.ndarray, known: np.ndarray, slack: float = 0.0
    ) -> np.ndarray:
        """The rows, of a `concluded` table, whose fills contradict the known cell of column d."""
        wrong = ~self.applicable(d, whole)
        if d in self.derived:
            miss = abs(self.formula(d, whole) - known[:, d])
            wrong |= ~(miss <= slack + 1e-12 + 1e-11 * abs(known[:, d]))
        return wrong & ~np.isnan(known[:, d])

    def check_formulas(self, values: np.ndarray, scales: np.ndarray, hint: str) -> None:
        """Refuse derived cells that differ from their formulas. `scales` are the columns' own."""
        for d, formula in self.formulas.items():
            cells, allowance = values[:, d], 2 * self.slack[d]
            if self.columns.kinds[d] == CATEGORY:
                cells = pd.Series(self.columns.levels[d], dtype=float).reindex(cells).to_numpy()
            else:  # the inputs may have been rounded too, after the column was computed
                allowance += 0.05 * scales[d] + 1e-9 * abs(cells)
            fault = f"the known {self.columns.labels[d]!r} differs from {formula.text[:200]!r}"
            _refuse(abs(formula(values) - cells) > allowance, "derived", fault, hint)

    def check(self, known: np.ndarray, scales: np.ndarray) -> None:
        """Refuse rules that a table's known cells contradict."""
        labels = self.columns.labels
        self.check_formulas(known, scales, "Mend the formula, or blank those cells.")
        is_void = np.zeros(known.shape if self.applies else 0, bool)
        for d in (d for d in self.sources if d in self.applies):
            condition = self.conditions[d]
            inputs, truth = list(condition.inputs), condition(known)
            is_decided = (~np.isnan(known[:, inputs]) | is_void[:, inputs]).all(axis=1)
            is_void[:, d] = (truth == 0) | (is_decided & np.isnan(truth))
            wrong = ~np.isnan(known[:, d]) & is_void[:, d]
            fault = f"{labels[d]!r} is known although {condition.text!r} does not hold"
            _refuse(wrong, "applies", fault, "Mend the condition, or blank those cells.")
        for d in self.bounds:
            wrong = np.isnan(known[:, d]) & np.greater(*self.limits(d, known))
            fault = f"the lower bound of {labels[d]!r} is above the upper"
            _refuse(wrong, "bounds", fault, "Mend the bounds, or the cells that they use.")


def _refuse(wrong: np.ndarray, setting: str, fault: str, hint: str) -> None:
    if wrong.any():
        where = f"in {wrong.sum():,} row(s), first at position {wrong.argmax()}"
        raise InputError(f"`{setting}=` contradicts the table: {where}, {fault}.", hint)
