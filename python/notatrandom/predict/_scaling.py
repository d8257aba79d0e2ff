"""Bringing columns with gaps to a common scale."""

from dataclasses import dataclass

import numpy as np

from .._data import centres_and_spreads

_KNOTS = 33


def filled(X: np.ndarray, fills: np.ndarray | float = 0.0) -> np.ndarray:
    return np.where(np.isnan(X), fills, X)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres and scales each column, after an optional warp that reins in skew and outliers.

    The warp goes half way from a value to its rank among the column's distinct values, so it
    leaves evenly spaced levels (counts, scores, pixels) as they are. It is flat beyond their ends.
    """

    knots: np.ndarray | None
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, *, warp: bool) -> "Scaling":
        knots = np.array([_knots(column) for column in X.T]) if warp else None
        warped = _warped(X, knots)
        centres, spreads = centres_and_spreads(warped)
        return cls(knots, centres, np.maximum(spreads, [_least_spread(x) for x in warped.T]))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return (_warped(X, self.knots) - self.centres) / self.scales

    def inverse(self, scaled: np.ndarray) -> np.ndarray:
        warped = self.centres + scaled * np.nan_to_num(self.scales, posinf=0.0)
        if self.knots is None:
            return warped
        return _interpolated(warped, _heights(self.knots), self.knots)


def _knots(column: np.ndarray) -> np.ndarray:
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) == 0:
        return np.zeros(_KNOTS)
    return np.interp(np.linspace(0, len(distinct) - 1, _KNOTS), np.arange(len(distinct)), distinct)


def _heights(knots: np.ndarray) -> np.ndarray:
    rises = knots - knots[:, :1]
    return rises + rises[:, -1:] * np.linspace(0, 1, knots.shape[1])


def _warped(X: np.ndarray, knots: np.ndarray | None) -> np.ndarray:
    return X if knots is None else _interpolated(X, knots, _heights(knots))


def _interpolated(X: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(*parts) for parts in zip(X.T, inputs, outputs, strict=True)])


def _least_spread(column: np.ndarray) -> float:
    """Half the typical step away from the median, lest a nearly constant column be blown up."""
    known = np.sort(column[~np.isnan(column)])
    if len(known) == 0 or known[0] == known[-1]:
        return 0.0
    steps = np.abs(known - known[len(known) // 2])
    return np.sum(steps / (2 * np.count_nonzero(steps)))
