"""What the priors of users and items depend on: the response pattern, and side features.

The sampler's prior of an item also knows who rated it, which takes over much of what its side
features say. So a cold-start item has a prior of its own: a regression on those features alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from ..._base.cells import RANDOM, Cells
from ..._base.native import core
from ..._base.process import serial_blas
from .._data._side_features import standardised
from .._response._spectrum import EachPart, ResponseSpectrum, gram_product, in_strips
from ._posterior import RowMoments, RowPrior

N_DIRECTIONS = 20
# Pseudo-counts at the centre, which shrink the position of a user and of an item.
_PSEUDO_ITEMS, _PSEUDO_USERS = 5, 10
_ROWS_PER_BLOCK = 8192
_ROUNDING = 1e-5  # a feature that varies less is constant
_PENALTIES = np.geomspace(0.1, 1e4, 11)  # in items of the mean weight
_PSEUDO_RATINGS = 3  # of average items, which shrink what a user's choices show


@dataclass(frozen=True)
class PriorFeatures:
    """Standardised columns, in four groups: the constant, the count, the pattern, the side."""

    values: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, pattern: np.ndarray, side: np.ndarray) -> "PriorFeatures":
        """`pattern` is the count and then the directions, or has no columns."""
        has_count = min(pattern.shape[1], 1)
        sizes = [1, has_count, pattern.shape[1] - has_count, side.shape[1]]
        # Later directions are noisier, so their prior weight falls with their rank.
        weights = 1 / np.maximum(np.arange(pattern.shape[1]), 1)
        values = np.hstack([np.ones((len(pattern), 1)), pattern * weights, side], dtype=np.float32)
        return cls(values, np.repeat(np.arange(4, dtype=np.int32), sizes))

    @property
    def side(self) -> np.ndarray:
        return self.values[:, self.groups == 3].astype(float)

    @cached_property
    def gram(self) -> np.ndarray:
        blocks = np.array_split(self.values, len(self.values) // _ROWS_PER_BLOCK + 1)
        with serial_blas():
            return np.sum([(x := block.astype(float)).T @ x for block in blocks], axis=0)


@dataclass(frozen=True, eq=False)
class ResponsePattern:
    """Positions of the items, in which those that the same users chose lie close together.

    A user's features are their log count and the mean position of their items.
    """

    projection: np.ndarray  # items x directions
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, spectrum: ResponseSpectrum, each: EachPart) -> "ResponsePattern":
        """Correspondence analysis within the response model's basis. Over all directions it would
        be led by the few users who chose many obscure items.
        """
        counts, basis = spectrum.item_counts[:-1], spectrum.basis[:-1].astype(float)
        used = np.flatnonzero(basis.any(axis=0))
        basis = basis[:, used]
        with serial_blas():
            masses = basis.T @ (basis * (counts + _PSEUDO_ITEMS)[:, None])
            axes = eigh(np.diag(spectrum.strengths[used].astype(float)), masses)[1]
            # The first direction only repeats the counts.
            projection = basis @ axes[:, ::-1][:, 1 : 1 + N_DIRECTIONS]
            projection *= np.sqrt(counts.sum())  # so that positions are about 1 in size
            projection -= counts @ projection / counts.sum()
        projection[counts == 0] = 0
        raw = cls(projection.astype(np.float32), np.empty(0), np.empty(0))
        n_users, total, squares = np.sum(each(raw._sums_of_users), axis=0)
        centre = total / n_users
        variance = squares / n_users - centre**2
        spread = np.sqrt(np.where(variance > _ROUNDING**2, variance, np.inf))
        return cls(raw.projection, centre, spread)

    def of_users(self, cells: Cells, complete: bool, n_threads: int = 1) -> np.ndarray:
        features = standardised(self._project(cells, n_threads), self.centre, self.spread)
        if not complete:
            features[:, 0] = 0  # a partial history does not show how much its user rates
            features[np.diff(cells.offsets) == 0] = 0
        return features

    def of_items(self, counts: np.ndarray, each: EachPart) -> np.ndarray:
        """Their log count, and the mean position of their users, shrunk where those are few.

        Nobody has had the chance to pass over an item with no ratings, nor the unknown item in the
        last row. They get the features of the item of a typical rating, which are 0.
        """
        sums = gram_product(each, np.column_stack([np.ones(len(counts)), self.projection]))
        weights, sums = sums[:, :1], sums[:, 1:]
        sums -= weights * sums.sum(axis=0) / weights.sum()
        positions = sums / (weights + _PSEUDO_USERS * weights.sum() / counts.sum())
        features = np.column_stack([np.log1p(counts), positions])
        centre = np.average(features, axis=0, weights=counts)
        spread = np.sqrt(np.average((features - centre) ** 2, axis=0, weights=counts))
        features = standardised(features, centre, np.where(spread > _ROUNDING, spread, np.inf))
        return np.pad(features * (counts > 0)[:, None], [(0, 1), (0, 0)])

    @cached_property
    def _basis(self) -> np.ndarray:
        return in_strips(np.pad(self.projection, [(0, 1), (0, 0)]))  # with the unknown item

    def _project(self, cells: Cells, n_threads: int) -> np.ndarray:
        if len(self.projection) != cells.n_items:
            raise ValueError("The response pattern is for another set of items.")
        rows = np.arange(cells.n_users, dtype=np.int32)
        sums, counts = core().response.user_sums(cells.native(), rows, self._basis, n_threads)
        divisors = np.sqrt(np.maximum(counts, 1) * (counts + float(_PSEUDO_ITEMS)))
        positions = sums[:, : self.projection.shape[1]] / divisors[:, None]
        return np.column_stack([np.log1p(counts), positions])

    def _sums_of_users(self, cells: Cells, n_threads: int) -> np.ndarray:
        features = self._project(cells, n_threads)
        return np.array([np.sum(features**power, axis=0) for power in range(3)])


def user_features(
    pattern: ResponsePattern | None,
    cells: Cells,
    complete: bool,
    side: np.ndarray | None,
    width: int,
) -> np.ndarray:
    """The `width` features of users' priors. With no side features they are average in those."""
    own = np.empty((cells.n_users, 0)) if pattern is None else pattern.of_users(cells, complete)
    if side is None:
        side = np.zeros((cells.n_users, width - 1 - own.shape[1]))
    return PriorFeatures.of(own, side).values


