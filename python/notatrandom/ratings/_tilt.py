"""Correcting a model of chosen ratings for selection, with one number for each level.

If logit P(rated | v, user, item) = sigma[v] + g(user, item), for any g, then P(v | unrated) is in
proportion to P(v | rated) exp(-sigma[v]).
"""

import numpy as np
from scipy.optimize import minimize

# Prior standard deviations of sigma's rise across the scale, and of its curvature.
_RISE = 3.0
_CURVATURE = 4.0


def tilted(rated: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    weights = rated * np.exp(sigma.min() - sigma)
    return weights / weights.sum(axis=-1, keepdims=True)


def fit_tilt(rated: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The sigma, of mean 0, that best predicts random ratings from out-of-sample `rated`."""
    penalty = _penalty(rated.shape[1])
    counts = np.bincount(levels, minlength=rated.shape[1])
    relative = rated / rated[np.arange(len(levels)), levels, None]

    def loss(sigma: np.ndarray) -> tuple[float, np.ndarray]:
        weights = relative * np.exp(sigma.min() - sigma)
        totals = weights.sum(axis=1, keepdims=True)
        value = np.log(totals).sum() + counts @ (sigma - sigma.min()) + sigma @ penalty @ sigma / 2
        return value, counts - (weights / totals).sum(axis=0) + penalty @ sigma

    def curvature(sigma: np.ndarray) -> np.ndarray:
        return _information(tilted(rated, sigma)) + penalty

    sigma = minimize(loss, np.zeros(len(penalty)), jac=True, hess=curvature, method="trust-exact").x
    return sigma - sigma.mean()


def tilt_covariance(unrated: np.ndarray, levels: np.ndarray, users: np.ndarray) -> np.ndarray:
    """The covariance of a fitted sigma, given its predictions, with users as clusters."""
    penalty = _penalty(unrated.shape[1])
    by_user = np.zeros((users.max() + 1, len(penalty)))
    np.add.at(by_user, users, unrated - np.eye(len(penalty))[levels])
    inverse = np.linalg.inv(_information(unrated) + penalty)
    return inverse @ (by_user.T @ by_user + penalty) @ inverse


def _information(unrated: np.ndarray) -> np.ndarray:
    return np.diag(unrated.sum(axis=0)) - np.einsum("pv,pw->vw", unrated, unrated)


def _penalty(n_levels: int) -> np.ndarray:
    """Integrals over the scale of sigma's squared slope and curvature, and a pin on its mean."""
    steps = n_levels - 1
    slopes, bends = (np.diff(np.eye(n_levels), order, axis=0) for order in (1, 2))
    return (
        steps * slopes.T @ slopes / _RISE**2
        + steps**3 * bends.T @ bends / _CURVATURE**2
        + 1 / n_levels
    )
