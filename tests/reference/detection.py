"""One factor and a detection curve, with the factor integrated out on a grid."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm

GRID = np.linspace(-9, 9, 3601)


def posterior(mixture, row):
    """The log-likelihood of a row and its pattern, and each cell's mean and variance given both."""
    intercepts, slopes = mixture.curve
    known, on_curve = ~np.isnan(row), slopes != 0
    centres = mixture.means[:, None] + GRID[:, None] * mixture.loadings[:, None, :, 0]
    noise = np.exp(mixture.log_noise)[:, None]
    root = np.sqrt(1 + slopes**2 * noise)
    z = -(intercepts + slopes * centres) / root
    detected = norm.logpdf(row, centres, np.sqrt(noise))
    detected += on_curve * norm.logcdf(intercepts + slopes * row)
    joint = np.where(known, detected, on_curve * norm.logcdf(z)).sum(axis=2)
    joint += mixture.log_weights[:, None] + norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])

    ratios, reach = np.exp(norm.logpdf(z) - norm.logcdf(z)), slopes * noise / root
    means, variances = centres - reach * ratios, noise - reach**2 * ratios * (ratios + z)
    weights = softmax(joint)[:, :, None]
    mean = (weights * means).sum(axis=(0, 1))
    variance = (weights * (variances + (means - mean) ** 2)).sum(axis=(0, 1))
    return logsumexp(joint), np.where(known, row, mean), np.where(known, 0, variance)