def new_item_prior(
    items: RowMoments, counts: np.ndarray, side: np.ndarray, known: RowPrior
) -> RowPrior:
    """Weighted by `counts`, so that it describes the item of a typical rating."""
    rated = np.flatnonzero(counts)
    weights = counts[rated] / counts[rated].mean()
    means, side = items.means[rated].astype(float), side[rated]
    with serial_blas():
        centre, side_centre = (weights @ x / len(rated) for x in (means, side))
        roots = np.sqrt(weights)[:, None]
        slopes, residuals = _ridge(
            roots * (side - side_centre), roots * (means - centre), known.moments
        )
        # The means vary less than the items do, by what is still unknown about those.
        unknown = weights @ items.variances[rated] / np.sum(known.covariance * known.moments)
        covariance = (residuals.T @ residuals + (unknown + 1) * known.covariance) / (len(rated) + 1)
        coefficients = np.vstack([centre - side_centre @ slopes, slopes])
    return RowPrior(coefficients, covariance, known.moments)


def typical_choices(cells: Cells, residuals: np.ndarray) -> np.ndarray:
    """For each user, how the items that they chose differ from what their features predict.

    `residuals` are the items' means less those that they would have as new items.
    """
    cells = cells.where(cells.codes < RANDOM)
    return sums_over(cells, residuals) / (np.diff(cells.offsets)[:, None] + _PSEUDO_RATINGS)


def sums_over(cells: Cells, table: np.ndarray) -> np.ndarray:
    """For each row of the cells, the sum of the rows of `table` that it names."""
    ones = np.ones(len(cells.items), np.float32)
    named = sparse.csr_array((ones, cells.items, cells.offsets), (cells.n_users, len(table)))
    named.check_format()  # the product does not
    return named @ table


def _ridge(x: np.ndarray, y: np.ndarray, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the leave-one-out residuals, at the penalty that makes those least."""
    if not x.shape[1]:
        return np.empty((0, y.shape[1])), y
    strengths, axes = np.linalg.eigh(x.T @ x)
    turned = x @ axes
    products = turned.T @ y

    def fit(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        shrunk = 1 / (strengths + penalty)
        slopes = shrunk[:, None] * products
        leverages = np.einsum("np,np,p->n", turned, turned, shrunk)
        return axes @ slopes, (y - turned @ slopes) / (1 - leverages)[:, None]

    return min(map(fit, _PENALTIES), key=lambda found: np.sum(found[1] @ metric * found[1]))
