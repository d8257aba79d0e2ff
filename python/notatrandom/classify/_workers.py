"""Threads for the learners, which Ctrl-C can stop.

Learners never run in the caller's thread, even one at a time. There, scikit-learn's network would
swallow a KeyboardInterrupt, and a learner that uses OpenMP would hang in a forked child.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

_SECONDS_BETWEEN_TICKS = 0.25
_SECONDS_TO_UNWIND = 0.5


class Workers:
    """A pool whose `tick` is called now and then while the caller waits."""

    def __init__(self, n_threads: int, tick: Callable[[], object]) -> None:
        self._pool = ThreadPoolExecutor(n_threads, "notatrandom")
        self._tick = tick
        self._lock = threading.Lock()
        self._busy: set[int] = set()
        self._closed = False
        self._futures: list[Future[Any]] = []

    def map(self, task: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        calls = zip(*arguments, strict=True)
        self._futures = [self._pool.submit(self._run, task, call) for call in calls]
        while True:
            done, pending = wait(self._futures, _SECONDS_BETWEEN_TICKS, FIRST_EXCEPTION)
            results = [future.result() for future in self._futures if future in done]
            if not pending:
                return results
            self._tick()

    def _run(self, task: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        with self._lock:
            if self._closed:
                return None
            self._busy.add(threading.get_ident())
        try:
            return task(*call)
        finally:
            with self._lock:
                self._busy.discard(threading.get_ident())

    def close(self) -> None:
        """End any task that is still running, as soon as it is next in Python code.

        Other people's learners poll no flag, so an exception is raised in their thread.
        """
        with self._lock:
            self._closed = True
            for thread in self._busy:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
        _, running = wait(self._futures, _SECONDS_TO_UNWIND)
        self._pool.shutdown(wait=not running)
