"""`DaskRatings` as a source of the mixture's statistics."""

from functools import cached_property, partial

from ..._cluster import Held
from ..._stats.multinomial import (
    DirichletPrior,
    LocalCells,
    Margins,
    MixtureParameters,
    MixtureStatistics,
)
from ._merged import MergedRatings, MergedShard


class RemoteCells:
    def __init__(
        self, ratings: MergedRatings, only_chosen: bool, n_components: int, n_jobs: int | None
    ) -> None:
        self._workers, self._n_jobs = ratings.workers, n_jobs
        shards = (
            self._workers.each(_chosen, ratings.shards)
            if only_chosen and ratings.has_random
            else ratings.shards
        )
        self.margins: Margins = self._workers.add(self._workers.each(_margins, shards))
        self._passes = self._workers.each(
            partial(_Pass, margins=self.margins, n_components=n_components), shards
        )

    def statistics(self, parameters: MixtureParameters, prior: DirichletPrior) -> MixtureStatistics:
        return self._workers.total(_Pass.run, self._passes, (parameters, prior), self._n_jobs)


def _chosen(shard: MergedShard) -> MergedShard:
    return MergedShard(shard.cells.chosen, shard.users)


def _margins(shard: MergedShard) -> Margins:
    return Margins.of(shard.cells)


class _Pass(Held):
    def __init__(self, shard: MergedShard, margins: Margins, n_components: int) -> None:
        self._cells, self._margins, self._n_components = shard.cells, margins, n_components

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
