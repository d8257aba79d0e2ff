"""From coded columns to a learner's inputs, in which categories have become numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._base.errors import InputError
from .._data import EMPTY, TEXT, Columns
from ._checks import check_fit_memory
from ._scaling import filled

_MAX_INDICATORS = 32
_SHARE_FOLDS = 5
_SHARE_PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Feature j copies column `sources[j]`, or looks its code up in `tables[j]` if there is one.

    A table says whether each level is a certain one, or gives a class's share of each level's rows.
    """

    sources: np.ndarray
    tables: dict[int, np.ndarray]

    @classmethod
    def of(cls, columns: Columns, shares: Mapping[int, np.ndarray] | None = None) -> "FeatureMap":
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
            raise InputError("Every column of X is empty or free text.", "Add a feature to use.")
        return cls(np.array(sources), tables)

    def names(self, columns: Columns, classes: np.ndarray) -> list[str]:
        """What each feature is, in the user's words."""
        names = []
        for d in np.unique(self.sources):
            label, levels = columns.labels[d], columns.levels[d]
            if len(levels) > _MAX_INDICATORS:
                names += [f"{label}: share of {c}" for c in classes[int(len(classes) == 2) :]]
            elif len(levels) > 1:
                names += [f"{label}={level}" for level in levels[int(len(levels) == 2) :]]
            else:
                names.append(str(label))
        return names

    def __call__(self, values: np.ndarray) -> np.ndarray:
        features = np.take(values, self.sources, axis=1)
        for j, table in self.tables.items():
            codes = filled(features[:, j], -1).astype(np.int64)
            features[:, j] = np.append(table, np.nan)[codes]
        return features


def learn_features(
    columns: Columns, values: np.ndarray, y: np.ndarray, seed: int
) -> tuple[FeatureMap, np.ndarray]:
    """The features for new rows, and those of the training rows.

    A category with many levels is replaced by the classes' shares of each level. A training row
    takes these from the other folds, or they would give its label away.
    """
    large = np.flatnonzero(columns.n_levels > _MAX_INDICATORS).tolist()

    def learned_from(rows: np.ndarray) -> FeatureMap:
        shares = {d: _class_shares(values[:, d], columns.n_levels[d], y, rows) for d in large}
        return FeatureMap.of(columns, shares)

    features = learned_from(np.ones(len(y), dtype=bool))
    check_fit_memory(len(y), len(features.sources), y.max() + 1)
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
