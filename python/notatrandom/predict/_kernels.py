"""Kernels between rows with missing values, and linear models on their eigenfunctions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.checks import check_choice, check_integer, check_memory, check_number
from .._data import EMPTY, NUMBER, Columns, as_table, column_means
from ._features import FeatureMap, filled
from ._learners import ridge_fits
from ._paths import Predictor, Sample, normalised
from ._strategies import FEWEST_ROWS

KERNELS = ("linear", "polynomial", "gaussian")
REPAIRS = ("clip", "flip")
# sigma^2 over the mean squared distance, and gamma over the mean variance of a column.
WIDTHS = (0.125, 0.25, 0.35, 0.5, 1.0, 2.0, 4.0)
RESPONSE_WEIGHTS = (0.08, 0.25, 0.8)

_RELATIVE_PENALTIES = [4.0**power for power in range(1, -9, -1)]
_ROWS_PER_BLOCK = 2048
_MANY_LANDMARKS = 2000
CENTRES, _PILOT_ROWS = 400, 3000
RADIAL_ROWS = 100_000  # more cannot improve so few coefficients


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

    With zeros filled in, this is sum_d (x_d^2 + y_d^2 - 2 x_d y_d), less the squares that face a
    missing value, plus gamma for each of those: one matrix product.
    """
    centre = column_means(Y)
    x_missing, y_missing = np.isnan(X), np.isnan(Y)
    x, y = filled(X - centre), filled(Y - centre)
    in_x, in_y = x_missing.any(axis=0), y_missing.any(axis=0)
    left = np.hstack([-2 * x, (gamma * ~x_missing - x**2)[:, in_y], x_missing[:, in_x]])
    right = np.hstack([y, y_missing[:, in_y], (gamma * ~y_missing - y**2)[:, in_x]])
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
        With missing values, the Gaussian kernel is not positive semi-definite. "clip" sets the
        negative eigenvalues of the matrix of `Y` to zero and "flip" changes their sign. The rows of
        `X` go through the same linear map, so that training and test matrices match.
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
    features = FeatureMap.of(columns, range(len(columns)), {})
    right = features(columns.encode(reference))
    left = right if Y is None else features(columns.encode(X))
    matrix = function(left, right)
    if repair is not None:
        spectrum, vectors = repaired_spectrum(
            matrix if Y is None else function(right, right), repair
        )
        matrix = (matrix @ vectors * np.sign(spectrum)) @ vectors.T
    return (matrix + matrix.T) / 2 if Y is None else matrix


@dataclass(frozen=True, eq=False)
class KernelExpansion(Predictor):
    """`fills` holds the mean of each column that was complete in training, and NaN for the rest.

    A missing value there would bring a row closer to every landmark than any training row was.
    """

    kernel: Kernel
    landmarks: np.ndarray
    fills: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    penalty: float
    repair: str

    def scores(self, X: np.ndarray) -> np.ndarray:
        similarities = self.kernel(filled(X, self.fills), self.landmarks)
        return normalised(similarities @ self.coefficients + self.intercepts)


