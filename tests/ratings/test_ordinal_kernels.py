import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from notatrandom._base.cells import RANDOM, Cells
from notatrandom.ratings._ordinal._chain import Samples
from notatrandom.ratings._ordinal._features import Features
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


def summary(chain):
    users, items = chain.users, chain.items
    fit = twin.scores(users.vectors[:2], items.vectors[:2])
    return [
        *chain.cuts,
        *chain.scalars,
        np.log(chain.tau[0]),
        *np.tanh(fit) ** 2,
        *np.tanh(users.vectors[0, [0, 1, -1]]) ** 2,
        np.tanh(items.vectors[1, 0]),
        np.tanh(users.coefficients[1, 0]) ** 2,
        np.tanh(items.coefficients[0, -1]) ** 2,
        *np.log([users.precisions[0], items.precisions[-1], *users.relevance[:, 3]]),
        np.tanh(fit[0] - chain.cuts[1]) * chain.tau[0],
    ]


@pytest.mark.parametrize("n_factors", [2, 9])
def test_sweeps_leave_the_joint_distribution_alone(core, n_factors):
    """Geweke's test, on independent runs: state and data from the model, then several sweeps.

    The swept state must go with the data exactly as the state that made them does.
    """
    rng = np.random.default_rng(0)
    users, items = (Features.of(np.empty((n, 0)), rng.normal(size=(n, 1))) for n in (4, 3))
    features = [core.ordinal.Features(side.values, side.groups) for side in (users, items)]
    rows, columns = np.divmod(np.arange(12, dtype=np.int32), 3)
    asked = np.arange(12) % 4 == 3

    def observe(chain, levels):
        misfit = twin.scores(chain.users.vectors[rows], chain.items.vectors[columns])
        misfit += asked * chain.scalars[2] - np.r_[chain.cuts, chain.cuts[-1]][levels]
        squashed = np.tanh(misfit * np.sqrt(chain.tau[rows]))
        return [*summary(chain), squashed[asked] @ levels[asked], squashed @ squashed]

    changes = []
    for run in range(1500):
        chain = twin.draw_prior(users, items, n_factors, 4, rng)
        levels = twin.draw_levels(chain, rows, columns, asked, rng)
        before = observe(chain, levels)
        cells = Cells(
            np.arange(0, 13, 3), columns, (levels + RANDOM * asked).astype(np.uint8), 3, 4
        )
        sampler = core.ordinal.Sampler(cells.native(), *features, np.full(3, 0.7), n_factors, 1)
        for sweep in range(12):
            sampler.sweep(chain, run, sweep, 1)
        changes.append(np.subtract(observe(chain, levels), before))
    assert (np.std(changes, axis=0) > 0.05).all()  # everything moves
    assert stats.ttest_1samp(changes, 0).pvalue.min() > 2e-4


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
    scale = np.array([1, 2, 4, 8.0])
    means = np.einsum("v,ndvs->ds", scale, expected.reshape(6, 4, 4, -1)) / 6
    assert_allclose(
        core.ordinal.item_means(items, cuts, users, range(6), scale, 1), means, atol=1e-5
    )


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
