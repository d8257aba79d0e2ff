"""Shifts, factors and tipping points."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import notatrandom as nar
from tests.tables.drawing import fitted, hidden, without_mixtures  # noqa: F401


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    arm = np.repeat(["control", "drug"], 200)
    table = pd.DataFrame(
        {"arm": arm, "gain": 10 + 1.5 * (arm == "drug") + 2 * rng.normal(size=400)}
    )
    table = table.assign(visits=rng.poisson(5, 400), ill=rng.random(400) < 0.3, twice=np.nan)
    table = hidden(table.set_axis(np.arange(400)[::-1]), 0.4, ["gain", "visits", "ill"])
    return fitted(table, derived={"twice": "2 * gain"}), table


def test_shifts_by_row_and_factors(trial):
    imputer, table = trial
    (plain,) = imputer.sample_imputations(table, 1)
    amounts, gaps = -2.0 * (table["arm"] == "drug"), table["gain"].isna()
    for shift in (amounts, amounts.sort_index(), amounts.to_numpy(), "-2 * (arm == 'drug')"):
        (moved,) = imputer.sample_imputations(table, 1, shift={"gain": shift}, factor={"gain": 1.5})
        assert_allclose(moved["gain"], plain["gain"] + gaps * (plain["gain"] / 2 + amounts))
        assert_allclose(moved["twice"], 2 * moved["gain"])
    for bad in ({"shift": {"gain": [1, 2]}}, {"shift": {"twice": 1}}, {"factor": {"ill": 2}}):
        with pytest.raises(ValueError, match=r"shift|factor"):
            imputer.sample_imputations(table, **bad)


def test_small_shifts_of_whole_numbers_and_of_log_odds_are_right_on_average(trial):
    imputer, table = trial
    plain, moved = (
        pd.concat(t.where(table.isna()) for t in imputer.sample_imputations(table, 4, shift=shift))
        for shift in (None, {"visits": 0.3, "ill": 1.0})
    )
    assert (moved["visits"] - plain["visits"]).mean() == pytest.approx(0.3, abs=0.05)
    assert moved["ill"].mean() == pytest.approx(expit(logit(plain["ill"].mean()) + 1), abs=0.05)


def test_the_tipping_point_is_where_the_interval_meets_the_null(trial):
    imputer, table = trial

    def analyse(table):
        return smf.ols("gain ~ arm", table).fit()

    term = "arm[T.drug]"
    results = nar.tipping_point(
        imputer, table, analyse, "gain", [0, -4], where="arm == 'drug'", n=3
    )
    effect = results[results["term"] == term]
    assert effect["significant"].tolist() == [True, False]
    assert results["tipping_point"].isna().tolist() == [True, False] * 2
    shift = {"gain": (point := effect["tipping_point"].iloc[0]) * (table["arm"] == "drug")}
    pooled = nar.pool([analyse(t) for t in imputer.sample_imputations(table, 3, shift=shift)])
    assert pooled.loc[term, "lower"] == pytest.approx(0, abs=1e-3)
    ax = nar.plots.tipping_point(results)
    assert (ax.get_ylabel(), ax.lines[-1].get_xdata()[0]) == (term, point)


def test_a_tipping_factor_for_an_estimate_of_ones_own(trial):
    imputer, table = trial

    def analyse(table):
        return {"mean": (table["gain"].mean(), table["gain"].sem() ** 2)}

    results = nar.tipping_point(imputer, table, analyse, "gain", [0.5, 2], factor=True, null=9, n=2)
    assert 0.6 < results["tipping_point"][0] < 0.8
    for arguments, message in [
        ((len, "gain", [1]), "must return"),
        ((analyse, "gain", 1), "shifts"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            nar.tipping_point(imputer, table, *arguments, n=2)
