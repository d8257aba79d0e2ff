import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.svm import SVC

import notatrandom as nar
from notatrandom.predict._strategies import STRATEGIES
from tests.predict.samples import curved_target, with_missing


@pytest.fixture(scope="module")
def fitted():
    return nar.MissingDataRegressor(random_state=0).fit(*curved_target(1000, missing=0.05))


def test_default_beats_boosted_trees_and_knows_its_error(fitted):
    trees = HistGradientBoostingRegressor().fit(*curved_target(1000, missing=0.05))
    X, y = curved_target(2000, missing=0.05, seed=1)
    assert rmse(y, fitted.predict(X)) < 0.95 * rmse(y, trees.predict(X))
    assert fitted.blend_.rmse.min() == pytest.approx(rmse(y, fitted.predict(X)), rel=0.15)


@pytest.mark.parametrize("missing", [0.05, 0.35])
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_with_and_without_later_losses(fitted, missing, level):
    X, y = curved_target(2000, missing=missing, seed=1)
    lower, upper = fitted.predict_interval(X, level).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(level, abs=0.04)


def test_intervals_cover_when_a_few_rows_have_most_of_the_weight():
    (X, y), (new, truth), covered = curved_target(200), curved_target(1000, seed=1), []
    for seed in range(4):
        weights = np.random.default_rng(seed).lognormal(0, 3, 200)
        model = nar.MissingDataRegressor("linear", "mean", random_state=0).fit(X, y, weights)
        lower, upper = model.predict_interval(new).T
        covered.append(np.mean((lower <= truth) & (truth <= upper)))
    assert np.mean(covered) > 0.87


def test_intervals_widen_with_noise_and_with_missing_features_that_matter(fitted):
    X = curved_target(19, seed=1)[0]

    def width(**changes):
        table = pd.DataFrame(X, columns=list("abcd")).assign(**changes).to_numpy()
        return np.ptp(fitted.predict_interval(table), axis=1).mean()

    assert width(d=1.5) > 1.5 * width(d=-1.5)
    assert width(a=np.nan) > 3 * width()
    assert width(c=np.nan) < 1.3 * width()


@pytest.mark.parametrize(
    ("learner", "strategy"),
    [
        *(("linear", strategy) for strategy in (*STRATEGIES, "auto")),
        ("neural", "mean"),
        ("kernel", "augmented"),
        ("auto", "multiple"),
    ],
)
def test_each_learner_and_strategy_learns_and_survives_saving(learner, strategy, tmp_path):
    model = nar.MissingDataRegressor(learner, strategy, random_state=0)
    model.fit(*curved_target(60, missing=0.05)).save(tmp_path / "model")
    X, y = curved_target(100, missing=0.02, seed=1)
    assert model.score(X, y) > 0.7
    assert np.array_equal(
        nar.load(tmp_path / "model").predict_interval(X), model.predict_interval(X)
    )


def test_own_learner_sees_the_weights():
    X, y = curved_target(80)
    weights = np.random.default_rng(0).random(80)
    model = nar.MissingDataRegressor(LinearRegression(), "mean").fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), LinearRegression().fit(X, y, weights).predict(X))


def test_a_straight_line_is_extrapolated_in_any_units():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = nar.MissingDataRegressor(random_state=0).fit(X, 1e9 + 1e-2 * X @ [1, 2])
    assert model.predict([[10.0, 0.0]]) - 1e9 == pytest.approx(0.1, rel=0.02)


def test_a_target_that_is_never_negative_stays_so():
    X = np.random.default_rng(0).normal(size=(60, 1))
    for shift in (0, -1):
        model = nar.MissingDataRegressor("linear").fit(X, np.exp(X[:, 0]) + shift)
        answers = np.append(model.predict_interval([[-9.0]]), model.predict([[-9.0]]))
        assert (answers == 0).all() if shift == 0 else (answers < 0).any()


def test_missing_values_that_come_only_at_prediction_are_averaged_over():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    model = nar.MissingDataRegressor(random_state=0).fit(X, X[:, 0] ** 2)
    assert model.predict(X * [np.nan, 1]).mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("n_rows", [2, 30])
def test_a_constant_target_and_a_tiny_table(n_rows):
    X = with_missing(curved_target(n_rows)[0], 0.1, np.random.default_rng(0))
    model = nar.MissingDataRegressor().fit(X, np.full(n_rows, 7))
    assert (model.predict(X) == 7).all()
    assert (model.predict_interval(X) == 7).all()


def test_bad_targets_and_settings_are_named(fitted):
    X, y = curved_target(60)
    coded = np.where(np.arange(60) < 5, -999, y)
    for settings, target, message in [
        ({}, np.where(y > 100, "high", "low"), "MissingDataClassifier"),
        ({}, np.append(y[1:], np.inf), "finite numbers"),
        ({}, coded, "missing_in"),
        ({"missing_in": {"y": [-999]}}, coded, "Drop those rows"),
        ({"learner": "logistic"}, y, "'linear'"),
        ({"learner": SVC()}, y, "regressor"),
    ]:
        with pytest.raises(ValueError, match=message):
            nar.MissingDataRegressor(**settings).fit(X, target)
    assert nar.MissingDataRegressor("linear", missing_in={"y": []}).fit(X, coded).predict(X).size
    with pytest.raises(ValueError, match="level must be"):
        fitted.predict_interval(X, 90)
