import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import Perceptron
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import notatrandom as nar
from tests.predict.samples import gaussian_classes, rings, with_missing

STRATEGIES = ["zero", "mean", "multiple", "reduced", "augmented", "conditional"]


def fitted(learner, strategy, X, y):
    return nar.MissingDataClassifier(learner, strategy, random_state=0).fit(X, y)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("learner", ["logistic", "neural", "kernel"])
def test_every_combination_learns_and_survives_saving(learner, strategy, tmp_path):
    X, y = gaussian_classes(36, missing=0, apart=5)
    X[::5, 0] = np.nan
    model = fitted(learner, strategy, X, y)
    X, y = gaussian_classes(100, missing=0.1, seed=1, apart=5)
    assert model.score(X, y) > 0.85
    assert model.blend_[["learner", "strategy"]].to_numpy().tolist() == [[learner, strategy]]
    model.save(tmp_path / "model")
    assert np.array_equal(nar.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


# Linear discriminant analysis ignores the scale of its inputs, so it shows what they were.
@pytest.mark.parametrize("strategy", ["zero", "mean", "augmented"])
def test_single_fills_are_made_in_the_original_units(strategy):
    X, y = gaussian_classes(apart=0.5)
    X += 5
    inputs = np.where(np.isnan(X), np.nanmean(X, axis=0) if strategy == "mean" else 0, X)
    if strategy == "augmented":
        inputs = np.hstack([inputs, ~np.isnan(X)])
    expected = LinearDiscriminantAnalysis().fit(inputs, y).predict_proba(inputs)
    model = fitted(LinearDiscriminantAnalysis(), strategy, X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_reduced_models_learn_from_all_rows_that_know_their_columns():
    X, y = gaussian_classes(apart=0.5, missing=0)
    X[:20, 0] = X[15:40, 1] = np.nan
    model = fitted(LinearDiscriminantAnalysis(), "reduced", X, y)
    rows = ~np.isnan(X[:, 1])
    expected = LinearDiscriminantAnalysis().fit(X[rows, 1:], y[rows]).predict_proba(X[:15, 1:])
    np.testing.assert_allclose(model.predict_proba(X[:15]), expected, atol=1e-5)

    X_new = gaussian_classes(10, missing=0, seed=1)[0] * [1, 1, np.nan, 1]
    shared = fitted(LinearDiscriminantAnalysis(), "mean", X, y).predict_proba(X_new)
    np.testing.assert_allclose(model.predict_proba(X_new), shared, atol=1e-5)


def test_reduced_models_share_weights_when_each_row_has_its_own_pattern():
    X, y = gaussian_classes(60, 20, missing=0.3, apart=0.3)
    reduced, mean = (fitted(LinearDiscriminantAnalysis(), s, X, y) for s in ("reduced", "mean"))
    np.testing.assert_allclose(reduced.predict_proba(X), mean.predict_proba(X), atol=1e-5)


def test_multiple_imputation_recovers_a_column_from_its_correlates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.2 * rng.normal(size=(600, 3))
    y = (X[:, 0] > 0.5).astype(int)
    X[300:, 0] = np.nan
    multiple, mean = (
        log_loss(y[350:], fitted("logistic", s, X[:350], y[:350]).predict_proba(X[350:]))
        for s in ("multiple", "mean")
    )
    assert multiple < 0.75 * mean


def test_auto_strategy_finds_that_missing_values_tell_the_class():
    X, y = gaussian_classes(200, missing=0, apart=0)
    X[y == 1, 0] = np.nan
    model = fitted(LinearDiscriminantAnalysis("lsqr", shrinkage=0.1), "auto", X, y)
    assert sorted(model.blend_.strategy) == sorted(STRATEGIES)
    assert model.blend_.weight.sum() == pytest.approx(1)
    assert model.blend_.set_index("strategy").log_loss["augmented"] < 0.1
    assert model.score(X, y) > 0.97


class OnlyLabels(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.tree_ = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
        self.classes_ = self.tree_.classes_
        return self

    def predict(self, X):
        return self.tree_.predict(X)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "learner", [SVC(decision_function_shape="ovo"), Perceptron(), OnlyLabels()]
)
def test_learners_without_probabilities_are_calibrated(learner, n_classes):
    X, y = gaussian_classes(1300, n_classes=n_classes, apart=2.5)
    proba = fitted(learner, "mean", X[:300], y[:300]).predict_proba(X[300:])
    right = proba.argmax(axis=1) == y[300:]
    assert log_loss(y[300:], proba) < 0.9 * np.log(n_classes)
    assert proba.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.08)
    assert not hasattr(learner, "classes_")


def test_a_learner_that_gives_nan_is_reported():
    class Broken(OnlyLabels):
        def predict_proba(self, X):
            return np.full((len(X), 2), np.nan)

    with pytest.raises(ValueError, match="learner gave NaN"):
        fitted(Broken(), "auto", *gaussian_classes())


def test_default_learns_a_curved_boundary():
    model = fitted("auto", "auto", *rings(120, missing=0.1))
    X, y = rings(500, missing=0.1, seed=1)
    assert log_loss(y, model.predict_proba(X)) < 0.3
    assert model.blend_.learner[0] != "logistic"


def test_default_beats_boosted_trees_when_values_are_missing_only_at_prediction():
    model, trees = nar.MissingDataClassifier(random_state=0), HistGradientBoostingClassifier()
    X, y = gaussian_classes(520, 6, 3, missing=0, apart=1.5)
    X_test = with_missing(X[120:], 0.4, np.random.default_rng(0))
    ours, theirs = (each.fit(X[:120], y[:120]).predict_proba(X_test) for each in (model, trees))
    assert log_loss(y[120:], ours) < 0.7 * log_loss(y[120:], theirs)
    assert ours.max(axis=1).mean() == pytest.approx(model.score(X_test, y[120:]), abs=0.1)
