"""A Dask frame or array as standardised rows on the workers, for the factor mixture."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from .._cluster import Held, current_workers, partitions_of
from .._data import EMPTY, ColumnMoments, Columns, check_sentinels, count_empty_rows, mask_sentinels
from .._stats.factors import FactorParameters, FactorStatistics, StandardisedRows, lowest_lots

_SHARD_CELLS = 2**27  # building a shard takes about 24 bytes for each


class RemoteTable:
    """Reads the partitions twice: for their columns and moments, and then to keep their rows."""

    def __init__(
        self,
        table: Any,
        columns_of: Callable[[Any], Columns],
        missing_in: Any,
        isotropic: bool,
        n_jobs: int | None,
    ) -> None:
        self._workers = workers = current_workers()
        self._n_jobs = n_jobs
        partitions = _partitions(table)
        found = workers.fetch(
            workers.read(partial(_survey, columns_of=columns_of, missing_in=missing_in), partitions)
        )
        partitions = [part for part, survey in zip(partitions, found, strict=True) if survey]
        if not partitions:
            raise ValueError("Found a table with 0 rows while a minimum of 1 is required.")
        columns, moments, n_empty_rows = zip(*filter(None, found), strict=True)
        self.columns = reduce(_common_columns, columns)
        self.moments: ColumnMoments = reduce(add, moments)
        self.n_empty_rows: int = sum(n_empty_rows)

        n_rows = self.moments.n_rows
        n_shards = workers.n_shards(n_rows * len(self.columns), _SHARD_CELLS)
        # A shard is a run of partitions, cut at the boundaries nearest to even shares.
        bounds = np.cumsum([0, *(part.n_rows for part in moments)])
        shares = np.linspace(0, n_rows, n_shards + 1)
        cuts = np.unique(np.abs(bounds - shares[:, None]).argmin(axis=1))
        encoded = workers.read(
            partial(_encode, columns=self.columns, missing_in=missing_in), partitions
        )
        self._shards = workers.each(
            partial(_ScaledPartition.of, scaling=self.moments.standardisation(common=isotropic)),
            [encoded[first:last] for first, last in pairwise(cuts)],
        )

    def statistics(self, mixture: FactorParameters, n_threads: int) -> FactorStatistics:
        return self._workers.total(_ScaledPartition.statistics, self._shards, mixture, self._n_jobs)

    def sample(self, size: int, salt: int) -> tuple[np.ndarray, np.ndarray]:
        draw = partial(_ScaledPartition.sample, size=size, salt=salt)
        lots, rows = zip(*self._workers.fetch(self._workers.each(draw, self._shards)), strict=True)
        return lowest_lots(np.concatenate(lots), np.concatenate(rows), size)


def _partitions(table: Any) -> list[Any]:
    """Delayed blocks of whole rows."""
    if getattr(table, "ndim", None) != 2:
        raise ValueError(
            f"Expected a Dask frame or a 2D Dask array, not this {type(table).__name__}."
        )
    if hasattr(table, "columns"):
        return partitions_of(table)
    if table.numblocks[1] > 1:
        table = table.rechunk({1: -1})
    return list(table.to_delayed().ravel())


def _survey(
    part: Any, columns_of: Callable[[Any], Columns], missing_in: Any
) -> tuple[Columns, ColumnMoments, int] | None:
    if not len(part):
        return None
    part = check_sentinels(part, missing_in)
    columns = columns_of(part)
    rows = columns.encode(part)
    return columns, ColumnMoments.of(rows), count_empty_rows(rows)


def _encode(part: Any, columns: Columns, missing_in: Any) -> np.ndarray:
    return columns.encode(mask_sentinels(part, missing_in, columns.labels))


def _common_columns(first: Columns, second: Columns) -> Columns:
    """A column that is empty in some partitions is what it is in the others."""
    kinds, levels = list(first.kinds), list(first.levels)
    for d, kind in enumerate(second.kinds):
        if kinds[d] == EMPTY:
            kinds[d], levels[d] = kind, second.levels[d]
        elif kind not in (kinds[d], EMPTY):
            raise ValueError(
                f"Column {first.labels[d]!r} holds a {kinds[d]} in one partition and a {kind} in "
                "another. Convert it to one type with .astype."
            )
    return Columns(first.names, kinds, levels)


class _ScaledPartition(StandardisedRows, Held):
    @classmethod
    def of(
        cls, parts: list[np.ndarray], scaling: tuple[np.ndarray, np.ndarray]
    ) -> "_ScaledPartition":
        return cls(np.concatenate(parts), *scaling)
