import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

INF = np.inf
INTERVALS = [(-INF, INF), (-1, 0.5), (0.3, 0.31), (2, INF), (-INF, 3), (-INF, -5), (6, 6.2)]
FAR_INTERVALS = [(7.9, INF), (8.1, 8.3), (-INF, -12), (40, INF), (-300.01, -300)]


@pytest.mark.parametrize(("lower", "upper"), INTERVALS + FAR_INTERVALS)
def test_truncated_draws_follow_their_law_far_into_the_tails(core, lower, upper):
    lower, upper = np.float32(lower), np.float32(upper)
    _, draws = core.gibbs.truncated_normal(np.full(5001, lower), np.full(5001, upper), 1)
    assert lower <= draws.min() <= draws.max() <= upper
    law = stats.truncnorm(float(lower), float(upper))
    assert stats.kstest(draws.astype(float), law.cdf).pvalue > 1e-4


def test_a_reversed_interval_far_out_gives_one_of_its_ends(core):
    _, draws = core.gibbs.truncated_normal(np.float32([-20]), np.float32([-90]), 1)
    assert draws[0] in (-20, -90)


def test_interval_masses_keep_their_digits_in_the_tails(core):
    lower = np.linspace(-11, 10.5, 999, dtype=np.float32)
    for width in (0.5, 3, INF):
        logs, _ = core.gibbs.truncated_normal(lower, lower + width, 0)
        ends = np.array([lower, lower + width], float)
        mirrored = np.where(ends.sum(axis=0) > 0, -ends[::-1], ends)
        assert_allclose(logs, np.log(np.diff(stats.norm.cdf(mirrored), axis=0)[0]), atol=3e-5)
