import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import notatrandom as nar


def test_rubins_rules_by_hand():
    # Within 2, between 1, total 2 + 4/3, of which 0.4 comes from the gaps.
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
