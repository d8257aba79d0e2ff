"""The Dirichlet process samplers draw from the right distribution."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from notatrandom._base import native
from notatrandom._base.cells import RANDOM, WITHHELD
from notatrandom.ratings._chains import effective_sample_size
from tests.reference import dirichlet as exact
from tests.reference.dirichlet import UNRATED

TABLE = np.array(
    [
        [0, 0, UNRATED],
        [0, WITHHELD, 1],
        [2, 2, UNRATED],
        [UNRATED, 2, RANDOM + 0],
        [UNRATED, UNRATED, UNRATED],
        [WITHHELD, 1, 2],
    ]
)
PHI = np.array([[1.2, 0.6, 0.3], [0.4, 0.5, 1.0]])[:, None] * np.c_[[1.0, 0.7, 1.5]]
MU = np.array([0.1, 0.5, 0.85])
MOVES = {
    "gibbs": {"n_split_merge": 0},
    "both": {"n_split_merge": 1},
    "split-merge": {"n_split_merge": 8, "reassign": False},
}


def start(table, phi, mu, labels, leans, concentration=1.0, profiles=None, **settings):
    family = native.core().dirichlet
    cells = exact.as_cells(table, phi.shape[2]).native()
    data = family.Data(cells, phi.reshape(len(phi), -1), mu is not None)
    held = {"seed": 0, "n_split_merge": 1, "learn_concentration": False, "learn_response": False}
    response = [] if mu is None else mu
    return family.Chain(
        data, family.Settings(**held | settings), labels, leans, concentration, response, profiles
    )


def sweep(chain, n_sweeps=1):
    for _ in range(n_sweeps):
        (summary,) = native.core().dirichlet.sweep([chain], 1)
    return summary


def assert_visits_match(chain, joint, n_draws=6000, spacing=5):
    visits = Counter()
    for _ in range(n_draws):
        sweep(chain, spacing)
        visits[exact.canonical(chain.labels().tolist())] += 1
    seen = np.array([visits[labels] for labels in joint])
    expected = n_draws * np.array(list(joint.values())) / sum(joint.values())
    rare = expected <= max(5, np.sort(expected)[1])
    pooled = [np.append(counts[~rare], counts[rare].sum()) for counts in (seen, expected)]
    assert chisquare(*pooled).pvalue > 1e-3
    # The number of clusters shows a bias that is spread too thinly for that test.
    sizes = [max(labels) for labels in joint]
    assert chisquare(np.bincount(sizes, seen), np.bincount(sizes, expected)).pvalue > 1e-3


@pytest.mark.parametrize("moves", MOVES)
@pytest.mark.parametrize("mu", [None, MU], ids=["ignore", "cpt-v"])
def test_visits_match_the_posterior_over_the_203_partitions(mu, moves):
    joint = exact.joint(TABLE, PHI, mu, 1.3)
    assert len(joint) == 203
    chain = start(TABLE, PHI, mu, [0] * 6, [0], 1.3, **MOVES[moves])
    assert_visits_match(chain, joint)
    summary = sweep(chain)
    assert (min(summary.n_splits, summary.n_merges) > 1000) == (moves != "gibbs")


def test_a_learned_concentration_is_integrated_over_its_prior(core):
    chain = start(TABLE, PHI[:1], None, range(6), [0] * 6, learn_concentration=True)
    assert_visits_match(chain, exact.joint(TABLE, PHI[:1], None, None), spacing=8)


@pytest.mark.parametrize("mu", [None, MU], ids=["ignore", "cpt-v"])
def test_a_table_that_widens_and_shrinks_is_still_exact(core, mu):
    """With five leans, the fourth cluster is the first that needs a wider table."""
    phi = PHI[[0, 1, 0, 1, 1], :2]
    chain = start(TABLE[:5, :2], phi, mu, [0] * 5, [0], 2.0)
    assert_visits_match(chain, exact.joint(TABLE[:5, :2], phi, mu, 2.0), n_draws=3000)


def test_the_traced_log_probability_is_that_of_the_state(core):
    chain = start(TABLE, PHI[:1], None, [0] * 6, [0], 1.3)
    joint = exact.joint(TABLE, PHI[:1], None, 1.3)
    for _ in range(10):
        traced = sweep(chain).log_probability
        assert traced == pytest.approx(np.log(joint[exact.canonical(chain.labels())]))

    chain = start(TABLE, PHI, MU, [0] * 6, [0], 1.3)
    weights = np.array([[exact.value_weights(code, MU, 3) for code in row] for row in TABLE])
    for _ in range(10):
        traced, labels = sweep(chain).log_probability, chain.labels()
        beta, sizes = chain.describe(drawn=True).reshape(-1, 3, 3), np.bincount(labels)
        prior = exact.partition_prior(sizes, 1.3) / len(PHI) ** len(sizes)
        expected = np.log(prior) + np.log((weights * beta[labels]).sum(axis=2)).sum()
        assert traced == pytest.approx(expected, rel=1e-5)


def draw_parameters(rng, n_users):
    concentration, labels = rng.exponential(), [0]
    for user in range(1, n_users):
        joins = rng.random() * (user + concentration) < user
        labels.append(labels[rng.integers(user)] if joins else max(labels) + 1)
    leans = rng.integers(len(PHI), size=max(labels) + 1)
    gammas = rng.gamma(PHI[leans]) + 1e-30
    beta = gammas / gammas.sum(axis=2, keepdims=True)
    return np.array(labels), leans, beta, rng.beta(2, 2, 3), concentration


def draw_table(rng, labels, beta, mu):
    """Some chosen cells are withheld and some unchosen ones asked for, whatever their values."""
    chance, response, other = rng.random((3, len(labels), 3))
    values = (chance[:, :, None] > beta[labels].cumsum(axis=2)[:, :, :-1]).sum(axis=2)
    chosen = np.where(other < 0.3, WITHHELD, values)
    return np.where(response < mu[values], chosen, np.where(other < 0.15, RANDOM + values, UNRATED))


def statistics(table, labels, leans, beta, mu, concentration):
    own, lean = beta[labels[0]], leans[labels[0]]
    return [
        *(len(leans), concentration, concentration * len(leans), labels[0] == labels[-1]),
        *(
            lean,
            lean * own[0, 2],
            own[0, 0],
            own[1, 2] ** 2,
            own[0] @ mu,
            own[0] @ beta[labels[1], 0],
        ),
        *(*mu, *mu**2, mu[0] * (table == 0).mean(), own[0] @ mu * (table[1, 0] == UNRATED)),
    ]


def test_geweke_the_cpt_v_sampler_keeps_the_joint_distribution():
    """Sweeps that alternate with fresh data must match independent draws from the model."""
    rng, n_draws = np.random.default_rng(0), 12_000
    independent, successive = [], []
    for _ in range(n_draws // 2):
        labels, leans, beta, mu, concentration = state = draw_parameters(rng, 5)
        independent.append(statistics(draw_table(rng, labels, beta, mu), *state))
    learn = {"learn_concentration": True, "learn_response": True}
    for seed in range(n_draws):
        table, profiles = draw_table(rng, labels, beta, mu), beta.reshape(len(beta), -1)
        chain = start(table, PHI, mu, labels, leans, concentration, profiles, seed=seed, **learn)
        summary = sweep(chain, 2)
        labels, leans, beta = chain.labels(), chain.leans(), chain.describe(True).reshape(-1, 3, 3)
        mu, concentration = np.array(summary.response), summary.concentration
        successive.append(statistics(table, labels, leans, beta, mu, concentration))
    for first, second in zip(np.transpose(independent), np.transpose(successive), strict=True):
        variance = first.var() / len(first) + second.var() / effective_sample_size(second[None])
        assert abs(first.mean() - second.mean()) < 3.5 * np.sqrt(variance)
