import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from notatrandom._stats.gaussian import Gaussian, GaussianEM, complete


def test_rows_are_completed_by_their_regressions(core):
    rng = np.random.default_rng(0)
    covariance, rows = np.cov(rng.normal(size=(5, 20))), rng.normal(size=(300, 5))
    rows[np.repeat(rng.random((150, 5)) < 0.3, 2, axis=0)] = np.nan
    rows[0] = np.nan
    expected, total, log_likelihood = rows.copy(), np.zeros((5, 5)), 0
    for row in expected:
        hidden, seen = np.isnan(row), ~np.isnan(row)
        own = covariance[seen][:, seen]
        log_likelihood += stats.multivariate_normal.logpdf(row[seen], cov=own) if seen.any() else 0
        slopes = covariance[hidden][:, seen] @ np.linalg.inv(own)
        row[hidden] = slopes @ row[seen]
        total[np.ix_(hidden, hidden)] += (covariance[hidden] - slopes @ covariance[seen])[:, hidden]
    one, two = (complete(rows, np.linalg.inv(covariance), n) for n in (1, 2))
    for found, again in zip(one, two, strict=True):
        assert_array_equal(found, again)
    assert_allclose(one.rows, expected, atol=1e-10)
    assert_allclose(one.covariance, total, atol=1e-10)
    objective = GaussianEM(rows, ridge=0).e_step(Gaussian(np.zeros(5), covariance))[0]
    assert objective == pytest.approx(log_likelihood)
