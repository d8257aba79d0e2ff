"""EM as a series of steps for the fitting loop, plain or accelerated."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from .native import core

Parameters = dict[str, np.ndarray]


class EMProblem(Protocol):
    @property
    def n_threads(self) -> int: ...

    def step(self, parameters: Parameters) -> tuple[float, Parameters]:
        """One pass over the data: the objective at `parameters`, and their EM update."""

    def repair(self, proposal: Parameters, safe: Parameters) -> Parameters:
        """Make extrapolated parameters valid, in place or not. `safe` is the last plain update."""


def em_steps(
    problem: EMProblem, start: Parameters, *, accelerate: bool
) -> Iterator[tuple[float, Parameters]]:
    """Yield parameters with their objective, one pass over the data for each.

    The first pair is for the update of `start`, so that every iteration makes progress.
    """
    parameters = problem.step(start)[1]
    return (_squarem if accelerate else _plain)(problem, parameters)


def _plain(problem: EMProblem, parameters: Parameters) -> Iterator[tuple[float, Parameters]]:
    while True:
        objective, update = problem.step(parameters)
        yield objective, parameters
        parameters = update


def _squarem(problem: EMProblem, first: Parameters) -> Iterator[tuple[float, Parameters]]:
    """Scheme S3 of Varadhan and Roland (2008): two plain updates, then a leap along their curve.

    A leap that lowers the objective is dropped, and its pass repeats the pair before it.
    """
    common, threads = core().common, problem.n_threads
    longest = 1.0
    while True:
        objective, second = problem.step(first)
        yield objective, first
        objective, third = problem.step(second)
        yield objective, second

        paths = {name: (first[name], second[name], third[name]) for name in first}
        speed, bend = np.sum([common.squared_motion(*path, threads) for path in paths.values()], 0)
        length = min(math.sqrt(speed / bend), longest) if bend > 0 else 1.0
        if length == longest:
            longest *= 4
        first = third
        if length <= 1:
            continue
        leap = {name: common.extrapolate(*path, length, threads) for name, path in paths.items()}
        del paths
        leap = problem.repair(leap, third)
        reached, update = problem.step(leap)
        if reached >= objective:
            yield reached, leap
            first = update
        else:
            yield objective, second
            longest = max(length / 4, 2.0)
