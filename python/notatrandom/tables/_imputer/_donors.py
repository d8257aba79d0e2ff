"""Drawing a column from donors: like rows, found by a tree and a smooth prediction."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.native import core
from ._chain import ChainedRows, keyed_uniforms
from ._pools import Offer, Pool
from ._smooth import Regression, by_relevance, group_means, linear_budget

_FEWEST_LEAF_ROWS = 8
_FEWEST_ROWS = 4
_MOST_TREE_ROWS = 10_000
_MOST_TREE_FEATURES = 12
_ATTEMPTS = 48  # for a value that the rules admit
_ATTEMPTS_PER_NODE = 4


class DonorTree(NamedTuple):
    """As cpp/donors/donors.hpp lays it out."""

    order: np.ndarray
    links: np.ndarray
    leaves: np.ndarray

    @classmethod
    def grow(
        cls, features: np.ndarray, offer: Offer, sample: np.ndarray, n_threads: int
    ) -> "DonorTree":
        """`features` has the donors and then the recipients. A `sample` of the donors shapes it."""
        # Equal rows must tie, wherever they lay in a product of matrices.
        columns, n_donors = np.vstack([features, np.round(offer.guides, 9)]), len(offer.ranks)
        is_whole = len(sample) == n_donors
        order, links, leaves = core().donors.grow(
            columns[:, sample],
            columns[:, n_donors if is_whole else 0 :],
            ranks=offer.ranks[sample],
            classes=np.unique(offer.classes[sample], return_inverse=True)[1],
            n_guides=len(offer.guides),
            leaf_rows=max(math.isqrt(len(sample)), _FEWEST_LEAF_ROWS),
            fewest_rows=_FEWEST_ROWS,
            significance=math.sqrt(9 + 2 * math.log(len(columns))),
            n_threads=n_threads,
        )
        if is_whole:
            return cls(order, links, leaves)
        places = links[leaves[:n_donors], 0]
        order = np.argsort(places, kind="stable")
        links[:, :2] = np.searchsorted(places[order], links[:, :2])
        return cls(order, links, leaves[n_donors:])


@dataclass(frozen=True)
class DonorStep:
    """Draws `columns` from the `usable` features, which owe nothing to the `hidden` columns.

    `lends` marks the rows that can be donors, and `lacks` their recipients. The `forced` features
    are never left out.
    """

    columns: list[int]
    hidden: set[int]
    usable: np.ndarray
    forced: list[int]
    lends: np.ndarray
    lacks: np.ndarray
    pool_of: Callable[[np.ndarray, int], Pool]

    def draw(self, chain: ChainedRows, rng: np.random.Generator, is_last: bool) -> None:
        donors = np.flatnonzero(self.lends[: chain.n_training])
        recipients = np.flatnonzero(self.lacks)
        if self.columns[0] in chain.rules.cluster_values:
            self._draw_clusters(chain, donors, recipients, rng)
            return
        sample = np.arange(len(donors))
        if len(donors) > _MOST_TREE_ROWS:
            sample = np.sort(rng.choice(len(donors), _MOST_TREE_ROWS, replace=False))
        groups = None if chain.rules.clusters is None else chain.groups
        if not is_last and groups is None:
            donors, sample = donors[sample], np.arange(len(sample))
        matched = np.concatenate([donors, recipients])
        if groups is None:
            rows, known, places = matched, np.arange(len(donors)), np.arange(len(matched))
        else:  # every row tells of its cluster
            rows, known, places = np.arange(len(groups)), np.flatnonzero(self.lends), matched
        pool, weights = (
            self.pool_of(chain.values[rows[known]], len(donors)),
            _weights(chain, donors, rng),
        )
        ranked = self._ranked(chain.features, donors[sample], pool.targets[:, sample])
        linear, is_main = self._linear_terms(chain, ranked, rows, len(donors))
        regression = Regression.of(linear, is_main, known, weights, pool.targets, sample)

        def predict(targets: np.ndarray, fitted: np.ndarray | None) -> np.ndarray:
            return regression.predict(targets, fitted, groups, rng)[:, places]

        offer = pool.offer(predict)
        features = chain.features[np.ix_(self._splitting(chain, ranked), matched)]
        tree = DonorTree.grow(features, offer, sample, chain.n_threads)
        self._lend(chain, tree, offer, weights, recipients, rng)

    def _draw_clusters(
        self, chain: ChainedRows, lending: np.ndarray, lacking: np.ndarray, rng: np.random.Generator
    ) -> None:
        """One row stands for each cluster, with the mean features of all its rows."""
        groups = chain.groups
        donors, recipients = (
            rows[np.unique(groups[rows], return_index=True)[1]] for rows in (lending, lacking)
        )
        features = group_means(chain.features, groups, groups.max() + 1)
        features = features[:, groups[np.concatenate([donors, recipients])]]
        pool, known = self.pool_of(chain.values[donors], len(donors)), np.arange(len(donors))
        ranked = self._ranked(features, known, pool.targets)
        linear, weights = ranked[: linear_budget(len(donors))], _weights(chain, donors, rng)
        is_main = chain.design.is_main[linear]
        regression = Regression.of(features[linear], is_main, known, weights, pool.targets, known)
        offer = pool.offer(lambda targets, fitted: regression.predict(targets, fitted, None, rng))
        tree = DonorTree.grow(features[self._splitting(chain, ranked)], offer, known, 1)
        self._lend(chain, tree, offer, weights, recipients, rng)
        sources = recipients[np.searchsorted(groups[recipients], groups[lacking])]
        chain.values[lacking[:, None], self.columns] = chain.values[sources[:, None], self.columns]

    def _ranked(self, features: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        ranked = self.usable[by_relevance(features[np.ix_(self.usable, rows)], targets)]
        if not self.forced:
            return ranked
        return ranked[np.argsort(~np.isin(ranked, self.forced), kind="stable")]

    def _splitting(self, chain: ChainedRows, ranked: np.ndarray) -> np.ndarray:
        return ranked[chain.design.is_main[ranked]][:_MOST_TREE_FEATURES]

    def _linear_terms(
        self, chain: ChainedRows, ranked: np.ndarray, rows: np.ndarray, n_donors: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """With which are main. If the features are too many, the mixture speaks for the lesser."""
        budget = linear_budget(n_donors)
        chosen = ranked if len(ranked) <= budget else ranked[: budget // 2 + len(self.forced)]
        linear, is_main = chain.features[np.ix_(chosen, rows)], chain.design.is_main[chosen]
        if len(chosen) == len(ranked):
            return linear, is_main
        guide = chain.mixture_prediction(self.columns, self.hidden, rows)[: budget // 2]
        return np.vstack([guide, linear]), np.r_[np.zeros(len(guide), bool), is_main]

    def _lend(
        self,
        chain: ChainedRows,
        tree: DonorTree,
        offer: Offer,
        weights: np.ndarray,
        recipients: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Draw from each recipient's leaf, and from ever larger nodes while the rules refuse."""
        waiting = np.arange(len(recipients))
        for attempt in range(_ATTEMPTS):
            rows = recipients[waiting]
            keys, trial, known = chain.keys[rows], chain.values[rows], chain.known[rows]
            chosen = core().donors.draw(
                tree.order,
                tree.links,
                tree.leaves[waiting],
                weights=weights,
                outcomes=offer.outcomes,
                donor_leanings=offer.leanings[:, : len(weights)],
                recipient_leanings=offer.leanings[:, len(weights) + waiting],
                uniforms=keyed_uniforms(keys, rng),
                height=attempt // _ATTEMPTS_PER_NODE,
            )
            cells = offer.lend(chosen, waiting, trial, keyed_uniforms(keys, rng))
            trial[:, self.columns] = cells
            fine = ~(abs(cells - known[:, self.columns]) > 0).any(axis=1)
            for d in self.columns:
                fine &= chain.rules.admits(d, trial, known)
            chain.values[rows[fine, None], self.columns] = cells[fine]
            if not len(waiting := waiting[~fine]):
                return


def _weights(chain: ChainedRows, donors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A bootstrap of the donors, a little wider than usual.

    The usual one gives the mean of a leaf of m donors only 1 - 2 / m of its variance, and the
    donors' errors are too small by about half as much again. A leaf has about sqrt(n) donors.
    """
    return chain.bootstrap(rng, max(1 - 3 / math.sqrt(len(donors)), 0.6))[donors]
