"""Two paths of tree ensembles: extra trees, and gradient boosting."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from .._stats.predictor import Predictor
from .._stats.trees import Trees, boosted_trees, extra_trees
from ._paths import Sample

_FOREST_TREES = 150
_FOREST_ROWS = 8000
_BOOSTING_ROUNDS = (20, 30, 45, 70, 100, 150, 220, 330, 500, 750)


@dataclass(frozen=True, eq=False)
class Forest(Predictor):
    trees: Trees

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(self.trees.predict(X), 1e-12))


@dataclass(frozen=True, eq=False)
class Boosted(Predictor):
    trees: Trees
    start: np.ndarray

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        return log_softmax(self.start + self.trees.predict(X), axis=1)


def forest_path(sample: Sample) -> Iterator[Forest]:
    settings: dict = {"n_trees": _FOREST_TREES if sample.is_final else 40, "max_rows": _FOREST_ROWS}
    yield Forest(extra_trees(sample.X, sample.y, sample.n_classes, seed=sample.seed, **settings))


def forest_bytes(sample: Sample) -> float:
    """Four copies of every leaf's class shares."""
    return 4 * 4 * _FOREST_TREES * 0.4 * min(len(sample.X), _FOREST_ROWS) * sample.n_classes


def boosting_path(sample: Sample) -> Iterator[Boosted]:
    """Ever more rounds of Newton boosting. One tree serves all the classes."""
    n_rows, n_columns = sample.X.shape
    ensembles = boosted_trees(
        sample.X,
        sample.one_hot,
        np.ones(n_rows),
        sample.log_prior,
        sample.steps(_BOOSTING_ROUNDS),
        are_classes=True,
        max_depth=int(np.clip(np.log2(n_rows * sample.n_classes) - 7, 2, 8)),
        columns_per_split=int(np.ceil(min(n_columns / 2, 2 * np.sqrt(n_columns)))),
        min_leaf_rows=5,
        row_share=0.7,
        prior_weight=2.0,
        # The more classes there are, the less one tree can do for each.
        leaf_factor=min(0.04 * (sample.n_classes - 1), 0.25),
        seed=sample.seed,
    )
    return (Boosted(trees, sample.log_prior) for trees in ensembles)
