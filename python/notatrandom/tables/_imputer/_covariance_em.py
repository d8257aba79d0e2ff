"""One factor analyser, fitted through its covariance matrix.

Categories of many levels give a narrow table many coordinates, and as many factors. EM over the
factors then costs each row D Q^2. EM over the gaps alone costs the cube of their number, and
settles in fewer passes.
"""

import numpy as np

from ..._base.native import core
from ..._stats.factors import FactorParameters

_MOST_COORDINATES = 500


def is_cheaper(rows: np.ndarray, n_factors: int) -> bool:
    width, n_gaps = rows.shape[1], np.isnan(rows).sum(axis=1)
    work = 2 * np.mean(n_gaps**3) + width**2 + 20 * width**3 / len(rows)
    return bool(width <= _MOST_COORDINATES and work < 3 * width * (n_factors + 2) ** 2)


def fit_by_covariance(
    rows: np.ndarray,
    start: FactorParameters,
    prior_count: float,
    floors: np.ndarray,
    n_passes: int,
    n_threads: int,
) -> FactorParameters:
    """The prior is that of `FactorPrior`: `prior_count` made-up rows of unit noise."""
    mean, loadings, noise = start.means[0], start.loadings[0], np.exp(start.log_noise[0])
    ridge, n_factors = prior_count / len(rows), loadings.shape[1]
    for _ in range(n_passes):
        precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
        completed, spread = core().gaussian.complete(rows - mean, precision, n_threads)
        step = completed.mean(axis=0)
        covariance = (completed.T @ completed + spread) / len(rows) - np.outer(step, step)
        mean, scales = mean + step, np.sqrt(noise)

        # Given the noise, the loadings lie along the leading axes of the whitened covariance. One
        # of variance v gets the variance u that solves ridge u^2 + u = v.
        variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
        variances, axes = np.maximum(variances[-n_factors:], 1), axes[:, -n_factors:]
        kept = np.maximum(2 * variances / (1 + np.sqrt(1 + 4 * ridge * variances)), 1 + 1e-4)
        loadings = scales[:, None] * axes * np.sqrt(kept - 1)

        # Each noise is multiplied by the ratio of the two halves of its slope in the objective.
        precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
        rise = (precision @ covariance * precision).sum(axis=1)
        rise += ridge * (1 + np.square(loadings).sum(axis=1)) / noise**2
        noise = np.maximum(noise * rise / (precision.diagonal() + ridge / noise), floors)
    return FactorParameters(np.zeros(1), mean[None], loadings[None], np.log(noise)[None])
