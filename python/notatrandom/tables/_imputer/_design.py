"""The features from which one column is drawn: those of the others, as they stand filled."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ._identities import Combination
from ._layout import CategoryColumn, Layout
from ._levels import look_up

_MOST_INDICATORS = 30
_LEVEL_ROWS = 15  # that earn one of many levels an indicator


@dataclass(frozen=True, eq=False)
class Design:
    """Each part of the layout gives a run of features, of about unit variance.

    After them come the `differences` of near-copies, each with its mean and spread, and whether
    each of the `flagged` columns is known. The `logged` columns enter by their logarithms.
    """

    layout: Layout
    n_rows: int
    ordered: list[int]
    logged: list[int]
    differences: list[tuple[Combination, float, float]]
    flagged: list[int]

    @cached_property
    def part_of(self) -> dict[int, int]:
        return {d: j for j, d in enumerate(self.layout.places)}

    @cached_property
    def runs(self) -> dict[int, slice]:
        """Where each column's features lie."""
        widths = [sum(self._counts(d)) for d in self.layout.places]
        ends = np.cumsum(widths, dtype=int).tolist()
        return {d: slice(e - w, e) for d, w, e in zip(self.part_of, widths, ends, strict=True)}

    @cached_property
    def is_main(self) -> np.ndarray:
        """The features that trees and products may use. The others enter only linearly."""
        runs = [np.repeat([True, False], self._counts(d)) for d in self.layout.places]
        return np.concatenate([*runs, np.ones(len(self.differences) + len(self.flagged), bool)])

    def flag(self, d: int) -> int:
        return len(self.is_main) - len(self.flagged) + self.flagged.index(d)

    def without(self, columns: Collection[int]) -> np.ndarray:
        """The features that owe nothing to these columns."""
        is_free = np.ones(len(self.is_main), bool)
        for d in filter(self.runs.__contains__, columns):
            is_free[self.runs[d]] = False
        owners = [*(relation.members for relation, _, _ in self.differences), *zip(self.flagged)]
        is_free[len(is_free) - len(owners) :] = [set(columns).isdisjoint(each) for each in owners]
        return np.flatnonzero(is_free)

    def matrix(
        self, values: np.ndarray, known: np.ndarray, own_codes: dict[int, np.ndarray]
    ) -> np.ndarray:
        """Features x rows."""
        features = np.empty((len(self.is_main), len(values)))
        for d in self.flagged:
            features[self.flag(d)] = np.where(np.isnan(known[:, d]), -1.0, 1.0)
        self.update(features, values, self.layout.places, own_codes)
        return features

    def update(
        self,
        features: np.ndarray,
        values: np.ndarray,
        columns: Collection[int],
        own_codes: dict[int, np.ndarray],
    ) -> None:
        """Write what depends on these columns. A cell that does not apply is NaN, and gives 0."""
        for d in filter(self.runs.__contains__, columns):
            block = self._features(d, values[:, d], own_codes.get(self.part_of[d]))
            features[self.runs[d]] = np.where(np.isnan(values[:, d]) | np.isnan(block), 0.0, block)
        first = len(self.is_main) - len(self.flagged) - len(self.differences)
        for i, (relation, mean, spread) in enumerate(self.differences, first):
            if not set(columns).isdisjoint(relation.members):
                difference = values[:, relation.result] - relation(values)
                features[i] = np.nan_to_num((difference - mean) / spread).clip(-10, 10)

    def _indicated(self, part: CategoryColumn) -> np.ndarray:
        commonest = np.argsort(-part.shares, kind="stable")[:_MOST_INDICATORS]
        if part.summarised:
            return commonest[part.shares[commonest] * self.n_rows >= _LEVEL_ROWS]
        return commonest[1:] if len(commonest) == 2 else commonest

    def _counts(self, d: int) -> tuple[int, int]:
        part = self.layout.parts[self.part_of[d]]
        if isinstance(part, CategoryColumn):
            n_codes = part.codes.shape[1] if part.summarised else 0
            return (d in self.ordered) + len(self._indicated(part)), n_codes
        return 1, int(part.knots is not None or d in self.logged)

    def _features(self, d: int, cells: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        part = self.layout.parts[self.part_of[d]]
        if not isinstance(part, CategoryColumn):
            cells = np.clip(cells, *part.trusted)
            if d in self.logged:
                score = np.log(np.maximum(cells, 1e-3 * part.low) / part.centre)
            else:
                score = part.forward(cells, True)
            return np.array([score, part.forward(cells, False)][: sum(self._counts(d))])
        levels, chosen = part.screened(cells), self._indicated(part)
        shares = part.shares[chosen, None]
        blocks = [((levels == chosen[:, None]) - shares) / np.sqrt(shares * (1 - shares) + 0.02)]
        if d in self.ordered:
            blocks.insert(0, look_up(level_scores(part.shares), levels).T)
        if part.summarised:
            blocks.append(codes := look_up(part.codes, levels).T)
            if own is not None:
                np.copyto(codes[:, : len(own)], own.T, where=~np.isnan(own.T))
        return np.vstack(blocks)


def level_scores(shares: np.ndarray) -> np.ndarray:
    """The normal score of the middle of each of some ordered levels, as a column."""
    return ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-6, 1 - 1e-6))[:, None]
