"""A few smooth response curves for each layer, made of the core's features.

Each curve has a spread near 1, so one prior suits the weights of all. A layer of numbers has a
line in its value, and a line and a hump in its rank among the records.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from .._base.checks import check_memory
from ._dual import summary
from ._features import HINGE, LEVEL, LINEAR, FeatureSet

# The sizes were chosen by spatial cross-validation on presence-only records.
_LINE, _RANK_LINE, _HUMP, _LEVEL = 0.6, 0.8, 0.7, 0.7
_N_SEGMENTS = 10


@dataclass(frozen=True, eq=False)
class Curves:
    """Weighted sums of features. Each curve has one layer, and a layer's first is its line."""

    features: FeatureSet
    coefficients: np.ndarray  # curves x features
    spreads: np.ndarray  # of the features, over the training rows

    @classmethod
    def of(
        cls, values: np.ndarray, records: np.ndarray, n_levels: np.ndarray, n_threads: int
    ) -> "Curves":
        """The curves of the layers that vary over `values` and are known at some of `records`."""
        plain = FeatureSet.of(values, n_levels, ["linear"], 1, n_threads)
        plain = plain.take(~np.isnan(records).all(axis=0)[plain.codes[:, 1]])
        check_memory(
            (3.0 * len(plain.knots)) ** 2 * 8 * 4,
            f"A group's fit to {len(plain.knots):,} layers and levels",
            "Merge rare levels, or use fewer layers.",
        )
        codes, knots, blocks = [plain.codes[:0]], [plain.knots[:0]], []
        for code, knot in zip(plain.codes, plain.knots, strict=True):
            kind, layer, _ = code
            if kind == LEVEL:
                bends, block = np.empty(0), np.array([[_LEVEL]])
            else:
                centre, gain = plain.scalings[layer, :2]
                bends, block = _of_numbers(
                    *((table[:, layer] - centre) * gain for table in (values, records))
                )
            codes += [
                code[None],
                np.tile(np.array([HINGE, layer, layer], np.int32), (len(bends), 1)),
            ]
            knots += [knot[None], bends]
            blocks.append(block)
        features = FeatureSet(plain.scalings, np.concatenate(codes), np.concatenate(knots))
        spreads = summary(features.over(values, n_threads), np.ones(len(values)))[2]
        return cls(features, block_diag(np.zeros((0, 0)), *blocks), spreads)

    def __len__(self) -> int:
        return len(self.coefficients)

    @cached_property
    def leading_features(self) -> np.ndarray:
        """A feature of each curve, which is known wherever the curve is."""
        return np.array([np.flatnonzero(row)[0] for row in self.coefficients], dtype=np.intp)

    @property
    def layers(self) -> np.ndarray:
        return self.features.codes[self.leading_features, 1]

    @property
    def lines(self) -> np.ndarray:
        """The positions of the curves that are lines in a layer's value."""
        return np.flatnonzero(self.features.kinds[self.leading_features] == LINEAR)

    def means(self, known: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Each curve's mean where it is known, from the features' moments. NaN if it never is."""
        means = np.divide(sums, known, out=np.zeros_like(sums), where=known > 0)
        return np.where(known[..., self.leading_features] > 0, means @ self.coefficients.T, np.nan)

    def terms(self, weights: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features' slopes and offsets in the sum of `weights * (curves - centres)`."""
        slopes = weights @ self.coefficients
        offsets = np.zeros_like(slopes)
        np.subtract.at(offsets.T, self.leading_features, (weights * centres).T)
        return slopes, offsets


def _of_numbers(everywhere: np.ndarray, recorded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A layer's knots, and each curve's coefficients on the layer and on the hinges there."""
    ordered = np.sort(recorded[~np.isnan(recorded)])
    line = _LINE / max(np.nanstd(everywhere), ordered.std())
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _N_SEGMENTS + 1)))
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-9]  # nearer ones would cancel in rounding
    if len(knots) < 3:
        return knots[:0], np.array([[line]])
    below, not_above = (np.searchsorted(ordered, knots, side) for side in ("left", "right"))
    rank = (below + not_above) / len(ordered) - 1
    # Legendre's polynomials, joined by straight lines and level beyond the records.
    heights = np.array([_RANK_LINE * 3**0.5 * rank, _HUMP * 5**0.5 * (3 * rank**2 - 1) / 2])
    block = np.zeros((3, 1 + len(knots)))
    block[0, 0] = line
    block[1:, 1:] = np.diff(np.diff(heights) / np.diff(knots), prepend=0, append=0)
    return knots, block[block.any(axis=1)]
