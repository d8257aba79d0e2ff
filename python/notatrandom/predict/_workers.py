"""Threads for the learners, which Ctrl-C can stop.

Learners never run in the caller's thread, even one at a time. There, scikit-learn's network would
swallow a KeyboardInterrupt, and a learner that uses OpenMP would hang in a forked child.
"""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

from .._machine import unpinned

_SECONDS_BETWEEN_TICKS = 0.25
_SECONDS_TO_UNWIND = 0.5


class _Cancelled(BaseException):
    """Not an `Exception`, which a learner might catch."""


class LearnerPool:
    """A pool whose `tick` is called now and then while the caller waits.

    Learners poll no flag. If their fits `may_be_long`, a hook polls for them at each call of a
    Python function, which would slow short fits by a tenth.
    """

    def __init__(self, n_threads: int, tick: Callable[[], object], *, may_be_long: bool) -> None:
        self._pool = ThreadPoolExecutor(n_threads, "notatrandom")
        self._tick = tick
        self._may_be_long = may_be_long
        self._closed = False
        self._futures: list[Future[Any]] = []

    def map(self, task: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        calls = zip(*arguments, strict=True)
        with unpinned():  # the threads start here
            self._futures = [self._pool.submit(self._run, task, call) for call in calls]
        while True:
            done, pending = wait(self._futures, _SECONDS_BETWEEN_TICKS, FIRST_EXCEPTION)
            results = [future.result() for future in self._futures if future in done]
            if not pending:
                return results
            self._tick()

    def _run(self, task: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        if not self._may_be_long or sys.gettrace() is not None:  # a debugger keeps its hook
            return task(*call)
        sys.settrace(self._poll)
        try:
            return task(*call)
        finally:
            sys.settrace(None)

    def _poll(self, *_: object) -> None:
        if self._closed:
            raise _Cancelled

    def close(self) -> None:
        """Drop the tasks that have not started. A long one that is running is cancelled."""
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        _, busy = wait(filter(Future.running, self._futures), _SECONDS_TO_UNWIND)
        self._pool.shutdown(wait=not busy)
