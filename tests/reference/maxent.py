"""Maximum entropy with the features written out, and its primal solved directly."""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import logsumexp, softmax


def expand(values, scalings, codes, knots):
    """Sites x features, with NaN where a feature is unknown."""
    centre, gain, low, high = scalings.T
    scaled = (np.clip(values, low, high) - centre) * gain
    columns = []
    for (kind, layer, other), knot in zip(codes, knots, strict=True):
        x, y = scaled[:, layer], scaled[:, other]
        forms = [
            x,
            x * x,
            x * y,
            np.maximum(x - knot, 0),
            np.maximum(knot - x, 0),
            x > knot,
            x == knot,
        ]
        columns.append(np.where(np.isnan(x + y), np.nan, forms[kind]))
    return np.column_stack(columns)


def constraints(features, present, regularization, prior=None, curves=False):
    """Each feature's target and tolerance. `curves` marks those neither linear nor of a level."""
    weights = np.ones(len(features)) if prior is None else prior
    masked = np.ma.masked_invalid(features)
    means = np.ma.average(masked, axis=0, weights=weights)
    variance = np.ma.average((masked - means) ** 2, axis=0, weights=weights).filled()
    found = features[present]
    blended = 0.7**2 * (0.75 * np.nanvar(found, axis=0) + 0.25 * variance)
    counts = (~np.isnan(found)).sum(axis=0)
    tolerances = regularization * np.sqrt(np.where(curves, blended, variance) / counts)
    return np.nanmean(found, axis=0), tolerances


def slack_matrix(features, targets, tolerances):
    """p is feasible if and only if this matrix times p has no negative entry."""
    excess = features - targets
    return np.nan_to_num(np.hstack([tolerances + excess, tolerances - excess])).T


def solve_primal(features, targets, tolerances, prior=None):
    """The feasible p nearest to the prior in relative entropy."""
    n = len(features)
    prior = np.full(n, 1 / n) if prior is None else prior / prior.sum()
    slack = slack_matrix(features, targets, tolerances)
    return minimize(
        lambda p: (p @ np.log(p / prior), np.log(p / prior) + 1),
        prior,
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * n,
        constraints=[
            {"type": "ineq", "fun": lambda p: slack @ p, "jac": lambda p: slack},
            {"type": "eq", "fun": lambda p: p.sum() - 1, "jac": lambda p: np.ones(n)},
        ],
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x


def ordinary_maxent(features, targets, tolerances):
    """L1-regularised maximum likelihood on complete data, by proximal gradient steps."""
    weights = np.zeros(features.shape[1])
    rate = 1 / (features**2).sum(axis=1).max()
    for _ in range(5000):
        weights -= rate * (softmax(features @ weights) @ features - targets)
        weights = np.sign(weights) * np.maximum(np.abs(weights) - rate * tolerances, 0)
    return softmax(features @ weights), weights


def minimise_nonnegative(hessian, gradient, start):
    """The minimum over z >= 0 of a quadratic with this Hessian and this gradient at `start`."""
    root = np.linalg.cholesky(hessian).T
    return nnls(root, root @ start - np.linalg.solve(root.T, gradient))[0]


def fit_species(curves, targets, n_records, log_effort, mean, precision):
    """One species' most probable weights, its information and p. `curves` is sites x curves."""
    terms = np.nan_to_num(curves - targets)

    def objective(w):
        scores, pull = terms @ w + log_effort, precision @ (w - mean)
        value = n_records * logsumexp(scores) + (w - mean) @ pull / 2
        return value, n_records * softmax(scores) @ terms + pull

    weights = minimize(objective, mean, jac=True, tol=1e-10).x
    p = softmax(terms @ weights + log_effort)
    return weights, n_records * np.cov(terms.T, aweights=p, bias=True), p
