"""Draws that are compatible with a planned analysis, and its formula."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from notatrandom._data import Columns
from notatrandom._stats.glm import fit_cox, fit_glm
from notatrandom.tables.impute.formula import Formula
from tests.tables.drawing import fitted, hidden, without_mixtures  # noqa: F401


def cohort(family, n_rows=2500):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=n_rows), rng.integers(0, 2, n_rows)
    eta, table = 0.3 * x + 0.5 * z + x * z, pd.DataFrame({"x": x, "z": z})
    if family == "cox":
        death, leaving = rng.exponential(np.exp(-eta)), rng.exponential(1.5, n_rows)
        return table.assign(y=np.minimum(death, leaving), died=death < leaving)
    outcomes = {
        "linear": eta + rng.normal(size=n_rows) / 2,
        "logistic": 1 * (rng.random(n_rows) < expit(eta)),
        "poisson": rng.poisson(np.exp(eta / 2)),
    }
    return table.assign(y=outcomes[family], echo=outcomes[family] + rng.normal(size=n_rows))


def slopes(table, family):
    X = np.c_[table["x"], table["z"], table["x"] * table["z"]]
    if family != "cox":
        return fit_glm(sm.add_constant(X), table["y"].to_numpy(), np.ones(len(X)), family)[0][1:]
    order = np.argsort(table["y"].to_numpy())
    return fit_cox(X[order], *table[["y", "died"]].to_numpy(float)[order].T, np.ones(len(X)))[0]


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "cox"])
def test_an_interaction_is_kept_when_its_covariate_is_missing_by_the_outcome(family):
    truth = cohort(family)
    odds = truth["y"].rank(pct=True) * 2 - 1.5
    table = truth.assign(x=truth["x"].mask(np.random.default_rng(1).logistic(size=2500) < odds))
    settings = {"event": "died"} if family == "cox" else {"family": family}
    imputer = fitted(table, analysis="y ~ x * z", **settings)
    assert imputer.draws_[["x", "y"]].tolist() == ["compatible donors"] * 2
    found = np.mean([slopes(t, family) for t in imputer.sample_imputations(table, 2)], axis=0)
    assert_allclose(found, slopes(truth, family), atol=0.17 if family == "logistic" else 0.09)


def test_a_derived_square_a_category_and_a_missing_outcome():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=800), rng.choice(list("abc"), 800)
    truth = pd.DataFrame({"x": x, "group": group, "square": np.nan, "noise": rng.random(800)})
    truth["y"] = x**2 + (group == "b") * x + rng.normal(size=800) / 2
    table = hidden(truth, 0.25, ["x", "group", "y"])
    formula = "y ~ square + x * group"
    imputer = fitted(table, analysis=formula, derived={"square": "x ** 2"})
    fits = [smf.ols(formula, t).fit().params for t in imputer.sample_imputations(table, 2)]
    assert_allclose(
        np.mean(fits, 0), smf.ols(formula, truth.assign(square=x**2)).fit().params, atol=0.13
    )


def test_the_fits_are_those_of_statsmodels():
    table = cohort("cox", 300).round({"y": 1})
    expected = smf.phreg("y ~ x * z", table, status=table["died"], ties="breslow").fit().params
    assert_allclose(slopes(table, "cox"), expected, atol=0.01)
    for family, fit in {"logistic": smf.logit, "poisson": smf.poisson}.items():
        table = cohort(family, 1000)
        assert_allclose(
            slopes(table, family), fit("y ~ x * z", table).fit(disp=0).params[1:], atol=0.01
        )


@pytest.mark.parametrize(
    "terms",
    [
        "a * b - a:b + I(a ** 2)",
        "(a + b + g) ** 2",
        "g / a + np.log(b) - 1",
        "C(k, Treatment(1)) * Q('my c') + I((a > 0) & (g == 'u')):b",
    ],
)
def test_a_formula_spans_what_statsmodels_would_fit(terms):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((60, 4)) - [0, 0.5, 0, 0], columns=["y", "a", "b", "my c"])
    table = table.assign(g=rng.choice(list("uvw"), 60), k=rng.integers(3, size=60))
    values = (columns := Columns.of(table)).encode(table)
    formula = Formula(f"y ~ {terms}", columns)
    X = sm.add_constant(formula.matrix(values, formula.levels(values)))
    expected = smf.ols(f"y ~ {terms} + 1" + " + b" * (":b" in terms), table).fit().fittedvalues
    X = np.c_[X, table["b"] * (":b" in terms)]
    assert_allclose(X @ np.linalg.lstsq(X, table["y"])[0], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"analysis": "x * z"}, "needs an outcome"),
        ({"analysis": "y ~ x +"}, "ends too soon"),
        ({"analysis": "y ~ (x"}, "closing bracket"),
        ({"analysis": "y ~ w"}, "'w', which is no column"),
        ({"analysis": "y ~ open('f')"}, "Use numbers"),
        ({"analysis": "y ~ x * y"}, "outcome among its terms"),
        ({"analysis": "y ~ x", "family": "logistic"}, "two values"),
        ({"analysis": "y ~ x", "family": "cox"}, "go together"),
        ({"analysis": "y ~ z", "event": "x"}, "1 or True for an event"),
        ({"analysis": "y ~ x", "draws": "model"}, "cannot be used"),
        ({"event": "died"}, "which is not given"),
    ],
)
def test_a_faulty_analysis_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(cohort("cox", 30), **settings)
