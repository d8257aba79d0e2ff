"""MAP EM for the multinomial mixture, shared by the rating model and the latent class model.

Its parameters are "weights" (components), "profiles" (slots x components), and those of the
selection model. Use it with `em.em_steps`.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._base.cells import Cells
from .._base.checks import require_memory
from .._base.em import Parameters
from .._base.native import core
from .margins import Margins
from .selection import Selection


@dataclass(frozen=True)
class MixtureParameters:
    """What the core needs of a model. `response` is mu for each slot, or None to ignore it."""

    level_offsets: np.ndarray
    weights: np.ndarray
    profiles: np.ndarray
    response: np.ndarray | None

    def native(self) -> Any:
        return core().mixture.Model(self.level_offsets, self.weights, self.profiles, self.response)

    def predictor(self, n_threads: int) -> Any:
        """An object of the core with `posteriors(cells, complete, n_threads)` and `predict`."""
        return core().mixture.Predictor(self.native(), n_threads)


@dataclass(frozen=True)
class DirichletPrior:
    """Dirichlet priors, as imagined counts: zeros give maximum likelihood.

    Component k starts with `counts[slot] * lean[level, k]` in a slot, and `weight_count` users.
    """

    counts: np.ndarray
    lean: np.ndarray  # levels x components
    weight_count: float

    @classmethod
    def even(cls, level_offsets: np.ndarray, n_components: int, count: float) -> "DirichletPrior":
        lean = np.ones((np.diff(level_offsets).max(), n_components))
        return cls(np.full(level_offsets[-1], float(count)), lean, count)


@dataclass(frozen=True)
class MixtureStatistics:
    """The sums of one E-step. They add up across disjoint sets of users."""

    counts: np.ndarray  # responsibilities summed over each slot's cells
    sizes: np.ndarray  # and over all users
    log_likelihood: float
    log_prior: float  # of the profiles: the same for every set of users

    def __add__(self, other: "MixtureStatistics") -> "MixtureStatistics":
        return MixtureStatistics(
            self.counts + other.counts,
            self.sizes + other.sizes,
            self.log_likelihood + other.log_likelihood,
            self.log_prior,
        )


class Source(Protocol):
    """Wherever the cells are."""

    def statistics(
        self, mixture: MixtureParameters, prior: DirichletPrior
    ) -> MixtureStatistics: ...


class LocalCells:
    """Cells in this process. `margins` may be that of a larger set which they are part of."""

    def __init__(self, cells: Cells, margins: Margins, n_components: int, n_threads: int) -> None:
        n_rows = len(margins.chosen) + margins.n_items
        require_memory(
            8 * n_components * (8 * n_rows + cells.n_users) + 6 * len(cells.codes),
            f"A mixture of {n_components:,} components on {margins.n_items:,} items",
            "Lower n_components.",
        )
        self._n_threads = n_threads
        self._expectation = core().mixture.Expectation(
            cells.native(), margins.level_offsets, n_components, margins.withheld.any(), n_threads
        )

    def statistics(self, mixture: MixtureParameters, prior: DirichletPrior) -> MixtureStatistics:
        return MixtureStatistics(
            *self._expectation.run(mixture.native(), prior.counts, prior.lean, self._n_threads)
        )


@dataclass(frozen=True)
class MixtureEM:
    """One pass is an E-step on `source` and an M-step here."""

    source: Source
    margins: Margins
    selection: Selection
    prior: DirichletPrior
    n_threads: int

    def start(self, rng: np.random.Generator) -> Parameters:
        """Each item's histogram, leaning as in the prior and disturbed for each component."""
        offsets, n_components = self.margins.level_offsets, self.prior.lean.shape[1]
        profiles = self.prior.lean[
            np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
        ]
        profiles *= (self.margins.chosen + self.margins.random + self.prior.counts)[:, None]
        profiles *= rng.uniform(0.7, 1.3, profiles.shape)
        core().mixture.repair_profiles(profiles, offsets, profiles, self.n_threads)
        weights = np.full(n_components, 1 / n_components)
        return {"weights": weights, "profiles": profiles, **self.selection.start(self.margins)}

    def mixture(self, parameters: Parameters) -> MixtureParameters:
        return MixtureParameters(
            self.margins.level_offsets,
            parameters["weights"],
            parameters["profiles"],
            self.selection.response(parameters, self.margins.n_items),
        )

    def step(self, parameters: Parameters) -> tuple[float, Parameters]:
        mixture, margins = self.mixture(parameters), self.margins
        sums = self.source.statistics(mixture, self.prior)
        objective = (
            sums.log_likelihood
            + sums.log_prior
            + self.prior.weight_count * np.log(np.maximum(mixture.weights, 1e-300)).sum()
            + self.selection.log_density(parameters, margins)
        )
        profiles, withheld, unrated = core().mixture.update_profiles(
            mixture.native(),
            self.prior.counts,
            self.prior.lean,
            sums.counts,
            sums.sizes,
            self.n_threads,
        )
        weights = sums.sizes + self.prior.weight_count
        return objective, {
            "weights": weights / weights.sum(),
            "profiles": profiles,
            **self.selection.update(
                parameters, margins.chosen + withheld, margins.random + unrated, margins
            ),
        }

    def repair(self, proposal: Parameters, safe: Parameters) -> Parameters:
        core().mixture.repair_profiles(
            proposal["profiles"], self.margins.level_offsets, safe["profiles"], self.n_threads
        )
        weights = np.maximum(proposal["weights"], safe["weights"] / 10)
        return (
            proposal | {"weights": weights / weights.sum()} | self.selection.repair(proposal, safe)
        )
