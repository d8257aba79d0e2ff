"""The mixture's models of selection: mu, the probability that a value of an item gets rated."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from ..._base.native import core
from .margins import Margins
from .parameters import MixtureParameters


class Selection:
    """Selection ignored. The other models set their own fields of the parameters."""

    def start(self, parameters: MixtureParameters, margins: Margins) -> MixtureParameters:
        return parameters

    def log_density(self, parameters: MixtureParameters, margins: Margins) -> float:
        """The log prior, plus the known cells' log(mu) and log(1 - mu)."""
        return 0.0

    def maximise(
        self, parameters: MixtureParameters, chosen: np.ndarray, unchosen: np.ndarray
    ) -> MixtureParameters:
        """The update of mu, from the expected numbers of cells in each slot."""
        return parameters


@dataclass(frozen=True)
class ByValue(Selection):
    """CPT-v: one mu for each value, with a Beta(2, 2) prior. If `anchored` it is held: CPT-v+."""

    anchored: bool = False

    def start(self, parameters: MixtureParameters, margins: Margins) -> MixtureParameters:
        if self.anchored:
            return replace(parameters, response=margins.anchored_response())
        return replace(parameters, response=np.full(margins.n_levels, margins.response_rate()))

    def log_density(self, parameters: MixtureParameters, margins: Margins) -> float:
        mu = _present(parameters.response)
        chosen, random = (_by_level(x, len(mu)) + 1 for x in (margins.chosen, margins.random))
        return float(np.sum(chosen * np.log(mu) + random * np.log1p(-mu)))

    def maximise(
        self, parameters: MixtureParameters, chosen: np.ndarray, unchosen: np.ndarray
    ) -> MixtureParameters:
        """mu[v] = (chosen[v] + 1) / (chosen[v] + unchosen[v] + 2)."""
        if self.anchored:
            return parameters
        n_levels = len(_present(parameters.response))
        rated, unrated = (_by_level(counts, n_levels) + 1 for counts in (chosen, unchosen))
        return replace(parameters, response=rated / (rated + unrated))


@dataclass(frozen=True)
class ByValueAndItem(Selection):
    """Logit-vd: mu = sigmoid(sigma[v] + omega[d]). If `anchored`, EM holds sigma."""

    VALUE_PRECISION = 1 / 10**2
    ITEM_PRECISION = 1 / 2**2

    anchored: bool = False
    n_threads: int = 1

    def start(self, parameters: MixtureParameters, margins: Margins) -> MixtureParameters:
        """Popularity put down to the items, with no effect of value unless it is anchored."""
        odds = logit((margins.item_responses() + 0.5) / (margins.n_users + 1))
        sigma, omega = np.full(margins.n_levels, odds.mean()), odds - odds.mean()
        first = replace(parameters, value_effects=sigma, item_effects=omega)
        return self.anchor(first, margins) if self.anchored else first

    @staticmethod
    def anchor(parameters: MixtureParameters, margins: Margins) -> MixtureParameters:
        """With the sigma at which the unchosen cells have the random ratings' histogram.

        A chosen cell stands for exp(-sigma - omega) unchosen ones with its value. Only the sum of
        the two effects matters, so omega is centred, or re-anchoring would drift.
        """
        omega = _present(parameters.item_effects)
        unseen = margins.withheld + 1 / margins.n_items  # one more keeps every level positive
        chosen = margins.by_item(margins.chosen) + np.outer(unseen, margins.chosen_shares())
        n_unchosen = (1 - margins.response_rate()) * margins.n_users * margins.n_items
        stood_for = np.einsum("d,dv->v", np.exp(omega.mean() - omega), chosen)
        sigma = np.log(stood_for / (n_unchosen * margins.random_shares()))
        return replace(parameters, value_effects=sigma)

    @staticmethod
    def drift(first: MixtureParameters, second: MixtureParameters) -> float:
        """The largest change in sigma."""
        return np.abs(_present(first.value_effects) - _present(second.value_effects)).max()

    def log_density(self, parameters: MixtureParameters, margins: Margins) -> float:
        mu = _present(parameters.slot_response())
        return float(
            np.sum(margins.chosen * np.log(mu) + margins.random * np.log1p(-mu))
            - self.VALUE_PRECISION / 2 * np.sum(_present(parameters.value_effects) ** 2)
            - self.ITEM_PRECISION / 2 * np.sum(_present(parameters.item_effects) ** 2)
        )

    def maximise(
        self, parameters: MixtureParameters, chosen: np.ndarray, unchosen: np.ndarray
    ) -> MixtureParameters:
        """One Newton step of the logistic regression of chosen against unchosen cells."""
        sigma, omega = _present(parameters.value_effects), _present(parameters.item_effects)
        sigma, omega = core().mixture.update_logit(
            chosen=chosen.reshape(len(omega), -1),
            unchosen=unchosen.reshape(len(omega), -1),
            value_effects=sigma,
            item_effects=omega,
            value_precision=self.VALUE_PRECISION,
            item_precision=self.ITEM_PRECISION,
            hold_values=self.anchored,
            n_threads=self.n_threads,
        )
        return replace(parameters, value_effects=sigma, item_effects=omega)


def _present(field: np.ndarray | None) -> np.ndarray:
    assert field is not None, "the parameters were not started by this model of selection"
    return field


def _by_level(by_slot: np.ndarray, n_levels: int) -> np.ndarray:
    return np.einsum("dv->v", by_slot.reshape(-1, n_levels))  # much faster than sum on short rows
