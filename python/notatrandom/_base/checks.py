"""Checks of settings, memory and optional packages, with errors that name the remedy."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._machine import memory_limit
from .errors import InputError, TooLargeError

Seed = int | np.random.Generator | np.random.RandomState | None


def bad_setting(name: str, wanted: str, value: Any) -> InputError:
    return InputError(f"`{name}` must be {wanted}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise bad_setting(name, f"one of {', '.join(map(repr, choices))}", value)
    return value


def check_integer(name: str, value: Any, *, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise bad_setting(name, f"an integer of at least {minimum}", value)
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
        raise bad_setting(name, f"a finite number {bounds}", value)
    return number


def draw_seed(random_state: Seed) -> int:
    """A 63-bit seed for NumPy's generators and the core's keyed streams."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63 - 1, dtype=np.int64))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_integer("random_state", random_state, minimum=0)
    return int(np.random.default_rng(random_state).integers(2**63 - 1))


def check_memory(n_bytes: float, task: str, *hints: str) -> None:
    """Refuse a `task` that cannot fit. Each hint is a sentence that says what to do instead."""
    if n_bytes > 2**26 and n_bytes > (limit := memory_limit()):
        raise TooLargeError(
            f"{task} would need about {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB.",
            *hints,
        )


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra: "
            f'pip install "notatrandom[{extra}]"'
        ) from error
