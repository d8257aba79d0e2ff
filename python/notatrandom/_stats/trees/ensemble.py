"""Tree ensembles as plain arrays, and the bins that trees are grown on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ..._base.native import core
from ..predictor import Predictor

# Links (column, child if at most, child if above, child if missing), thresholds and values.
Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Trees(Predictor):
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


def export_forest(forest: Sequence[Any]) -> Trees:
    """The mean of scikit-learn's trees, each given as its `tree_`."""

    def nodes(tree: Any) -> Nodes:
        left, right = tree.children_left, tree.children_right
        links = [tree.feature, left, right, np.where(tree.missing_go_to_left, left, right)]
        return np.column_stack(links), tree.threshold, tree.value[:, 0] / len(forest)

    return Trees.of([nodes(tree) for tree in forest])


def binned(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
