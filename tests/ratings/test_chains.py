import numpy as np
import pytest
from scipy.signal import lfilter

import notatrandom as nar
from notatrandom.ratings._chains import (
    check_sweeps,
    effective_sample_size,
    r_hat,
    summarise_chains,
    warn_if_chains_disagree,
)


def noise(n_sweeps=1000):
    return np.random.default_rng(0).normal(size=(4, n_sweeps))


@pytest.mark.parametrize("memory", [-0.3, 0, 0.5, 0.9])
def test_an_autoregression_has_its_known_effective_size(memory):
    draws = lfilter([1], [1, -memory], noise(20_000))
    expected = draws.size * (1 - memory) / (1 + memory)
    assert effective_sample_size(draws) == pytest.approx(expected, rel=0.2)  # its own error is 6%
    assert r_hat(draws) == pytest.approx(1, abs=0.01)


def test_r_hat_sees_a_shift_a_drift_and_a_wider_chain():
    assert r_hat(noise() + np.c_[[0, 0, 0, 3]]) > 1.3
    assert r_hat(noise()[:1] + np.linspace(0, 5, 1000)) > 1.3
    assert r_hat(noise() * np.c_[[1, 1, 10, 10]]) > 1.3


def test_constant_and_short_chains():
    assert r_hat(np.full((2, 50), 8)) == 1
    assert effective_sample_size(np.full((2, 50), 8)) == 100
    stuck_apart = np.repeat([[8], [9]], 50, axis=1)
    assert r_hat(stuck_apart) == np.inf
    assert effective_sample_size(stuck_apart) < 4
    assert summarise_chains({"x": noise(3)})[["r_hat", "ess"]].isna().all(axis=None)


def test_the_warning_names_the_worst_quantity():
    summary = summarise_chains({"calm": noise(), "apart": noise() + np.c_[[0, 0, 0, 3]]})
    with pytest.warns(nar.ConvergenceWarning, match="for apart"):
        warn_if_chains_disagree(summary, "Model")


def test_the_burn_in_must_leave_a_sweep():
    assert check_sweeps(9, None) == (9, 4)
    with pytest.raises(ValueError, match="Raise n_sweeps"):
        check_sweeps(5, 5)
