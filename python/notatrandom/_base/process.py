"""Settings of the whole process that a fit changes while it runs."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class SharedSetting:
    """A context that the first thread to come enters, and the last to go leaves.

    If overlapping fits each restored what they had found, the last would restore the change.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context = context
        self._entered = ExitStack()
        self._n_holders = 0
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._n_holders:
                self._entered.enter_context(self._context())
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                if not self._n_holders:
                    self._entered.close()


@cache
def _blas_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


# Threads of BLAS would compete with the core's, and their number can change the last bits.
serial_blas = SharedSetting(lambda: _blas_pools().limit(limits=1))
