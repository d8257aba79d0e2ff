"""Where a fit's users are. This is the interface, and its form for users in this process.

`_dask._executor.DaskExecutor` has the same members for users who stay on workers, in shards.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from .._base.cells import Cells

Result = TypeVar("Result")


class ShardLostError(RuntimeError):
    """A shard's object went with its worker. The next call makes a new one."""


class Executor(Protocol):
    n_users: int
    n_items: int
    n_levels: int
    n_side_features: int

    def each(self, function: Callable[[Cells, int], Result]) -> list[Result]:
        """`function(cells, n_threads)` for each shard of the users."""

    def keep(self, make: Callable[[Cells, np.ndarray, int, int], Result]) -> Result:
        """Keep `make(cells, side features, n_threads, index)` beside each shard.

        A method of the result calls that of them all, and adds up what they return.
        """


class LocalExecutor:
    def __init__(self, cells: Cells, side_features: np.ndarray, n_threads: int) -> None:
        self.n_users, self.n_items, self.n_levels = cells.n_users, cells.n_items, cells.n_levels
        self.n_side_features = side_features.shape[1]
        self.cells, self.side_features, self._n_threads = cells, side_features, n_threads

    def each(self, function: Callable[[Cells, int], Result]) -> list[Result]:
        return [function(self.cells, self._n_threads)]

    def keep(self, make: Callable[[Cells, np.ndarray, int, int], Result]) -> Result:
        return make(self.cells, self.side_features, self._n_threads, 0)
