"""EM for a mixture of factor analysers on standardised rows, in pieces that can run apart.

`Chunk.statistics` sees only its own rows, `FactorStatistics` add up, and `FactorPrior.maximise`
needs only their sum.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
import pandas as pd

from .._base.checks import require_memory
from .._base.em import Parameters, em_steps
from .._base.native import core
from .parameters import FactorParameters, row_keys

# Below this share of a column's variance, rounding would swamp the density.
LOWEST_NOISE = 1e-10


@dataclass(frozen=True)
class FactorStatistics:
    """What an E-step sums over rows. cpp/factors/mixture.hpp gives the layout of `moments`."""

    log_likelihood: float
    moments: np.ndarray

    def __add__(self, other: "FactorStatistics") -> "FactorStatistics":
        return FactorStatistics(
            self.log_likelihood + other.log_likelihood, self.moments + other.moments
        )


@dataclass(frozen=True)
class Chunk:
    """Rows for the E-step, which is fastest in `pattern_order`. `weights` may be None."""

    rows: np.ndarray
    weights: np.ndarray | None = None

    def statistics(self, mixture: FactorParameters, n_threads: int) -> FactorStatistics:
        weights = np.empty(0) if self.weights is None else self.weights
        expect = partial(core().factors.expect, mixture.arrays)
        runs = mixture.runs(len(self.rows))
        return reduce(
            add, (FactorStatistics(*expect(self.rows[r], weights[r], n_threads)) for r in runs)
        )


def pattern_order(rows: np.ndarray) -> np.ndarray:
    """An order that brings together the rows with the same gaps."""
    patterns = np.packbits(np.isnan(rows), axis=1)
    return np.lexsort(patterns.T[::-1]) if patterns.size else np.arange(len(rows))


class StandardisedRows:
    """Rows, standardised and sorted for the E-step."""

    def __init__(self, rows: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> None:
        order = pattern_order(rows)
        self._rows = rows[order]
        self._rows -= centres
        self._rows /= scales
        self._keys = row_keys(rows)[order]

    def statistics(self, mixture: FactorParameters, n_threads: int) -> FactorStatistics:
        return Chunk(self._rows).statistics(mixture, n_threads)

    def sample(self, size: int, salt: int) -> tuple[np.ndarray, np.ndarray]:
        """The lots and rows of a draw that depends on neither their order nor their partition."""
        lots = (self._keys ^ np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
        return lowest_lots(lots, self._rows, size)


def lowest_lots(lots: np.ndarray, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` rows. Repeats share a lot, and count once lest they fill the draw."""
    first = np.flatnonzero(~pd.Series(lots).duplicated())
    if len(first) > size:
        first = first[np.argpartition(lots[first], size)[:size]]
    return lots[first], rows[first]


@dataclass(frozen=True)
class FactorPrior:
    """Each component sees `count` made-up rows, with noise `spreads` in each column, or else 1."""

    count: float
    noise_floors: np.ndarray  # (D,)
    isotropic: bool = False
    spreads: Sequence[float] | None = None

    def log_density(self, mixture: FactorParameters) -> float:
        return core().factors.log_prior(mixture.arrays, self._arrays)

    def maximise(self, total: FactorStatistics, n_factors: int, n_threads: int) -> FactorParameters:
        shape = len(self.noise_floors), n_factors
        return FactorParameters(
            *core().factors.maximise(total.moments, *shape, self._arrays, n_threads)
        )

    @cached_property
    def _arrays(self) -> tuple[float, np.ndarray, np.ndarray, bool]:
        spreads = np.array(self.spreads or np.ones(len(self.noise_floors)))
        return self.count, spreads, self.noise_floors, self.isotropic


@dataclass
class FactorEM:
    """The EM problem. `statistics(mixture, n_threads)` gives the sum over all rows."""

    statistics: Callable[[FactorParameters, int], FactorStatistics]
    prior: FactorPrior
    n_threads: int

    def steps(
        self, start: FactorParameters, *, accelerate: bool
    ) -> Iterator[tuple[float, FactorParameters]]:
        for objective, parameters in em_steps(self, vars(start), accelerate=accelerate):
            yield objective, FactorParameters(**parameters)

    def step(self, parameters: Parameters) -> tuple[float, Parameters]:
        mixture = FactorParameters(**parameters)
        total = self.statistics(mixture, self.n_threads)
        update = self.prior.maximise(total, mixture.loadings.shape[2], self.n_threads)
        return total.log_likelihood + self.prior.log_density(mixture), vars(update)

    def repair(self, proposal: Parameters, safe: Parameters) -> Parameters:
        proposal["log_weights"] -= np.logaddexp.reduce(proposal["log_weights"])
        lowest = np.log(self.prior.noise_floors)
        proposal["log_noise"] = np.clip(proposal["log_noise"], lowest, safe["log_noise"] + 10)
        return proposal


def require_room(n_components: int, n_columns: int, n_factors: int) -> None:
    """Refuse a size whose statistics, of which a pass holds about five copies, cannot fit."""
    require_memory(
        5 * 8 * n_components * (n_columns + 32) * math.comb(n_factors + 3, 2),
        f"A model with {n_components:,} component(s) of {n_factors:,} factors",
        "Lower n_components or n_factors.",
    )
