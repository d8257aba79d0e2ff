import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from notatrandom.predict._calibration import best_confidence, pooling_objective, pooling_weights
from notatrandom.predict._learners import Network
from tests.predict.samples import gaussian_classes
from tests.reference.classify import numeric_gradient


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_exported_networks_predict_as_scikit_learn_does(n_classes):
    X, y = gaussian_classes(n_classes=n_classes, missing=0)
    linear = LogisticRegression().fit(X, y)
    neural = MLPClassifier(5, activation="logistic", max_iter=5, random_state=0).fit(X, y)
    for model, exported in [
        (linear, Network([linear.coef_.T], [linear.intercept_])),
        (neural, Network(neural.coefs_, neural.intercepts_)),
    ]:
        np.testing.assert_allclose(np.exp(exported.log_proba(X)), model.predict_proba(X))


def test_interpolation_matches_numpy(core):
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.normal(size=(3, 9)).round(1)), np.sort(rng.normal(size=(3, 9)))
    knots[2] = heights[2] = 1.0
    X = np.vstack([2 * rng.normal(size=(50, 3)), knots.T, np.full(3, np.nan)])
    expected = np.column_stack(list(map(np.interp, X.T, knots, heights)))
    np.testing.assert_allclose(core.piecewise.interpolate(X, knots, heights), expected)
    with pytest.raises(ValueError, match="shape"):
        core.piecewise.interpolate(X, knots[:2], heights[:2])


def test_pooling_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    problem, point = (rng.normal(size=(4, 30, 3)), rng.integers(3, size=30)), rng.random(7)
    expected = numeric_gradient(lambda p: pooling_objective(p, *problem)[0], point)
    np.testing.assert_allclose(pooling_objective(point, *problem)[1], expected, atol=1e-6)


def test_calibration_finds_the_true_confidence_and_the_true_member():
    rng = np.random.default_rng(0)
    truth, noise = np.log(rng.dirichlet([1, 1, 1], size=(2, 3000)))
    y = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    assert best_confidence(8 * truth, y, np.log([1 / 3] * 3)) == pytest.approx(1 / 8, rel=0.1)
    np.testing.assert_allclose(pooling_weights(np.array([truth, noise]), y)[0], [1, 0], atol=0.08)
