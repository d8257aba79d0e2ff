"""From coded columns to a learner's inputs: numbers for categories, and a common scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._base.codec import savable
from .._base.columns import EMPTY, TEXT, Columns

_MAX_INDICATORS = 32
_SHARE_FOLDS = 5
_SHARE_PRIOR_ROWS = 10
_KNOTS = 33


@savable("Features")
@dataclass(frozen=True, eq=False)
class Features:
    """Feature j copies column `sources[j]`, or looks its code up in `tables[j]` if there is one.

    A table says whether each level is a certain one, or gives a class's share of each level's rows.
    """

    sources: np.ndarray
    tables: dict[int, np.ndarray]

    @classmethod
    def of(cls, columns: Columns, shares: Mapping[int, np.ndarray] | None = None) -> "Features":
        """A category gets an indicator for each level, unless `shares` has tables for it."""
        sources: list[int] = []
        tables = {}
        for d, n_levels in enumerate(columns.n_levels):
            if n_levels > 2:
                for table in shares[d] if shares and d in shares else np.eye(n_levels):
                    tables[len(sources)] = table
                    sources.append(d)
            elif columns.kinds[d] not in (EMPTY, TEXT):
                sources.append(d)
        if not sources:
            raise ValueError("Every column of X is empty or free text. Add a feature to use.")
        return cls(np.array(sources), tables)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        features = np.take(values, self.sources, axis=1)
        for j, table in self.tables.items():
            codes = filled(features[:, j], -1).astype(np.int64)
            features[:, j] = np.append(table, np.nan)[codes]
        return features


def learn_features(
    columns: Columns, values: np.ndarray, y: np.ndarray, seed: int
) -> tuple[Features, np.ndarray]:
    """The features for new rows, and those of the training rows.

    A category with many levels is replaced by the classes' shares of each level. A training row
    takes these from the other folds, or they would give its label away.
    """
    large = np.flatnonzero(columns.n_levels > _MAX_INDICATORS).tolist()

    def learned_from(rows: np.ndarray) -> Features:
        shares = {d: _class_shares(values[:, d], columns.n_levels[d], y, rows) for d in large}
        return Features.of(columns, shares)

    features = learned_from(np.ones(len(y), dtype=bool))
    X = features(values)
    if large:
        fold = np.random.default_rng([seed, 1]).permutation(len(y)) % _SHARE_FOLDS
        for k in range(_SHARE_FOLDS):
            X[fold == k] = learned_from(fold != k)(values[fold == k])
    return features, X


def _class_shares(codes: np.ndarray, n_levels: int, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each class's share of the marked rows at each level, less its share of them all."""
    used = rows & ~np.isnan(codes)
    counts = np.zeros((y.max() + 1, n_levels))
    np.add.at(counts, (y[used], codes[used].astype(np.int64)), 1)
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / max(used.sum(), 1)
    excess = (counts - expected) / (counts.sum(axis=0) + _SHARE_PRIOR_ROWS)
    return excess[1:] if len(excess) == 2 else excess


def column_means(X: np.ndarray) -> np.ndarray:
    """The mean of each column's known cells, or 0 if it has none."""
    known = ~np.isnan(X)
    return X.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1)


def filled(X: np.ndarray, fills: np.ndarray | float = 0.0) -> np.ndarray:
    return np.where(np.isnan(X), fills, X)


@savable("Scaling")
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
        return cls(knots, column_means(warped), np.array([_spread(column) for column in warped.T]))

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


def _spread(column: np.ndarray) -> float:
    """The standard deviation, or half the typical step away from the median if that is more.

    The floor keeps a column that is nearly always the same from being blown up. A constant
    column gets an infinite spread, which turns it into zeros.
    """
    known = np.sort(column[~np.isnan(column)])
    if len(known) == 0 or known[0] == known[-1]:
        return np.inf
    steps = known - known[len(known) // 2]
    unit = known[-1] - known[0]  # squares of the steps themselves could overflow
    steps /= unit
    return unit * max(steps.std(), np.abs(steps).sum() / np.count_nonzero(steps) / 2)
