"""Kernel logistic regression as softmax regression on the repaired kernel's eigenfunctions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._data import column_means
from .._stats.predictor import Predictor
from ._kernels import Kernel, repaired_spectrum, squared_distances
from ._paths import Sample
from ._scaling import filled

# sigma^2 over the mean squared distance, and gamma over the mean variance of a column.
WIDTHS = (0.125, 0.25, 0.35, 0.5, 1.0, 2.0, 4.0)
RESPONSE_WEIGHTS = (0.08, 0.25, 0.8)

_RELATIVE_PENALTIES = [4.0**power for power in range(1, -9, -1)]
_ROWS_PER_BLOCK = 2048
_MANY_LANDMARKS = 2000


@dataclass(frozen=True, eq=False)
class KernelExpansion(Predictor):
    """`fills` holds the mean of each column that had no gap in training, and NaN for the rest.

    A first gap would otherwise bring a row closer to every landmark than any training row was.
    """

    kernel: Kernel
    landmarks: np.ndarray
    fills: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    penalty: float
    repair: str

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        similarities = self.kernel(filled(X, self.fills), self.landmarks)
        return log_softmax(similarities @ self.coefficients + self.intercepts, axis=1)


def kernel_path(
    sample: Sample,
    *,
    kernel: Kernel = Kernel("gaussian", 0.0, 1.0, 2, 1.0),  # noqa: B008  (frozen)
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
    features, projection = _eigenfunctions(X, kernel, landmarks, repair)
    centres = features.mean(axis=0)
    features -= centres
    squares = np.einsum("nj,nj->j", features, features)
    fills = X.mean(axis=0)

    targets = sample.one_hot
    weights = np.vstack([np.zeros((len(centres), sample.n_classes)), np.log(sample.counts)])
    unit = squares.sum() / len(X) or 1.0
    penalties = [penalty] if penalty else [unit * relative for relative in _RELATIVE_PENALTIES]
    tolerance = 1e-8 if sample.is_final else 1e-5
    for strength in sample.steps(penalties):
        weights = _minimise(weights, features, squares, targets, strength, tolerance)
        slopes, intercepts = weights[:-1], weights[-1] - centres @ weights[:-1]
        yield KernelExpansion(
            kernel, landmarks, fills, projection @ slopes, intercepts, float(strength), repair
        )


def kernel_bytes(sample: Sample, n_landmarks: int | None = None) -> float:
    """The rows' eigenfunctions, and the work of decomposing the landmarks' matrix."""
    size = min(n_landmarks or _enough_landmarks(sample), len(sample.X))
    return 8.0 * size * (len(sample.X) + 4 * size)


def _enough_landmarks(sample: Sample) -> int:
    """Few columns need few landmarks, and many rows can afford only few."""
    n_rows, n_columns = sample.X.shape
    return min(max(40 * n_columns, 400), _MANY_LANDMARKS, max(10**8 // n_rows, 100))


def _landmarks(sample: Sample, wanted: int | None) -> np.ndarray:
    n_rows = len(sample.X)
    if wanted is None:
        wanted = _enough_landmarks(sample)
    elif not sample.is_final:
        wanted = min(wanted, _MANY_LANDMARKS)
    if wanted >= n_rows:
        return sample.X.copy()
    return sample.X[np.random.default_rng(sample.seed).permutation(n_rows)[:wanted]]


def _eigenfunctions(
    X: np.ndarray, kernel: Kernel, landmarks: np.ndarray, repair: str
) -> tuple[np.ndarray, np.ndarray]:
    """Features whose inner products are the repaired kernel, and the map from a kernel row to them.

    Nystroem's method divides by the roots of the landmarks' eigenvalues. An indefinite kernel has
    some near zero by chance, so each is raised to the size that its direction has over all the
    rows.
    """
    values, vectors = repaired_spectrum(kernel(landmarks, landmarks), repair)
    if len(landmarks) == len(X):
        roots = np.sqrt(np.abs(values))
        return vectors * roots, vectors * (roots / values)
    features = np.empty((len(X), len(values)))
    for first in range(0, len(X), _ROWS_PER_BLOCK):
        rows = slice(first, first + _ROWS_PER_BLOCK)
        np.matmul(kernel(X[rows], landmarks), vectors, out=features[rows])
    sizes = np.sqrt(np.einsum("nj,nj->j", features, features) * len(landmarks) / len(X))
    factors = np.sign(values) / np.sqrt(np.maximum(np.abs(values), sizes))
    features *= factors
    return features, vectors * factors


def softmax_objective(
    weights: np.ndarray, features: np.ndarray, targets: np.ndarray, penalty: float
) -> tuple[float, np.ndarray]:
    """The summed log loss plus penalty * |slopes|^2, and its gradient. Intercepts come last."""
    slopes = weights[:-1]
    log_proba = log_softmax(features @ slopes + weights[-1], axis=1)
    errors = np.exp(log_proba) - targets
    gradient = np.vstack([(errors.T @ features).T + 2 * penalty * slopes, errors.sum(axis=0)])
    return penalty * (slopes**2).sum() - (log_proba * targets).sum(), gradient


def _minimise(
    start: np.ndarray,
    features: np.ndarray,
    squares: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    tolerance: float,
) -> np.ndarray:
    """L-BFGS, in units of the Hessian's diagonal: the features are nearly orthogonal."""
    proba = np.exp(log_softmax(features @ start[:-1] + start[-1], axis=1))
    curvature = (proba * (1 - proba)).mean() + 1e-6
    units = 1 / np.sqrt(curvature * np.append(squares, len(features)) + 2 * penalty)[:, None]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = point.reshape(start.shape) * units
        value, gradient = softmax_objective(weights, features, targets, penalty)
        return value, (gradient * units).ravel()

    options = {"ftol": tolerance, "maxiter": 500}
    found = minimize(
        objective, (start / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return found.x.reshape(start.shape) * units
