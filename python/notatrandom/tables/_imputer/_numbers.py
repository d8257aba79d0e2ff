"""What the imputer learns of one numeric column: its range and its shape."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri

from ..._data import ColumnMoments

_KNOTS = 40
_NODES, _NODE_WEIGHTS = hermegauss(12)


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """Maps a column to unit scale: linearly, or if `warped` and it is skewed, to normal scores.

    Fills stay from `low` to `high`, and are multiples of `unit` unless that is 0. A value outside
    `trusted` counts as unknown. `graininess` is the share of variance that rounding to the column's
    own steps would add. `knots` holds values and their normal scores if the column is skewed.
    """

    low: float
    high: float
    trusted: tuple[float, float]
    unit: float
    centre: float
    scale: float
    graininess: float
    knots: np.ndarray | None

    @classmethod
    def of(
        cls, known: np.ndarray, trusted: tuple[float, float], units: list[float]
    ) -> "NumberColumn":
        distinct, counts = np.unique(known, return_counts=True)
        inside = (distinct >= trusted[0]) & (distinct <= trusted[1])
        distinct, counts = distinct[inside], counts[inside]
        known = np.repeat(distinct, counts)
        (centre,), (scale,) = ColumnMoments.of(known[:, None]).standardisation()
        step = np.median(np.diff(distinct)) / scale if len(distinct) > 1 else 0.0
        skewed = is_skewed((known - centre) / scale)
        knots = _knots(distinct, counts) if skewed and len(distinct) >= 5 else None
        unit = next((unit for unit in units if not (distinct % unit).any()), 0.0)
        return cls(distinct[0], distinct[-1], trusted, unit, centre, scale, step**2 / 12, knots)

    @property
    def lowest(self) -> float:
        """The least value of a draw that may leave the observed range."""
        return 0.0 if self.low >= 0 else -np.inf

    def screened(self, values: np.ndarray) -> np.ndarray:
        return np.where((values >= self.trusted[0]) & (values <= self.trusted[1]), values, np.nan)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        return np.rint(values / self.unit) * self.unit + 0.0 if self.unit else values

    def forward(self, values: np.ndarray, warped: bool) -> np.ndarray:
        if warped and self.knots is not None:
            return np.interp(values, self.knots[0], self.knots[1])
        return (values - self.centre) / self.scale

    def backward(self, scores: np.ndarray, warped: bool) -> np.ndarray:
        if warped and self.knots is not None:
            return np.interp(scores, self.knots[1], self.knots[0])
        return np.clip(self.centre + self.scale * scores, self.low, self.high)

    def expectation(self, means: np.ndarray, variances: np.ndarray, warped: bool) -> np.ndarray:
        """The mean on the linear unit scale of normal variables on the scale of `forward`."""
        if not warped or self.knots is None:
            return np.clip(means, *self.forward(np.array([self.low, self.high]), False))
        deviations = np.sqrt(variances)
        total = np.zeros(len(means))
        for node, weight in zip(_NODES, _NODE_WEIGHTS / _NODE_WEIGHTS.sum(), strict=True):
            total += weight * self.forward(self.backward(means + node * deviations, True), False)
        return total


def is_skewed(standard: np.ndarray) -> bool:
    """Whether standardised values have one long tail, or two."""
    return bool(abs(np.mean(standard**3)) > 1 or np.mean(standard**4) > 6)


def _knots(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Values at about even steps of their normal scores. Ties share their middle rank."""
    scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    chosen = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)))
    return np.array([distinct[chosen], scores[chosen]])
