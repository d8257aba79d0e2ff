"""Little's test, row by row, straight from the formulas."""

import numpy as np


def gaussian_em(values, n_iter=300):
    mean, covariance = np.nanmean(values, axis=0), np.diag(np.nanvar(values, axis=0))
    for _ in range(n_iter):
        filled, spread = values.copy(), np.zeros_like(covariance)
        for row in filled:
            m = np.isnan(row)
            if m.any():
                slopes = np.linalg.solve(covariance[~m][:, ~m], covariance[~m][:, m]).T
                row[m] = mean[m] + slopes @ (row[~m] - mean[~m])
                spread[np.ix_(m, m)] += covariance[m][:, m] - slopes @ covariance[~m][:, m]
        mean = filled.mean(axis=0)
        covariance = np.cov(filled.T, bias=True) + spread / len(values)
    return mean, covariance


def littles_statistic(values, n_iter=300):
    """The statistic and its degrees of freedom."""
    mean, covariance = gaussian_em(values, n_iter)
    known = ~np.isnan(values)
    statistic, df = 0.0, -values.shape[1]
    for o in np.unique(known, axis=0):
        rows = values[(known == o).all(axis=1)][:, o]
        shift = rows.mean(axis=0) - mean[o]
        statistic += len(rows) * shift @ np.linalg.solve(covariance[o][:, o], shift)
        df += o.sum()
    return statistic, df
