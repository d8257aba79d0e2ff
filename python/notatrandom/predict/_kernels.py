"""Kernels between rows with gaps, and the repair of their spectra."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.checks import check_choice, check_integer, check_memory, check_number
from .._data import EMPTY, NUMBER, Columns, as_table, column_means
from ._features import FeatureMap
from ._scaling import filled

KERNELS = ("linear", "polynomial", "gaussian")
REPAIRS = ("clip", "flip")


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float
    sigma: float
    degree: int
    kappa: float

    def __post_init__(self) -> None:
        check_choice("kernel", self.name, KERNELS)
        check_number("gamma", self.gamma)
        check_number("sigma", self.sigma, strict=True)
        check_integer("degree", self.degree)
        check_number("kappa", self.kappa)

    def __call__(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        if self.name == "gaussian":
            distances = squared_distances(X, Y, self.gamma)
            distances /= -(self.sigma**2)
            # Subnormal numbers would slow every later product.
            return np.exp(np.maximum(distances, -300, out=distances), out=distances)
        products = filled(X) @ filled(Y).T
        if self.gamma:
            products += (self.gamma * ~np.isnan(X)) @ ~np.isnan(Y).T
        return products if self.name == "linear" else (self.kappa + products) ** self.degree


def squared_distances(X: np.ndarray, Y: np.ndarray, gamma: float) -> np.ndarray:
    """sum_d r_d s_d (x_d - y_d)^2 + gamma (r_d - s_d)^2, where r and s mark the known cells.

    With zeros in the gaps this is sum_d (x_d^2 + y_d^2 - 2 x_d y_d), less the squares that face a
    gap, plus gamma for each of those: one matrix product.
    """
    centre = column_means(Y)
    x_gaps, y_gaps = np.isnan(X), np.isnan(Y)
    x, y = filled(X - centre), filled(Y - centre)
    in_x, in_y = x_gaps.any(axis=0), y_gaps.any(axis=0)
    left = np.hstack([-2 * x, (gamma * ~x_gaps - x**2)[:, in_y], x_gaps[:, in_x]])
    right = np.hstack([y, y_gaps[:, in_y], (gamma * ~y_gaps - y**2)[:, in_x]])
    distances = left @ right.T
    distances += (x**2).sum(axis=1)[:, None]
    distances += (y**2).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def repaired_spectrum(matrix: np.ndarray, repair: str) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that a repair keeps, still signed, and their eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)  # unlike SciPy's, it releases the GIL
    kept = (values if repair == "clip" else np.abs(values)) > 1e-11 * np.abs(values).max()
    return values[kept], vectors[:, kept]


def missing_kernel(
    X: Any,
    Y: Any = None,
    *,
    kernel: str = "gaussian",
    gamma: float = 0.0,
    sigma: float = 1.0,
    degree: int = 2,
    kappa: float = 1.0,
    repair: str | None = None,
    categorical: Any = None,
) -> np.ndarray:
    """A kernel matrix between rows with missing cells.

    Over the columns that both rows know, let ``s`` be the sum of ``x * y + gamma`` and ``t`` the
    sum of ``(x - y)**2``; ``t`` also gains ``gamma`` for each column that only one of them knows.
    The kernels are ``s``, ``(kappa + s)**degree`` and ``exp(-t / sigma**2)``. Nothing is scaled.

    Parameters
    ----------
    X : DataFrame or array of shape (n_rows, n_features)
        Categories become one indicator for each level, or a single one if there are two.
    Y : DataFrame or array of shape (n_other_rows, n_features), optional
        The training rows, when `X` holds new ones. By default `X` itself.
    kernel : {"gaussian", "linear", "polynomial"}, default="gaussian"
        Which of the three forms to use.
    gamma : float, default=0.0
        The weight of the response indicators. 0 gives the basic kernels.
    sigma : float, default=1.0
        The width of the Gaussian kernel.
    degree : int, default=2
        The power of the polynomial kernel.
    kappa : float, default=1.0
        The constant of the polynomial kernel.
    repair : {"clip", "flip"}, optional
        With gaps, the Gaussian kernel is not positive semi-definite. "clip" sets the negative
        eigenvalues of the matrix of `Y` to zero and "flip" changes their sign. The rows of `X` go
        through the same linear map, so that training and test matrices match.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are categories. Text, booleans and pandas categoricals always are.

    Returns
    -------
    ndarray of shape (n_rows, n_other_rows)

    Examples
    --------
    >>> import notatrandom as nar
    >>> nar.missing_kernel([[1.0, 2.0], [3.0, None]], kernel="linear")
    array([[5., 3.],
           [3., 9.]])
    """
    function = Kernel(kernel, gamma, sigma, degree, kappa)
    if repair is not None:
        check_choice("repair", repair, REPAIRS)
    reference = X if Y is None else Y
    columns = Columns.of(reference, categorical)
    # A column that only X knows still counts towards the response indicators' distance.
    columns = replace(columns, kinds=[NUMBER if kind == EMPTY else kind for kind in columns.kinds])
    n_left, n_right = len(as_table(X)), len(as_table(reference))
    width = int(np.maximum(columns.n_levels, 1).sum())
    check_memory(
        8.0 * n_right * (2 * n_left + (4 * n_right if repair else 0))
        + 8.0 * width * (4 * (n_left + n_right) + columns.n_levels.max()),
        f"A kernel matrix of {n_left:,} by {n_right:,} rows with {width:,} features",
        "Pass fewer rows, or use KernelLogisticRegression, which needs only some of them.",
    )
    features = FeatureMap.of(columns)
    right = features(columns.encode(reference))
    left = right if Y is None else features(columns.encode(X))
    matrix = function(left, right)
    if repair is not None:
        spectrum, vectors = repaired_spectrum(
            matrix if Y is None else function(right, right), repair
        )
        matrix = (matrix @ vectors * np.sign(spectrum)) @ vectors.T
    return (matrix + matrix.T) / 2 if Y is None else matrix
