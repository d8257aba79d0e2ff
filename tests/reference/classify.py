"""Kernels and the factor discriminant, straight from their definitions."""

import numpy as np
from scipy.special import log_softmax
from scipy.stats import multivariate_normal


def kernel_entry(x, y, kernel, gamma, sigma, degree, kappa):
    both = ~np.isnan(x) & ~np.isnan(y)
    s = np.sum(x[both] * y[both] + gamma)
    t = np.sum((x[both] - y[both]) ** 2) + gamma * np.sum(np.isnan(x) != np.isnan(y))
    return {"linear": s, "polynomial": (kappa + s) ** degree, "gaussian": np.exp(-t / sigma**2)}[
        kernel
    ]


def kernel_matrix(X, Y, **settings):
    return np.array([[kernel_entry(x, y, **settings) for y in Y] for x in X])


def joint_log_densities(X, log_weights, means, loadings, noise):
    """log P(class, known cells), from dense Gaussian marginals."""
    covariance = loadings @ loadings.T + np.diag(noise)
    joint = np.tile(log_weights, (len(X), 1))
    for n, row in enumerate(X):
        known = ~np.isnan(row)
        if known.any():
            centred = multivariate_normal(cov=covariance[np.ix_(known, known)])
            joint[n] += centred.logpdf(row[known] - means[:, known])
    return joint


def class_log_proba(X, *parameters):
    return log_softmax(joint_log_densities(X, *parameters), axis=1)


def numeric_gradient(function, point, step=1e-6):
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, point.shape)
