"""Extra trees and gradient boosting over rows with missing values, kept as plain arrays.

Trees compare in single precision. A missing value goes to the side that suited the training rows
at that split, or with the majority if none of them had one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.native import core

# The core is called for about this many cells at a time, so that Ctrl-C is soon heard.
_CELLS_PER_CALL = 2 * 10**7
_MAX_DEPTH = 60


@dataclass(frozen=True, eq=False)
class Trees:
    """An ensemble whose prediction is the sum of the leaves that a row reaches.

    A root or a child is the number of a split, or `~leaf` if it is negative.
    """

    roots: np.ndarray  # (trees,)
    links: np.ndarray  # (splits, 4): the column, then the child if at most, if above, if missing
    thresholds: np.ndarray  # (splits,)
    values: np.ndarray  # (leaves, outputs)

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        roots, links = [], []
        n_splits = n_leaves = 0
        for part in parts:
            roots.append(_moved(part.roots, n_splits, n_leaves))
            children = _moved(part.links[:, 1:], n_splits, n_leaves)
            links.append(np.hstack([part.links[:, :1], children]))
            n_splits, n_leaves = n_splits + len(part.links), n_leaves + len(part.values)
        thresholds, values = [part.thresholds for part in parts], [part.values for part in parts]
        return cls(*map(np.concatenate, (roots, links, thresholds, values)))

    def predict(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """Rows x outputs."""
        arrays = self.roots, self.links, self.thresholds, self.values
        return core().trees.sum_leaves(*arrays, _single(X), n_threads)

    def select(self, outputs: Any) -> "Trees":
        """The same trees with only these outputs."""
        return replace(self, values=np.take(self.values, outputs, axis=1))


def _moved(nodes: np.ndarray, n_splits: int, n_leaves: int) -> np.ndarray:
    return np.where(nodes < 0, nodes - n_leaves, nodes + n_splits)


def _single(X: np.ndarray) -> np.ndarray:
    if X.dtype == np.float32:
        return X
    return np.clip(X, -1e38, 1e38, out=np.empty(X.shape, np.float32), casting="unsafe")


def extra_trees(
    X: np.ndarray,
    y: np.ndarray,
    n_classes: int = 0,
    *,
    weights: np.ndarray | None = None,
    n_trees: int = 100,
    columns_per_split: int | None = None,
    min_leaf_rows: int = 2,
    shrinkage: float = 1.0,
    max_rows: int | None = None,
    seed: int = 0,
    n_threads: int = 1,
    poll: Callable[[], None] = lambda: None,
) -> Trees:
    """Extremely randomised trees for the classes' probabilities, or with no classes for the mean.

    Each node's mean has its parent's as a prior worth `shrinkage` rows, so no class that occurs
    gets the probability 0. Each tree sees about `max_rows` of the rows. `poll` is called now and
    then, and may raise to end the fit.
    """
    n_rows, n_columns = X.shape
    columns = np.ascontiguousarray(_single(X).T)
    outputs, values = (y, np.ones(n_rows)) if n_classes else (np.zeros(n_rows, np.int32), y)
    weights = np.ones(n_rows) if weights is None else weights
    n_seen = min(n_rows, max_rows or n_rows)
    n_tried = min(columns_per_split or int(np.ceil(np.sqrt(n_columns))), n_columns)
    per_call = n_threads * max(_CELLS_PER_CALL // (n_seen * n_tried * n_seen.bit_length()), 1)
    parts = []
    for first in range(0, n_trees, per_call):
        growth = core().trees.Growth(
            first_tree=first,
            n_trees=min(per_call, n_trees - first),
            max_depth=_MAX_DEPTH,
            columns_per_split=n_tried,
            min_leaf_rows=min_leaf_rows,
            row_share=n_seen / n_rows,
            prior_weight=shrinkage,
            leaf_factor=1 / n_trees,
            seed=seed,
        )
        arrays = core().trees.extra_trees(
            columns, outputs, n_classes or 1, values, weights, growth, n_threads
        )
        parts.append(Trees(*arrays))
        poll()
    return Trees.joined(parts)


def boosted_trees(
    X: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    rounds: Sequence[int],
    *,
    are_classes: bool,
    poll: Callable[[], None] = lambda: None,
    **settings: Any,
) -> Iterator[Trees]:
    """The ensemble after each number of `rounds` of Newton boosting from the scores `start`.

    The loss is squared, or for classes logistic (one column of `targets`) or softmax. `settings`
    are those of the core's `Growth`.
    """
    bins, edges = binned(X)
    scores = np.tile(start, (len(X), 1))
    per_call = max(_CELLS_PER_CALL // (bins.size * targets.shape[1]), 1)
    parts, done = [], 0
    for n_rounds in rounds:
        for first in range(done, n_rounds, per_call):
            n_trees = min(per_call, n_rounds - first)
            growth = core().trees.Growth(first_tree=first, n_trees=n_trees, **settings)
            arrays = core().trees.boost(bins, edges, are_classes, targets, weights, scores, growth)
            parts.append(Trees(*arrays))
            poll()
        parts, done = [Trees.joined(parts)], n_rounds
        yield parts[0]


def binned(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's cells as bins of about equal counts, and the upper edges of those bins."""
    missing_bin = core().trees.missing_bin
    # Finer bins than of a dozen rows would only take longer to scan.
    n_bins = int(np.clip(len(X) // 12, 32, missing_bin))
    bins = np.full(X.T.shape, missing_bin, dtype=np.uint8)
    edges = np.full((X.shape[1], missing_bin), np.inf, dtype=np.float32)
    for d, column in enumerate(np.ascontiguousarray(_single(X).T)):
        known = ~np.isnan(column)
        distinct, counts = np.unique(column[known], return_counts=True)
        cuts = distinct[1:] / 2 + distinct[:-1] / 2
        if len(distinct) > n_bins:
            quantiles = np.cumsum(counts[:-1]) * n_bins // counts.sum()
            cuts = cuts[np.diff(quantiles, prepend=0) > 0]
        edges[d, : len(cuts)] = cuts
        bins[d, known] = np.searchsorted(cuts, column[known])
    return bins, edges
