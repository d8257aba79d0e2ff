"""The detection curve in the factor mixture's kernel, and in `FactorMixture`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import notatrandom as nar
from notatrandom._stats.factors import Chunk, CurveParameters, row_keys
from tests.reference import detection as twin


def small_mixture(steepness=1.0):
    """Two components, and a last column that is off the curve."""
    rng = np.random.default_rng(0)
    curve = steepness * np.array([[0.5, 1, 0.2, 0.8, 0], [1.5, 1.5, 2, -1, 0]])
    arrays = rng.normal(0, 0.5, (2, 5)), rng.uniform(0.5, 1, (2, 5, 1)), rng.normal(-1, 0.3, (2, 5))
    return CurveParameters(np.log([0.3, 0.7]), *arrays, curve)


def small_rows(n_rows=40):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(n_rows, 1)) + rng.normal(0, 0.5, (n_rows, 5))
    rows[rng.random(rows.shape) < 0.4] = np.nan
    rows[0] = np.nan
    return rows


def intensities(n_rows=1500, n_columns=8, slope=1.0, seed=0):
    rng = np.random.default_rng(seed)
    whole = rng.normal(20, 2, (n_rows, 1)) + rng.normal(0, 0.7, (n_rows, n_columns))
    detected = slope * (whole - np.linspace(18, 19, n_columns)) > rng.normal(size=whole.shape)
    return np.where(detected, whole, np.nan), whole


@pytest.mark.parametrize("steepness", [1, 20])
def test_the_posterior_is_that_of_quadrature(core, steepness):
    mixture, rows = small_mixture(steepness), small_rows()
    log_likelihoods, means, variances = zip(
        *(twin.posterior(mixture, r) for r in rows), strict=True
    )
    assert_allclose(mixture.score(rows, 1)[0], log_likelihoods, atol=5e-3)
    found = mixture.impute(rows, 1)
    assert_allclose(found[0], means, atol=3e-3)
    assert_allclose(found[1], variances, rtol=0.03)
    assert_array_equal(mixture.impute(rows[7:8], 1)[0][0], found[0][7])


def test_the_sums_are_the_gradient_of_the_likelihood(core):
    mixture, weights = small_mixture(), np.random.default_rng(2).random(40)
    chunk = Chunk(small_rows(), weights)
    found = chunk.statistics(mixture, 1)
    assert found.log_likelihood == pytest.approx(weights @ mixture.score(chunk.rows, 1)[0])

    def slope(name, place):
        ends = []
        for nudge in (1e-5, -1e-5):
            array = getattr(mixture, name).copy()
            array[place] += nudge
            ends.append(chunk.statistics(replace(mixture, **{name: array}), 1).log_likelihood)
        return (ends[0] - ends[1]) / 2e-5

    for d in range(4):
        tt, t, count, xt, x, xx = found.moments[1, :, d]
        mean, loading, noise = (
            mixture.means[1, d],
            mixture.loadings[1, d, 0],
            mixture.log_noise[1, d],
        )
        by_mean, by_loading = x - count * mean - t * loading, xt - t * mean - tt * loading
        squares = xx - mean * (x + by_mean) - loading * (xt + by_loading)
        expected = np.array([by_mean, by_loading, (squares - count * np.exp(noise)) / 2])
        numeric = [slope(name, (1, d)) for name in ("means", "loadings", "log_noise")]
        assert_allclose(numeric, expected / np.exp(noise), atol=0.01)
        assert_allclose(
            [slope("curve", (i, d)) for i in (0, 1)], found.curve_sums[d, :2], atol=0.01
        )


def test_draws_have_the_posterior_moments(core):
    mixture, rows = small_mixture(3), small_rows(8)
    draws = mixture.sample(rows, row_keys(rows), 0, 4000, 1)
    means, variances = mixture.impute(rows, 1)
    assert_allclose(draws.mean(axis=0), means, atol=0.05)
    assert_allclose(draws.var(axis=0), variances, rtol=0.12, atol=1e-9)


def test_a_cell_far_above_the_curve_stays_finite():
    mixture, rows = small_mixture(20), np.array([[np.nan, 1e4, 1e4, np.nan, -1e4]])
    found = *mixture.score(rows, 1), *mixture.impute(rows, 1)
    assert all(
        np.isfinite(x).all() for x in (*found, mixture.sample(rows, row_keys(rows), 0, 2, 1))
    )


@pytest.mark.filterwarnings("ignore:Nothing is known")
@pytest.mark.parametrize("slope", [1, -1, 1000])
def test_factor_mixture_recovers_the_curve_and_the_means(slope, tmp_path):
    table, whole = intensities(slope=abs(slope))
    table, whole = np.sign(slope) * table, np.sign(slope) * whole
    model = nar.FactorMixture(1, 1, detection=True, random_state=0).fit(table)
    curve = model.detection_
    assert_allclose(abs(curve["midpoint"]), np.linspace(18, 19, 8), atol=0.15)
    assert min(curve["slope"][0], 5) == pytest.approx(min(slope, 5), rel=0.1)
    assert_allclose(model.impute(table).mean(axis=0), whole.mean(axis=0), atol=0.05)
    ignoring = nar.FactorMixture(1, 1, random_state=0).fit(table)
    assert ignoring.detection_ is None
    assert abs(np.mean(ignoring.impute(table) - whole)) > 0.15
    assert model.n_parameters_ == ignoring.n_parameters_ + 9
    model.save(tmp_path / "model.nar")
    assert_array_equal(nar.load(tmp_path / "model.nar").impute(table), model.impute(table))


def test_the_curve_is_flat_where_values_are_missing_at_random():
    table = nar.ampute(intensities()[1], random_state=0)
    one, two = (nar.FactorMixture(1, 1, detection=True, random_state=0, n_jobs=n) for n in (1, 2))
    assert abs(one.fit(table).detection_["slope"][0]) < 0.02
    assert_array_equal(one.impute(table), two.fit(table).impute(table))


@pytest.mark.filterwarnings("ignore:Nothing is known")
def test_a_warm_start_takes_up_and_drops_the_curve():
    table = intensities(300)[0]
    model = nar.FactorMixture(1, 1, warm_start=True, random_state=0).fit(table)
    assert model.set_params(detection=True).fit(table).detection_["slope"][0] > 0.7
    assert model.set_params(detection=False).fit(table).detection_ is None
    with pytest.raises(ValueError, match="True or False"):
        model.set_params(detection="auto").fit(table)


def test_the_plot_shows_each_columns_curve():
    table = intensities(300)[0]
    model = nar.FactorMixture(1, 1, detection=True, random_state=0).fit(table)
    lines = nar.plots.detection_curve(model, table).lines
    halves = [np.interp(0.5, line.get_ydata(), line.get_xdata()) for line in lines]
    assert_allclose(sorted(halves), sorted(model.detection_["midpoint"]), atol=0.01)
    with pytest.raises(ValueError, match="no detection curve"):
        nar.plots.detection_curve(nar.diagnose(np.eye(2)))


def test_dropout_from_many_visits_with_a_trend_is_no_curve():
    rng = np.random.default_rng(0)
    whole = 50 + 2 * np.arange(40) + rng.normal(0, 5, (300, 1)) + rng.normal(0, 3, (300, 40))
    has_left = np.logical_or.accumulate(rng.random(whole.shape) < 0.02, axis=1)
    assert nar.diagnose(pd.DataFrame(whole).mask(has_left)).detection is None