def kernel_path(
    sample: Sample,
    *,
    kernel: Kernel = Kernel("gaussian", 0.0, 1.0, 2, 1.0),
    width: float | None = None,
    response_weight: float | None = None,
    penalty: float | None = None,
    repair: str = "clip",
    n_landmarks: int | None = None,
) -> Iterator[KernelExpansion]:
    """Fits under falling penalties, or under the one that is given.

    `width` and `response_weight` set the kernel's sigma and gamma in proportion to the data.
    """
    X = sample.X
    landmarks = _landmarks(sample, n_landmarks)
    if response_weight is not None:
        variance = column_means((X - column_means(X)) ** 2).mean()
        kernel = replace(kernel, gamma=float(response_weight * variance))
    if width is not None:
        some = landmarks[:: len(landmarks) // 300 + 1]
        typical = squared_distances(some, some, kernel.gamma).mean()
        kernel = replace(kernel, sigma=float(np.sqrt(width * typical)) or 1.0)
    features, projection = _eigenfunctions(sample, kernel, landmarks, repair, np.float64)
    fills = X.mean(axis=0)
    penalties = [penalty] if penalty else _penalties(features, sample)
    for strength, fit in zip(penalties, ridge_fits(features, sample, penalties), strict=True):
        coefficients = projection @ fit[0]
        yield KernelExpansion(kernel, landmarks, fills, coefficients, fit[1], strength, repair)


def _penalties(features: np.ndarray, sample: Sample) -> list[float]:
    """In proportion to the features' total variance."""
    unit = float(features[:_ROWS_PER_BLOCK].var(axis=0).sum()) or 1.0
    return [unit * relative for relative in sample.steps(_RELATIVE_PENALTIES)]


def kernel_bytes(n_rows: int, n_columns: int, n_landmarks: int | None = None) -> float:
    """The rows' eigenfunctions, and the work of decomposing the landmarks' matrix."""
    size = min(n_landmarks or _enough_landmarks(n_rows, n_columns), n_rows)
    return 8.0 * size * (2 * n_rows + 4 * size)


def _enough_landmarks(n_rows: int, n_columns: int) -> int:
    """Few columns need few landmarks, and many rows can afford only few."""
    return min(max(40 * n_columns, 400), _MANY_LANDMARKS, max(10**8 // n_rows, 100))


def _landmarks(sample: Sample, wanted: int | None) -> np.ndarray:
    n_rows = len(sample.X)
    if wanted is None:
        wanted = _enough_landmarks(*sample.X.shape)
    elif not sample.is_final:
        wanted = min(wanted, _MANY_LANDMARKS)
    if wanted >= n_rows:
        return sample.X.copy()
    return sample.X[np.random.default_rng(sample.seed).permutation(n_rows)[:wanted]]


def _eigenfunctions(
    sample: Sample,
    kernel: Callable[..., np.ndarray],
    landmarks: np.ndarray,
    repair: str,
    dtype: type,
) -> tuple[np.ndarray, np.ndarray]:
    """Features whose inner products are the repaired kernel, and the map from a kernel row to them.

    Nystroem's method divides by the roots of the landmarks' eigenvalues. An indefinite kernel has
    some near zero by chance, so each is raised to the size that its direction has over all the
    rows.
    """
    X, (values, vectors) = sample.X, repaired_spectrum(kernel(landmarks, landmarks), repair)
    if np.array_equal(landmarks, X):
        roots = np.sqrt(np.abs(values))
        return vectors * roots, vectors * (roots / values)
    features: np.ndarray = np.empty((len(X), len(values)), dtype)
    for first in range(0, len(X), _ROWS_PER_BLOCK):
        sample.heed_cancellation()
        rows = slice(first, first + _ROWS_PER_BLOCK)
        features[rows] = kernel(X[rows], landmarks) @ vectors
    sizes = np.sqrt(np.einsum("nj,nj->j", features, features) * len(landmarks) / len(X))
    factors = np.sign(values) / np.sqrt(np.maximum(np.abs(values), sizes))
    features *= factors
    return features, vectors * factors


@dataclass(frozen=True, eq=False)
class RadialBasis(Predictor):
    """Gaussian bumps around `centres`, after the rows are multiplied by `metric`."""

    metric: np.ndarray
    centres: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        bumps = _bumps(_mapped(X, self.metric), self.centres)
        return normalised(bumps @ self.coefficients + self.intercepts)


def _mapped(X: np.ndarray, metric: np.ndarray) -> np.ndarray:
    return X * metric if metric.ndim == 1 else X @ metric


def _distances(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = X @ (-2 * centres.T)
    distances += np.einsum("nd,nd->n", X, X)[:, None]
    distances += np.einsum("md,md->m", centres, centres)
    return distances


def _bumps(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = _distances(X, centres)
    return np.exp(-distances.clip(0, 30, out=distances), out=distances)


def _rescaled(metric: np.ndarray, X: np.ndarray) -> np.ndarray:
    """The multiple under which the mean squared distance between rows is 1."""
    return metric / (np.sqrt(2 * _mapped(X, metric).var(axis=0).sum()) or 1.0)


def _learned_metric(sample: Sample) -> np.ndarray:
    """A power of the mean outer product of a pilot fit's gradients (Radhakrishnan et al. 2024).

    It stretches the directions along which the target changes. With few rows for each column it is
    kept diagonal, and returned as a vector.
    """
    some = sample.rows(np.arange(min(len(sample.y), _PILOT_ROWS)))
    Z = some.X * _rescaled(np.ones(some.X.shape[1]), some.X)
    centres = Z[: CENTRES // 2]
    bumps = _bumps(Z, centres)
    centred = bumps - bumps.mean(axis=0)
    weighted = centred.T * some.weights
    ridge = 0.1 * bumps[: len(centres)] + 1e-7 * np.eye(len(centres))
    targets = some.targets[:, int(some.n_classes == 2) :]
    is_full, outer = len(Z) >= 10 * Z.shape[1], np.zeros(1)
    for alpha in np.linalg.solve(weighted @ centred + ridge, weighted @ targets).T:
        slopes = (bumps * alpha) @ centres - (bumps @ alpha)[:, None] * Z
        outer = outer + (slopes.T @ slopes if is_full else (slopes**2).sum(axis=0))
    if not is_full:
        return _rescaled(outer**0.25, some.X)
    values, vectors = np.linalg.eigh(outer)
    return _rescaled(vectors * np.where(values > 1e-12 * values[-1], values, 0) ** 0.25, some.X)


def radial_path(sample: Sample) -> Iterator[RadialBasis]:
    """A kernel machine that keeps no training row: each centre is the mean of a few neighbours."""
    sample = sample.rows(np.arange(len(sample.y)) < RADIAL_ROWS)
    metric = _learned_metric(sample)
    Z = _mapped(sample.X, metric)
    n_centres, size = min(len(Z) // FEWEST_ROWS + 1, CENTRES), min(FEWEST_ROWS, len(Z))
    distances = _distances(Z[:n_centres], Z[: 10 * n_centres])
    centres = Z[np.argpartition(distances, size - 1, axis=1)[:, :size]].mean(axis=1)
    features, projection = _eigenfunctions(
        sample.with_features(Z), _bumps, centres, "clip", np.float32
    )
    for slopes, intercepts in ridge_fits(features, sample, _penalties(features, sample)):
        yield RadialBasis(metric, centres, projection @ slopes, intercepts)
