import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import notatrandom as nar
from notatrandom.tables import _likelihoods
from tests.tables.drawing import fitted


def survey(n_rows=1000, rho=-0.6, strength=1.0):
    """Predictors, the whole outcome, and who answers."""
    rng = np.random.default_rng(0)
    x, gift, e, v = rng.normal(size=(4, n_rows))
    answers = 0.3 + 0.4 * x + strength * gift + rho * e + np.sqrt(1 - rho**2) * v > 0
    return pd.DataFrame({"x": 5 + 3 * x, "gift": gift}), pd.Series(0.2 + x + e), answers


def plain_log_likelihood(parameters, X, y):
    (b0, b1, c0, c1, c2, rho, sigma), seen = parameters, y.notna()
    reach, e = c0 + c1 * X["x"] + c2 * X["gift"], (y - b0 - b1 * X["x"])[seen] / sigma
    chances = stats.norm.logcdf((reach[seen] + rho * e) / np.sqrt(1 - rho**2))
    total = (stats.norm.logpdf(e) - np.log(sigma) + chances).sum()
    return total + stats.norm.logcdf(-reach[~seen]).sum()


def test_estimates_and_errors_are_those_of_the_plain_likelihood():
    X, y, answers = survey(400)
    y = (10 * y).where(answers)
    model = nar.HeckmanRegression(["gift"]).fit(X, y)
    summary = model.summary()
    point = summary["estimate"].to_numpy()
    assert model.log_likelihood_ == pytest.approx(plain_log_likelihood(point, X, y))
    assert_allclose(
        approx_fprime(point, plain_log_likelihood, args=(X, y), centered=True), 0, atol=1e-2
    )
    covariance = np.linalg.inv(-approx_hess(point, plain_log_likelihood, args=(X, y)))
    assert_allclose(summary["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert summary.loc["rho", "lower"] < -0.6 < summary.loc["rho", "upper"] < 0
    assert (model.terms_, model.coef_[0]) == (["x"], summary.loc["x", "estimate"])
    pooled = nar.pool([model, model])
    assert_allclose(pooled[["estimate", "std_error"]], summary[["estimate", "std_error"]])


def test_the_wages_of_mroz(data_folder):
    table = pd.read_csv(data_folder / "populations/mroz.csv")
    instruments = ["nwifeinc", "age", "kidslt6", "kidsge6"]
    X = table[["educ", "exper", "expersq", *instruments]]
    model = nar.HeckmanRegression(instruments).fit(X, table["lwage"])
    assert_allclose(
        [model.log_likelihood_, model.coef_[0], model.rho_], [-832.885, 0.1083, 0.027], atol=5e-4
    )


@pytest.mark.parametrize("kind", ["number", "binary", "censored"])
def test_each_likelihood_has_its_own_slopes(kind):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(12) % 3, rng.normal(size=12), np.nan)
    likelihood, width = {
        "number": (_likelihoods.selected_number(y), 4),
        "binary": (_likelihoods.selected_binary(np.heaviside(y, 0)), 3),
        "censored": (_likelihoods.censored(y, np.tile([-np.inf, 0.5], 6), np.full(12, 1.0)), 2),
    }[kind]
    indices = 0.7 * rng.normal(size=(width, 12))
    slopes = optimize.approx_fprime(
        indices.ravel(), lambda x: likelihood(x.reshape(width, 12))[0].sum()
    )
    assert_allclose(likelihood(indices)[1].ravel(), slopes, rtol=1e-4, atol=1e-4)


def test_normal_chances_and_quantiles():
    for h, k, rho in [(0.3, -1.2, 0.7), (0, 1, -0.5), (0, 0, 0.9), (-2, -0.1, -0.3)]:
        expected = stats.multivariate_normal.cdf([h, k], cov=[[1, rho], [rho, 1]])
        assert _likelihoods.bivariate_normal_cdf(*np.array([h, k, rho])) == pytest.approx(
            expected, abs=1e-5
        )
    low, high = np.array([[-np.inf, -1, 30, -np.inf], [-25, 2, np.inf, np.inf]])
    found = _likelihoods.truncated_quantile(np.array(0.3), low, high)
    assert_allclose(found, stats.truncnorm.ppf(0.3, low, high))


@pytest.mark.parametrize("is_binary", [False, True])
def test_predictions_for_all_the_known_and_the_missing(is_binary):
    X, y, answers = survey(3000)
    truth = y > 0 if is_binary else y
    given = truth.map({False: "no", True: "yes"}) if is_binary else y
    model = nar.HeckmanRegression("gift").fit(X, given.where(answers))
    assert model.rho_ == pytest.approx(-0.6, abs=0.12)
    for side, rows in {"any": slice(None), "known": answers, "missing": ~answers}.items():
        mean = model.predict(X, given=side)[rows].mean()
        assert mean == pytest.approx(truth[rows].mean(), abs=0.06 if is_binary else 0.08)
    assert model.predict_response(X).mean() == pytest.approx(answers.mean(), abs=0.01)
    assert 0.25 < model.score(X, given.where(answers)) < 0.7


@pytest.mark.parametrize("form", ["number", "log", "binary"])
def test_imputing_from_the_selection_model(form):
    X, y, answers = survey(1000, -0.8)
    values = {"number": y, "log": np.exp(y), "binary": 1.0 * (y > 0)}[form]
    table, undo = X.assign(y=values.where(answers)), np.log if form == "log" else np.asarray
    table.loc[::10, "x"] = np.nan
    imputer = fitted(table, not_at_random={"y": ["gift"]})
    assert imputer.draws_["y"] == "selection model"
    assert (
        imputer.selection_.loc["y", "scale"]
        == {"number": "linear", "log": "log", "binary": "probit"}[form]
    )
    draws = undo(pd.concat(t[~answers] for t in imputer.sample_imputations(table, 4))["y"])
    tolerance = 0.08 if form == "binary" else 0.2
    assert draws.mean() == pytest.approx(undo(values[~answers]).mean(), abs=tolerance)
    assert imputer.transform(table)["y"][~answers].mean() == pytest.approx(
        values[~answers].mean(), rel=0.35
    )


@pytest.mark.filterwarnings("ignore::notatrandom.ConvergenceWarning")
def test_weak_and_absent_instruments_draw_a_warning():
    X, y, answers = survey(200, strength=0.05)
    for instruments, message in (([], "no instrument"), (["gift"], "weak")):
        with pytest.warns(nar.SelectionWarning, match=message):
            nar.HeckmanRegression(instruments).fit(X, y.where(answers))
    with pytest.warns(nar.SelectionWarning, match="weak"):
        fitted(X.assign(y=y.where(answers)), not_at_random={"y": ["gift"]})


def test_refusals():
    X, y, answers = survey(60)
    gappy = y.where(answers)
    for table, outcome, message in [
        (X, y, "no missing values"),
        (X, gappy[:5], "one outcome for each row"),
        (X, gappy * 0, "at least two"),
        (X, gappy.map(str, na_action="ignore"), "numbers or two labels"),
        (X.drop(columns="gift"), gappy, "names 'gift'"),
        (X.assign(x=gappy), gappy, r"missing values in \['x'\]"),
        (X.assign(x=np.nan), gappy, r"missing values in \['x'\]"),
        (X.assign(copy=2 * X["x"]), gappy, "'copy' is constant, or follows"),
        (X.assign(one=1), gappy, "'one' is constant"),
    ]:
        with pytest.raises(ValueError, match=message):
            nar.HeckmanRegression(["gift"]).fit(table, outcome)
