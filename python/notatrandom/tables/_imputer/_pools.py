"""What donors can lend: numbers, levels, or the outcome of a block of indicators.

A donor is only like its recipient, and the rows beyond the last donors are all on one side of them.
Uncorrected, that would flatten every slope. So a number on a scale is moved by the difference of
their predictions, and levels and spikes are picked with odds that allow for it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._design import level_scores
from ._identities import Combination, Indicators
from ._layout import CategoryColumn
from ._numbers import NumberColumn, is_skewed

# From targets (outputs x known rows, with the donors first) to their predictions for the donors
# and then the recipients. Only the known rows that a mask marks are fitted.
Predict = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
# From the chosen donors, their recipients' positions and rows, and uniforms, to the cells.
Lend = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_SPIKE_SHARE = 0.05
_TOWERING_SHARE = 0.1
_FEW_VALUES = 12
_FEWEST_ON_SCALE = 10


@dataclass(frozen=True)
class Offer:
    """What the tree and the draw need, as cpp/donors/donors.hpp describes it."""

    guides: np.ndarray
    ranks: np.ndarray
    classes: np.ndarray
    outcomes: np.ndarray
    leanings: np.ndarray
    lend: Lend


def spikes_among(counts: np.ndarray) -> np.ndarray:
    """Which distinct values are outcomes in their own right, and no mere points on a scale."""
    if len(counts) <= min(_FEW_VALUES, counts.sum() / 2):
        return np.ones(len(counts), bool)
    return counts >= max(_SPIKE_SHARE * counts.sum(), 4)


def _leanings(outcomes: np.ndarray, guides: np.ndarray) -> np.ndarray:
    """Each row's log odds per unit of the outcomes, as discriminant analysis would give them."""
    errors = outcomes - guides[:, : outcomes.shape[1]]
    covariance = np.atleast_2d(np.cov(errors, bias=True)) + 0.02 * np.eye(len(errors))
    return np.linalg.solve(covariance, guides)


def _copies(cells: np.ndarray, targets: np.ndarray, guides: np.ndarray, ranks: np.ndarray) -> Offer:
    """Rows of cells that are lent as they are."""
    outcomes = targets[:, : len(cells)]
    classes = np.unique(cells @ np.arange(1, cells.shape[1] + 1), return_inverse=True)[1]
    leanings = _leanings(outcomes, guides)
    return Offer(guides, ranks, classes, outcomes, leanings, lambda donors, *_: cells[donors])


class LevelPool:
    """`known` holds the rows whose cell is known, and the first `n_donors` can lend it."""

    def __init__(
        self, d: int, part: CategoryColumn, is_ordered: bool, known: np.ndarray, n_donors: int
    ) -> None:
        codes = level_scores(part.shares) if is_ordered else part.codes
        levels = np.clip(known[:, d] - part.origin, 0, len(codes) - 1).astype(np.intp)
        self.cells, self.targets = known[:n_donors, [d]], codes[levels].T
        self.ranks = self.targets[0, :n_donors] * is_ordered

    def offer(self, predict: Predict) -> Offer:
        return _copies(self.cells, self.targets, predict(self.targets, None), self.ranks)


class IndicatorPool:
    def __init__(self, block: Indicators, known: np.ndarray, n_donors: int) -> None:
        self.cells = known[:n_donors, block.members]
        self.targets = (known[:, block.members] / (self.cells.std(axis=0) + 0.1)).T

    def offer(self, predict: Predict) -> Offer:
        guides = predict(self.targets, None)
        return _copies(self.cells, self.targets, guides, np.zeros(len(self.cells)))


