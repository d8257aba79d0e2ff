"""The sufficient statistics of the mixture, and the pass over the cells that sums them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._base.cells import Cells
from ..._base.native import core
from .margins import Margins
from .memory import require_room_for_em
from .parameters import DirichletPrior, MixtureParameters


@dataclass(frozen=True)
class MixtureStatistics:
    """The sums of one E-step. They add up across disjoint sets of users."""

    counts: np.ndarray  # responsibilities summed over each slot's cells
    sizes: np.ndarray  # and over all users
    log_likelihood: float
    log_prior: float  # of the profiles: the same for every set of users

    def __add__(self, other: "MixtureStatistics") -> "MixtureStatistics":
        return MixtureStatistics(
            counts=self.counts + other.counts,
            sizes=self.sizes + other.sizes,
            log_likelihood=self.log_likelihood + other.log_likelihood,
            log_prior=self.log_prior,
        )


class CellSource(Protocol):
    """Wherever the cells are."""

    def statistics(
        self, parameters: MixtureParameters, prior: DirichletPrior
    ) -> MixtureStatistics: ...


class LocalCells:
    """Cells in this process. `margins` may be those of a larger set which they are part of."""

    def __init__(self, cells: Cells, margins: Margins, n_components: int, n_threads: int) -> None:
        require_room_for_em(cells, len(margins.chosen), n_components)
        self._level_offsets, self._n_threads = margins.level_offsets, n_threads
        self._expectation = core().mixture.Expectation(
            cells=cells.native(),
            level_offsets=margins.level_offsets,
            n_components=n_components,
            with_withheld=bool(margins.withheld.any()),
            n_threads=n_threads,
        )

    def statistics(self, parameters: MixtureParameters, prior: DirichletPrior) -> MixtureStatistics:
        model = parameters.native(self._level_offsets)
        return MixtureStatistics(**self._expectation.run(model, prior.native(), self._n_threads))
