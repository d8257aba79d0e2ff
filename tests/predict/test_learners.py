from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from notatrandom.predict._blend import stacking_objective, stacking_weights
from notatrandom.predict._kernels import _learned_metric
from notatrandom.predict._learners import linear_objective, network_objective, ridge_fits
from notatrandom.predict._search import Trial, best_confidence
from tests.predict.samples import as_sample, gaussian_classes
from tests.reference.classify import numeric_gradient


def weighted_sample(n_classes, n_rows=30):
    X, y = gaussian_classes(n_rows, n_classes=n_classes or 3, missing=0, apart=1)
    weights = np.random.default_rng(0).random(n_rows) + 0.5
    return as_sample(X, y if n_classes else y + 0.5, n_classes, weights)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_gradients_match_finite_differences(n_classes):
    sample, rng, width = weighted_sample(n_classes), np.random.default_rng(0), n_classes or 1
    for objective, shape, arguments in [
        (linear_objective, (5, width), (sample.X, sample, 0.3)),
        (network_objective, 15 + 4 * width, (3, sample, 0.3)),
        (stacking_objective, 4 + width, (rng.normal(size=(4, 30, width)), sample, 0.7)),
    ]:
        point = rng.normal(size=shape)
        expected = numeric_gradient(lambda p, f=objective, a=arguments: f(p, *a)[0], point)
        np.testing.assert_allclose(objective(point, *arguments)[1], expected, atol=1e-5)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(0, 30), (0, 3), (3, 30)])
def test_weighted_linear_fits_match_scikit_learn(n_classes, n_rows):
    sample = replace(weighted_sample(n_classes, n_rows), final_step=0)
    peer = LogisticRegression(tol=1e-8) if n_classes else Ridge(1.0)
    peer.fit(sample.X, sample.y, sample.weights)
    ((slopes, intercepts),) = ridge_fits(sample.X.copy(), sample, [0.5])
    np.testing.assert_allclose(slopes.T.squeeze(), peer.coef_, atol=2e-3)
    centred = intercepts - intercepts.mean() if n_classes else intercepts
    np.testing.assert_allclose(centred, peer.intercept_, atol=5e-3)


def test_the_metric_stretches_the_direction_that_matters():
    X, direction = np.random.default_rng(0).normal(size=(400, 6)), np.array([1, 1, 0, 0, 0, 0])
    stretches = np.linalg.svd(_learned_metric(as_sample(X, np.sin(X @ direction))))
    assert abs(stretches[0][:, 0] @ direction) == pytest.approx(np.sqrt(2), rel=0.02)
    assert stretches[1][0] > 2 * stretches[1][1]


def test_interpolation_matches_numpy(core):
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.normal(size=(3, 9)).round(1)), np.sort(rng.normal(size=(3, 9)))
    knots[2] = heights[2] = 1.0
    X = np.vstack([2 * rng.normal(size=(50, 3)), knots.T, np.full(3, np.nan)])
    expected = np.column_stack(list(map(np.interp, X.T, knots, heights)))
    np.testing.assert_allclose(core.piecewise.interpolate(X, knots, heights), expected)
    with pytest.raises(ValueError, match="shape"):
        core.piecewise.interpolate(X, knots[:2], heights[:2])


def test_calibration_finds_the_true_confidence_and_the_true_member():
    rng = np.random.default_rng(0)
    truth, noise = np.log(rng.dirichlet([1, 1, 1], size=(2, 3000)))
    sample = as_sample(truth, (truth + rng.gumbel(size=truth.shape)).argmax(axis=1), 3)
    assert best_confidence(8 * truth, sample, np.log([1 / 3] * 3)) == pytest.approx(1 / 8, rel=0.1)
    trials = [Trial(None, scores=scores) for scores in (truth, noise)]
    np.testing.assert_allclose(stacking_weights(trials, sample)[0], [1, 0], atol=0.08)
