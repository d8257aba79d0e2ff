"""Trees that tell which species a record is.

Whatever the effort at a site, species s is the share n_s p_s(x) / sum_t n_t p_t(x) of the records
there. So the logarithm of that share is log p_s(x), but for a term that the group has in common.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._stats.trees import Trees, extra_trees

# Chosen by spatial cross-validation on presence-only records, as was the default weight.
_N_TREES, _LEAF_RECORDS, _SHRINKAGE = 80, 5, 20.0
_HALF_WEIGHT_RECORDS = 5  # with so few, a species gives the trees half of their full weight
# These bound the time of a fit, and that of a map.
_RECORDS_PER_TREE, _MOST_LEAVES = 32_768, 2048


@dataclass(frozen=True, eq=False)
class Forest:
    trees: Trees
    weights: np.ndarray  # of each species' trees, in the blend with the smooth model

    @classmethod
    def of(cls, tables: list[np.ndarray], weight: float, seed: int, n_threads: int) -> "Forest":
        """From each species' records."""
        rng = np.random.default_rng([seed, 2])
        pooled, counts = np.concatenate(tables), np.array(list(map(len, tables)))
        trees = extra_trees(
            np.concatenate([_filled(table, pooled, rng) for table in tables]),
            np.repeat(np.arange(len(tables), dtype=np.int32), counts),
            len(tables),
            n_trees=_N_TREES,
            columns_per_split=int(np.ceil(2 * np.sqrt(pooled.shape[1]))),
            min_leaf_rows=max(_LEAF_RECORDS, min(len(pooled), _RECORDS_PER_TREE) // _MOST_LEAVES),
            shrinkage=_SHRINKAGE,
            max_rows=_RECORDS_PER_TREE,
            seed=seed,
            n_threads=n_threads,
        )
        # A missing value would always follow the majority. A random cut leaves about a quarter of
        # the rows on its smaller side, so this makes the forest average over the layer instead.
        turned = rng.random(len(trees.links)) < 0.25
        _, low, high, majority = trees.links[turned].T
        trees.links[turned, 3] = low + high - majority
        return cls(trees, weight * counts / (counts + _HALF_WEIGHT_RECORDS))

    def select(self, outputs: Any) -> "Forest":
        return Forest(self.trees.select(outputs), self.weights[outputs])

    def score(self, values: np.ndarray, n_threads: int) -> np.ndarray:
        """Species x sites: the trees' term of log p."""
        shares = np.maximum(self.trees.predict(values, n_threads).T, 1e-30, order="C", dtype=float)
        return self.weights[:, None] * np.log(shares, out=shares)


def most_leaves(n_records: int) -> int:
    return _N_TREES * min(n_records // _LEAF_RECORDS, _MOST_LEAVES)


def _filled(table: np.ndarray, pooled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Missing values drawn from the species' other records, or the group's if it has none.

    Otherwise the trees would tell species by which layers their recorders left out.
    """
    table = table.copy()
    for d in np.flatnonzero(np.isnan(table).any(axis=0)):
        missing = np.isnan(table[:, d])
        donors = pooled[~np.isnan(pooled[:, d]), d] if missing.all() else table[~missing, d]
        table[missing, d] = rng.choice(donors, missing.sum()) if len(donors) else 0
    return table
