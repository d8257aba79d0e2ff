"""The CPUs that the process may run on, which `OMP_PROC_BIND` hides.

An OpenMP runtime that binds its threads pins the main thread to one CPU as it loads. A runtime that
loads later, and every new Python thread, would take that CPU for all there is.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


@contextmanager
def unpinned() -> Iterator[None]:
    """Let this thread, and those it starts, run on all the CPUs that OpenMP was given."""
    if not (cpus := _openmp_cpus()):
        yield
        return
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, pinned)


@cache
def _openmp_cpus() -> set[int]:
    """The union of the loaded runtimes' places. It is empty unless threads are bound."""
    cpus: set[int] = set()
    if hasattr(os, "sched_setaffinity") and any(name in os.environ for name in _BINDING_VARIABLES):
        for runtime in ThreadpoolController().select(user_api="openmp").lib_controllers:
            for place in range(runtime.dynlib.omp_get_num_places()):
                ids = (ctypes.c_int * runtime.dynlib.omp_get_place_num_procs(place))()
                runtime.dynlib.omp_get_place_proc_ids(place, ids)
                cpus.update(ids)
    return cpus
