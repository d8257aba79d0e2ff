from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from notatrandom._stats import trees as module
from notatrandom._stats.trees import boosted_trees, extra_trees
from tests.predict.samples import gaussian_classes

STUMP = {
    "max_depth": 1,
    "columns_per_split": 4,
    "min_leaf_rows": 3,
    "row_share": 1.0,
    "prior_weight": 1.0,
    "leaf_factor": 1.0,
    "seed": 0,
}


def child(trees, node, row):
    column, at_most, above, missing = trees.links[node]
    cell = np.float32(row[column])
    return missing if np.isnan(cell) else at_most if cell <= trees.thresholds[node] else above


def leaves_reached(trees, row):
    for node in trees.roots:
        while node >= 0:
            node = child(trees, node, row)
        yield ~node


@pytest.mark.parametrize("n_rows", [1, 7, 300])
def test_a_prediction_is_the_sum_of_the_leaves_reached(core, n_rows):
    trees = extra_trees(*gaussian_classes(n_classes=3, apart=1), 3, n_trees=40)
    X = gaussian_classes(n_rows, n_classes=3, seed=1)[0]
    expected = np.array([trees.values[list(leaves_reached(trees, row))].sum(axis=0) for row in X])
    np.testing.assert_allclose(trees.predict(X, 2), expected, rtol=1e-5)
    np.testing.assert_allclose(expected.sum(axis=1), 1, rtol=1e-5)
    assert np.array_equal(trees.select([2]).predict(X), trees.predict(X)[:, [2]])


def test_many_rows_are_predicted_to_the_same_bits_as_few(core):
    trees = extra_trees(*gaussian_classes(n_classes=3, apart=1), 3, n_trees=40)
    X = gaussian_classes(2500, n_classes=3, seed=1)[0]
    X[::7, 0] = np.nan
    for forest in (trees, trees.select([1])):
        halves = [forest.predict(half) for half in np.split(X, 2)]
        assert np.array_equal(forest.predict(X, 2), np.vstack(halves))
    for place, value in [(0, 4), (0, -1), (1, 0), (2, 10**6), (1, -(10**6))]:
        links = trees.links.copy()
        links[0, place] = value
        with pytest.raises(ValueError, match="a tree"):
            replace(trees, links=links).predict(X)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_leaf_is_its_rows_mean_shrunk_toward_its_ancestors(core, n_classes):
    X, classes = gaussian_classes(90, n_classes=3, apart=1)
    rng = np.random.default_rng(0)
    y, weights = classes if n_classes else classes + rng.normal(size=90), rng.random(90) + 0.1
    targets = np.eye(3)[y] if n_classes else y[:, None]
    trees = extra_trees(X, y, n_classes, weights=weights, n_trees=1, min_leaf_rows=3, shrinkage=2)

    def check(node, rows, prior):
        mean = (weights[rows] @ targets[rows] + 2 * prior) / (weights[rows].sum() + 2)
        assert len(rows) >= 3
        if node < 0:
            np.testing.assert_allclose(trees.values[~node], mean, rtol=1e-5)
            return
        sides = np.array([child(trees, node, X[row]) for row in rows])
        for side in trees.links[node, 1:3]:
            check(side, rows[sides == side], mean)

    assert len(trees.values) > 5
    check(trees.roots[0], np.arange(90), np.average(targets, 0, weights))


def test_extra_trees_learn_from_missing_values_alike_on_any_threads(core, monkeypatch):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[::3, 0] = np.nan
    y = np.where(np.isnan(X[:, 0]), 2, X[:, 1] > 1)
    proba = extra_trees(X[:700], y[:700], 3, n_trees=20, max_rows=500).predict(X[700:])
    assert np.mean(proba.argmax(axis=1) == y[700:]) > 0.97
    monkeypatch.setattr(module, "_CELLS_PER_CALL", 1)
    again = extra_trees(X[:700], y[:700], 3, n_trees=20, max_rows=500, n_threads=3)
    assert np.array_equal(again.predict(X[700:]), proba)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_a_stump_is_the_best_of_all_splits(core, loss, seed):
    rng = np.random.default_rng(seed)
    X, weights = gaussian_classes(30, seed=seed)[0], rng.random(30) + 0.5
    targets = np.eye(3)[rng.integers(3, size=30), : 3 if loss == "softmax" else 1]
    start = rng.normal(size=targets.shape[1])
    means = {"squared": start, "logistic": expit(start), "softmax": softmax(start)}[loss]
    gradients = weights[:, None] * (means - targets)
    curvatures = weights[:, None] * (1 if loss == "squared" else means * (1 - means))

    def steps(low):
        low_step, high_step = (
            -gradients[side].sum(axis=0) / (curvatures[side].sum(axis=0) + 1)
            for side in (low, ~low)
        )
        return np.where(low[:, None], low_step, high_step)

    sides = [
        (column <= cut) | (np.isnan(column) & missing_go_low)
        for column in X.T
        for cut in column
        for missing_go_low in (False, True)
    ]
    best = min(
        (steps(low) for low in sides if 3 <= low.sum() <= 27), key=lambda s: (s * gradients).sum()
    )
    (stump,) = boosted_trees(
        X, targets, weights, start, [1], are_classes=loss != "squared", **STUMP
    )
    np.testing.assert_allclose(stump.predict(X), best, rtol=1e-5)


def test_boosting_goes_on_from_its_scores_and_fits_columns_of_many_values(core):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    X[::3, 0] = np.nan
    y = np.where(np.isnan(X[:, 0]), 2, X[:, 1])
    problem = X, y[:, None], np.ones(1000), np.zeros(1)
    settings = STUMP | {"max_depth": 3, "row_share": 0.6, "leaf_factor": 0.3, "are_classes": False}
    *_, in_steps = boosted_trees(*problem, [7, 40], **settings)
    (at_once,) = boosted_trees(*problem, [40], **settings)
    assert np.array_equal(in_steps.predict(X), at_once.predict(X))
    assert np.std(at_once.predict(X)[:, 0] - y) < 0.1


def test_core_refuses_broken_trees_and_settings(core):
    X, y = gaussian_classes(40)
    trees = extra_trees(X, y, 2, n_trees=1)
    for place, value in [(0, 4), (0, -1), (1, 0), (2, 99), (1, -99)]:
        links = trees.links.copy()
        links[0, place] = value
        with pytest.raises(ValueError, match="a tree"):
            replace(trees, links=links).predict(X)
    with pytest.raises(ValueError, match="shape"):
        replace(trees, thresholds=np.zeros(99)).predict(X)
    with pytest.raises(ValueError, match="class is out of range"):
        extra_trees(X, y + 1, 2)
    problem = X, y[:, None], np.ones(40), np.zeros(1), [1]
    for change in ({"columns_per_split": 5}, {"max_depth": -1}, {"prior_weight": 0.0}):
        with pytest.raises(ValueError, match=r"row|column|depth"):
            next(boosted_trees(*problem, are_classes=True, **STUMP | change))
