"""The tilt from random ratings: the one that best predicts them, from out-of-sample predictions."""

import numpy as np
from scipy.optimize import minimize

from ._effects import TiltEstimate, tilt_basis, tilted

# Standard deviations in the vague prior: of sigma's rise across the scale, and of its curvature.
_RISE, _CURVATURE = 3.0, 4.0
# An estimate from chosen ratings rests on assumptions. As a prior, its rise and bend are this much
# less sure, it has this share of the vague prior's variance, and it is wrong outright this often.
_DOUBTS, _ROUGHNESS, _CHANCE_WRONG = np.array([0.25, 1.0]), 0.005, 0.02
# However little the chosen ratings say, a handful of random ones should not swing the tilt.
_WIDEST = np.array([0.8, 2.5])


def anchored_tilt(
    rated: np.ndarray, levels: np.ndarray, users: np.ndarray, guess: TiltEstimate | None
) -> TiltEstimate:
    """`rated` predicts the random ratings' `levels`. Where they are few, the `guess` leads."""
    n_levels = rated.shape[1]
    vague = _vague_precision(n_levels)
    priors = [(np.zeros(n_levels), vague, _CHANCE_WRONG)]
    if guess is not None:
        basis = tilt_basis(n_levels)
        variances = np.diag(guess.mapped(np.linalg.pinv(basis)).covariance)
        own, doubts = guess.covariance / max(1, *variances / _WIDEST**2), basis * _DOUBTS
        covariance = own + doubts @ doubts.T + _ROUGHNESS * np.linalg.inv(vague)
        priors.append((guess.effects, np.linalg.inv(covariance), 1 - _CHANCE_WRONG))
    estimates, evidence = [], []
    for centre, precision, chance in priors:
        sigma, loss = _best_tilt(rated, levels, centre, precision)
        unrated = tilted(rated, sigma)
        curvature = _information(unrated) + precision
        # Laplace's approximation to the chance of the ratings under this prior.
        volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]
        evidence.append(np.log(chance) - loss + volume / 2)
        by_user = np.zeros((users.max() + 1, n_levels))
        np.add.at(by_user, users, unrated - np.eye(n_levels)[levels])
        inverse = np.linalg.inv(curvature)
        estimates.append(TiltEstimate(sigma, inverse @ (by_user.T @ by_user + precision) @ inverse))
    return TiltEstimate.mixed(estimates, np.array(evidence)).mapped(np.eye(n_levels) - 1 / n_levels)


def _best_tilt(
    rated: np.ndarray, levels: np.ndarray, centre: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, float]:
    """The sigma with the best penalised log score, and minus that score."""
    counts = np.bincount(levels, minlength=rated.shape[1])
    rated = np.maximum(rated, 1e-12)
    relative = rated / rated[np.arange(len(levels)), levels, None]

    def loss(sigma: np.ndarray) -> tuple[float, np.ndarray]:
        weights = relative * np.exp(sigma.min() - sigma)
        totals = weights.sum(axis=1, keepdims=True)
        pull = precision @ (sigma - centre)
        value = np.log(totals).sum() + counts @ (sigma - sigma.min()) + (sigma - centre) @ pull / 2
        return value, counts - (weights / totals).sum(axis=0) + pull

    def curvature(sigma: np.ndarray) -> np.ndarray:
        return _information(tilted(rated, sigma)) + precision

    best = minimize(loss, centre, jac=True, hess=curvature, method="trust-exact")
    return best.x, best.fun


def _information(unrated: np.ndarray) -> np.ndarray:
    return np.diag(unrated.sum(axis=0)) - np.einsum("pv,pw->vw", unrated, unrated)


def _vague_precision(n_levels: int) -> np.ndarray:
    """Integrals over the scale of sigma's squared slope and curvature, and a pin on its mean."""
    steps = n_levels - 1
    slopes, bends = (np.diff(np.eye(n_levels), order, axis=0) for order in (1, 2))
    return (
        steps * slopes.T @ slopes / _RISE**2
        + steps**3 * bends.T @ bends / _CURVATURE**2
        + 1 / n_levels
    )
