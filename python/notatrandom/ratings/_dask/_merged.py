"""The arguments of `fit`, merged shard by shard on the workers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._base.cells import RANDOM, Cells
from ..._cluster import Held
from .._data import Ratings
from .._data._ids import Ids
from .._data._training import Training, check_scale, read_extras, warn_of_unused_random
from ._ratings import DaskRatings
from ._shuffle import Shard, shard_of


@dataclass(frozen=True, eq=False)
class MergedShard(Held):
    cells: Cells  # of `users`, and then of the shard's share of those who rated nothing
    users: np.ndarray


class MergedRatings:
    def __init__(self, train: DaskRatings, random_ratings: Any, withheld: Any) -> None:
        check_scale(train._scale)
        self.workers, self.scale, self.some_users = train._workers, train._scale, train._some_users
        random, hidden = read_extras(random_ratings, withheld, train._scale)
        self.items = train._items
        for extra, source in ((hidden, "withheld"), (random, "random_ratings")):
            if extra is not None:
                self.some_users.union(extra._users, source)  # refuses ids of the wrong type
                self.items = self.items.union(extra._items, source)

        workers, n_shards = self.workers, len(train._shards)
        merged = workers.each(
            partial(_merge, items=self.items),
            train._shards,
            _deal(random, n_shards),
            _deal(hidden, n_shards),
        )
        n_listed, n_random = workers.add(workers.each(_counts, merged))
        self.has_random = bool(n_random)
        if random is not None and not n_random:
            warn_of_unused_random()
        self.n_users = max(train.n_users, int(n_listed))
        shares = [(self.n_users - n_listed + shard) // n_shards for shard in range(n_shards)]
        self.shards = workers.each(_with_silent_users, merged, shares)


def _deal(ratings: Ratings | None, n_shards: int) -> list[Ratings | None]:
    if ratings is None:
        return [None] * n_shards
    homes = shard_of(ratings.users, n_shards)
    return [ratings._of_users(np.flatnonzero(homes == shard)) for shard in range(n_shards)]


def _merge(shard: Shard, random: Ratings | None, hidden: Ratings | None, items: Ids) -> MergedShard:
    training = Training.merge(shard.ratings, random, hidden)
    cells = training.cells
    if len(training.items) < len(items):
        positions = items.find(training.items.values)[cells.items]
        cells = replace(cells, items=positions, n_items=len(items))
    return MergedShard(cells, training.users.values)


def _counts(shard: MergedShard) -> np.ndarray:
    return np.array([shard.cells.n_users, shard.cells.code_counts[RANDOM:].sum()])


def _with_silent_users(shard: MergedShard, count: int) -> MergedShard:
    offsets = np.pad(shard.cells.offsets, (0, count), mode="edge")
    return replace(shard, cells=replace(shard.cells, offsets=offsets))
