"""Data that stay on Dask workers, and sums over them. Dask is imported only once it is used.

The data are held as a few large shards, normally one for each worker, because every shard pays to
receive the model, fill its tables and return its sums, however few its rows.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from .._base.checks import import_extra
from .._base.native import thread_count
from .._persist import lasting_state

Result = TypeVar("Result")
Handle = Any  # a result that may be on a worker

_FAN_IN = 4
_ATTEMPTS = 4
_PATIENCE = 1.0  # seconds, between looks at whether the workers of a pass are still there


class Held:
    """Tells Dask its size, by which it plans moves and spills, and travels without its caches."""

    def __sizeof__(self) -> int:
        return _array_bytes(self)

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)


def _array_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    return sum(map(_array_bytes, list(getattr(value, "__dict__", {}).values())))


@dataclass
class _Pinned:
    """An object that must not move, with how to make it again if its worker goes."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...]
    home: str | None = None
    handle: Handle = None


class Workers:
    """With no client, Dask's scheduler reads the partitions and the rest is done right here."""

    def _count(self) -> int:
        return 1

    def n_shards(self, size: int, largest: int) -> int:
        """As few as give every worker the same number, with none above `largest` on average."""
        count = self._count()
        return count * math.ceil(size / count / largest)

    def read(self, work: Callable[[Any], Any], partitions: Sequence[Any]) -> list[Handle]:
        """`work(partition)` for each of the delayed `partitions`."""
        dask = import_extra("dask", "dask")
        # As a partial, or Dask would take apart and hash what `work` holds.
        task = dask.delayed(partial(work), pure=False)
        return self._compute([task(partition) for partition in partitions])

    def _compute(self, tasks: list[Any]) -> list[Handle]:
        return list(import_extra("dask", "dask").compute(*tasks))

    def submit(self, work: Callable[..., Any], *arguments: Any, shard: int | None = None) -> Handle:
        """`work(*arguments)`, on the worker of `shard`. Handles, in lists too, become results."""
        return work(*arguments)

    def fetch(self, handles: list[Handle]) -> list[Any]:
        return handles

    def each(self, work: Callable[..., Any], *by_shard: Sequence[Any]) -> list[Handle]:
        """Like `map`, over lists with an entry for each shard."""
        rows = enumerate(zip(*by_shard, strict=True))
        return [self.submit(work, *arguments, shard=shard) for shard, arguments in rows]

    def pin(self, make: Callable[..., Any], *by_shard: Sequence[Any]) -> list[Handle]:
        """Like `each`, for objects that `total` changes. They never move between workers."""
        return self.each(make, *by_shard)

    def add(self, handles: list[Handle]) -> Any:
        return _sum(self.fetch(self._partial_sums(handles)))

    def _partial_sums(self, handles: list[Handle]) -> list[Handle]:
        """A few, added up in an order that depends on the number of terms alone."""
        while len(handles) > _FAN_IN:
            groups = [handles[i : i + _FAN_IN] for i in range(0, len(handles), _FAN_IN)]
            handles = [self.submit(_sum, group) for group in groups]
        return handles

    def total(
        self,
        work: Callable[[Any, Any, int], Result],
        shards: list[Handle],
        model: Any,
        n_jobs: int | None,
    ) -> Result:
        """One pass: the sum of `work(shard, model, n_threads)`."""
        return _sum([work(shard, model, thread_count(n_jobs)) for shard in shards])


