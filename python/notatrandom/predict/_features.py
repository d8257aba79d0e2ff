"""From coded columns to a learner's inputs: categories become numbers, on a common scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.errors import InputError
from .._base.native import core
from .._data import EMPTY, TEXT, Columns, Design, centres_and_spreads
from ._paths import Sample

MAX_INDICATORS = 32
_ENCODING_FOLDS = 5
_ENCODING_PRIOR_ROWS = 10
_KNOTS = 33


def filled(X: np.ndarray, fills: np.ndarray | float = 0.0) -> np.ndarray:
    return np.where(np.isnan(X), fills, X)


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """The terms of a design. If term j has an entry in `tables`, its code is looked up there."""

    design: Design
    tables: dict[int, np.ndarray]

    @classmethod
    def of(
        cls, columns: Columns, used: Iterable[int], encodings: dict[int, np.ndarray]
    ) -> "FeatureMap":
        """A category with no `encodings` gets an indicator for each level, or one for two."""
        terms: list[tuple[int, int]] = []
        tables: dict[int, np.ndarray] = {}
        for d in used:
            if d in encodings:
                tables.update(enumerate(encodings[d], len(terms)))
                terms += [(d, -1)] * len(encodings[d])
            elif (n_levels := len(columns.levels[d])) > 1:
                terms += [(d, level) for level in range(n_levels == 2, n_levels)]
            elif columns.kinds[d] not in (EMPTY, TEXT):
                terms.append((d, -1))
        if not terms:
            raise InputError("Every column of X is empty, an id or free text.", "Add a feature.")
        return cls(Design.unscaled(*zip(*terms, strict=True)), tables)

    def names(self, columns: Columns, classes: np.ndarray) -> list[str]:
        names, shown = self.design.names(columns), classes[int(len(classes) == 2) :]
        for i, j in enumerate(self.tables):
            names[j] += f": share of {shown[i % len(shown)]}"
        return names

    def __call__(self, values: np.ndarray) -> np.ndarray:
        features = self.design.terms(values)
        for j, table in self.tables.items():
            features[:, j] = np.append(table, np.nan)[filled(features[:, j], -1).astype(np.int64)]
        return features


def learn_features(
    columns: Columns, used: list[int], coded: Sample
) -> tuple[FeatureMap, np.ndarray]:
    """The features for new rows, and those of the training rows.

    A category with many levels is target encoded. A training row takes its encoding from the other
    folds, or that would give its target away.
    """
    large = [d for d in used if len(columns.levels[d]) > MAX_INDICATORS]

    def learned_from(rows: np.ndarray) -> FeatureMap:
        encodings = {d: _encoding(coded, d, len(columns.levels[d]), rows) for d in large}
        return FeatureMap.of(columns, used, encodings)

    features = learned_from(np.ones(len(coded.y), dtype=bool))
    X = features(coded.X)
    if large:
        fold = coded.folds(_ENCODING_FOLDS)
        for k in range(_ENCODING_FOLDS):
            X[fold == k] = learned_from(fold != k)(coded.X[fold == k])
    return features, X


def _encoding(coded: Sample, d: int, n_levels: int, rows: np.ndarray) -> np.ndarray:
    """Each target's mean over the marked rows at each level, shrunk, less its overall mean."""
    used = rows & ~np.isnan(coded.X[:, d])
    codes, weights = coded.X[used, d].astype(np.int64), coded.weights[used]
    sizes = np.bincount(codes, weights, n_levels)
    targets = coded.targets[used, int(coded.n_classes == 2) :]
    sums = np.array([np.bincount(codes, weights * target, n_levels) for target in targets.T])
    expected = sums.sum(axis=1, keepdims=True) * sizes / (sizes.sum() or 1.0)
    return (sums - expected) / (sizes + _ENCODING_PRIOR_ROWS)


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
        columns = [column[~np.isnan(column)] for column in np.sort(X.T)]
        knots = np.array([_knots(column) for column in columns]) if warp else None
        if knots is not None:
            heights = _heights(knots)
            X = core().piecewise.interpolate(X, knots, heights)
            columns = list(map(np.interp, columns, knots, heights))
        centres, spreads = centres_and_spreads(X)
        return cls(knots, centres, np.maximum(spreads, list(map(_least_spread, columns))))

    @cached_property
    def heights(self) -> np.ndarray:
        """The knots, scaled."""
        assert self.knots is not None
        return (_heights(self.knots) - self.centres[:, None]) / self.scales[:, None]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if self.knots is None:
            return (X - self.centres) / self.scales
        return core().piecewise.interpolate(X, self.knots, self.heights)

    def unwarped(self, scaled: np.ndarray) -> np.ndarray:
        assert self.knots is not None
        return core().piecewise.interpolate(scaled, self.heights, self.knots)


def _knots(known: np.ndarray) -> np.ndarray:
    distinct = np.unique(known) if len(known) else np.zeros(1)
    return np.interp(np.linspace(0, len(distinct) - 1, _KNOTS), np.arange(len(distinct)), distinct)


def _heights(knots: np.ndarray) -> np.ndarray:
    rises = knots - knots[:, :1]
    return rises + rises[:, -1:] * np.linspace(0, 1, knots.shape[1])


def _least_spread(known: np.ndarray) -> float:
    """Half the typical step away from the median, lest a nearly constant column be blown up."""
    if len(known) == 0 or known[0] == known[-1]:
        return 0.0
    steps = np.abs(known - known[len(known) // 2])
    return np.sum(steps / (2 * np.count_nonzero(steps)))
