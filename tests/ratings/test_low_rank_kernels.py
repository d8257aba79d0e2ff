"""The ranking kernels, and those of the small posterior, against their twins."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from notatrandom._base.cells import RANDOM, WITHHELD, Cells
from notatrandom.ratings._ordinal._averaging import RowSums, RunningAverage
from notatrandom.ratings._ordinal._gibbs import Chain, Side
from notatrandom.ratings._ordinal._posterior import Posterior, RowMoments, RowPrior, TiltedScale
from tests.reference import low_rank as twin
from tests.reference.ranking import best_items

N_USERS, N_ITEMS, SIZE = 50, 700, 6
USERS = np.arange(N_USERS, dtype=np.int32)


def cells_of(stored, codes=0, n_levels=1):
    offsets = np.r_[0, stored.sum(axis=1).cumsum()]
    codes = np.broadcast_to(codes, stored.shape)[stored].astype(np.uint8)
    return Cells(offsets, stored.nonzero()[1].astype(np.int32), codes, stored.shape[1], n_levels)


def draw_posterior(rng, n_levels, spread=0.6):
    users, items = (
        RowMoments.of(rng.normal(0, spread, (n, SIZE)), rng.lognormal(-2, 1, n), noise)
        for n, noise in ((N_USERS, rng.lognormal(0, 1, N_USERS)), (N_ITEMS, 0))
    )
    cuts = 1.5 * ndtri(np.sort(rng.random(n_levels - 1))).astype(np.float32)
    prior = RowPrior(np.zeros((1, SIZE)), spread**2 * np.eye(SIZE), np.eye(SIZE), 1.0, 14.0)
    return Posterior(
        items, cuts, 0.7, prior, *[replace(prior, noise=0.0)] * 2, np.zeros(N_ITEMS, bool)
    ), users


def draw_request(rng):
    """One user has only two candidates left."""
    candidates = np.sort(rng.choice(N_ITEMS, 650, replace=False))
    barred = rng.random((N_USERS, N_ITEMS)) < 0.3
    barred[0, candidates[2:]], barred[0, candidates[:2]] = True, False
    return barred, candidates


def assert_best(found, scores, barred, candidates):
    """Items whose scores differ only by rounding may swap."""
    items, values = found
    expected = best_items(scores, barred, candidates, items.shape[1])
    assert_array_equal(items < 0, expected < 0)
    of_found, of_expected = (np.take_along_axis(scores, x, 1)[x >= 0] for x in (items, expected))
    assert_allclose(of_found, of_expected, atol=2e-5)
    assert_allclose(values[items >= 0], of_found, atol=2e-5)
    assert not np.take_along_axis(barred, items, 1)[items >= 0].any()


@pytest.mark.parametrize("divide", [False, True])
def test_the_ranking_kernels_match_a_sort(core, divide):
    rng = np.random.default_rng(0)
    users, above, below = (rng.uniform(0.1, 1, (n, 5)) for n in (N_USERS, N_ITEMS, N_ITEMS))
    scores = users @ above.T / (users @ below.T if divide else 1)
    barred, candidates = draw_request(rng)
    request = cells_of(barred).native(), candidates, 6, 2
    for found in (
        core.ranking.rank_scores(scores[:, candidates], *request),
        core.ranking.rank_table(scores, *request),
        core.ranking.rank_products(users, above, below if divide else None, *request),
    ):
        assert_best(found, scores, barred, candidates)
    with pytest.raises(ValueError, match="candidate is out of range"):
        core.ranking.rank_table(scores[:, :100], *request)


@pytest.mark.parametrize("n_levels", [2, 5, 101])
def test_predictions_match_their_twins(core, n_levels):
    rng = np.random.default_rng(0)
    posterior, users = draw_posterior(rng, n_levels)
    scale = TiltedScale.of(np.linspace(1, 5, n_levels), rng.normal(0, 1, n_levels))
    pairs = rng.integers(N_USERS, size=300), rng.integers(N_ITEMS, size=300)
    model = users, posterior.items, posterior.cuts
    assert_allclose(
        posterior.probabilities(users, *pairs, 2),
        twin.level_probabilities(*model)[pairs],
        atol=2e-6,
    )
    assert_allclose(
        posterior.mean_ratings(users, *pairs, scale, 2),
        twin.mean_ratings(*model, *scale)[pairs],
        atol=2e-5,
    )


@pytest.mark.parametrize(
    ("n_levels", "spread", "n"),
    [(2, 0.6, 5), (5, 0.02, 5), (5, 3.0, 5), (10, 0.6, 400), (101, 0.6, 5)],
)
def test_lists_by_rating_are_exact_even_off_the_grid(core, n_levels, spread, n):
    rng = np.random.default_rng(n_levels)
    posterior, users = draw_posterior(rng, n_levels, spread)
    users.noise[1:3], users.variances[1:3] = [1e-3, 1e3], 0
    scale = TiltedScale.of(np.linspace(1, 5, n_levels), np.linspace(-2, 3, n_levels) ** 2 / 2)
    barred, candidates = draw_request(rng)
    found = core.low_rank.rank_by_rating(
        *(users.native(), posterior.items.native(), posterior.cuts, *scale),
        *posterior.mean_grid(scale),
        *(USERS, cells_of(barred).native(), candidates, n, 2),
    )
    scores = twin.mean_ratings(users, posterior.items, posterior.cuts, *scale)
    assert_best(found, scores, barred, candidates)
    alone = core.low_rank.rank_by_rating(
        *(users.native(), posterior.items.native(), posterior.cuts, *scale),
        *posterior.mean_grid(scale),
        *(USERS[7:8], cells_of(barred[7:8]).native(), candidates, n, 1),
    )
    assert_array_equal(alone, [part[7:8] for part in found])


def test_lists_by_liking_are_exact(core):
    rng = np.random.default_rng(0)
    posterior, users = draw_posterior(rng, 5)
    chances = rng.random((N_USERS, N_ITEMS)) ** 8
    barred, candidates = draw_request(rng)
    found = core.low_rank.rank_by_liking(
        *(users.native(), posterior.items.native(), posterior.cuts[2], chances),
        *(USERS, cells_of(barred).native(), candidates, 7, 2),
    )
    liking = twin.level_probabilities(users, posterior.items, posterior.cuts)[..., 3:].sum(axis=2)
    assert_best(found, chances * liking, barred, candidates)


def one_row(items, codes, n_levels=5):
    return Cells(np.array([0, len(items)]), np.int32(items), np.uint8(codes), N_ITEMS, n_levels)


@pytest.mark.parametrize("n_levels", [2, 5])
def test_a_folded_in_user_has_the_exact_posterior_for_a_known_noise(core, n_levels):
    rng = np.random.default_rng(1)
    posterior, _ = draw_posterior(rng, n_levels)
    coefficients = rng.normal(0, 0.3, (1, SIZE))
    prior = replace(posterior.user_prior, coefficients=coefficients, noise=2.0, noise_count=1e9)
    levels = rng.integers(n_levels, size=8)
    found = replace(posterior, user_prior=prior).fold_in(
        one_row(range(9), [*levels, WITHHELD], n_levels), np.ones((1, 1)), 1
    )
    reach = np.r_[1, np.full(SIZE - 1, np.sqrt(2))]
    mean, covariance = twin.posterior_of_row(
        *(coefficients[0] * reach, prior.covariance * reach**2, 2.0),
        *(posterior.items.take(np.arange(8)), posterior.cuts, levels, rng),
    )
    assert_allclose(found.means[0], mean, atol=0.02)
    assert found.variances[0] == pytest.approx(np.trace(covariance), rel=0.03)


@pytest.mark.parametrize("noise", [0.3, 3.0])
def test_the_noise_of_a_folded_in_user_is_learned(core, noise):
    rng = np.random.default_rng(0)
    posterior, _ = draw_posterior(rng, 5)
    posterior = replace(posterior, cuts=np.float32([-1.5, -0.5, 0.5, 1.5]))
    items = posterior.items
    user = rng.normal(0, 0.6, (1, SIZE)) * np.r_[1, np.full(SIZE - 1, np.sqrt(noise))]
    latent = rng.normal(twin.scores(user, items.means)[0], np.sqrt(noise + items.variances))
    cells = one_row(range(N_ITEMS), np.searchsorted(posterior.cuts, latent))
    found = posterior.fold_in(cells, np.ones((1, 1)), 1)
    assert found.noise[0] == pytest.approx(noise, rel=0.25)
    assert_allclose(found.means, user, atol=0.3 * np.sqrt(noise))


def test_leaving_out_each_rating_is_like_folding_in_without_it(core):
    rng = np.random.default_rng(0)
    posterior, _ = draw_posterior(rng, 5)
    posterior = replace(posterior, user_prior=replace(posterior.user_prior, noise_count=1e9))
    items, codes, features = (
        np.arange(30),
        np.r_[WITHHELD, rng.integers(5, size=29)],
        np.ones((1, 1)),
    )
    found = posterior.without_each(one_row(items, codes), features).means
    for i in range(31):
        rest = one_row(items[items != i], codes[items != i])
        assert_allclose(found[i], posterior.fold_in(rest, features, 1).means[0], atol=0.02)


def test_ratings_taken_in_two_steps_give_what_one_step_does(core):
    rng = np.random.default_rng(0)
    posterior, _ = draw_posterior(rng, 5)
    posterior = replace(posterior, cuts=np.float32([-1.5, -0.5, 0.5, 1.5]))
    prior = replace(posterior.user_prior, noise_count=1e9)
    levels = rng.integers(5, size=300)

    def step(start, settled, fresh):
        parts = (one_row(part, levels[part]) for part in (settled, fresh))
        return posterior.inferred(prior, start, posterior.items, *parts, 1)

    nothing, early, late = np.split(np.arange(300), [0, 250])
    first = step(prior.rows(np.ones((1, 1))), nothing, early)
    whole = step(prior.rows(np.ones((1, 1))), nothing, np.arange(300))
    second = step(first, early, late)
    assert np.abs(second.means - whole.means).max() < 0.2 * np.abs(first.means - whole.means).max()
    assert second.variances[0] == pytest.approx(whole.variances[0], rel=0.05)


def test_a_rating_that_was_asked_for_is_shifted_and_a_wild_one_stays_finite(core):
    posterior, _ = draw_posterior(np.random.default_rng(0), 5)
    asked = posterior.fold_in(one_row([3], [RANDOM + 2]), np.ones((1, 1)), 1)
    moved = replace(posterior, cuts=posterior.cuts - np.float32(posterior.shift))
    assert_allclose(asked.means, moved.fold_in(one_row([3], [2]), np.ones((1, 1)), 1).means, 1e-4)
    posterior.items.means[3, 0] = 500
    for level in range(5):
        assert np.isfinite(posterior.fold_in(one_row([3], [level]), np.ones((1, 1)), 1).means).all()


class InParts:
    """As workers hold the users."""

    def __init__(self, parts):
        self.parts = parts

    def close(self, *arguments):
        return sum(part.close(*arguments) for part in self.parts)

    def merge(self, *arguments):
        for part in self.parts:
            part.merge(*arguments)


@pytest.mark.parametrize("n_parts", [1, 3])
def test_the_running_average_is_that_of_the_scores_however_the_factors_turn(n_parts):
    """Two chains in different rotations, whose users' and items' biases have known variances."""
    rng = np.random.default_rng(0)
    users, items = rng.normal(0, 1, (90, 4)), rng.normal(0, 1, (60, 4))
    coefficients, precisions = rng.normal(0, 1, (2, 4)), np.array([2.0, 5, 5, 5])
    mixing = rng.normal(0, 1, (4, 4))  # side features that tell all about an item
    turns = [np.eye(4), np.eye(4)]
    turns[1][1:, 1:] = np.linalg.qr(rng.normal(0, 1, (3, 3)))[0]
    parts = np.array_split(np.arange(90), n_parts)
    sums = [RowSums(np.full(len(part), 7), 9) for part in parts]
    average = RunningAverage(InParts(sums), np.r_[np.full(59, 7), 0], 9, 2, items @ mixing)
    scores = []
    for sweep in range(2 * 205):
        turn, number = turns[sweep % 2], sweep % 2
        sides = [
            Side(
                (x + rng.normal(0, [sd, 0, 0, 0], x.shape)) @ turn,
                coefficients @ turn,
                precisions,
                None,
            )
            for x, sd in ((users, 0.3), (items, 0.5))
        ]
        for part, own in zip(parts, sums, strict=True):
            own.add(number, sides[0].vectors[part], np.full(len(part), 4.0))
        average.add(number, *state_of(*sides))
        scores.append(twin.scores(sides[0].vectors, sides[1].vectors))
    posterior, cut = average.posterior(has_random=False)
    rows = RowMoments.joined([own.rows(*cut, has_noise=True) for own in sums])
    assert rows.means.shape == (90, 4)
    found = twin.scores(rows.means, posterior.items.means[:-1])
    assert_allclose(found, np.mean(scores, axis=0)[:, :-1], atol=1e-3)
    assert rows.variances.mean() == pytest.approx(0.3**2, abs=0.04)
    assert posterior.items.variances[:-1].mean() == pytest.approx(0.5**2, abs=0.05)
    assert_allclose(rows.noise, 1 / 4)

    new_item = twin.scores(rows.means, posterior.items.means[-1:])
    assert np.corrcoef(new_item[:, 0], twin.scores(users, items[-1:])[:, 0])[0, 1] > 0.99
    factors, truth = posterior.items.means[:-1, 1:], items[:-1, 1:]
    kernel = factors @ posterior.user_prior.covariance[1:, 1:] @ factors.T
    assert_allclose(kernel, truth @ truth.T / 5, atol=1e-3)


def test_a_few_very_noisy_users_do_not_lend_their_variance_to_the_others():
    """Every user's factors have a variance of 0.1 times their noise, and the items are known."""
    rng = np.random.default_rng(0)
    noise = np.where(np.arange(400) < 20, 100.0, 1.0)
    users, items = rng.normal(0, 1, (400, 3)), rng.normal(0, 1, (200, 3))
    prior = np.zeros((1, 3)), np.ones(3), None
    sums = RowSums(np.full(400, 7), 6)
    average = RunningAverage(sums, np.r_[np.full(199, 7), 0], 6, 1, np.empty((200, 0)))
    for _ in range(100):
        draw = (users + rng.normal(0, 0.1**0.5, users.shape)) * np.sqrt(noise)[:, None]
        sums.add(0, draw, 1 / noise)
        average.add(0, *state_of(Side(draw, *prior), Side(items, *prior)))
    rows = sums.rows(*average.posterior(has_random=False)[1], has_noise=True)
    for group in (noise == 1, noise > 1):
        assert np.median(rows.variances[group] / noise[group]) == pytest.approx(0.3, rel=0.2)


def state_of(users, items):
    chain = Chain(users, items, None, np.array([-1.0, 1.0]), np.array([7.5, 1.0]), np.zeros(1))
    return items.vectors, chain.parameters()
