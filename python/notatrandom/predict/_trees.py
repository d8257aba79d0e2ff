"""Two paths of tree ensembles: a forest of scikit-learn's trees, and gradient boosting.

Boosting is our own because scikit-learn's histogram version keeps its trees private, so they
could not be saved. Both send a missing cell down the side that suited the training rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from .._base.native import core
from .._stats.trees import Nodes, Trees, binned, export_forest
from ._paths import Sample

_FOREST_TREES = 150
_FOREST_ROWS = 8000
_FOREST_SHRINKAGES = (16.0, 4.0, 1.0, 0.25)
_BOOSTING_ROUNDS = (20, 30, 45, 70, 100, 150, 220, 330, 500, 750)


def forest_path(sample: Sample) -> Iterator[Trees]:
    """One random forest, with each node shrunk toward its parent by less and less."""
    forest = _grow_forest(sample, _FOREST_TREES if sample.is_final else 40)
    trees = export_forest(forest)
    sizes = np.concatenate([tree.weighted_n_node_samples for tree in forest])
    prior = np.exp(sample.log_prior) / len(forest)
    for shrinkage in sample.steps(_FOREST_SHRINKAGES):
        yield replace(trees, values=_shrunk(trees, sizes, prior, shrinkage))


def forest_bytes(sample: Sample) -> float:
    """Four copies of every node's class shares. A hard problem has a node for every few rows."""
    return 4 * 8 * _FOREST_TREES * 0.4 * min(len(sample.X), _FOREST_ROWS) * sample.n_classes


def _grow_forest(sample: Sample, n_trees: int) -> list[Any]:
    """Tree by tree, since RandomForestClassifier resets the warning filters of other threads."""
    n_rows, n_columns = sample.X.shape
    X = sample.X.astype(np.float32)
    rng = np.random.RandomState(sample.sklearn_seed)
    learner = DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=2,
        max_features=int(np.ceil(np.sqrt(n_columns))),
        random_state=rng,
    )
    forest = []
    with config_context(skip_parameter_validation=True):
        for _ in range(n_trees):
            drawn = rng.randint(n_rows, size=min(n_rows, _FOREST_ROWS))
            forest.append(learner.fit(X, sample.y, np.bincount(drawn, minlength=n_rows)).tree_)
    return forest


def _shrunk(trees: Trees, sizes: np.ndarray, prior: np.ndarray, shrinkage: float) -> np.ndarray:
    """Each node's class shares, with its parent's as a prior worth `shrinkage` rows."""
    values = np.empty_like(trees.values)
    level, inherited = trees.roots, prior
    while len(level):
        own = (sizes[level] / (sizes[level] + shrinkage))[:, None]
        values[level] = own * trees.values[level] + (1 - own) * inherited
        parents = level[trees.links[level, 0] >= 0]
        level, inherited = trees.links[parents, 1:3].ravel(), values[parents].repeat(2, axis=0)
    return np.maximum(values, 1e-12)


def boosting_path(sample: Sample) -> Iterator[Trees]:
    """Ever more rounds of Newton boosting. One tree serves all the classes."""
    n_rows, n_columns = sample.X.shape
    bins, edges = binned(sample.X)
    rng = np.random.default_rng(sample.seed)
    targets = sample.one_hot
    log_odds = sample.log_prior
    scores = np.tile(log_odds, (n_rows, 1))
    # The more classes there are, the less one tree can do for each.
    rate = min(0.04 * (sample.n_classes - 1), 0.25)
    trees: list[Nodes] = []
    for n_rounds in sample.steps(_BOOSTING_ROUNDS):
        while len(trees) < n_rounds:
            proba = softmax(scores, axis=1)
            links, thresholds, values = core().trees.grow(
                bins,
                edges,
                proba - targets,
                proba * (1 - proba),
                np.flatnonzero(rng.random(n_rows) < 0.7),
                max_depth=int(np.clip(np.log2(n_rows * sample.n_classes) - 7, 2, 8)),
                columns_per_split=int(np.ceil(min(n_columns / 2, 2 * np.sqrt(n_columns)))),
                min_leaf_rows=5,
                ridge=2.0,
                seed=int(rng.integers(2**63)),
            )
            trees.append((links, thresholds, rate * values))
            scores += Trees.of(trees[-1:]).sums(sample.X)
        yield Trees.of(trees, log_odds)
