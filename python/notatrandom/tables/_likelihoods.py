"""Regressions whose likelihood depends on a few linear indices of each row, and Newton's method.

A scalar parameter, such as log sigma, is the index of a design that holds only ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import log_ndtr, ndtr, ndtri_exp, owens_t

from .._stats.gaussian import log_density, mills_ratio

# From the indices (K, N) to each row's log-likelihood (N,) and its derivatives in them (K, N).
RowLikelihood = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_MOST_STEPS = 100
_LONGEST_STEP = 2.0
_NUDGE = 1e-5
_LEAST_CURVATURE = 1e-9
_DAMPINGS = (0, 1e-3, 1e-2, 1e-1, 1, 10)
_LEAST_MASS = 1e-14  # below which Owen's formula is mostly rounding


@dataclass(frozen=True)
class Maximum:
    parameters: np.ndarray
    objective: float
    information: np.ndarray
    converged: bool

    @property
    def covariance(self) -> np.ndarray:
        """The inverse of the information. A direction that has none gets a huge variance."""
        bends, axes = np.linalg.eigh(self.information)
        return axes / np.maximum(bends, 1e-12) @ axes.T


@dataclass(frozen=True)
class IndexModel:
    """Index k is `designs[k]` times its own run of the parameters. `penalty` is a ridge on all.

    A design may be a sparse array, as one of many indicators should be.
    """

    designs: list[Any]
    likelihood: RowLikelihood
    weights: np.ndarray
    penalty: float = 0.0

    def split(self, parameters: np.ndarray) -> list[np.ndarray]:
        return np.split(parameters, np.cumsum([X.shape[1] for X in self.designs])[:-1])

    def indices(self, parameters: np.ndarray) -> np.ndarray:
        return np.array([X @ b for X, b in zip(self.designs, self.split(parameters), strict=True)])

    def objective(self, parameters: np.ndarray) -> float:
        total = self.weights @ self.likelihood(self.indices(parameters))[0]
        return float(total - self.penalty / 2 * parameters @ parameters)

    def derivatives(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and minus the Hessian by central differences of each row's slopes."""
        indices, designs = self.indices(parameters), self.designs
        slopes = self.weights * self.likelihood(indices)[1]
        gradient = np.concatenate([slope @ X for slope, X in zip(slopes, designs, strict=True)])
        edges = np.cumsum([0, *(X.shape[1] for X in designs)])
        information = np.zeros((len(parameters), len(parameters)))
        for k, nudge in enumerate(_NUDGE * np.eye(len(designs))[:, :, None]):
            fall = self.likelihood(indices - nudge)[1] - self.likelihood(indices + nudge)[1]
            bends = self.weights * fall / (2 * _NUDGE)
            for j in range(k + 1):
                block = weighted_products(designs[k], bends[j], designs[j])
                own, other = slice(*edges[k : k + 2]), slice(*edges[j : j + 2])
                information[own, other], information[other, own] = block, block.T
        information.flat[:: len(parameters) + 1] += self.penalty
        return gradient - self.penalty * parameters, information

    def maximise(
        self, start: np.ndarray, until: Callable[[np.ndarray], bool] | None = None
    ) -> Maximum:
        """Newton's method, with steps halved until they gain. It gives up where `until` holds."""
        parameters, objective, converged = start, self.objective(start), False
        for _ in range(_MOST_STEPS):
            gradient, information = self.derivatives(parameters)
            step = _ascent(gradient, information)
            if converged := bool(gradient @ step < 1e-12 * len(self.weights)):
                break
            if until is not None and until(parameters):
                break
            step /= max(abs(step).max() / _LONGEST_STEP, 1)
            for length in 0.5 ** np.arange(30):
                with np.errstate(all="ignore"):
                    reached = self.objective(parameters + length * step)
                if reached > objective:
                    parameters, objective = parameters + length * step, reached
                    break
            else:
                break
        return Maximum(parameters, objective, information, converged)


def weighted_products(left: Any, weights: np.ndarray, right: Any) -> np.ndarray:
    """left' diag(weights) right, of dense or sparse arrays."""
    if sparse.issparse(right):
        right = right.tocsr(copy=True)
        right.data *= np.repeat(weights, np.diff(right.indptr))
    else:
        right = right * weights[:, None]
    products = left.T @ right
    return products.toarray() if sparse.issparse(products) else products


