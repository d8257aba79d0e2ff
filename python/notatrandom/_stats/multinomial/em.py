"""MAP EM for the mixture that `parameters` describes. Use it with `_base.em.em_steps`.

Given component k, a cell of item d has the likelihood

    L[n,d,k] = mu[v,d] beta[v,d,k]                        if it was chosen, with value v
               (1 - mu[v,d]) beta[v,d,k]                  if it is a random rating of value v
               m[d,k] = sum_v (1 - mu[v,d]) beta[v,d,k]   if it is unrated
               1 - m[d,k]                                 if it was chosen, and is withheld

If selection is ignored, L is beta for a known value and 1 for any other cell.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.native import core
from .margins import Margins
from .parameters import DirichletPrior, MixtureParameters
from .selection import Selection
from .statistics import CellSource, MixtureStatistics


@dataclass(frozen=True)
class MixtureEM:
    source: CellSource
    margins: Margins
    selection: Selection
    prior: DirichletPrior
    n_threads: int

    def start(self, rng: np.random.Generator) -> MixtureParameters:
        """Each item's histogram, leaning as in the prior and disturbed for each component."""
        offsets, n_components = self.margins.level_offsets, self.prior.lean.shape[1]
        levels = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
        profiles = self.prior.lean[levels]
        profiles *= (self.margins.chosen + self.margins.random + self.prior.counts)[:, None]
        profiles *= rng.uniform(0.7, 1.3, profiles.shape)
        core().mixture.repair_profiles(profiles, offsets, safe=profiles, n_threads=self.n_threads)
        weights = np.full(n_components, 1 / n_components)
        return self.selection.start(MixtureParameters(weights, profiles), self.margins)

    def e_step(self, parameters: MixtureParameters) -> tuple[float, MixtureStatistics]:
        """The log posterior, and the sums of the responsibilities q.

            q[n,k]        = theta[k] prod_d L[n,d,k] / (its sum over k)
            sizes[k]      = sum_n q[n,k]
            counts[v,d,k] = sum of q[n,k] over the users known to give item d the value v

        Every user starts from prod_d m[d,k], and each stored cell multiplies that by L / m. So a
        pass costs O(cells K + slots K), however many cells are unrated.
        """
        statistics = self.source.statistics(parameters, self.prior)
        log_posterior = (
            statistics.log_likelihood
            + statistics.log_prior
            + self.prior.weight_count * np.log(np.maximum(parameters.weights, 1e-300)).sum()
            + self.selection.log_density(parameters, self.margins)
        )
        return log_posterior, statistics

    def m_step(
        self, parameters: MixtureParameters, statistics: MixtureStatistics
    ) -> MixtureParameters:
        """The mode of the expected log posterior.

            unrated[v,d,k]  = (sum of q[n,k] where d is unrated)  (1 - mu) beta / m[d,k]
            withheld[v,d,k] = (sum of q[n,k] where d is withheld) mu beta / (1 - m[d,k])
            beta[v,d,k]     ~ prior[v,d,k] + counts[v,d,k] + unrated[v,d,k] + withheld[v,d,k]
            theta[k]        ~ weight_count + sizes[k]

        mu is then fitted to the expected numbers of chosen and of unchosen cells in each slot.
        """
        profiles, withheld, unrated = core().mixture.update_profiles(
            model=parameters.native(self.margins.level_offsets),
            prior=self.prior.native(),
            counts=statistics.counts,
            sizes=statistics.sizes,
            n_threads=self.n_threads,
        )
        weights = statistics.sizes + self.prior.weight_count
        return self.selection.maximise(
            replace(parameters, weights=weights / weights.sum(), profiles=profiles),
            chosen=self.margins.chosen + withheld,
            unchosen=self.margins.random + unrated,
        )

    def repair(self, proposal: MixtureParameters, safe: MixtureParameters) -> MixtureParameters:
        """No probability falls below a tenth of its safe value."""
        core().mixture.repair_profiles(
            proposal.profiles, self.margins.level_offsets, safe.profiles, self.n_threads
        )
        weights = np.maximum(proposal.weights, safe.weights / 10)
        response = proposal.response
        if response is not None and safe.response is not None:
            response = np.clip(response, safe.response / 10, 1 - (1 - safe.response) / 10)
        return replace(proposal, weights=weights / weights.sum(), response=response)
