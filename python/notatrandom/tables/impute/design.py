"""The features from which one column is drawn: those of the others, as they stand filled."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..._persist import lasting_state
from ..constraints import Combination
from .encoding import CategoryColumn, look_up
from .layout import Layout

_MOST_INDICATORS = 30
_LEVEL_ROWS = 15  # that earn one of many levels an indicator


@dataclass(frozen=True, eq=False)
class Design:
    """Each part of the layout gives a run of features, of about unit variance.

    After them come the `differences` of near-copies, each with its mean and standard deviation;
    whether each of the `flagged` columns is known; and room for one `summary` that a method makes.
    The `logged` columns enter by their logarithms. The numbers in `arms` also have an indicator for
    each inner one of their values, so that no line is forced through them.
    """

    layout: Layout
    n_rows: int
    ordered: list[int]
    logged: list[int]
    differences: list[tuple[Combination, float, float]]
    flagged: list[int]
    arms: dict[int, np.ndarray]

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)

    @cached_property
    def runs(self) -> dict[int, slice]:
        """Where each column's features lie."""
        widths = [sum(self._counts(d)) for d in self.layout.places]
        ends = np.cumsum(widths, dtype=int).tolist()
        return {
            d: slice(e - w, e) for d, w, e in zip(self.layout.places, widths, ends, strict=True)
        }

    @cached_property
    def is_main(self) -> np.ndarray:
        """The features that trees and products may use. The others enter only linearly."""
        runs = [np.repeat([True, False], self._counts(d)) for d in self.layout.places]
        extras = np.repeat([True, False], [len(self.differences) + len(self.flagged), 1])
        return np.concatenate([*runs, extras])

    @property
    def summary(self) -> int:
        return len(self.is_main) - 1

    @cached_property
    def many_levelled(self) -> list[int]:
        parts = self.layout.categories.items()
        return [self.layout.places[j] for j, part in parts if part.summarised]

    def flag(self, d: int) -> int:
        return self.summary - len(self.flagged) + self.flagged.index(d)

    def of(self, columns: Collection[int]) -> np.ndarray:
        """The features of these columns."""
        return np.r_[(np.empty(0, int), *(self.runs[d] for d in columns if d in self.runs))]

    def without(self, columns: Collection[int], *, codes: bool = True) -> np.ndarray:
        """The features that owe nothing to these columns, with or without many levels' `codes`."""
        is_free = np.ones(self.summary, bool)
        is_free[self.of(columns)] = False
        if not codes:
            coded = self.of(self.many_levelled)
            is_free[coded] &= self.is_main[coded]
        owners = [*(relation.members for relation, _, _ in self.differences), *zip(self.flagged)]
        is_free[len(is_free) - len(owners) :] = [set(columns).isdisjoint(each) for each in owners]
        return np.flatnonzero(is_free)

    def matrix(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Features x rows."""
        features = np.zeros((len(self.is_main), len(values)), np.float32)
        for d in self.flagged:
            features[self.flag(d)] = np.where(np.isnan(known[:, d]), -1.0, 1.0)
        self.update(features, slice(None), values, self.layout.places)
        return features

    def update(
        self, features: np.ndarray, rows: Any, values: np.ndarray, columns: Collection[int]
    ) -> None:
        """Follow these columns' `values` in some `rows`. A cell that does not apply gives 0."""
        for d in filter(self.runs.__contains__, columns):
            block = self._features(d, values[:, d])
            features[self.runs[d], rows] = np.where(np.isnan(values[:, d] + block), 0.0, block)
        first = self.summary - len(self.flagged) - len(self.differences)
        for i, (relation, mean, deviation) in enumerate(self.differences, first):
            if not set(columns).isdisjoint(relation.members):
                difference = values[:, relation.result] - relation(values)
                features[i, rows] = np.nan_to_num((difference - mean) / deviation).clip(-10, 10)

    @cached_property
    def _indicated(self) -> dict[int, np.ndarray]:
        """The levels of each category that have indicators."""
        result = {}
        for j, part in self.layout.categories.items():
            levels = np.argsort(-part.shares, kind="stable")[:_MOST_INDICATORS]
            if part.summarised:
                levels = levels[part.shares[levels] * self.n_rows >= _LEVEL_ROWS]
            result[self.layout.places[j]] = levels[1:] if len(part.shares) == 2 else levels
        return result

    def _counts(self, d: int) -> tuple[int, int]:
        part = self.layout.part(d)
        if isinstance(part, CategoryColumn):
            n_codes = part.codes.shape[1] if part.summarised else 0
            return (d in self.ordered) + len(self._indicated[d]), n_codes
        return 1, int(part.knots is not None or d in self.logged) + len(self.arms.get(d, ())[1:-1])

    def _features(self, d: int, cells: np.ndarray) -> np.ndarray:
        part = self.layout.part(d)
        if not isinstance(part, CategoryColumn):
            cells = np.minimum(np.maximum(cells, part.trusted[0]), part.trusted[1])
            linear = part.forward(cells, False)
            lines = [linear] if part.knots is None else [part.forward(cells, True), linear]
            if d in self.logged:
                lines = [np.log(np.maximum(cells, 1e-3 * part.low) / part.centre), linear]
            return np.array([*lines, *(2.0 * (cells == v) for v in self.arms.get(d, ())[1:-1])])
        levels, chosen = part.screened(cells), self._indicated[d]
        shares = part.shares[chosen, None]
        blocks = [((levels == chosen[:, None]) - shares) / np.sqrt(shares * (1 - shares) + 0.02)]
        if d in self.ordered:
            blocks.insert(0, look_up(level_scores(part.shares), levels).T)
        if part.summarised:
            blocks.append(look_up(part.codes, levels).T)
        return np.vstack(blocks)


def level_scores(shares: np.ndarray) -> np.ndarray:
    """The normal score of the middle of each of some ordered levels, as a column."""
    return ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-6, 1 - 1e-6))[:, None]
