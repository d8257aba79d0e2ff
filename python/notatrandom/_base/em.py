"""EM as a series of steps for the fitting loop, plain or accelerated."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from .native import core

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

# A dataclass of arrays. A field that a model does not use is None.
_Arrays = TypeVar("_Arrays", bound="DataclassInstance")


class EMProblem(Protocol[_Arrays]):
    @property
    def n_threads(self) -> int: ...

    def e_step(self, parameters: _Arrays) -> tuple[float, Any]:
        """One pass over the data: the objective, and the expected sufficient statistics."""

    def m_step(self, parameters: _Arrays, statistics: Any) -> _Arrays:
        """The update of `parameters`, from the statistics of their E-step."""

    def repair(self, proposal: _Arrays, safe: _Arrays) -> _Arrays:
        """Make extrapolated parameters valid, in place or not. `safe` is the last plain update."""


def em_steps(
    problem: EMProblem[_Arrays], start: _Arrays, *, accelerate: bool
) -> Iterator[tuple[float, _Arrays]]:
    """Yield parameters with their objective, one pass over the data for each.

    The first pair is for the update of `start`, so that every iteration makes progress.
    """
    parameters = problem.m_step(start, problem.e_step(start)[1])
    return (_squarem if accelerate else _plain)(problem, parameters)


def _plain(problem: EMProblem[_Arrays], parameters: _Arrays) -> Iterator[tuple[float, _Arrays]]:
    while True:
        objective, statistics = problem.e_step(parameters)
        yield objective, parameters
        parameters = problem.m_step(parameters, statistics)


def _squarem(problem: EMProblem[_Arrays], first: _Arrays) -> Iterator[tuple[float, _Arrays]]:
    """Scheme S3 of Varadhan and Roland (2008): two plain updates, then a leap along their curve.

    A leap that lowers the objective is dropped, and its pass repeats the pair before it.
    """
    longest = 1.0
    while True:
        objective, statistics = problem.e_step(first)
        yield objective, first
        second = problem.m_step(first, statistics)
        objective, statistics = problem.e_step(second)
        yield objective, second
        third = problem.m_step(second, statistics)
        del statistics

        length, leap = _leap(first, second, third, longest, problem.n_threads)
        if length == longest:
            longest *= 4
        first = third
        if leap is None:
            continue
        leap = problem.repair(leap, third)
        reached, statistics = problem.e_step(leap)
        if reached >= objective:
            yield reached, leap
            first = problem.m_step(leap, statistics)
        else:
            yield objective, second
            longest = max(length / 4, 2.0)


def _leap(
    first: _Arrays, second: _Arrays, third: _Arrays, longest: float, n_threads: int
) -> tuple[float, _Arrays | None]:
    """The step length |velocity| / |acceleration|, and where it leads if that is past `third`."""
    common = core().common
    paths = {
        name: (getattr(first, name), getattr(second, name), getattr(third, name))
        for name in (field.name for field in fields(first))
        if getattr(first, name) is not None
    }
    speed, bend = np.sum([common.squared_motion(*path, n_threads) for path in paths.values()], 0)
    length = min(math.sqrt(speed / bend), longest) if bend > 0 else 1.0
    if length <= 1:
        return length, None
    ends = {name: common.extrapolate(*path, length, n_threads) for name, path in paths.items()}
    return length, replace(third, **ends)
