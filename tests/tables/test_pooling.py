import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import notatrandom as nar


def test_rubins_rules_by_hand():
    # Within 2, between 1, total 2 + 4/3, of which 0.4 comes from the missing values.
    row = nar.pool([1, 2, 3], [1, 2, 3]).iloc[0]
    assert_allclose(row[["estimate", "std_error", "df"]], [2, np.sqrt(10 / 3), 2 / 0.4**2])
    assert_allclose(row[["lower", "upper"]], stats.t.interval(0.95, 12.5, 2, np.sqrt(10 / 3)))
    assert row["pvalue"] == pytest.approx(2 * stats.t.sf(2 / np.sqrt(10 / 3), 12.5))
    small = nar.pool([1, 2, 3], [1, 2, 3], df_complete=10)["df"][0]
    assert small == pytest.approx(1 / (1 / 12.5 + 1 / (11 / 13 * 10 * 0.6)))


def test_equal_estimates_give_the_normal_interval():
    pooled = nar.pool([[1, 5], [1, 5]], [[4, 0], [4, 0]], level=0.9)
    assert_allclose(pooled["upper"], [1 + 2 * stats.norm.ppf(0.95), 5])
    assert (pooled["missing_information"] == 0).all()


def test_statsmodels_results_are_matched_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    fits = [sm.OLS(rng.normal(size=30), X[list(order)]).fit() for order in ("ab", "ba", "ab")]
    estimates = [fit.params[["a", "b"]].to_numpy() for fit in fits]
    covariances = [fit.cov_params().loc[["a", "b"], ["a", "b"]].to_numpy() for fit in fits]
    expected = nar.pool(estimates, covariances, df_complete=28).set_axis(["a", "b"])
    pd.testing.assert_frame_equal(nar.pool(fits), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2]], [[1, 1]]), "at least 2"),
        (([1, 2], [1, 1, 1]), "shape"),
        (([1, 2], [1, -1]), "Table 1"),
        (([1, np.nan], [1, 1]), "finite"),
        (([1, 2],), "their variances"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nar.pool(*arguments)


def test_covariance_frames_and_dicts_are_matched_by_name():
    covariance = pd.DataFrame([[4.0, 1], [1, 9]], ["b", "a"], ["b", "a"])
    pooled = nar.pool([{"a": 1, "b": 2}, {"b": 2, "a": 1}], [covariance] * 2)
    assert pooled["std_error"].to_dict() == {"a": 3, "b": 2}


@pytest.fixture(scope="module")
def study():
    rng, group = np.random.default_rng(0), np.arange(160) % 8
    table = pd.DataFrame({"x": rng.normal(size=160), "z": rng.normal(size=8)[group], "g": group})
    y = 10 * (table["x"] + 2 * rng.normal(size=8)[group] + rng.normal(size=160))
    return table.assign(y=y, kind=rng.choice([2, 5, 7], 160), time=rng.exponential(size=160))


def test_a_mixed_models_variances_are_in_the_outcomes_units(study):
    fits = [smf.mixedlm(f"I({unit} * y) ~ x", study, groups="g").fit() for unit in (1, 10)]
    plain, scaled = (nar.pool([fit, fit]) for fit in fits)
    assert_allclose(plain["estimate"], [*fits[0].fe_params, fits[0].cov_re.iloc[0, 0]])
    assert_allclose(plain["std_error"][:2], fits[0].bse_fe)
    assert_allclose(scaled["std_error"] / plain["std_error"], [10, 10, 100], rtol=1e-3)
    # A variance from eight groups has seven degrees of freedom.
    assert 1 / plain.loc["g Var", "statistic"] == pytest.approx(np.sqrt(2 / 7), rel=0.1)


def test_clustered_errors_keep_their_degrees_of_freedom(study):
    fit = smf.ols("y ~ x + z", study).fit().get_robustcov_results("cluster", groups=study["g"])
    pooled = nar.pool([fit, fit])
    assert list(pooled.index) == ["Intercept", "x", "z"]
    assert_allclose(pooled[["std_error", "df"]].T, [fit.bse, [7 * 8 / 10] * 3])


def test_multinomial_and_cox_fits_keep_their_names_and_give_ratios(study):
    fit = smf.mnlogit("kind ~ x", study).fit(disp=0)
    pooled = nar.pool([fit, fit])
    assert_allclose(
        pooled.loc[("7", "x"), ["estimate", "std_error"]], [fit.params[1]["x"], fit.bse[1]["x"]]
    )
    assert nar.pooled_test([fit, fit], "x").terms == [("5", "x"), ("7", "x")]
    fit = smf.phreg("time ~ x + z", study).fit()
    ratios = nar.pool([fit, fit], exponentiate=True)
    assert list(ratios.index) == ["x", "z"]
    expected = np.exp(np.column_stack([fit.params, fit.conf_int()]))
    assert_allclose(ratios[["estimate", "lower", "upper"]], expected)


def test_d1_of_equal_fits_is_their_wald_test(study):
    fit = smf.ols("y ~ x + C(kind)", study).fit()
    result, wald = nar.pooled_test([fit] * 5, "kind"), fit.f_test(np.eye(4)[1:3])
    assert result.statistic == pytest.approx(wald.fvalue)
    assert result.df == pytest.approx((2, 156 * 157 / 159))
    assert result.pvalue == pytest.approx(wald.pvalue, abs=1e-3)
    with pytest.raises(ValueError, match="'age', and the parameters are"):
        nar.pooled_test([fit, fit], ["x", "age"])
    with pytest.raises(ValueError, match="covariance matrix"):
        nar.pooled_test([fit.params] * 2, "kind", covariances=[fit.bse**2] * 2)


@pytest.mark.parametrize("df_complete", [None, 30])
def test_d1_rejects_a_true_null_at_most_one_time_in_twenty(df_complete):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(1000):
        estimates = rng.normal(0, np.sqrt(1.5), 3) + rng.normal(0, np.sqrt(0.5), (5, 3))
        variance = rng.chisquare(20) / 20 if df_complete else 1
        given = {"covariances": [variance * np.eye(3)] * 5, "df_complete": df_complete}
        pvalues.append(nar.pooled_test(estimates, [0, 1, 2], **given).pvalue)
    assert 0.015 < np.mean(np.array(pvalues) < 0.05) < 0.065


def test_contrasts_and_marginal_effects_keep_their_errors(study):
    fit = smf.ols("y ~ x + z + C(kind)", study).fit()
    contrast, pairs = fit.t_test("x + z = 0, x = 0"), fit.t_test_pairwise("C(kind)")
    expected = np.column_stack([contrast.effect, contrast.sd, [155 * 156 / 158] * 2])
    assert_allclose(nar.pool([contrast] * 2).iloc[:, :3], expected)
    assert nar.pool([pairs] * 2)["estimate"].to_dict() == pairs.result_frame["coef"].to_dict()
    effects = smf.mnlogit("kind ~ x + z", study).fit(disp=0).get_margeff()
    pooled, summary = nar.pool([effects] * 2), effects.summary_frame()
    assert pooled.index.equals(summary.index)
    assert_allclose(pooled.iloc[:, :2], summary.iloc[:, :2])
    with pytest.raises(ValueError, match="pooled_test"):
        nar.pool([fit.f_test("x = 0")] * 2)


@pytest.mark.parametrize("model", ["ols", "logit", "glm"])
def test_predictions_keep_their_rows_and_intervals(study, model):
    settings = {"family": sm.families.Binomial()} if model == "glm" else {}
    fit = getattr(smf, model)("I(1 * (y > 0)) ~ x", study, **settings).fit(disp=0)
    predictions = fit.get_prediction(pd.DataFrame({"x": [-1.0, 6]}, ["low", "high"]))
    pooled, summary = nar.pool([predictions] * 2), predictions.summary_frame()
    assert list(pooled.index) == ["low", "high"]
    assert_allclose(pooled[["estimate", "std_error", "lower", "upper"]], summary.iloc[:, :4], 1e-3)


def test_each_estimate_of_a_vector_autoregression_keeps_its_name(study):
    fit = sm.tsa.VAR(study[["x", "y"]]).fit(1)
    pooled = nar.pool([fit, fit])
    for name in (("const", "y"), ("L1.y", "x")):
        assert_allclose(pooled.loc[name].iloc[:2], [fit.params.loc[name], fit.bse.loc[name]])


def test_bare_variances_follow_their_own_tables_order():
    pooled = nar.pool([{"a": 1, "b": 2}, {"b": 2, "a": 1}], [[9, 4], [4, 9]])
    assert pooled["std_error"].to_dict() == {"a": 3, "b": 2}
    with pytest.raises(ValueError, match="Table 0 lacks the parameter 'b'"):
        nar.pool([{"a": 1}, {"b": 2, "a": 1}], [[9], [4, 9]])


@pytest.mark.parametrize("factor", ["band", "C(band, Treatment('(0,3]'))", "Q('band')"])
def test_a_category_stands_for_levels_of_any_spelling(study, factor):
    band = pd.Categorical.from_codes(study["g"] % 4, ["(0,3]", "[3,5)", "a:b", "x [y]"])
    fit = smf.ols(f"y ~ {factor} * x", study.assign(band=band)).fit()
    for term in ("band", "band:x"):
        assert len(nar.pooled_test([fit, fit], term).terms) == 3


def test_monte_carlo_errors_are_the_spread_over_repeats():
    estimates = np.random.default_rng(0).normal(2, 0.7, (40, 500))
    pooled = nar.pool(estimates, np.ones_like(estimates), monte_carlo=True)
    errors = pooled[["mc_error", "mc_error_std_error", "mc_error_pvalue"]]
    assert_allclose(errors.mean(), pooled[["estimate", "std_error", "pvalue"]].std(), rtol=0.15)
    with pytest.raises(ValueError, match="at least 3"):
        nar.pool([1, 2], [1, 1], monte_carlo=True)
