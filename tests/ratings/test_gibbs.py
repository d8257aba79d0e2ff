from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from notatrandom._base.cells import RANDOM, Cells
from notatrandom.ratings._ordinal._gibbs import Draw, Gibbs, Shape, UserShard
from notatrandom.ratings._ordinal._priors import PriorFeatures
from tests.reference import ordinal as twin


def random_features(n_rows, rng):
    return PriorFeatures.of(np.empty((n_rows, 0)), rng.normal(size=(n_rows, 1)))


def cells_of(rows, columns, codes, shape):
    offsets = np.searchsorted(rows, np.arange(shape[0] + 1))
    return Cells(offsets, columns.astype(np.int32), codes.astype(np.uint8), shape[1], 4)


def shard_of(cells, features, chain):
    shard = UserShard(cells, features, Shape(cells.n_items, len(chain.users.precisions) - 1, 1), 2)
    shard.states[0] = chain.users.vectors, chain.tau
    return shard


def summary(chain):
    users, items = chain.users, chain.items
    fit = twin.scores(users.vectors[:2], items.vectors[:2])
    return [
        *chain.cuts,
        *chain.noise_prior,
        *chain.shift,
        np.log(chain.tau[0]),
        *np.tanh(fit) ** 2,
        *np.tanh(users.vectors[0, [0, 1, -1]]) ** 2,
        np.tanh(items.vectors[1, 0]),
        np.tanh(users.coefficients[1, 0]) ** 2,
        np.tanh(items.coefficients[0, -1]) ** 2,
        *np.log([users.precisions[0], items.precisions[-1], *users.relevance[:, 3]]),
        np.tanh(fit[0] - chain.cuts[1]) * chain.tau[0],
        np.log(chain.tau[0]) * np.log(np.sum(users.vectors[0, 1:] ** 2)),
    ]


@pytest.mark.parametrize("n_factors", [2, 17])
def test_sweeps_leave_the_joint_distribution_alone(core, n_factors):
    """Geweke's test, on independent runs: state and data from the model, then several sweeps.

    The swept state must go with the data exactly as the state that made them does.
    """
    rng = np.random.default_rng(1)
    users, items = (random_features(n, rng) for n in (4, 3))
    rows, columns = np.divmod(np.arange(12), 3)
    asked = np.arange(12) % 4 == 3

    def observe(chain, levels):
        misfit = twin.scores(chain.users.vectors[rows], chain.items.vectors[columns])
        misfit += asked * chain.shift - np.r_[chain.cuts, chain.cuts[-1]][levels]
        squashed = np.tanh(misfit * np.sqrt(chain.tau[rows]))
        return [*summary(chain), squashed[asked] @ levels[asked], squashed @ squashed]

    changes = []
    for _ in range(1200):
        chain = twin.draw_prior(users, items, n_factors, 4, rng)
        levels = twin.draw_levels(chain, rows, columns, asked, rng)
        before = observe(chain, levels)
        cells = cells_of(rows, columns, levels + RANDOM * asked, (4, 3))
        gibbs = Gibbs(shard_of(cells, users, chain), users.groups, items, 4)
        for sweep in range(7):
            gibbs.sweep(chain, sweep, rng)
        changes.append(np.subtract(observe(chain, levels), before))
    assert (np.std(changes, axis=0) > 0.05).all()  # everything moves
    assert stats.ttest_1samp(changes, 0).pvalue.min() > 2e-4


def many_ratings(n_factors, n_users=17_000, n_items=8):
    """Enough users for several bands, and a state that made their ratings."""
    rng = np.random.default_rng(1)
    users, items = (random_features(n, rng) for n in (n_users, n_items))
    chain = twin.draw_prior(users, items, n_factors, 4, rng)
    chain.cuts[:] = -1, 0.2, 0.7
    rows, columns = np.nonzero(rng.random((n_users, n_items)) < rng.random((n_users, 1)))
    asked = rng.random(len(rows)) < 0.1
    levels = twin.draw_levels(chain, rows, columns, asked, rng)
    cells = cells_of(rows, columns, levels + RANDOM * asked, (n_users, n_items))
    return chain, users, items, cells, (rows, columns, asked, levels)


