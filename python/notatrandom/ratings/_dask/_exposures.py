"""Exposures for ratings that stay on the workers, as counts by item."""

from typing import Any

import numpy as np

from .._selection.exposures import Counts, Exposures, check_overlap, read_exposures
from ._merged import MergedRatings, MergedShard
from ._ratings import DaskRatings


def exposures_on_dask(train: DaskRatings, ratings: MergedRatings, data: Any) -> Exposures:
    given = read_exposures(data)
    if not isinstance(given, Counts):
        check_overlap(ratings.items, given)
        both = MergedRatings(train, None, given)  # where a pair is rated and listed, it counts once
        given = Counts(both.items, _counts(both))
    ratings.items.union(given.items, "exposures")  # refuses ids of the wrong type
    return Exposures.of_counts(given, ratings.items, _counts(ratings))


def _counts(ratings: MergedRatings) -> np.ndarray:
    return ratings.workers.add(ratings.workers.each(_chosen_by_item, ratings.shards))


def _chosen_by_item(shard: MergedShard) -> np.ndarray:
    return np.bincount(shard.cells.chosen.items, minlength=shard.cells.n_items)
