"""The small posterior's predictions and its inference of one row, in plain NumPy."""

import numpy as np
from scipy.special import ndtr


def scores(users, items):
    """Users x items, from rows of (bias, factors)."""
    return users[:, :1] + items[:, 0] + users[:, 1:] @ items[:, 1:].T


def level_probabilities(users, items, cuts):
    """Users x items x levels, from two `RowMoments`."""
    variances = (users.noise + users.variances).astype(float)[:, None] + items.variances
    means = scores(users.means.astype(float), items.means.astype(float))
    below = ndtr((cuts - means[..., None]) / np.sqrt(variances)[..., None])
    return np.diff(below, prepend=0, append=1)


def mean_ratings(users, items, cuts, values, weights):
    tilted = level_probabilities(users, items, cuts) * weights
    return tilted @ values / tilted.sum(axis=2)


def posterior_of_row(mean, covariance, noise, partners, cuts, levels, rng, n_draws=200_000):
    """The mean and covariance of a row that gave each partner a level, by importance sampling."""
    draws = rng.multivariate_normal(mean, covariance, n_draws)
    spreads = np.sqrt(noise + partners.noise + partners.variances)
    edges = np.r_[-np.inf, cuts, np.inf]
    means = scores(draws, partners.means)
    masses = ndtr((edges[levels + 1] - means) / spreads) - ndtr((edges[levels] - means) / spreads)
    weights = masses.prod(axis=1)
    return np.average(draws, axis=0, weights=weights), np.cov(draws.T, aweights=weights)