class NumberPool:
    """The cells of column d, or their differences from the `anchor` that it nearly copies."""

    def __init__(
        self,
        d: int,
        part: NumberColumn,
        anchor: Combination | None,
        known: np.ndarray,
        n_donors: int,
    ) -> None:
        self.anchor, self.lowest = anchor, part.lowest
        self.cells = known[:, d] - (0.0 if anchor is None else anchor(known))
        own = self.cells[:n_donors]
        self.part = part if anchor is None else NumberColumn.of(own, (-np.inf, np.inf), [])
        self.distinct, self.which, self.counts = np.unique(
            own, return_inverse=True, return_counts=True
        )
        self.is_spike, self.ends = spikes_among(self.counts), np.cumsum(self.counts)
        self.targets = self.part.forward(self.cells, True)[None]
        top, n_on_scale = self.counts.argmax(), self.counts[~self.is_spike].sum()
        self.has_scale = n_on_scale >= max((n_donors - self.counts[top]) / 2, _FEWEST_ON_SCALE)
        # One value that towers over a scale, as 0 does among costs, gets a prediction of its own.
        self.off_tower = None
        if self.has_scale and self.is_spike[top] and self.counts[top] >= _TOWERING_SHARE * n_donors:
            self.off_tower = self.cells != self.distinct[top]
            self.targets = np.vstack([self.targets, self.off_tower / self.off_tower.std()])

    def offer(self, predict: Predict) -> Offer:
        n_donors, middles = len(self.which), self.ends - self.counts / 2
        # Each spike is a class, and so is each stretch of values between two.
        classes = (2 * np.cumsum(self.is_spike) - self.is_spike)[self.which]
        if not self.has_scale:
            guides, outcomes = predict(self.targets, None), self.targets[:, :n_donors]

            def copy(
                donors: np.ndarray, _: np.ndarray, rows: np.ndarray, __: np.ndarray
            ) -> np.ndarray:
                return self._cells(self.which[donors], rows)

            return Offer(
                guides, middles[self.which], classes, outcomes, _leanings(outcomes, guides), copy
            )

        scores, guide = self._on_best_scale(predict)
        moving = ~self.is_spike[self.which]
        errors = scores[self.which[moving]] - guide[:n_donors][moving]
        ranks = np.zeros(n_donors)
        ranks[moving] = np.argsort(np.argsort(errors, kind="stable")) / len(errors) - 0.5
        classes = 2 * classes + (abs(ranks) > 0.25)  # so that the tree sees differences in spread
        outcomes = self.targets[1:, :n_donors]
        chances = (
            np.empty((0, len(guide))) if self.off_tower is None else predict(self.targets[1:], None)
        )

        def move(
            donors: np.ndarray, places: np.ndarray, rows: np.ndarray, uniforms: np.ndarray
        ) -> np.ndarray:
            # In ranks, so that heaps keep their shares. Nothing moves onto a spike or off it.
            own, difference = self.which[donors], guide[n_donors + places] - guide[donors]
            steps = np.interp(scores[own] + difference, scores, middles) - middles[own]
            moved = np.searchsorted(
                self.ends[:-1], self.ends[own] - self.counts[own] * uniforms + steps
            )
            return self._cells(
                np.where(self.is_spike[own] | self.is_spike[moved], own, moved), rows
            )

        leanings = _leanings(outcomes, chances) if len(chances) else chances
        return Offer(np.vstack([guide, chances]), ranks, classes, outcomes, leanings, move)

    def _on_best_scale(self, predict: Predict) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values' scores and the rows' predictions.

        A skewed column keeps its own scale if the predictors account for the skew.
        """
        scales = (False,) if self.part.knots is None else (False, True)
        targets = np.array([self.part.forward(self.cells, warped) for warped in scales])
        guides, n_donors = predict(targets, self.off_tower), len(self.which)
        errors = (targets[0, :n_donors] - guides[0, :n_donors])[~self.is_spike[self.which]]
        warped = len(scales) > 1 and is_skewed((errors - errors.mean()) / (errors.std() + 1e-12))
        return self.part.forward(self.distinct, warped), guides[int(warped)]

    def _cells(self, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
        cells = self.distinct[places]
        if self.anchor is not None:
            cells = np.maximum(cells + self.anchor(rows), self.lowest)
        return cells[:, None]


Pool = NumberPool | LevelPool | IndicatorPool
