"""Where EM starts: k-means clusters that share the principal axes of their residuals."""

import numpy as np

from ..._base.process import serial_blas
from .parameters import FactorParameters

_SAMPLE_ROWS = 2000
_ROWS_PER_CLUSTER = 40
_LLOYD_STEPS = 6
_POWER_STEPS = 4


def sample_size(n_rows: int, n_components: int) -> int:
    """How many of a table's rows a start makes use of."""
    return min(n_rows, max(_SAMPLE_ROWS, _ROWS_PER_CLUSTER * n_components))


def start_from(
    rows: np.ndarray, n_components: int, n_factors: int, rng: np.random.Generator
) -> FactorParameters:
    """A mixture near standardised `rows`, which may be just a random sample of the table."""
    if len(rows) > (size := sample_size(len(rows), n_components)):
        rows = rows[rng.choice(len(rows), size, replace=False)]
    known = ~np.isnan(rows)
    values = np.where(known, rows, 0.0)
    with serial_blas():
        means, members = _k_means(values, known.astype(float), n_components, rng)
        residuals = np.where(known, values - members @ means, 0.0)
        residuals /= np.sqrt(np.maximum(known.sum(axis=0), 1))
        loadings = _principal_axes(residuals, n_factors, rng)
    variances = np.square(residuals).sum(axis=0)
    noise = np.maximum(variances - np.square(loadings).sum(axis=1), 0.2 * variances + 1e-3)
    sizes = members.sum(axis=0) + 1
    return FactorParameters(
        np.log(sizes / sizes.sum()),
        means,
        np.tile(loadings, (n_components, 1, 1)),
        np.tile(np.log(noise), (n_components, 1)),
    )


def _k_means(
    values: np.ndarray, known: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and a 0/1 matrix of membership, by distances over the known cells."""
    lengths = np.square(values).sum(axis=1, keepdims=True)

    def distances(centres: np.ndarray) -> np.ndarray:
        return np.maximum(lengths - 2 * values @ centres.T + known @ np.square(centres).T, 0)

    # Greedy k-means++: of a few rows drawn by their distance, take the one that helps most.
    seeds = [rng.integers(len(values))]
    nearest = distances(values[seeds])[:, 0]
    for _ in range(n_clusters - 1):
        reach = np.cumsum(nearest)
        drawn = np.searchsorted(reach, rng.random(4) * reach[-1])
        outcomes = np.minimum(distances(values[drawn]), nearest[:, None])
        best = outcomes.sum(axis=0).argmin()
        seeds.append(drawn[best])
        nearest = outcomes[:, best]
    centres = values[seeds]
    for _ in range(_LLOYD_STEPS if n_clusters > 1 else 1):
        members = (distances(centres).argmin(axis=1)[:, None] == np.arange(n_clusters)) * 1.0
        centres = members.T @ values / np.maximum(members.T @ known, 1)
    return centres, members


def _principal_axes(residuals: np.ndarray, n_axes: int, rng: np.random.Generator) -> np.ndarray:
    """Loadings by randomised subspace iteration, which forms no D x D matrix."""
    width = residuals.shape[1]
    basis = rng.standard_normal((width, min(n_axes + 5, width)))
    for _ in range(_POWER_STEPS if basis.shape[1] < width else 1):
        basis = np.linalg.qr(residuals.T @ (residuals @ basis))[0]
    scores = residuals @ basis
    variances, rotation = np.linalg.eigh(scores.T @ scores)
    # A factor that starts at zero would stay there.
    axes = basis @ rotation * np.sqrt(0.8 * np.maximum(variances, 1e-4))
    return axes[:, ::-1][:, :n_axes]
