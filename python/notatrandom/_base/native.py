"""Choosing a build of the compiled core, and the number of threads to run it on."""

import os
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import joblib

_MAX_THREADS = 1024


def available_builds() -> list[str]:
    """The installed builds that this CPU can run, slowest first."""
    runnable = ["portable", "avx2"] if import_module("notatrandom._cpu").avx2 else ["portable"]
    return [name for name in runnable if find_spec(f"notatrandom._core_{name}")]


def load_build(name: str) -> Any:
    if name not in available_builds():
        raise ImportError(
            f"NOTATRANDOM_CORE={name!r} is not available on this machine. "
            f"Unset it, or choose from {available_builds()}."
        )
    return import_module(f"notatrandom._core_{name}")


_active = load_build(os.environ.get("NOTATRANDOM_CORE") or available_builds()[-1])
_cores = joblib.cpu_count()  # honours cgroup limits, and is too slow to ask on every call


def core() -> Any:
    """The compiled core in use, with a submodule for each kernel family."""
    return _active


def build_info() -> dict[str, Any]:
    """The build of the core in use, whether it has OpenMP, and the default number of threads."""
    return {
        "build": core().__name__.rpartition("_")[2],
        "openmp": core().has_openmp,
        "threads": thread_count(None),
    }


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` setting: None is all that are allowed, -1 too, -2 one fewer."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if not core().has_openmp:
        return 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MAX_THREADS)
    return max(1, _allowed_threads() + 1 + int(n_jobs or -1))


def _allowed_threads() -> int:
    allowed = _cores
    if hasattr(os, "sched_getaffinity"):
        allowed = min(allowed, len(os.sched_getaffinity(0)))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, int(limit)) if limit.isdecimal() and int(limit) > 0 else allowed
