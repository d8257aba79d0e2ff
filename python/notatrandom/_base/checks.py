"""Checks of settings, memory and optional packages, with errors that name the cure."""

import math
import os
import sys
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

Seed = int | np.random.Generator | np.random.RandomState | None


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_integer(name: str, value: Any, *, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, *, low: float = 0.0, high: float = math.inf, strict: bool = False
) -> float:
    """A finite number from `low` to `high`. `strict` leaves both ends out."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not math.isfinite(number) or not (low < number < high if strict else low <= number <= high):
        bounds = f"above {low:g}" if strict else f"of at least {low:g}"
        if high < math.inf:
            bounds += f" and below {high:g}" if strict else f" and at most {high:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return number


def draw_seed(random_state: Seed) -> int:
    """A 63-bit seed for NumPy's generators and the core's keyed streams."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63 - 1, dtype=np.int64))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_integer("random_state", random_state, minimum=0)
    return int(np.random.default_rng(random_state).integers(2**63 - 1))


def require_memory(n_bytes: float, task: str, cure: str) -> None:
    """Refuse a `task` that cannot fit. `cure` is a sentence that says what to do instead."""
    if n_bytes > 2**26 and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{task} would need about {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB. {cure}"
        )


def memory_limit() -> float:
    """The least of physical memory, the container's limit and the address-space limit."""
    limits = [math.inf]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            limits.append(address_space)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra: "
            f'pip install "notatrandom[{extra}]"'
        ) from error