def _ascent(gradient: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Newton's step, with Levenberg's damping where the objective curves upward."""
    size, identity = np.abs(information).max(), np.eye(len(gradient))
    for damping in _DAMPINGS:
        root, failed = lapack.dpotrf(information + (_LEAST_CURVATURE + damping * size) * identity)
        if not failed:
            return lapack.dpotrs(root, gradient)[0]
    return gradient / size


def probit(outcomes: np.ndarray) -> RowLikelihood:
    signs = np.where(outcomes, 1.0, -1.0)

    def likelihood(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = log_ndtr(signs * indices[0])
        return values, signs * np.exp(log_density(indices) - values)

    return likelihood


def selected_number(y: np.ndarray) -> RowLikelihood:
    """Heckman's model, in the indices x'b, z'c, atanh rho and log sigma. Unseen y are NaN.

    A seen row has phi(e) / sigma * Phi((z'c + rho e) / sqrt(1 - rho^2)), an unseen one Phi(-z'c).
    """
    seen = ~np.isnan(y)

    def likelihood(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, response, angle, log_sigma = indices
        sigma, cosh, sinh = np.exp(log_sigma), np.cosh(angle), np.sinh(angle)
        e = np.where(seen, y - mean, 0.0) / sigma
        reach = np.where(seen, response * cosh + e * sinh, -response)
        log_mass = log_ndtr(reach)
        ratio = np.exp(log_density(reach) - log_mass)
        pull = seen * (e - ratio * sinh)
        slopes = [
            pull / sigma,
            ratio * np.where(seen, cosh, -1.0),
            seen * ratio * (response * sinh + e * cosh),
            pull * e - seen,
        ]
        return log_mass + seen * (log_density(e) - log_sigma), np.array(slopes)

    return likelihood


def selected_binary(y: np.ndarray) -> RowLikelihood:
    """The bivariate probit, in the indices x'b, z'c and atanh rho. y is 0, 1 or NaN.

    With q = 2y - 1, a seen row has Phi2(q x'b, z'c; q rho), and an unseen one Phi(-z'c).
    """
    seen = ~np.isnan(y)
    signs = 2 * y[seen] - 1

    def likelihood(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = log_ndtr(-indices[1]), np.zeros_like(indices)
        slopes[1] = -mills_ratio(-indices[1])
        h, k, angle = indices[:, seen]
        h, rho, root = signs * h, signs * np.tanh(angle), 1 / np.cosh(angle)
        mass = np.maximum(bivariate_normal_cdf(h, k, rho), _LEAST_MASS)
        k_given_h, h_given_k = (k - rho * h) / root, (h - rho * k) / root
        at_h = signs * np.exp(log_density(h)) / mass
        values[seen] = np.log(mass)
        slopes[:, seen] = [
            at_h * ndtr(k_given_h),
            np.exp(log_density(k)) * ndtr(h_given_k) / mass,
            at_h * np.exp(log_density(k_given_h)) * root,
        ]
        return values, slopes

    return likelihood


def censored(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> RowLikelihood:
    """A normal regression, in x'b and log sigma, whose unseen y lie from `low` to `high`."""
    unseen = np.isnan(y)
    limits = np.array([low[unseen], high[unseen]])

    def likelihood(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, log_sigma = indices
        sigma = np.exp(log_sigma)
        e = (y - mean) / sigma
        values, slopes = log_density(e) - log_sigma, np.array([e / sigma, e * e - 1])
        ends = np.clip((limits - mean[unseen]) / sigma[unseen], -1e4, 1e4)
        values[unseen] = log_mass_between(*ends)
        heights = np.exp(log_density(ends) - values[unseen])
        slopes[0, unseen] = (heights[0] - heights[1]) / sigma[unseen]
        slopes[1, unseen] = ends[0] * heights[0] - ends[1] * heights[1]
        return values, slopes

    return likelihood


def bivariate_normal_cdf(h: np.ndarray, k: np.ndarray, rho: np.ndarray) -> np.ndarray:
    """By Owen's T function."""
    h, k = np.where(h == 0, 1e-100, h), np.where(k == 0, 1e-100, k)
    root = np.sqrt(np.maximum(1 - rho * rho, 1e-16))
    wedges = owens_t(h, (k - rho * h) / (h * root)) + owens_t(k, (h - rho * k) / (k * root))
    return (ndtr(h) + ndtr(k) - (np.sign(h) != np.sign(k))) / 2 - wedges


def log_mass_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """log(Phi(high) - Phi(low)), mirrored into the lower tail, where it is precise."""
    lower, upper = log_ndtr(np.minimum(low, -high)), log_ndtr(np.minimum(high, -low))
    return upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-12)))


def truncated_quantile(share: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The quantile of a standard normal that is held from `low` to `high`."""
    mirrored = low > -high
    share = np.where(mirrored, 1 - share, share)
    lower, upper = log_ndtr(np.minimum(low, -high)), log_ndtr(np.minimum(high, -low))
    quantile = ndtri_exp(np.logaddexp(np.log1p(-share) + lower, np.log(share) + upper))
    return np.where(mirrored, -quantile, quantile)
