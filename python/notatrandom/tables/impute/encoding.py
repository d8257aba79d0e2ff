"""One column as real coordinates: a number on the unit scale, or a point for each level."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import sparse
from scipy.special import ndtri

from ..._data import ColumnMoments

MOST_CONTRASTS = 8  # a category with more levels than this, plus one, is summarised
_KNOTS = 40
_FEW_VALUES = 12
_MASS_SHARE = 0.05
_TAIL_RATIO = 3.0  # in a long tail, each value is less than this times as far out as the one before
_MOST_OUTLIERS = 0.05
_FEWEST_VALUES = 20
_CORROBORATION = 0.7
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

    def forward(self, values: np.ndarray, warped: bool) -> np.ndarray:
        if warped and self.knots is not None:
            return np.interp(values, self.knots[0], self.knots[1])
        return (values - self.centre) / self.scale

    def backward(self, scores: np.ndarray, warped: bool) -> np.ndarray:
        if warped and self.knots is not None:
            return np.interp(scores, self.knots[1], self.knots[0])
        return np.clip(self.centre + self.scale * scores, self.low, self.high)

    def expectation(self, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The mean on the linear unit scale, given the moments of the normal score."""
        values = self.backward(means[:, None] + np.sqrt(variances)[:, None] * _NODES, True)
        return self.forward((values * _NODE_WEIGHTS).sum(axis=1) / _NODE_WEIGHTS.sum(), False)


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """The share and code of each level. A cell holds `origin` plus its level."""

    origin: float
    shares: np.ndarray
    codes: np.ndarray

    @property
    def summarised(self) -> bool:
        return len(self.shares) - 1 > MOST_CONTRASTS

    def screened(self, values: np.ndarray) -> np.ndarray:
        levels = values - self.origin
        is_level = (levels >= 0) & (levels < len(self.shares)) & (levels == np.rint(levels))
        return np.where(is_level, levels, np.nan)

    def forward(self, levels: np.ndarray, warped: bool) -> np.ndarray:
        return look_up(self.codes, levels)


Part = NumberColumn | CategoryColumn


def is_skewed(standard: np.ndarray) -> bool:
    """Whether standardised values have one long tail, or two."""
    squares = standard * standard
    return bool(abs(np.mean(squares * standard)) > 1 or np.mean(squares * squares) > 6)


def point_masses(counts: np.ndarray) -> np.ndarray:
    """Which distinct values, in order, are outcomes of their own and no mere points on a scale.

    Those are all of a few values, and else common ones at an end or far above their neighbours.
    """
    if len(counts) <= min(_FEW_VALUES, counts.sum() / 2):
        return np.ones(len(counts), bool)
    neighbours = np.r_[0, counts[:-2] + counts[2:], 0][: len(counts)]
    return (counts >= max(_MASS_SHARE * counts.sum(), 4)) & (counts > neighbours)


def _knots(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Values at about even steps of their normal scores. Ties share their middle rank."""
    scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    chosen = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)))
    return np.array([distinct[chosen], scores[chosen]])


def indicators(cells: np.ndarray, n_levels: int) -> sparse.csr_array:
    """A levels x rows matrix of 0 and 1. A missing cell has no level."""
    rows = np.flatnonzero(~np.isnan(cells))
    places = cells[rows].astype(np.intp), rows
    return sparse.csr_array((np.ones(len(rows)), places), shape=(n_levels, len(cells)))


def look_up(codes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each cell's code, or NaN."""
    padded = np.vstack([codes, np.full(codes.shape[1], np.nan)])
    return padded[np.where(np.isnan(cells), -1, cells).astype(np.intp)]


def contrasts(shares: np.ndarray) -> np.ndarray:
    """Uncorrelated codes of unit variance that tell all levels apart.

    Each sets one level against all the rarer ones.
    """
    order = np.argsort(-shares, kind="stable")
    codes = np.zeros((len(shares), len(shares) - 1))
    for i, level in enumerate(order[:-1]):
        rarer = order[i + 1 :]
        codes[level, i], codes[rarer, i] = 1 / shares[level], -1 / shares[rarer].sum()
    return codes / np.sqrt(shares @ codes**2)


def trusted_range(values: np.ndarray, d: int, is_category: np.ndarray) -> tuple[float, float]:
    """The range of column `d` outside which a value is taken for an error.

    It leaves out a few values beyond a wide jump, unless another column accounts for them.
    """
    column = values[:, d]
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(distinct) < _FEWEST_VALUES:
        reach = 1e6 * (distinct[-1] - distinct[0])
        return distinct[0] - reach, distinct[-1] + reach
    lower, middle, upper = distinct[[len(distinct) // 10, len(distinct) // 2, -len(distinct) // 10]]

    def reach_of(side: int) -> float:
        distances = side * (distinct[::side] - middle)
        reaches = _TAIL_RATIO * np.maximum(distances, upper - lower)
        share_beyond = 1 - np.cumsum(counts[::side]) / counts.sum()
        jumps = (distances[1:] > reaches[:-1]) & (share_beyond[:-1] <= _MOST_OUTLIERS)
        if not jumps.any():
            return reaches[-1]
        beyond = side * (column - middle) > reaches[jumps.argmax()]
        # One value alone is a code for missing, even where it fills whole rows.
        is_group = np.ptp(column[beyond]) > 0 and _corroborated(values, d, beyond, is_category)
        return reaches[-1 if is_group else jumps.argmax()]

    return middle - reach_of(-1), middle + reach_of(1)


def _corroborated(values: np.ndarray, d: int, marked: np.ndarray, is_category: np.ndarray) -> bool:
    """Whether another column, or the marked rows' commonest level of it, goes with the mark."""
    for e in np.flatnonzero(np.arange(values.shape[1]) != d):
        both = ~np.isnan(values[:, d] + values[:, e])
        mark, other = marked[both], values[both, e]
        if mark.sum() < 2 or mark.all():
            continue
        if is_category[e]:
            other = 1.0 * (other == np.bincount(other[mark].astype(np.intp)).argmax())
        if (size := np.ptp(other)) and abs(np.corrcoef(mark, other / size)[0, 1]) > _CORROBORATION:
            return True
    return False
