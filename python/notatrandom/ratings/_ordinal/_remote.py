"""The users of a fit on Dask workers, where their vectors and latent values stay.

A part's state is a cache beside its shard. Dask rebuilds a lost shard without it, and may run a
task twice, so every call is numbered and a part that has missed one says so.
"""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._base.cells import Cells
from ..._base.native import core
from ..._cluster import Held
from .._dask._merged import MergedRatings, MergedShard
from .._dask._shuffle import pooled_ids
from .._data._side_features import SideFeatures, side_of
from ._chain import Chain
from ._features import PriorFeatures
from ._fit import PartMaker
from ._part import Draw, UserPart, UserTotals
from ._sweep import UsersLostError


class RemotePopulation:
    local_size = 0, 0

    def __init__(
        self, ratings: MergedRatings, user_features: Any, n_jobs: int | None, n_threads: int
    ) -> None:
        """`n_jobs` is for each worker, and `n_threads` for this process."""
        self.n_users, self.n_items = ratings.n_users, len(ratings.items)
        self.n_levels = len(ratings.scale)
        self._ratings, self._n_jobs, self._n_threads = ratings, n_jobs, n_threads
        workers = ratings.workers
        self.side_features, ids = None, [np.empty(0)] * len(ratings.shards)
        if user_features is not None:
            ids = workers.fetch(workers.each(operator.attrgetter("users"), ratings.shards))
            self.side_features = SideFeatures.of(user_features, pooled_ids(ids, "user")[0], "user")
        self._sides = [side_of(self.side_features, own) for own in ids]
        self.n_side_features = self._sides[0].shape[1]

    def each(self, function: Callable[[Cells, int], Any]) -> list[Any]:
        return self._ratings.workers.total(_listed, self._ratings.shards, function, self._n_jobs)

    def parts(self, make: PartMaker) -> "RemoteParts":
        workers, shards = self._ratings.workers, self._ratings.shards
        held = workers.each(partial(_HeldPart, make), shards, self._sides, range(len(shards)))
        call = partial(workers.total, _HeldPart.run, held, n_jobs=self._n_jobs)
        return RemoteParts(call, self._n_threads)


def _listed(shard: MergedShard, function: Callable[[Cells, int], Any], n_threads: int) -> list[Any]:
    return [function(shard.cells, n_threads)]


@dataclass(frozen=True)
class _Call:
    number: int
    method: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class _Reply:
    value: Any = None  # None from a part that is out of step

    def __add__(self, other: "_Reply") -> "_Reply":
        is_lost = self.value is None or other.value is None
        return _Reply(None if is_lost else self.value + other.value)


class RemoteParts:
    """With the methods of `OnePart`."""

    def __init__(self, call: Callable[[_Call], _Reply], n_threads: int) -> None:
        self._call, self._n_threads, self._n_calls = call, n_threads, 0

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._n_calls += 1
        reply = self._call(_Call(self._n_calls, method, arguments))
        if reply.value is None:
            raise UsersLostError(
                "The Dask workers keep losing their users' state. Give them more memory, so that "
                "they neither die nor spill their shards."
            )
        return reply.value

    def draw(self, chain: Chain, items: PriorFeatures, draw: Draw) -> tuple[UserTotals, np.ndarray]:
        users = self.total(UserPart.draw_and_sum, chain, draw)
        return users, core().gibbs.draw_items_from_sums(
            chain.items, items.values, users.item_sums, draw.seed, draw.overshoot, self._n_threads
        )


class _HeldPart(Held):
    def __init__(self, make: PartMaker, shard: MergedShard, side: np.ndarray, index: int) -> None:
        n_silent = shard.cells.n_users - len(side)
        self._make, self._cells, self._index = make, shard.cells, index
        self._side = np.pad(side, [(0, n_silent), (0, 0)])

    @cached_property
    def _state(self) -> dict[str, Any]:
        return {}

    def run(self, call: _Call, n_threads: int) -> _Reply:
        state = self._state
        needs_state = call.method not in (UserPart.census, UserPart.join)
        if needs_state and state.get("last_call") != call.number - 1:
            return _Reply()
        if "part" not in state:
            state["part"] = self._make(self._cells, self._side, self._index, n_threads)
        state["last_call"] = call.number
        # Arrays that came over the network are read-only, which the core refuses in a chain.
        return _Reply(call.method(state["part"], *copy.deepcopy(call.arguments), n_threads))
