"""What to expect of an item that nobody has rated.

The sampler's prior of an item also knows who rated it, which takes over much of what its side
features say. So a new item has a prior of its own: a regression of the rated items on those alone.
"""

import numpy as np
from scipy import sparse

from ..._base.cells import RANDOM, Cells
from ..._base.process import serial_blas
from ._posterior import RowMoments, RowPrior

_PENALTIES = np.geomspace(0.1, 1e4, 11)  # in items of the mean weight
_IMAGINED_RATINGS = 3  # of average items, which shrink what a user's choices show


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
    return sums_over(cells, residuals) / (np.diff(cells.offsets)[:, None] + _IMAGINED_RATINGS)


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