class _Cluster(Workers):
    """The workers of a `distributed` client. Dask rebuilds a lost shard from its partitions."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._homes: dict[int, str] = {}
        self._look_around()

    def _count(self) -> int:
        self._look_around()
        return max(len(self._addresses), 1)

    def _look_around(self) -> None:
        self._addresses = sorted(self._client.nthreads())
        self._homes = {i: home for i, home in self._homes.items() if home in self._addresses}

    def _home(self, shard: int) -> str:
        if shard not in self._homes:
            loads = Counter(self._homes.values())
            self._homes[shard] = min(self._addresses, key=loads.__getitem__)
        return self._homes[shard]

    def _compute(self, tasks: list[Any]) -> list[Handle]:
        return self._client.compute(tasks)

    def _require_open(self) -> None:
        if self._client.status in ("closing", "closed"):
            raise RuntimeError(
                "The Dask client that held this data is closed. Keep it open during the fit, or "
                "read the data again under the new client."
            )

    def submit(self, work: Callable[..., Any], *arguments: Any, shard: int | None = None) -> Handle:
        self._require_open()
        place = {}
        if shard is not None and self._addresses:
            place = {"workers": [self._home(shard)], "allow_other_workers": True}
        return self._client.submit(work, *arguments, pure=False, **place)

    def pin(self, make: Callable[..., Any], *by_shard: Sequence[Any]) -> list[Handle]:
        return [_Pinned(make, arguments) for arguments in zip(*by_shard, strict=True)]

    def fetch(self, handles: list[Handle]) -> list[Any]:
        return self._client.gather(handles, direct=self._direct)

    @property
    def _direct(self) -> bool | None:
        """Workers on this machine can surely be reached without a copy through the scheduler."""
        local = ("tcp://127.0.0.1:", "inproc://")
        return (
            self._client.scheduler.address.startswith(local)
            and all(address.startswith(local) for address in self._addresses)
        ) or None

    def total(
        self,
        work: Callable[[Any, Any, int], Result],
        shards: list[Handle],
        model: Any,
        n_jobs: int | None,
    ) -> Result:
        self._require_open()
        # Dask cannot recompute the model if it is lost with a worker, so it is sent again.
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._attempt(work, shards, model, n_jobs)
            except (CancelledError, OSError):
                if self._client.status != "running":
                    raise
        return self._attempt(work, shards, model, n_jobs)

    def _attempt(
        self, work: Callable[..., Result], shards: list[Handle], model: Any, n_jobs: int | None
    ) -> Result:
        """Each task is tied to its shard's worker, or an idle one would steal it and the shard."""
        self._look_around()
        while not self._addresses:
            self._client.wait_for_workers(1)
            self._look_around()
        n_sharing = math.ceil(len(shards) / len(self._addresses))
        on_worker = partial(_on_worker, work, n_jobs, n_sharing)
        (sent,) = self._client.scatter([model], hash=False, direct=self._direct)
        homes = [self._home(index) for index in range(len(shards))]
        results = []
        for shard, home in zip(shards, homes, strict=True):
            submit = partial(self._client.submit, pure=False, workers=[home])
            if isinstance(shard, _Pinned) and shard.home != home:
                shard.home, shard.handle = home, submit(shard.make, *shard.arguments)
            handle = shard.handle if isinstance(shard, _Pinned) else shard
            results.append(submit(on_worker, handle, sent))
        terms = self._partial_sums(results)
        # A task that is tied to a worker would wait for ever if the worker were gone.
        with ThreadPoolExecutor(1) as pool:
            fetching = pool.submit(self.fetch, terms)
            try:
                while not wait([fetching], _PATIENCE).done and set(homes) <= set(self._addresses):
                    self._look_around()
            finally:
                if not fetching.done():
                    self._client.cancel([*results, *terms])
            return _sum(fetching.result())


def current_workers() -> Workers:
    """Those of the client that Dask would use, if there is one."""
    scheduler = import_extra("dask.base", "dask").get_scheduler()
    client = getattr(scheduler, "__self__", None)
    return _Cluster(client) if hasattr(client, "scatter") else Workers()


def partitions_of(frame: Any) -> list[Any]:
    """The delayed partitions of a Dask frame, which read only the columns that it selects."""
    # A full optimisation would join files, and fails if their categories differ.
    return frame.simplify().to_delayed(optimize_graph=False)


def _on_worker(
    work: Callable[[Any, Any, int], Result],
    n_jobs: int | None,
    n_sharing: int,
    shard: Any,
    model: Any,
) -> Result:
    """A worker runs its `n_sharing` shards at once, so they divide its threads."""
    if n_jobs is None or n_jobs < 0:
        allowed = import_extra("distributed", "dask").get_worker().state.nthreads
        n_jobs = max(1, allowed + 1 + (n_jobs or -1))
    return work(shard, model, thread_count(math.ceil(n_jobs / n_sharing)))


def _sum(terms: list[Any]) -> Any:
    return reduce(operator.add, terms)
