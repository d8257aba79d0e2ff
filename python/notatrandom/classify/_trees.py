"""Tree ensembles as plain arrays: a forest of scikit-learn's trees, and gradient boosting.

Boosting is our own because scikit-learn's histogram version keeps its trees private, so they
could not be saved. Both send a missing cell down the side that suited the training rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from .._base.codec import savable
from .._base.native import core
from ._paths import Sample

# Links (column, child if at most, child if above, child if missing), thresholds and values.
Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]

_FOREST_TREES = 150
_FOREST_ROWS = 8000
_FOREST_SHRINKAGES = (16.0, 4.0, 1.0, 0.25)
_BOOSTING_ROUNDS = (20, 30, 45, 70, 100, 150, 220, 330, 500, 750)


@savable("ClassifierTrees")
@dataclass(frozen=True, eq=False)
class Trees:
    """The leaves add up to probabilities, or if `log_odds` is given, to changes in those."""

    roots: np.ndarray
    links: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    log_odds: np.ndarray | None

    @classmethod
    def of(cls, trees: Sequence[Nodes], log_odds: np.ndarray | None = None) -> "Trees":
        links, thresholds, values = map(np.concatenate, zip(*trees, strict=True))
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        links[:, 1:] += np.repeat(roots, sizes)[:, None]
        return cls(roots, links.astype(np.int32), thresholds, values, log_odds)

    def sums(self, X: np.ndarray) -> np.ndarray:
        return core().trees.sum_leaves(self.roots, self.links, self.thresholds, self.values, X, 1)

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        if self.log_odds is None:
            # scikit-learn's trees compare in single precision.
            return np.log(self.sums(np.clip(X, -1e38, 1e38).astype(np.float32)))
        return log_softmax(self.log_odds + self.sums(X), axis=1)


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


def export_forest(forest: Sequence[Any]) -> Trees:
    """The mean of scikit-learn's trees, each given as its `tree_`."""

    def nodes(tree: Any) -> Nodes:
        left, right = tree.children_left, tree.children_right
        links = [tree.feature, left, right, np.where(tree.missing_go_to_left, left, right)]
        return np.column_stack(links), tree.threshold, tree.value[:, 0] / len(forest)

    return Trees.of([nodes(tree) for tree in forest])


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
    bins, edges = _binned(sample.X)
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
                seed=rng.integers(2**63),
            )
            trees.append((links, thresholds, rate * values))
            scores += Trees.of(trees[-1:]).sums(sample.X)
        yield Trees.of(trees, log_odds)


def _binned(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's cells as bins of about equal counts, and the upper edges of those bins."""
    n_bins = core().trees.missing_bin
    bins = np.full(X.T.shape, n_bins, dtype=np.uint8)
    edges = np.full((X.shape[1], n_bins), np.inf)
    for d, column in enumerate(X.T):
        known = ~np.isnan(column)
        distinct, counts = np.unique(column[known], return_counts=True)
        cuts = (distinct[1:] + distinct[:-1]) / 2
        if len(distinct) > n_bins:
            quantiles = np.cumsum(counts[:-1]) * n_bins // counts.sum()
            cuts = cuts[np.diff(quantiles, prepend=0) > 0]
        edges[d, : len(cuts)] = cuts
        bins[d, known] = np.searchsorted(cuts, column[known])
    return bins, edges
