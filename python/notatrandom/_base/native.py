"""Choosing a build of the compiled core, and the number of threads to run it on."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

import joblib

from .._machine import cpu_limit, unpinned
from .checks import bad_setting
from .warnings import NotAtRandomWarning, warn

if TYPE_CHECKING:
    from .._core import Core

_BUILDS = ("portable", "avx2", "avx512")  # by the level of CPU that they need


def available_builds() -> list[str]:
    """The installed builds that this CPU can run, slowest first."""
    runnable = _BUILDS[: import_module("notatrandom._cpu").level + 1]
    return [name for name in runnable if find_spec(f"notatrandom._core_{name}")]


def _fastest_build() -> str:
    if not (builds := available_builds()):
        raise ImportError("notatrandom was compiled for a newer CPU than this. Install it again.")
    return builds[-1]


def load_build(name: str) -> "Core":
    if name not in available_builds():
        raise ImportError(
            f"NOTATRANDOM_CORE={name!r} is not available on this machine. "
            f"Unset it, or choose from {available_builds()}."
        )
    return cast("Core", import_module(f"notatrandom._core_{name}"))


with unpinned():
    _cores = int(min(joblib.cpu_count(), cpu_limit()))  # too slow to ask on every call
    _active = load_build(os.environ.get("NOTATRANDOM_CORE") or _fastest_build())  # may pin again
# More would gain nothing, and OpenMP ends the process if it cannot start a thread.
_most_threads = max(16, 4 * _cores)


def core() -> "Core":
    """The compiled core in use, with a submodule for each kernel family."""
    return _active


def build_info() -> dict[str, Any]:
    """How the compiled core was built.

    Returns
    -------
    dict
        `build` is "avx512", "avx2" or "portable", `openmp` says whether the core can use
        threads, and `threads` is how many it uses by default.

    Examples
    --------
    >>> import notatrandom as nar
    >>> sorted(nar.build_info())
    ['build', 'openmp', 'threads']
    """
    return {
        "build": core().__name__.rpartition("_")[2],
        "openmp": core().has_openmp,
        "threads": _allowed_threads() if core().has_openmp else 1,
    }


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` setting: None is all that are allowed, -1 too, -2 one fewer."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise bad_setting("n_jobs", "None or a non-zero integer", n_jobs)
    if n_jobs is not None and n_jobs > 0:
        wanted = min(int(n_jobs), _most_threads)
    else:
        wanted = max(1, _allowed_threads() + 1 + int(n_jobs or -1))
    if wanted > 1 and not core().has_openmp:
        _say_that_openmp_is_missing()
        return 1
    return wanted


@cache
def _say_that_openmp_is_missing() -> None:
    warn(
        "notatrandom was built without OpenMP, so it runs on one thread. For more, install OpenMP "
        "(on macOS: brew install libomp) and build it again.",
        NotAtRandomWarning,
        "`n_jobs=1` silences this.",
    )


def _allowed_threads() -> int:
    allowed = min(_cores, core().allowed_threads())
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, int(limit)) if limit.isdecimal() and int(limit) > 0 else allowed
