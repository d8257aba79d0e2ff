"""Which features a model may use, as a list that the core evaluates on the fly."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import check_choice, check_integer, require_memory
from .._base.codec import savable
from .._base.native import core

# In the order of the core's `Kind`, which is part of the model file.
KINDS = ("linear", "quadratic", "product", "hinge", "reverse hinge", "threshold", "categorical")
LINEAR, QUADRATIC, PRODUCT, HINGE, REVERSE_HINGE, THRESHOLD, LEVEL = range(len(KINDS))

_CLASSES = ("linear", "quadratic", "product", "hinge", "threshold", "categorical")
_FEWEST_PRESENCES = {"linear": 0, "quadratic": 10, "hinge": 15}


def feature_classes(features: Any, n_presences: int) -> list[str]:
    """The classes that a `features` setting stands for."""
    if isinstance(features, str) and features == "auto":
        return [name for name, fewest in _FEWEST_PRESENCES.items() if n_presences >= fewest]
    many = isinstance(features, Iterable) and not isinstance(features, str)
    names = [
        check_choice("features, unless it is 'auto', is a list in which each", name, _CLASSES)
        for name in (features if many else [features])
    ]
    if not names:
        raise ValueError("features is empty. Give 'auto', or a list such as ['linear', 'hinge'].")
    return [name for name in _CLASSES if name in names]


def knot_count(n_knots: Any, n_presences: int) -> int:
    """The number that an `n_knots` setting stands for."""
    if isinstance(n_knots, str) and n_knots == "auto":
        return int(np.clip(np.sqrt(n_presences) / 2, 10, 50))
    return check_integer("n_knots", n_knots)


@savable("MaxentFeatures")
@dataclass(frozen=True, eq=False)
class Features:
    """Functions of one or two layers, after each is scaled to `(value - centre) * gain`."""

    scalings: np.ndarray  # (centre, gain, lowest, highest) of each layer
    codes: np.ndarray  # (kind, layer, second layer) of each feature, int32
    knots: np.ndarray  # on the scaled axis; the code of a level

    @classmethod
    def of(
        cls, values: np.ndarray, n_levels: np.ndarray, classes: list[str], n_knots: int
    ) -> "Features":
        """Every feature of these classes over a domain. A constant layer gets none."""
        scalings = np.tile([0.0, 1.0, 0.0, 0.0], (values.shape[1], 1))
        groups = [_group(LINEAR, 0, 0, np.empty(0))]
        numeric = []
        for layer, column in enumerate(values.T):
            known = np.sort(column)[: len(column) - np.isnan(column).sum()]
            if not len(known):
                continue
            low, high = scalings[layer, 2:] = known[0], known[-1]
            half_range = high / 2 - low / 2
            if half_range < np.finfo(float).tiny:
                continue
            if n_levels[layer]:
                groups.append(_group(LEVEL, layer, layer, np.arange(n_levels[layer])))
                continue
            centre, gain = scalings[layer, :2] = (known / len(known)).sum(), 1 / half_range
            groups += _of_one_layer(layer, (known - centre) * gain, classes, n_knots)
            numeric.append(layer)
        if "product" in classes:
            require_memory(
                400 * len(numeric) ** 2,
                f"The products of {len(numeric):,} layers",
                "Leave 'product' out of features.",
            )
            first, second = np.array(numeric, int)[np.array(np.triu_indices(len(numeric), 1))]
            groups.append(_group(PRODUCT, first, second, np.zeros(len(first))))
        table = np.concatenate(groups)
        return cls(scalings, table[:, :3].astype(np.int32), table[:, 3].copy())

    @property
    def kinds(self) -> np.ndarray:
        return self.codes[:, 0]

    def take(self, chosen: np.ndarray) -> "Features":
        return Features(self.scalings, self.codes[chosen], self.knots[chosen])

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
        return core().maxent.score(values, scalings, self.codes, self.knots, *terms, n_threads)


def _group(kind: int, layer: Any, other: Any, knots: np.ndarray) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(kind, layer, other, knots))


def _of_one_layer(
    layer: int, ordered: np.ndarray, classes: list[str], n_knots: int
) -> Iterator[np.ndarray]:
    knots = _knots(ordered, min(n_knots, len(ordered)))
    inner = knots[knots > ordered[0]]
    if "linear" in classes:
        yield _group(LINEAR, layer, layer, np.zeros(1))
    if "quadratic" in classes:
        yield _group(QUADRATIC, layer, layer, np.zeros(1))
    if "hinge" in classes:
        # The hinge at the lowest value is the linear feature.
        yield _group(HINGE, layer, layer, inner if "linear" in classes else knots)
        yield _group(REVERSE_HINGE, layer, layer, inner)
    if "threshold" in classes:
        yield _group(THRESHOLD, layer, layer, knots)


def _knots(ordered: np.ndarray, n_knots: int) -> np.ndarray:
    """The lowest value, then evenly spaced quantiles that are below the highest."""
    knots = np.unique(ordered[np.arange(n_knots + 1) * len(ordered) // (n_knots + 1)])
    return knots[knots < ordered[-1]]
