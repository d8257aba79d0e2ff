"""A fit of ordinal factors, from its settings to what is kept of the chains."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..._base.cells import RANDOM, Cells
from ..._base.checks import check_choice, check_integer, check_memory, check_number, draw_seed
from ..._base.loop import Callback, run_steps
from ..._base.process import serial_blas
from .._chains import check_sweeps
from .._response import ResponseFactors, fit_responses_in_parts
from .._tilt import SETTINGS, TiltEstimate, TiltRange
from ._averaging import small_rank
from ._cross_fitting import gather_evidence
from ._features import N_DIRECTIONS, PriorFeatures, ResponsePattern
from ._part import Shape, UserPart
from ._posterior import Posterior, RowMoments
from ._sampling import Sampling, Schedule
from ._sweep import Gibbs, OnePart

_BYTES_PER_CHAIN = 4096  # beside its users and items


@dataclass(frozen=True)
class Settings:
    """Those of `OrdinalFactors`, checked."""

    n_factors: int
    ignore: bool
    tilt: str
    schedule: Schedule
    max_megabytes: float
    callback: Callback | None
    seed: int
    verbose: bool
    n_threads: int

    @classmethod
    def of(cls, model: Any, n_threads: int) -> "Settings":
        selection = check_choice("selection", model.selection, ("auto", "pattern", "ignore"))
        n_sweeps, burn_in, max_samples = model.n_sweeps, model.burn_in, model.max_samples
        if n_sweeps is not None:
            n_sweeps, burn_in = check_sweeps(n_sweeps, burn_in, burn_in_share=0.2)
        elif burn_in is not None:
            burn_in = check_integer("burn_in", burn_in, minimum=0)
        if max_samples is not None:
            max_samples = check_integer("max_samples", max_samples)
        return cls(
            check_integer("n_factors", model.n_factors),
            selection == "ignore",
            check_choice("tilt", model.tilt, SETTINGS),
            Schedule(n_sweeps, burn_in, check_integer("n_chains", model.n_chains), max_samples),
            check_number("max_megabytes", model.max_megabytes, strict=True),
            model.callback,
            draw_seed(model.random_state),
            model.verbose,
            n_threads,
        )


# Makes a `UserPart` of (cells, the users' side features, the part's index, n_threads).
PartMaker = Callable[[Cells, np.ndarray, int, int], UserPart]


class Population(Protocol):
    """The users of a fit, wherever they are."""

    n_users: int
    n_items: int
    n_levels: int
    n_side_features: int
    local_size: tuple[int, int]  # the users and the cells that this process holds

    def each(self, function: Callable[[Cells, int], Any]) -> list[Any]:
        """`function(cells, n_threads)` for each part of them."""

    def parts(self, make: PartMaker) -> Any:
        """A `OnePart`, or something with its methods."""


class LocalPopulation:
    def __init__(self, cells: Cells, side_features: np.ndarray, n_threads: int) -> None:
        self.n_users, self.n_items, self.n_levels = cells.n_users, cells.n_items, cells.n_levels
        self.n_side_features = side_features.shape[1]
        self.local_size = cells.n_users, len(cells.codes)
        self._cells, self._side_features, self._n_threads = cells, side_features, n_threads

    def each(self, function: Callable[[Cells, int], Any]) -> list[Any]:
        return [function(self._cells, self._n_threads)]

    def parts(self, make: PartMaker) -> OnePart:
        return OnePart(make(self._cells, self._side_features, 0, self._n_threads), self._n_threads)


@dataclass(frozen=True)
class OrdinalFit:
    responses: ResponseFactors | None
    pattern: ResponsePattern | None
    posterior: Posterior
    users: RowMoments | None  # if they are in this process
    n_samples: int
    anchored: bool
    tilt: TiltRange
    trace: np.ndarray  # the log-likelihood, as chains x sweeps
    burn_in: int


def fit_factors(population: Population, item_side: np.ndarray, settings: Settings) -> OrdinalFit:
    shape = _shape(population, settings)
    responses, pattern, item_pattern = None, None, np.empty((shape.n_items, 0))
    if not settings.ignore:
        responses = fit_responses_in_parts(population.each, settings.seed)
        pattern = ResponsePattern.fit(responses.spectrum, population.each)
        item_pattern = pattern.of_items(responses.spectrum.item_counts[:-1], population.each)
    tilt = _unanchored_tilt(population, responses, settings)
    items = PriorFeatures.of(item_pattern, np.pad(item_side, [(0, 1), (0, 0)]))
    groups = PriorFeatures.of(item_pattern[:0], np.empty((0, population.n_side_features))).groups
    users = population.parts(partial(_make_part, pattern, shape))
    gibbs = Gibbs(users, groups, items, population.n_levels)

    sampling = Sampling(gibbs, shape, settings.schedule, settings.seed)
    run_steps(
        sampling.sweeps(),
        max_iter=settings.schedule.most_sweeps,
        label="OrdinalFactors",
        verbose=settings.verbose,
        callback=settings.callback,
    )
    sampling.finish()
    posterior, cut = sampling.average.posterior(has_random=gibbs.has_random)
    if gibbs.has_random:
        random = population.each(_random_cells)
        sizes = np.concatenate([np.diff(part.offsets) for part in random])
        levels = np.concatenate([part.codes for part in random]) - RANDOM
        owners = np.repeat(np.arange(np.count_nonzero(sizes)), sizes[sizes > 0])
        with serial_blas():
            tilt = tilt.anchored(sampling.predictions_of_random(), levels, owners)
    return OrdinalFit(
        responses,
        pattern,
        posterior,
        users.part.running.rows(*cut, has_noise=True) if isinstance(users, OnePart) else None,
        sampling.average.n_sweeps,
        gibbs.has_random,
        tilt,
        np.transpose(sampling.trace),
        len(sampling.trace) // 2 if sampling.burn_in is None else sampling.burn_in,
    )


def _unanchored_tilt(
    population: Population, responses: ResponseFactors | None, settings: Settings
) -> TiltRange:
    if responses is None or settings.tilt == "off":
        return TiltRange.given(TiltEstimate.none(population.n_levels))
    with serial_blas():
        evidence = gather_evidence(
            population.each, responses, settings.seed, settings.n_threads, settings.verbose
        )
        return TiltRange.of(*evidence, settings.tilt, settings.n_threads)


def _shape(population: Population, settings: Settings) -> Shape:
    n_users, n_items, n_chains = population.n_users, population.n_items, settings.schedule.n_chains
    n_factors = min(settings.n_factors, n_users, n_items)
    affordable = int(1e6 * settings.max_megabytes / (4 * (n_users + n_items))) - 3
    rank = min(small_rank(n_factors, n_users, n_items), max(n_factors, affordable))
    # Each chain's state and window, the running means, the features, and the threads' systems.
    n_local_users, n_cells = population.local_size
    n_rows = n_local_users + n_items
    check_memory(
        n_chains * (12 * (n_factors + 2) * n_rows + _BYTES_PER_CHAIN)
        + n_rows * (8 * rank + (0 if settings.ignore else 32 * N_DIRECTIONS))
        + (400 + 100 * settings.n_threads) * n_factors**2
        + 16 * n_cells,
        f"{n_chains:,} chain(s) of {n_factors:,} factors for {n_users:,} users and "
        f"{n_items:,} items",
        ("Lower `n_factors` or `n_chains`."),
    )
    return Shape(n_items + 1, n_factors, rank)


def _make_part(
    pattern: ResponsePattern | None,
    shape: Shape,
    cells: Cells,
    side: np.ndarray,
    index: int,
    n_threads: int,
) -> UserPart:
    if pattern is None:
        return UserPart(cells.as_chosen(), PriorFeatures.of(side[:, :0], side), shape, index)
    features = PriorFeatures.of(pattern.of_users(cells, True, n_threads), side)
    return UserPart(cells, features, shape, index)


def _random_cells(cells: Cells, n_threads: int) -> Cells:
    return cells.where(cells.codes >= RANDOM)
