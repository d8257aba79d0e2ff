"""EM for a mixture of factor analysers on standardised rows, in pieces that can run apart.

`Chunk.statistics` sees only its own rows, `FactorStatistics` add up, and `FactorPrior.maximise`
needs only their sum.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._base.em import em_steps
from ..._base.native import core
from .parameters import FactorParameters, row_keys

if TYPE_CHECKING:
    from ..._core import factors

# Below this share of a column's variance, rounding would swamp the density.
LOWEST_NOISE = 1e-10


@dataclass(frozen=True)
class FactorStatistics:
    """What an E-step sums over rows. cpp/factors/mixture.hpp gives the layout of `moments`."""

    log_likelihood: float
    moments: np.ndarray
    curve_sums: np.ndarray  # empty with no detection curve

    def __add__(self, other: "FactorStatistics") -> "FactorStatistics":
        return FactorStatistics(
            self.log_likelihood + other.log_likelihood,
            self.moments + other.moments,
            self.curve_sums + other.curve_sums,
        )


@dataclass(frozen=True)
class Chunk:
    """Rows for the E-step, which is fastest in `pattern_order`. `weights` may be None."""

    rows: np.ndarray
    weights: np.ndarray | None = None

    def statistics(self, mixture: FactorParameters, n_threads: int) -> FactorStatistics:
        weights = np.empty(0) if self.weights is None else self.weights
        model = mixture.native()
        parts = (
            core().factors.expect(model, self.rows[run], weights[run], n_threads)
            for run in mixture.runs(len(self.rows))
        )
        return reduce(add, (FactorStatistics(*part) for part in parts))


def pattern_order(rows: np.ndarray) -> np.ndarray:
    """An order that brings together the rows with the same pattern."""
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
    """Each component sees `count` pseudo-rows, with the noise variances `spreads`, or else 1."""

    count: float
    noise_floors: np.ndarray  # (D,)
    isotropic: bool = False
    spreads: Sequence[float] | None = None

    def log_density(self, mixture: FactorParameters) -> float:
        return core().factors.log_prior(mixture.native(), self._native())

    def maximise(self, total: FactorStatistics, n_factors: int, n_threads: int) -> FactorParameters:
        update = core().factors.maximise(
            moments=total.moments,
            n_columns=len(self.noise_floors),
            n_factors=n_factors,
            prior=self._native(),
            n_threads=n_threads,
        )
        return FactorParameters(**update)

    def _native(self) -> "factors.Prior":
        return core().factors.Prior(
            count=self.count,
            spreads=self._spreads,
            noise_floors=self.noise_floors,
            isotropic=self.isotropic,
        )

    @cached_property
    def _spreads(self) -> np.ndarray:
        return np.array(self.spreads or np.ones(len(self.noise_floors)))


@dataclass
class FactorEM:
    """The EM problem. `statistics(mixture, n_threads)` gives the sum over all rows."""

    statistics: Callable[[FactorParameters, int], FactorStatistics]
    prior: FactorPrior
    n_threads: int

    def steps(
        self, start: FactorParameters, *, accelerate: bool
    ) -> Iterator[tuple[float, FactorParameters]]:
        return em_steps(self, start, accelerate=accelerate)

    def e_step(self, parameters: FactorParameters) -> tuple[float, FactorStatistics]:
        """The log posterior, and the moments of the factors t and the known cells x.

        With L and Psi the loadings and the noise of a row's known columns, in each component

            Cov[t] = (I + L' Psi^-1 L)^-1,    E[t] = Cov[t] L' Psi^-1 (x - mean).

        For u = (t, 1), each column sums E[u u'], x E[u] and x^2 over the rows that have it,
        weighted by their responsibilities.
        """
        total = self.statistics(parameters, self.n_threads)
        return total.log_likelihood + self.prior.log_density(parameters), total

    def m_step(
        self, parameters: FactorParameters, statistics: FactorStatistics
    ) -> FactorParameters:
        """A ridge regression of each column on u, with ridge = count * spread.

        (loadings, mean) = (sum E[u u'] + ridge I)^-1 sum x E[u]
        noise            = (sum x^2 + ridge - (loadings, mean) . sum x E[u]) / (rows + count)

        The factors' own mean and covariance are then fitted and folded into the loadings, which
        is the parameter expansion of Liu, Rubin and Wu (1998).
        """
        return self.prior.maximise(statistics, parameters.loadings.shape[2], self.n_threads)

    def repair(self, proposal: FactorParameters, safe: FactorParameters) -> FactorParameters:
        lowest = np.log(self.prior.noise_floors)
        return replace(
            proposal,
            log_weights=proposal.log_weights - np.logaddexp.reduce(proposal.log_weights),
            log_noise=np.clip(proposal.log_noise, lowest, safe.log_noise + 10),
        )
