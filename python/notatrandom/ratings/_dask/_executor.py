"""The executor for users who stay on Dask workers.

An object that is kept beside a shard is lost with its worker, and Dask may run a task twice. So
every call is numbered, and an object that has missed or repeated one says so.
"""

import copy
import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..._base.cells import Cells
from ..._cluster import Held
from .._data._side_features import SideFeatures, side_of
from .._executor import Result, ShardLostError
from ._merged import MergedRatings, MergedShard
from ._shuffle import pooled_ids

_MOST_LOSSES = 20


class DaskExecutor:
    """`n_jobs` is for each worker."""

    def __init__(self, ratings: MergedRatings, user_features: Any, n_jobs: int | None) -> None:
        self.n_users, self.n_items = ratings.n_users, len(ratings.items)
        self.n_levels = len(ratings.scale)
        self._workers, self._shards, self._n_jobs = ratings.workers, ratings.shards, n_jobs
        self.user_features, ids = None, [np.empty(0)] * len(ratings.shards)
        if user_features is not None:
            ids = self._workers.fetch(
                self._workers.each(operator.attrgetter("users"), self._shards)
            )
            self.user_features = SideFeatures.of(user_features, pooled_ids(ids, "user")[0], "user")
        self._sides = [side_of(self.user_features, own) for own in ids]
        self.n_side_features = self._sides[0].shape[1]

    def each(self, function: Callable[[Cells, int], Result]) -> list[Result]:
        return self._workers.total(_listed, self._shards, function, self._n_jobs)

    def keep(self, make: Callable[[Cells, np.ndarray, int, int], Result]) -> Result:
        indices = range(len(self._shards))
        keepers = self._workers.pin(partial(_Keeper, make), self._shards, self._sides, indices)
        send = partial(self._workers.total, _Keeper.answer, keepers, n_jobs=self._n_jobs)
        return cast(Result, _Proxy(send))


def _listed(shard: MergedShard, function: Callable[[Cells, int], Any], n_threads: int) -> list[Any]:
    return [function(shard.cells, n_threads)]


@dataclass(frozen=True)
class _Call:
    number: int  # from 0, at the start and after each loss
    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class _Reply:
    value: Any = None
    is_lost: bool = False

    def __add__(self, other: "_Reply") -> "_Reply":
        if self.is_lost or other.is_lost:
            return _Reply(is_lost=True)
        return self if self.value is None else _Reply(self.value + other.value)


class _Proxy:
    def __init__(self, send: Callable[[_Call], _Reply]) -> None:
        self._send, self._n_calls, self._n_losses = send, 0, 0

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        reply = self._send(_Call(self._n_calls, method, arguments))
        if not reply.is_lost:
            self._n_calls += 1
            return reply.value
        self._n_calls, self._n_losses = 0, self._n_losses + 1
        if self._n_losses <= _MOST_LOSSES:
            raise ShardLostError
        raise RuntimeError(
            "The Dask workers keep losing their users' state. Give them more memory, so that they "
            "neither die nor spill their shards."
        )


class _Keeper(Held):
    def __init__(
        self, make: Callable[..., Any], shard: MergedShard, side: np.ndarray, index: int
    ) -> None:
        n_silent = shard.cells.n_users - len(side)
        self._make, self._cells, self._index = make, shard.cells, index
        self._side = np.pad(side, [(0, n_silent), (0, 0)])

    @cached_property
    def _state(self) -> dict[str, Any]:
        return {"lock": threading.Lock()}  # a cancelled call may still be running

    def answer(self, call: _Call, n_threads: int) -> _Reply:
        state = self._state
        with state["lock"]:
            if call.number and state.get("last_call") != call.number - 1:
                return _Reply(is_lost=True)
            if "kept" not in state:
                state["kept"] = self._make(self._cells, self._side, n_threads, self._index)
            state["last_call"] = call.number
            # Arrays that came over the network are read-only, which the core refuses in a chain.
            return _Reply(getattr(state["kept"], call.method)(*copy.deepcopy(call.arguments)))
