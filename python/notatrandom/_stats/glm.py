"""Linear, logistic, Poisson and Cox regressions on terms of unit scale, by Newton's method."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

# From the slopes to the gradient of the log-likelihood, and the information.
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

RIDGE = 0.1  # keeps the slopes finite if the outcomes separate
_MOST_STEPS = 30


def _newton(derivatives: Derivatives, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, found in steps of bounded length, and their covariance."""
    slopes = np.zeros(width)
    for _ in range(_MOST_STEPS):
        gradient, information = derivatives(slopes)
        covariance = np.linalg.inv(information + RIDGE * np.eye(width))
        step = covariance @ (gradient - RIDGE * slopes)
        slopes = slopes + step / max(abs(step).max(), 1)
        if abs(step).max() < 1e-4:
            break
    return slopes, covariance


def fit_glm(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, family: str
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes, and their covariance at a dispersion of 1."""

    def derivatives(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = X @ slopes, np.ones(len(y))
        if family == "logistic":
            mean = expit(mean)
            variance = mean * (1 - mean)
        elif family == "poisson":
            mean = variance = np.exp(np.minimum(mean, 50))
        return weights * (y - mean) @ X, X.T * (weights * variance) @ X

    return _newton(derivatives, X.shape[1])


def fit_cox(
    X: np.ndarray, times: np.ndarray, events: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes by the partial likelihood, and Breslow's cumulative hazard. The times ascend."""
    first, last = np.searchsorted(times, times), np.searchsorted(times, times, side="right") - 1
    deaths = weights * events

    def hazards(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        risks = weights * np.exp(np.clip(X @ slopes, -50, 50))
        at_risk = np.cumsum(risks[::-1])[::-1][first]
        return risks, at_risk, np.cumsum(deaths / at_risk)[last]

    def derivatives(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        risks, at_risk, cumulative = hazards(slopes)
        means = np.cumsum((X * risks[:, None])[::-1], axis=0)[::-1][first] / at_risk[:, None]
        expected = risks * cumulative
        return (deaths - expected) @ X, X.T * expected @ X - means.T * deaths @ means

    slopes = _newton(derivatives, X.shape[1])[0]
    return slopes, hazards(slopes)[2]