@pytest.mark.parametrize("n_factors", [3, 20])
def test_log_likelihoods_match_the_twin(core, n_factors):
    chain, users, items, cells, ratings = many_ratings(n_factors)
    expected = twin.log_likelihoods(chain, *ratings)
    shard = shard_of(cells, users, chain)
    moved = replace(chain, cuts=chain.cuts + 0.1, shift=chain.shift - 0.3)
    found = shard.log_likelihoods(chain, moved.cuts, moved.shift[0])
    assert_allclose(found, [expected, twin.log_likelihoods(moved, *ratings)], rtol=1e-5)
    totals, _ = shard.draw(chain, items, Draw(0, 0.5))
    assert totals.log_likelihood == pytest.approx(expected.sum(), rel=1e-5)
    assert totals.log_tau == pytest.approx(np.log(chain.tau).sum(), rel=1e-5)
    scaled = chain.users.vectors * np.sqrt(chain.tau[:, None]) ** (np.arange(n_factors + 1) > 0)
    assert_allclose(totals.moments[:-1], users.values.T @ scaled, atol=0.05)


def test_items_drawn_from_the_sums_of_bands_and_shards_stay_at_the_truth(core):
    chain, users, items, cells, _ = many_ratings(3)
    truth, halves = chain.items.vectors.copy(), np.split(np.arange(cells.n_users), [16_000])
    sums = 0
    for index, rows in enumerate(halves):
        own = chain.with_users(chain.users.vectors[rows], chain.tau[rows])
        shard = shard_of(
            cells.take_users(rows), PriorFeatures(users.values[rows], users.groups), own
        )
        sums += shard.draw_and_sum(chain, Draw(index, 0.0)).item_sums
    core.gibbs.draw_items_from_sums(chain.items, items.values, sums, 0, 0.0, 2)
    assert 1e-3 < np.abs(chain.items.vectors - truth).mean() < 0.05


def test_climbing_takes_far_cut_points_to_their_place_in_a_few_moves(core):
    chain, users, items, cells, _ = many_ratings(3)
    shard, truth = shard_of(cells, users, chain), (chain.cuts.copy(), chain.shift.copy())
    chain.cuts[:] += 0.3, -0.2, 0.25
    chain.shift[:] = 0
    gibbs, rng = Gibbs(shard, users.groups, items, 4), np.random.default_rng(0)
    for turn in range(12):
        gibbs.move_cuts(chain, turn, rng, climbing=True)
        gibbs.move_shift(chain, rng, climbing=True)
    assert_allclose(chain.cuts, truth[0], atol=0.03)
    assert_allclose(chain.shift, truth[1], atol=0.05)


@pytest.mark.parametrize("n_factors", [3, 8, 11, 16, 20, 35])
def test_the_items_conditional_mean_matches_the_twin(core, n_factors):
    """Narrow levels pin the latent values, and an overshoot of nearly 1 leaves no noise."""
    rng = np.random.default_rng(0)
    users, items = (random_features(n, rng) for n in (300, 19))
    chain = twin.draw_prior(users, items, n_factors, 101, rng)
    chain.cuts[:] = np.linspace(-0.05, 0.05, 100)
    rows, columns = np.nonzero(rng.random((300, 19)) < rng.random((300, 1)))
    cells = replace(cells_of(rows, columns, np.full(len(rows), 20), (300, 19)), n_levels=101)
    before = chain.items.vectors.copy()
    shard_of(cells, users, chain).draw(chain, items, Draw(0, 1 - 1e-7))
    latent = np.full(len(rows), chain.cuts[19:21].mean())
    expected = twin.item_means(chain, items, rows, columns, latent)
    assert_allclose((before + chain.items.vectors) / 2, expected, atol=5e-3)


@pytest.mark.parametrize("variance", [0.02, 1.5])
def test_climbing_finds_the_variance_of_biases_that_two_ratings_hardly_show(core, variance):
    rng = np.random.default_rng(0)
    rows, columns = np.repeat(np.arange(10_000), 2), np.tile([0, 1], 10_000)
    latent = rng.normal(0, variance**0.5, 10_000)[rows] + rng.normal(size=20_000)
    cells = cells_of(
        rows, 2 * (rows % 50) + columns, np.digitize(latent, [-1, 0, 1]), (10_000, 100)
    )
    users, items = (random_features(n, rng) for n in (10_000, 100))
    gibbs = Gibbs(UserShard(cells, users, Shape(100, 1, 1), 1), users.groups, items, 4)
    chain = gibbs.start(1, 0, rng)
    gibbs.join([chain], rng)
    for sweep in range(16):
        gibbs.sweep(chain, sweep, rng, climbing=True)
    found = 1 / (chain.users.precisions[0] * chain.cuts[2] ** 2)
    assert found == pytest.approx(variance, abs=0.03, rel=0.2)
