import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from notatrandom._base import cells as coding
from notatrandom._stats.multinomial import DirichletPrior, LocalCells, MixtureParameters
from notatrandom._stats.multinomial.margins import Margins, even_levels
from tests.reference import mixture as twin

N_ITEMS, N_LEVELS = 7, 4
OFFSETS = even_levels(N_ITEMS, N_LEVELS)


def as_cells(kinds, values, n_levels=N_LEVELS):
    codes = np.select(
        [kinds == twin.WITHHELD, kinds == twin.RANDOM],
        [coding.WITHHELD, coding.RANDOM + values],
        values,
    )
    stored = kinds != twin.UNRATED
    offsets = np.r_[0, stored.sum(axis=1).cumsum()]
    items = np.nonzero(stored)[1].astype(np.int32)
    return coding.Cells(offsets, items, codes[stored].astype(np.uint8), kinds.shape[1], n_levels)


def random_problem(n_users, n_components, selects, n_items=N_ITEMS):
    rng = np.random.default_rng(n_components)
    kinds = rng.choice(4, (n_users, n_items), p=[0.4, 0.4, 0.1, 0.1])
    values = rng.integers(N_LEVELS, size=kinds.shape)
    theta = rng.dirichlet(np.ones(n_components))
    beta = rng.dirichlet(np.ones(N_LEVELS), (n_items, n_components)).transpose(0, 2, 1)
    sigma, omega = (
        (rng.normal(size=N_LEVELS), rng.normal(size=n_items)) if selects else (None, None)
    )
    mu = expit(omega[:, None] + sigma) if selects else None
    mixture = MixtureParameters(theta, beta.reshape(-1, n_components), None, sigma, omega)
    prior = DirichletPrior(
        rng.random(n_items * N_LEVELS), rng.random((N_LEVELS, n_components)), 1.0
    )
    return (kinds, values, theta, beta, mu), mixture, prior


def statistics(cells, mixture, prior, n_threads=1):
    source = LocalCells(cells, Margins.of(cells), len(mixture.weights), n_threads)
    return source.statistics(mixture, prior)


@pytest.mark.parametrize("selects", [False, True])
@pytest.mark.parametrize("n_components", [1, 3, 8, 10, 20, 32, 50, 70])
def test_an_em_step_matches_the_dense_twin(core, n_components, selects):
    dense, mixture, prior = random_problem(300, n_components, selects)
    cells = as_cells(*dense[:2])
    margins, sums = Margins.of(cells), statistics(cells, mixture, prior)
    beta, withheld, unrated = core.mixture.update_profiles(
        mixture.native(OFFSETS), prior.native(), sums.counts, sums.sizes, 1
    )
    imagined = prior.counts.reshape(N_ITEMS, -1, 1) * prior.lean
    log_likelihood, sizes, new_beta, chosen, unchosen = twin.em_step(*dense, imagined)
    assert_allclose(sums.sizes, sizes, rtol=1e-5)
    assert_allclose(beta.reshape(new_beta.shape), new_beta, rtol=2e-5)
    assert sums.log_prior == pytest.approx((imagined * np.log(dense[3])).sum(), rel=1e-6)
    if selects:
        mu = mixture.slot_response()
        log_likelihood -= margins.chosen @ np.log(mu) + margins.random @ np.log1p(-mu)
        assert_allclose(margins.chosen + withheld, chosen.ravel(), rtol=1e-5)
        assert_allclose(margins.random + unrated, unchosen.ravel(), rtol=1e-5)
    assert sums.log_likelihood == pytest.approx(log_likelihood, rel=1e-6)


@pytest.mark.parametrize(("n_users", "n_items"), [(70_000, 3), (2, 50_000)])
def test_long_sums_keep_their_digits_and_their_bits_on_any_threads(core, n_users, n_items):
    dense, mixture, prior = random_problem(n_users, 2, True, n_items)
    cells = as_cells(*dense[:2])
    one, *others = (statistics(cells, mixture, prior, n_threads) for n_threads in (1, 2, 5))
    for other in others:
        assert_array_equal(other.counts, one.counts)
        assert (other.log_likelihood, other.log_prior) == (one.log_likelihood, one.log_prior)
    q, totals = twin.posteriors(*dense)
    margins, mu = Margins.of(cells), mixture.slot_response()
    selection = margins.chosen @ np.log(mu) + margins.random @ np.log1p(-mu)
    assert one.log_likelihood + selection == pytest.approx(totals.sum(), rel=1e-7)
    assert_allclose(one.sizes, q.sum(axis=0), rtol=1e-5, atol=1e-9)


