import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from notatrandom._base.cells import Cells
from notatrandom.ratings._ordinal._format1 import Samples
from tests.reference import ordinal as twin

INF = np.inf
INTERVALS = [(-INF, INF), (-1, 0.5), (0.3, 0.31), (2, INF), (-INF, 3), (-INF, -5), (6, 6.2)]
FAR_INTERVALS = [(7.9, INF), (8.1, 8.3), (-INF, -12), (40, INF), (-300.01, -300)]


@pytest.mark.parametrize(("lower", "upper"), INTERVALS + FAR_INTERVALS)
def test_truncated_draws_follow_their_law_far_into_the_tails(core, lower, upper):
    lower, upper = np.float32(lower), np.float32(upper)
    _, draws = core.ordinal.truncated_normal(np.full(5001, lower), np.full(5001, upper), 1)
    assert lower <= draws.min() <= draws.max() <= upper
    law = stats.truncnorm(float(lower), float(upper))
    assert stats.kstest(draws.astype(float), law.cdf).pvalue > 1e-4


def test_a_reversed_interval_far_out_gives_one_of_its_ends(core):
    _, draws = core.ordinal.truncated_normal(np.float32([-20]), np.float32([-90]), 1)
    assert draws[0] in (-20, -90)


def test_interval_masses_keep_their_digits_in_the_tails(core):
    lower = np.linspace(-11, 10.5, 999, dtype=np.float32)
    for width in (0.5, 3, INF):
        logs, _ = core.ordinal.truncated_normal(lower, lower + width, 0)
        ends = np.array([lower, lower + width], float)
        mirrored = np.where(ends.sum(axis=0) > 0, -ends[::-1], ends)
        assert_allclose(logs, np.log(np.diff(stats.norm.cdf(mirrored), axis=0)[0]), atol=3e-5)


@pytest.mark.parametrize("n_samples", [1, 45])
def test_predictions_match_the_twin(core, n_samples):
    rng = np.random.default_rng(0)
    users = rng.normal(size=(6, 5, n_samples)).astype(np.float32)
    users[:, -1] = rng.uniform(0.5, 2, (6, n_samples))
    items = rng.normal(size=(4, 4, n_samples)).astype(np.float32)
    cuts = np.sort(rng.normal(size=(3, n_samples)), axis=0).astype(np.float32)
    rows, columns = np.divmod(np.arange(24), 4)
    expected = twin.level_probabilities(users[rows].astype(float), items[columns], cuts)
    found = core.ordinal.predict(items, cuts, users, rows, columns, 1)
    assert_allclose(found, expected.mean(axis=2), atol=2e-6)


def test_folding_in_samples_the_new_users_posterior(core):
    """With every kept sample alike, importance sampling from the prior gives the answer."""
    rng = np.random.default_rng(0)
    items, cuts = rng.normal(size=(4, 3)), np.array([-0.7, 0.6])
    coefficients, precisions = np.array([[0.3, -0.2, 0.5]]), np.array([2.0, 1, 3])
    parts = items, cuts, coefficients, precisions, np.array([4, 0.8])
    samples = Samples(
        *(np.repeat(part[..., None], 40_000, -1).astype(np.float32) for part in parts)
    )
    levels = np.array([2, 0, 2], np.uint8)
    cells = Cells(np.array([0, 3]), np.arange(3, dtype=np.int32), levels, 3, 3)
    folded = samples.fold_in(cells, np.ones((1, 1)), 0, 1)

    prior = np.vstack(
        [
            rng.normal(coefficients.T, precisions[:, None] ** -0.5, (3, 200_000)),
            np.sqrt(rng.gamma(4, 1 / 3.2, 200_000)),
        ]
    )
    each = twin.level_probabilities(prior[None], items[..., None], cuts[:, None])
    weights = each[np.arange(3), levels].prod(axis=0)
    assert_allclose(folded[0].mean(axis=1), prior @ weights / weights.sum(), atol=0.02)
    found = samples.predict(folded, np.array([0]), np.array([3]), 1)
    assert_allclose(found[0], each[3] @ weights / weights.sum(), atol=0.01)
