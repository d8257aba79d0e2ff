import numpy as np
import pytest
from scipy import stats

CONTINUOUS = [
    ("uniform", [], stats.uniform()),
    ("normal", [], stats.norm()),
    ("exponential", [], stats.expon()),
    *[("gamma", [shape], stats.gamma(shape)) for shape in (0.05, 0.7, 1, 3.5, 1e6)],
    *[("beta", pair, stats.beta(*pair)) for pair in ([0.5, 0.5], [2, 7], [4000, 30])],
]


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(("name", "parameters", "law"), CONTINUOUS)
def test_continuous_draws_follow_their_law(core, name, parameters, law, keyed):
    draws = core.common.draw(name, parameters, 50_000, 1, keyed)
    assert stats.kstest(draws, law.cdf).pvalue > 1e-4


def test_normal_tails_have_the_right_mass(core):
    draws = core.common.draw("normal", [], 4_000_000, 2, False)
    edges = np.array([-np.inf, -4.2, -3.9, -3.65, -3, -1, 0, 1, 3, 3.65, 3.9, 4.2, np.inf])
    expected = len(draws) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 1e-4


@pytest.mark.parametrize(
    ("trials", "chance"), [(1, 0.3), (12, 0.5), (40, 0.93), (300, 0.2), (10**6, 0.6), (10**9, 4e-8)]
)
def test_binomial_draws_follow_their_law(core, trials, chance):
    draws = core.common.draw("binomial", [trials, chance], 100_000, 3, False)
    law = stats.binom(trials, chance)
    cuts = np.unique(law.ppf(np.linspace(0.001, 0.999, 40)))
    edges = np.concatenate([[-1], cuts[cuts < trials] + 0.5, [trials + 1]])
    expected = len(draws) * np.diff(law.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 1e-4


def test_categorical_draws_follow_their_weights_and_skip_zeros(core):
    draws = core.common.draw("categorical", [0, 2, 5, 0, 3, 0], 50_000, 4, False)
    counts = np.bincount(draws.astype(int), minlength=6)
    assert not counts[[0, 3, 5]].any()
    assert stats.chisquare(counts[[1, 2, 4]], [10_000, 25_000, 15_000]).pvalue > 1e-4


def test_neighbouring_keys_and_seeds_give_unrelated_streams(core):
    first, second = (core.common.draw("uniform", [], 100_000, seed, True) for seed in (0, 1))
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.015
    assert not np.isin(first, second).any()