def test_margins_and_repairs_match_their_twins(core):
    (kinds, values, _, safe, _), *_ = random_problem(50, 3, False)
    found = Margins.of(as_cells(kinds, values))
    counted = found.chosen, found.random, found.withheld
    for ours, expected in zip(counted, twin.margins(kinds, values, N_LEVELS), strict=True):
        assert_array_equal(ours, expected.ravel())
    leap = safe + np.random.default_rng(0).normal(0, 0.3, safe.shape)
    profiles = leap.reshape(-1, 3).copy()
    core.mixture.repair_profiles(profiles, OFFSETS, safe.reshape(-1, 3), 1)
    assert_allclose(profiles.reshape(safe.shape), twin.repaired(leap, safe))


def test_statistics_add_up_across_users(core):
    dense, mixture, prior = random_problem(300, 5, True)
    cells = as_cells(*dense[:2])
    parts = [
        statistics(cells.take_users(rows), mixture, prior) for rows in np.split(np.arange(300), 2)
    ]
    whole, added = statistics(cells, mixture, prior), parts[0] + parts[1]
    assert_allclose(added.counts, whole.counts, rtol=1e-6)
    assert added.log_likelihood == pytest.approx(whole.log_likelihood)


@pytest.mark.parametrize("selects", [False, True])
@pytest.mark.parametrize("complete", [False, True])
def test_posteriors_match_the_dense_twin(core, selects, complete):
    dense, mixture, _ = random_problem(50, 5, selects)
    found = mixture.predictor(OFFSETS).posteriors(as_cells(*dense[:2]).native(), complete, 1)
    for ours, expected in zip(found, twin.posteriors(*dense, complete), strict=True):
        assert_allclose(ours, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("complete", [False, True])
def test_predictions_equal_enumeration(core, complete):
    (kinds, values, *parameters), mixture, _ = random_problem(8, 3, True, n_items=3)
    cells, predictor = as_cells(kinds, values).native(), mixture.predictor(OFFSETS[:4])
    q, _ = predictor.posteriors(cells, complete, 1)
    for user, item in np.ndindex(kinds.shape):
        joint = twin.enumerate_cell(kinds[user], values[user], item, *parameters, complete)
        for given, expected in (("unrated", joint[0]), ("rated", joint[1]), ("any", joint.sum(0))):
            probabilities, response = predictor.predict(
                cells, complete, q, [user], [item], given, 1
            )
            assert_allclose(probabilities[0], expected / expected.sum(), rtol=1e-10)
            assert response[0] == pytest.approx(joint[1].sum(), rel=1e-10)


@pytest.mark.parametrize("hold_sigma", [False, True])
def test_logit_steps_climb_to_the_posterior_mode(core, hold_sigma):
    chosen, unchosen = np.random.default_rng(0).gamma(1, 20, (2, 6, 3))

    def loss(sigma, omega):
        odds = omega[:, None] + sigma
        fit = chosen * log_expit(odds) + unchosen * log_expit(-odds)
        return 0.05 * sigma @ sigma + 0.25 * omega @ omega - fit.sum()

    start = sigma, omega = np.array([4.0, -5, 0]), np.full(6, 3.0)  # where a full step overshoots
    for _ in range(25):
        before = loss(sigma, omega)
        sigma, omega = core.mixture.update_logit(
            chosen, unchosen, sigma, omega, 0.1, 0.5, hold_sigma, 1
        )
        assert loss(sigma, omega) <= before + 1e-9
    best = minimize(lambda x: loss(start[0] if hold_sigma else x[:3], x[3:]), np.r_[start])
    assert_allclose(np.r_[sigma, omega], best.x, atol=1e-3)


def test_the_core_refuses_arrays_that_do_not_fit(core):
    dense, mixture, _ = random_problem(5, 2, True)
    cells = as_cells(*dense[:2])
    for damage in (
        {"items": cells.items + N_ITEMS},
        {"offsets": cells.offsets[::-1]},
        {"codes": np.full_like(cells.codes, N_LEVELS)},
        {"codes": cells.codes[1:]},
    ):
        with pytest.raises(ValueError, match=r"out of range|must rise|one code"):
            coding.Cells(**{**cells.__getstate__(), **damage}).native()
    with pytest.raises(ValueError, match="wrong shape"):
        MixtureParameters(mixture.weights, mixture.profiles[1:]).native(OFFSETS)
    with pytest.raises(ValueError, match="user is out of range"):
        mixture.predictor(OFFSETS).predict(
            cells.native(), True, np.ones((5, 2)), [5], [0], "any", 1
        )
