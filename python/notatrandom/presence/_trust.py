"""How far a prediction can be trusted: its distance from the training data, and its spread."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._base.warnings import DataWarning, warn
from .._data import Columns
from ._features import FeatureSet

_MOST_QUANTILES = 1000
_MUCH_OF_A_MAP = 0.25


def quantiles_of(values: np.ndarray) -> list[np.ndarray]:
    """Each layer's known values in order, or of many, a thousand evenly spaced in rank."""
    layers = [np.sort(column[~np.isnan(column)]) for column in values.T]
    return [
        layer[np.linspace(0, len(layer) - 1, min(len(layer), _MOST_QUANTILES)).round().astype(int)]
        for layer in layers
    ]


def similarities(
    quantiles: list[np.ndarray], columns: Columns, values: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    """Sites x layers: Elith, Kearney and Phillips's (2010) similarity, or NaN if unknown.

    Within a layer's range it is twice the percentage of training values on the nearer side, with
    ties counted as half. Beyond it, it is minus the distance as a percentage of the range. A new
    level counts as -100.
    """
    result = np.full(values.shape, np.nan)
    for layer, (known, x) in enumerate(zip(quantiles, values.T, strict=True)):
        if not len(known):
            continue
        if columns.levels[layer]:
            similarity = np.where(np.isin(x, known), 100.0, -100.0)
        elif known[0] == known[-1]:
            similarity = np.where(x == known[0], 100.0, -100.0)
        else:
            below = (np.searchsorted(known, x) + np.searchsorted(known, x, "right")) / (
                2 * len(known)
            )
            inside = np.minimum(x - known[0], known[-1] - x) / (known[-1] - known[0])
            similarity = 100 * np.where(inside >= 0, 2 * np.minimum(below, 1 - below), inside)
        result[:, layer] = np.where(np.isnan(x), np.nan, similarity)
    result[unseen] = -100
    return result


class RangeCheck:
    """Counts the cells of a map in which a layer in use lies beyond its training range."""

    def __init__(self, columns: Columns, features: FeatureSet) -> None:
        self._columns, self._ranges = columns, features.scalings[:, 2:]
        self._layers = np.unique(features.codes[:, 1:])
        self._n_beyond = np.zeros(len(columns))
        self._n_cells = self._n_strange = 0

    def add(self, cells: np.ndarray) -> None:
        """`cells` is cells x layers, as the rasters hold them."""
        strange = np.zeros(len(cells), dtype=bool)
        for layer in self._layers:
            x, (low, high) = cells[:, layer], self._ranges[layer]
            if levels := self._columns.levels[layer]:
                beyond = ~np.isin(x, levels) & ~np.isnan(x)
            else:
                beyond = (x < low) | (x > high)
            self._n_beyond[layer] += np.count_nonzero(beyond)
            strange |= beyond
        self._n_cells += len(cells)
        self._n_strange += int(np.count_nonzero(strange))

    def warn(self) -> None:
        if self._n_strange <= _MUCH_OF_A_MAP * self._n_cells:
            return
        worst = np.argsort(-self._n_beyond)[: min(np.count_nonzero(self._n_beyond), 5)]
        shares = (
            f"{self._columns.labels[d]!r} in {self._n_beyond[d] / self._n_cells:.0%}" for d in worst
        )
        warn(
            f"{self._n_strange / self._n_cells:.0%} of the map lies outside the training range: "
            f"{', '.join(shares)}.",
            DataWarning,
            "Check that the layers have the units of the training data. If they do, the model "
            "extrapolates, and a MESS map shows where.",
        )


@dataclass(frozen=True, eq=False)
class Replicates:
    """Other fits that the data would allow, a row for each."""

    features: FeatureSet
    slopes: np.ndarray
    offsets: np.ndarray
    log_z: np.ndarray
    entropies: np.ndarray

    def each(
        self, values: np.ndarray, clamp: bool, n_threads: int
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Each fit's log p at these sites, with its entropy."""
        fits = zip(self.slopes, self.offsets, self.log_z, self.entropies, strict=True)
        for slopes, offsets, log_z, entropy in fits:
            used = np.flatnonzero(slopes)
            terms = slopes[used], offsets[used]
            yield self.features.take(used).score(values, terms, clamp, n_threads) - log_z, entropy
