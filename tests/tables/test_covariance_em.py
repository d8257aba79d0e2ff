import numpy as np
import pytest
from numpy.testing import assert_allclose

from notatrandom._base.loop import run_steps
from notatrandom._stats.factors import Chunk, FactorEM, FactorPrior, start_from
from notatrandom.tables.impute.member import fit_by_covariance


def gappy_rows(n_rows):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n_rows, 2)) @ rng.normal(0, 0.6, (2, 7)) + rng.normal(
        0, 0.6, (n_rows, 7)
    )
    return np.where(rng.random(rows.shape) < 0.3, np.nan, rows)


@pytest.mark.parametrize("prior_count", [0.1, 20])
def test_it_reaches_the_maximum_of_em_over_the_factors(prior_count):
    rows, floors = gappy_rows(300), np.full(7, 1e-6)
    start = start_from(rows, 1, 2, np.random.default_rng(0))
    problem = FactorEM(Chunk(rows).statistics, FactorPrior(prior_count, floors), 1)
    expected = run_steps(problem.steps(start, accelerate=True), max_iter=100).state
    found = fit_by_covariance(rows, start, prior_count, floors, 100, 1)
    assert_allclose(found.log_noise, expected.log_noise, atol=0.01)
    assert_allclose(*(fit.loadings[0] @ fit.loadings[0].T for fit in (found, expected)), atol=0.01)
