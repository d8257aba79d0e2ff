from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from notatrandom._stats.trees import Trees, binned, export_forest
from notatrandom.predict._calibration import best_confidence, pooling_objective, pooling_weights
from notatrandom.predict._learners import Network
from notatrandom.predict._paths import Sample
from notatrandom.predict._trees import boosting_path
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


def test_exported_forest_predicts_as_scikit_learn_does(core):
    forest = RandomForestClassifier(8, random_state=0).fit(*gaussian_classes(n_classes=3, apart=1))
    X = gaussian_classes(1200, n_classes=3, seed=1)[0].astype(np.float32)
    exported = export_forest([tree.tree_ for tree in forest])
    np.testing.assert_allclose(exported.sums(X), forest.predict_proba(X))


def grown(core, X, gradients, curvatures, **changes):
    settings = {"max_depth": 1, "columns_per_split": 4, "min_leaf_rows": 3, "ridge": 1.0, "seed": 0}
    rows = changes.pop("rows", np.arange(len(X)))
    return core.trees.grow(*binned(X), gradients, curvatures, rows, **settings | changes)


@pytest.mark.parametrize("seed", range(4))
def test_a_stump_is_the_best_of_all_splits(core, seed):
    rng = np.random.default_rng(seed)
    X = gaussian_classes(40, seed=seed)[0]
    gradients, curvatures = rng.normal(size=(40, 2)), rng.random((40, 2))

    def steps(low):
        low_step, high_step = (
            -gradients[side].sum(axis=0) / (curvatures[side].sum(axis=0) + 1)
            for side in (low, ~low)
        )
        return np.where(low[:, None], low_step, high_step)

    sides = [
        (column <= cut) | (np.isnan(column) & gaps_go_low)
        for column in X.T
        for cut in column
        for gaps_go_low in (False, True)
    ]
    best = min(
        (steps(low) for low in sides if 3 <= low.sum() <= 37), key=lambda s: (s * gradients).sum()
    )
    np.testing.assert_allclose(Trees.of([grown(core, X, gradients, curvatures)]).sums(X), best)


def test_boosting_learns_from_gaps_and_from_columns_of_many_values():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    X[::3, 0] = np.nan
    y = np.where(np.isnan(X[:, 0]), 2, X[:, 1] > 1)
    model = next(boosting_path(Sample(X, y, 3, 0, final_step=2)))
    assert np.mean(model.log_proba(X).argmax(axis=1) == y) > 0.99


def test_core_refuses_broken_trees(core):
    X = gaussian_classes(40)[0]
    derivatives = np.nan_to_num(X[:, :1]), np.ones((40, 1))
    trees = Trees.of([grown(core, X, *derivatives)])
    for place, value in [(0, 4), (1, 0), (2, 99), (1, -1)]:
        links = trees.links.copy()
        links[0, place] = value
        with pytest.raises(ValueError, match="a tree"):
            replace(trees, links=links).sums(X)
    with pytest.raises(ValueError, match="shape"):
        replace(trees, values=trees.values[1:]).sums(X)
    for changes in ({"rows": [40]}, {"columns_per_split": 5}, {"max_depth": -1}, {"ridge": 0.0}):
        with pytest.raises(ValueError, match=r"row|column|depth"):
            grown(core, X, *derivatives, **changes)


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
