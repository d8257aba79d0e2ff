"""Trees that tell which species a record is.

Whatever the effort at a site, species s is the share n_s p_s(x) / sum_t n_t p_t(x) of the records
there. So the logarithm of that share is log p_s(x), but for a term that the group has in common.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._stats.trees import Trees, extra_trees

# Chosen by spatial cross-validation on presence-only records, as was the default weight.
_N_TREES, _LEAF_RECORDS, _SHRINKAGE = 80, 5, 20.0
_HALF_WEIGHT_RECORDS = 5  # with so few, a species gives the trees half of their full weight
_N_FOLDS, _TREES_PER_FOLD = 4, 12
# These bound the time of a fit, and that of a map.
_RECORDS_PER_TREE, _MOST_LEAVES = 32_768, 2048


@dataclass(frozen=True, eq=False)
class Forest:
    trees: Trees
    weights: np.ndarray  # of each species' trees, in the blend with the smooth model

    @classmethod
    def of(
        cls, tables: list[np.ndarray], weight: float, seed: int, n_threads: int
    ) -> tuple["Forest", np.ndarray]:
        """From each species' records. Also each record's own term, by trees that did not see it.

        Trees flatter their own records, so a threshold set there would leave most new ones out.
        """
        rng = np.random.default_rng([seed, 2])
        pooled, counts = np.concatenate(tables), np.array(list(map(len, tables)))
        filled = np.concatenate([_filled(table, pooled, rng) for table in tables])
        species = np.repeat(np.arange(len(tables), dtype=np.int32), counts)

        def grow(rows: Any, n_trees: int, max_rows: int) -> Trees:
            trees = extra_trees(
                filled[rows],
                species[rows],
                len(tables),
                n_trees=n_trees,
                columns_per_split=int(np.ceil(2 * np.sqrt(pooled.shape[1]))),
                min_leaf_rows=max(_LEAF_RECORDS, min(len(pooled), max_rows) // _MOST_LEAVES),
                shrinkage=_SHRINKAGE,
                max_rows=max_rows,
                seed=seed,
                n_threads=n_threads,
            )
            # A missing value would always follow the majority. A random cut leaves about a quarter
            # of the rows on its smaller side, so this makes the forest average over the layer.
            turned = rng.random(len(trees.links)) < 0.25
            _, low, high, majority = trees.links[turned].T
            trees.links[turned, 3] = low + high - majority
            return trees

        weights = weight * counts / (counts + _HALF_WEIGHT_RECORDS)
        forest = cls(grow(slice(None), _N_TREES, _RECORDS_PER_TREE), weights)
        shares = counts[species] / len(species)  # stays if no other fold has the species
        folds = pd.factorize(site_ids(pooled))[0] % _N_FOLDS
        for held in (folds == fold for fold in np.unique(folds) if folds.any()):
            trees = grow(~held, _TREES_PER_FOLD, _RECORDS_PER_TREE // 4)
            own = trees.predict(pooled[held], n_threads)[np.arange(held.sum()), species[held]]
            shares[held] = np.where(own > 0, own, shares[held])
        return forest, weights[species] * np.log(shares)

    def select(self, outputs: Any) -> "Forest":
        return Forest(self.trees.select(outputs), self.weights[outputs])

    def score(self, values: np.ndarray, n_threads: int) -> np.ndarray:
        """Species x sites: the trees' term of log p."""
        shares = np.maximum(self.trees.predict(values, n_threads).T, 1e-30, order="C", dtype=float)
        return self.weights[:, None] * np.log(shares, out=shares)


def site_ids(values: np.ndarray) -> np.ndarray:
    """A hash of each row. Rows with the same layers are taken for one site."""
    return pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()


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
