"""A mixture of factor analysers with dense covariances, one row at a time."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal


def covariances(model):
    pairs = zip(model.loadings_, model.noise_variance_, strict=True)
    return np.array([loadings @ loadings.T + np.diag(noise) for loadings, noise in pairs])


def log_joint(weights, means, covariances, row):
    seen = ~np.isnan(row)
    if not seen.any():
        return np.log(weights)
    return np.log(weights) + [
        multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])
        for mean, covariance in zip(means, covariances, strict=True)
    ]


def conditional(model, row):
    """Log density, responsibilities, and the mean and covariance of the completed row."""
    seen = ~np.isnan(row)
    dense = covariances(model)
    joint = log_joint(model.weights_, model.means_, dense, row)
    mean, second = 0, 0
    for chance, centre, covariance in zip(softmax(joint), model.means_, dense, strict=True):
        slopes = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        expected = centre + slopes @ (row - centre)[seen]
        mean += chance * expected
        second += chance * (covariance - slopes @ covariance[seen] + np.outer(expected, expected))
    return logsumexp(joint), softmax(joint), mean, second - np.outer(mean, mean)


def moments(mixture, rows, row_weights):
    """The E-step's sums as (K, moments, D + 1), and the log-likelihood."""
    noises = np.exp(mixture.log_noise)
    parts = list(zip(mixture.means, mixture.loadings, noises, strict=True))
    dense = [loadings @ loadings.T + np.diag(noise) for _, loadings, noise in parts]
    n_factors = mixture.loadings.shape[2]
    sums, log_likelihood = 0, 0
    for row, weight in zip(rows, row_weights, strict=True):
        seen = ~np.isnan(row)
        joint = log_joint(np.exp(mixture.log_weights), mixture.means, dense, row)
        log_likelihood += weight * logsumexp(joint)
        known, x = np.append(seen, 1), np.append(np.nan_to_num(row), 0)
        tables = []
        for mean, loadings, noise in parts:
            scaled = loadings[seen].T / noise[seen]
            covariance = np.linalg.inv(np.eye(n_factors) + scaled @ loadings[seen])
            u = np.append(covariance @ scaled @ (row - mean)[seen], 1)
            products = (np.pad(covariance, (0, 1)) + np.outer(u, u))[np.tril_indices(len(u))]
            tables.append(np.vstack([np.outer(products, known), np.outer(u, x), x**2]))
        sums += weight * softmax(joint)[:, None, None] * np.array(tables)
    return sums, log_likelihood


def log_prior(mixture, count, spreads):
    """The expected log density of `count` made-up rows in each component."""
    errors = spreads * (1 + mixture.means**2 + np.sum(mixture.loadings**2, axis=2))
    log_densities = (
        -(np.log(2 * np.pi) + mixture.log_noise + errors / np.exp(mixture.log_noise)) / 2
    )
    return count * (mixture.log_weights.sum() + log_densities.sum())
