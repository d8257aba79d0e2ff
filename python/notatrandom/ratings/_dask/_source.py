"""`DaskRatings` as a source of the mixture's statistics."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._base.cells import Cells
from ..._cluster import Held
from ..._multinomial import (
    DirichletPrior,
    LocalCells,
    Margins,
    MixtureParameters,
    MixtureStatistics,
)
from .._data import Ratings
from .._data._ids import Ids
from .._data._training import Training, check_scale, read_extras, warn_of_unused_random
from ._ratings import DaskRatings
from ._shuffle import Shard, shard_of


class RemoteCells:
    """The arguments of `fit`, merged shard by shard, with the `items` and `margins` of them all."""

    def __init__(
        self,
        train: DaskRatings,
        random_ratings: Any,
        withheld: Any,
        n_components: int,
        n_jobs: int | None,
    ) -> None:
        check_scale(train._scale)
        workers, n_shards = train._workers, len(train._shards)
        random, hidden = read_extras(random_ratings, withheld, train._scale)
        self.items = train._items
        for extra, source in ((hidden, "withheld"), (random, "random_ratings")):
            if extra is not None:
                train._some_users.union(extra._users, source)  # refuses ids of the wrong type
                self.items = self.items.union(extra._items, source)

        merged = workers.each(
            partial(_merge, items=self.items),
            train._shards,
            _deal(random, n_shards),
            _deal(hidden, n_shards),
        )
        margins: Margins = workers.add(workers.each(_Merged.margins, merged))
        if random is not None and not margins.random.any():
            warn_of_unused_random()
        n_silent = max(train.n_users - margins.n_users, 0)
        self.margins = replace(margins, n_users=margins.n_users + n_silent)
        self._passes = workers.each(
            partial(_Pass, margins=self.margins, n_components=n_components),
            merged,
            [(n_silent + shard) // n_shards for shard in range(n_shards)],
        )
        self._workers, self._n_jobs = workers, n_jobs

    def statistics(self, parameters: MixtureParameters, prior: DirichletPrior) -> MixtureStatistics:
        return self._workers.total(_Pass.run, self._passes, (parameters, prior), self._n_jobs)


def _deal(ratings: Ratings | None, n_shards: int) -> list[Ratings | None]:
    if ratings is None:
        return [None] * n_shards
    homes = shard_of(ratings.users, n_shards)
    return [ratings._of_users(np.flatnonzero(homes == shard)) for shard in range(n_shards)]


@dataclass(frozen=True, eq=False)
class _Merged(Held):
    cells: Cells

    def margins(self) -> Margins:
        return Margins.of(self.cells)


def _merge(shard: Shard, random: Ratings | None, hidden: Ratings | None, items: Ids) -> _Merged:
    training = Training.merge(shard.ratings, random, hidden)
    cells = training.cells
    if len(training.items) < len(items):
        positions = items.find(training.items.values)[cells.items]
        cells = replace(cells, items=positions, n_items=len(items))
    return _Merged(cells)


class _Pass(Held):
    """A shard's cells, followed by `n_silent` users with none."""

    def __init__(self, merged: _Merged, n_silent: int, margins: Margins, n_components: int) -> None:
        offsets = np.pad(merged.cells.offsets, (0, n_silent), mode="edge")
        self._cells = replace(merged.cells, offsets=offsets)
        self._margins, self._n_components = margins, n_components

    @cached_property
    def _sources(self) -> dict[int, LocalCells]:
        """The core's index of the cells, by number of threads. It is built again after a move."""
        return {}

    def run(
        self, model: tuple[MixtureParameters, DirichletPrior], n_threads: int
    ) -> MixtureStatistics:
        if n_threads not in self._sources:
            self._sources.clear()
            source = LocalCells(self._cells, self._margins, self._n_components, n_threads)
            self._sources[n_threads] = source
        return self._sources[n_threads].statistics(*model)
