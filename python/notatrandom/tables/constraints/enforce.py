"""The one place that makes filled rows obey the rules, the identities and the blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._data import CATEGORY
from .identities import Combination, Indicators
from .reconcile import reconcile
from .rules import Rules


@dataclass(frozen=True, eq=False)
class Constraints:
    """`ranges` has three rows: the lowest and highest known value of each column, and its unit."""

    rules: Rules
    ranges: np.ndarray
    blocks: list[Indicators]
    identities: list[Combination]

    def deduce(self, values: np.ndarray) -> np.ndarray:
        """The rows with every cell that the known ones settle."""
        known = self.rules.deduce(values)
        if not self.blocks and not self.identities:
            return known
        known = known.copy()
        for block in self.blocks:
            block.deduce(known)
        for identity in [*self.identities, *self.identities[-2::-1]]:
            identity.deduce(known, self.ranges)
        return known

    def following(self, *columns: int) -> set[int]:
        """These columns and those that are computed from them, which must not predict them."""
        results = (i.result for i in self.identities if not set(columns).isdisjoint(i.terms))
        return {*columns, *self.rules.dependants(*columns), *results}

    def restricts(self, columns: Sequence[int]) -> bool:
        """Whether `admits` can refuse a value of these columns."""
        is_bounded = any(d in self.rules.bounds for d in columns)
        return len(columns) > 1 or is_bounded or bool(self.rules.dependants(*columns))

    def admits(self, columns: Sequence[int], values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The rows whose cells in these columns are within bounds and agree with all known."""
        rules, whole = self.rules, self.rules.concluded(values, known)
        fine = ~(abs(values[:, columns] - known[:, columns]) > 0).any(axis=1)
        for e in rules.dependants(*columns):
            fine &= ~rules.conflicts(e, whole, known)
        for d in filter(rules.bounds.__contains__, columns):
            low, high = rules.limits(d, whole)
            fine &= (low <= values[:, d]) & (values[:, d] <= high)
        return fine

    def enforce(
        self,
        values: np.ndarray,
        known: np.ndarray,
        *,
        lots: np.ndarray | None = None,
        held: Sequence[int] = (),
    ) -> None:
        """Make filled `values` valid, moving the `held` columns last.

        Draws come with a random lot for each row. Without lots the values are means, and the
        members of a block hold their probabilities.
        """
        self._unify(values, known, average=lots is None)
        self._confine(values, known, self.ranges[2])
        for block in self.blocks:
            means = values[:, block.members]
            if lots is not None:
                turns = (lots[:, None] + np.arange(means.shape[1]) / means.shape[1]) % 1
                means = means + (means - 0.5) * np.isin(block.members, held) + 1e-6 * turns
            block.choose(values, known, means)
        self.balance(values, known, held)
        reconcile(self.rules, values, known)
        self._confine(values, known, 0 * self.ranges[2])

    def balance(self, values: np.ndarray, known: np.ndarray, held: Sequence[int] = ()) -> None:
        """Make the identities exact. A cell that one has fixed stays, so that subtotals hold."""
        if not self.identities:
            return
        free, ranges = np.isnan(known), self.ranges.copy()
        for identity in self.identities:
            if not set(held).isdisjoint(identity.members):  # a shift may go below zero
                ranges[0, identity.members] = np.minimum(ranges[0, identity.members], -1e-300)
        for identity in self.identities:
            movable = free.copy()
            movable[:, held] &= ~free[:, np.setdiff1d(identity.members, held)].any(axis=1)[:, None]
            identity.balance(values, movable, ranges)
            free[np.ix_(~movable[:, identity.result], identity.members)] = False
        for identity in self.identities:
            identity.compute(values, np.isnan(known[:, identity.result]), ranges)

    def _unify(self, values: np.ndarray, known: np.ndarray, *, average: bool) -> None:
        """Give each cluster one value: that of its first row, or the mean or mode of its rows'."""
        levels = self.rules.groups(known) if self.rules.cluster_level else []
        for d, level in self.rules.cluster_level.items():
            if not (missing := np.isnan(known[:, d])).any():
                continue
            cells, groups = pd.Series(values[missing, d]), levels[level][missing]
            is_category = self.rules.columns.kinds[d] == CATEGORY
            if average and is_category:
                votes = cells.groupby([groups, cells]).transform("size")
                cells = cells.where(votes == votes.groupby(groups).transform("max"))
            summary = "mean" if average and not is_category else "first"
            values[missing, d] = cells.groupby(groups).transform(summary)

    def _confine(self, values: np.ndarray, known: np.ndarray, units: np.ndarray) -> None:
        """Keep fills to their bounds, and to multiples of `units` where the bounds allow."""
        rules = self.rules
        for d in rules.bounds:
            missing = np.isnan(known[:, d])
            low, high = rules.limits(d, rules.concluded(values[missing], known[missing]))
            cells = np.clip(values[missing, d], low, high)
            if unit := units[d]:
                whole = np.clip(np.rint(cells / unit), np.ceil(low / unit), np.floor(high / unit))
                cells = np.where(high - low >= unit, whole * unit + 0.0, cells)
            values[missing, d] = cells
        is_rounded = units > 0
        is_rounded[[*rules.bounds, *(d for block in self.blocks for d in block.members)]] = False
        cells, units = values[:, is_rounded], units[is_rounded]
        whole = np.rint(cells / units) * units + 0.0
        values[:, is_rounded] = np.where(np.isnan(known[:, is_rounded]), whole, cells)
