"""Which features a model may use, as a list that the core evaluates on the fly."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._base.checks import bad_setting, check_integer, check_memory
from .._base.native import core

# In the order of the core's `Kind`, which is part of the model file.
KINDS = ("linear", "quadratic", "product", "hinge", "reverse hinge", "threshold", "categorical")
LINEAR, QUADRATIC, PRODUCT, HINGE, REVERSE_HINGE, THRESHOLD, LEVEL = range(len(KINDS))

# The knots or levels of one layer. The core numbers its bins in 16 bits.
MOST_CUTS = 65_000

_BYTES_PER_FEATURE = 400.0
_CLASSES = ("linear", "quadratic", "product", "hinge", "threshold", "categorical")
_FEWEST_PRESENCES = {"linear": 0, "quadratic": 10, "hinge": 15}


def feature_classes(features: Any, n_presences: int) -> list[str]:
    """The classes that a `features` setting stands for."""
    if isinstance(features, str) and features == "auto":
        return [name for name, fewest in _FEWEST_PRESENCES.items() if n_presences >= fewest]
    many = isinstance(features, Iterable) and not isinstance(features, str)
    names = list(features) if many else [features]
    if not names or any(name not in _CLASSES for name in names):
        raise bad_setting(
            "features", f"'auto' or a list of one or more of {list(_CLASSES)}", features
        )
    return [name for name in _CLASSES if name in names]


def knot_count(n_knots: Any, n_presences: int) -> int:
    """The number that an `n_knots` setting stands for."""
    if isinstance(n_knots, str) and n_knots == "auto":
        return int(np.clip(np.sqrt(n_presences) / 2, 10, 50))
    if check_integer("n_knots", n_knots) > MOST_CUTS:
        raise bad_setting("n_knots", f"at most {MOST_CUTS:,}", n_knots)
    return int(n_knots)


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Functions of one or two layers, after each is scaled to `(value - centre) * gain`."""

    scalings: np.ndarray  # (centre, gain, lowest, highest) of each layer
    codes: np.ndarray  # (kind, layer, second layer) of each feature, int32
    knots: np.ndarray  # on the scaled axis; the code of a level

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        n_levels: np.ndarray,
        classes: list[str],
        n_knots: int,
        n_threads: int = 1,
    ) -> "FeatureSet":
        """Every feature of these classes over a domain. A constant layer gets none."""
        survey = partial(_survey, n_knots=n_knots)
        if n_threads > 1 and values.size > 10**6:
            with ThreadPoolExecutor(n_threads) as pool:
                surveys = list(pool.map(survey, values.T))
        else:
            surveys = list(map(survey, values.T))
        _require_room([len(quantiles) - 1 for _, quantiles in surveys], n_levels, classes)
        scalings = np.tile([0.0, 1.0, 0.0, 0.0], (values.shape[1], 1))
        groups = [np.empty((0, 4))]
        numeric = []
        for layer, (centre, quantiles) in enumerate(surveys):
            low, high = scalings[layer, 2:] = quantiles[0], quantiles[-1]
            half_range = high / 2 - low / 2
            if half_range < np.finfo(float).tiny:
                continue
            if n_levels[layer]:
                groups.append(_group(LEVEL, layer, layer, np.arange(n_levels[layer])))
                continue
            scalings[layer, :2] = centre, 1 / half_range
            groups += _of_one_layer(layer, (quantiles[:-1] - centre) * (1 / half_range), classes)
            numeric.append(layer)
        if "product" in classes:
            first, second = np.array(numeric, int)[np.array(np.triu_indices(len(numeric), 1))]
            groups.append(_group(PRODUCT, first, second, np.zeros(len(first))))
        table = np.concatenate(groups)
        return cls(scalings, table[:, :3].astype(np.int32), table[:, 3].copy())

    @property
    def kinds(self) -> np.ndarray:
        return self.codes[:, 0]

    def take(self, chosen: np.ndarray) -> "FeatureSet":
        return FeatureSet(self.scalings, self.codes[chosen], self.knots[chosen])

    def follows_neighbour(self) -> np.ndarray:
        """Whether each feature is the one before it at the next knot, and so much like it."""
        same = np.r_[False, (self.codes[1:] == self.codes[:-1]).all(axis=1)][: len(self.codes)]
        return same & (self.kinds != LEVEL)

    def over(self, values: np.ndarray, n_threads: int) -> Any:
        """The core's passes over a domain."""
        return core().maxent.Domain(values, self.scalings, self.codes, self.knots, n_threads)

    def score(
        self, values: np.ndarray, terms: tuple[np.ndarray, ...], clamp: bool, n_threads: int
    ) -> np.ndarray:
        """The sum of `slope * feature + offset` over each site's known features."""
        scalings = self.scalings.copy()
        if not clamp:
            scalings[:, 2:] = -np.inf, np.inf
        slopes, offsets = terms
        return core().maxent.score(
            values, scalings, self.codes, self.knots, slopes, offsets, n_threads
        )


def _require_room(n_knots: list[int], n_levels: np.ndarray, classes: list[str]) -> None:
    knots = np.array(n_knots)[n_levels == 0]
    n_features = n_levels.sum() + knots.sum() * (
        2 * ("hinge" in classes) + ("threshold" in classes)
    )
    if "product" in classes:
        n_features += len(knots) ** 2 // 2
    check_memory(
        _BYTES_PER_FEATURE * n_features,
        f"A fit with {n_features:,} features",
        "Lower `n_knots`, or leave 'product' out of `features`.",
    )


def _survey(column: np.ndarray, n_knots: int) -> tuple[float, np.ndarray]:
    """A layer's mean, and the distinct values among its lowest, its quantiles and its highest."""
    ordered = np.sort(column)
    n = int(np.searchsorted(ordered, np.nan))
    if not n:
        return 0.0, np.zeros(1)
    n_parts = min(n_knots + 1, n)
    ranks = np.append(np.arange(n_parts) * n // n_parts, n - 1)
    return (ordered[:n] / n).sum(), np.unique(ordered[ranks])


def _group(kind: int, layer: Any, other: Any, knots: np.ndarray) -> np.ndarray:
    rows = np.empty((len(knots), 4))
    rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] = kind, layer, other, knots
    return rows


def _of_one_layer(layer: int, knots: np.ndarray, classes: list[str]) -> Iterator[np.ndarray]:
    """The first knot is the lowest value. A hinge there is linear, and its reverse is 0."""
    if "linear" in classes:
        yield _group(LINEAR, layer, layer, np.zeros(1))
    if "quadratic" in classes:
        yield _group(QUADRATIC, layer, layer, np.zeros(1))
    if "hinge" in classes:
        yield _group(HINGE, layer, layer, knots[1:] if "linear" in classes else knots)
        yield _group(REVERSE_HINGE, layer, layer, knots[1:])
    if "threshold" in classes:
        yield _group(THRESHOLD, layer, layer, knots)


def summary(passes: Any, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each feature, the mass of the sites that know it, and its mean and standard deviation."""
    known, sums = passes.moments(mass)
    means = ratio(sums, known)
    return known, means, np.sqrt(ratio(passes.squared_deviations(mass, means), known))


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The ratio, or 0 where the denominator is."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
