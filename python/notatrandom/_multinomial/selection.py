"""The mixture's models of selection: mu, the chance that a value of an item gets rated."""

import numpy as np
from scipy.special import expit, logit

from .._base.em import Parameters
from .._base.native import core
from .margins import Margins

_EDGE = 1e-12  # keeps log(mu) and log(1 - mu) finite


class Selection:
    """Selection ignored. The other models keep their parameters beside the mixture's."""

    def start(self, margins: Margins) -> Parameters:
        return {}

    def response(self, parameters: Parameters, n_items: int) -> np.ndarray | None:
        """mu for each slot."""
        return None

    def log_density(self, parameters: Parameters, margins: Margins) -> float:
        """The log prior, plus the known cells' log(mu) and log(1 - mu)."""
        return 0.0

    def update(
        self, parameters: Parameters, chosen: np.ndarray, unchosen: np.ndarray, margins: Margins
    ) -> Parameters:
        """The M-step, from the expected numbers of cells in each slot."""
        return {}

    def repair(self, proposal: Parameters, safe: Parameters) -> Parameters:
        """Valid values for those extrapolated parameters that have bounds."""
        return {}


class ByValue(Selection):
    """CPT-v: one mu for each value, with a Beta(2, 2) prior. If `anchored` it is held: CPT-v+."""

    def __init__(self, *, anchored: bool = False) -> None:
        self.anchored = anchored

    def start(self, margins: Margins) -> Parameters:
        if self.anchored:
            return {"response": margins.anchored_response()}
        return {"response": np.full(margins.level_offsets[1], margins.response_rate())}

    def response(self, parameters: Parameters, n_items: int) -> np.ndarray:
        return np.tile(parameters["response"], n_items)

    def log_density(self, parameters: Parameters, margins: Margins) -> float:
        mu = parameters["response"]
        chosen, random = (
            _by_level(margins, counts) + 1 for counts in (margins.chosen, margins.random)
        )
        return float(np.sum(chosen * np.log(mu) + random * np.log1p(-mu)))

    def update(
        self, parameters: Parameters, chosen: np.ndarray, unchosen: np.ndarray, margins: Margins
    ) -> Parameters:
        if self.anchored:
            return {"response": parameters["response"]}
        rated, unrated = (_by_level(margins, counts) + 1 for counts in (chosen, unchosen))
        return {"response": rated / (rated + unrated)}

    def repair(self, proposal: Parameters, safe: Parameters) -> Parameters:
        mu = safe["response"]
        return {"response": np.clip(proposal["response"], mu / 10, 1 - (1 - mu) / 10)}


class ByValueAndItem(Selection):
    """Logit-vd: mu = sigmoid(sigma[v] + omega[d]). If `anchored`, EM holds sigma."""

    VALUE_PRECISION = 1 / 10**2
    ITEM_PRECISION = 1 / 2**2

    def __init__(self, *, anchored: bool = False, n_threads: int = 1) -> None:
        self.anchored = anchored
        self.n_threads = n_threads

    def start(self, margins: Margins) -> Parameters:
        """Popularity put down to the items, with no effect of value unless it is anchored."""
        odds = logit((margins.item_responses() + 0.5) / (margins.n_users + 1))
        omega = odds - odds.mean()
        sigma = np.full(margins.level_offsets[1], odds.mean())
        return {
            "value_effects": self.anchor(omega, margins) if self.anchored else sigma,
            "item_effects": omega,
        }

    @staticmethod
    def anchor(omega: np.ndarray, margins: Margins) -> np.ndarray:
        """The sigma at which the unchosen cells have the random ratings' histogram.

        A chosen cell stands for exp(-sigma - omega) unchosen ones with its value. Only the sum of
        the two effects matters, so omega is centred, or re-anchoring would drift.
        """
        unseen = (
            margins.withheld + 1 / margins.n_items
        )  # one more rating keeps every level positive
        chosen = margins.by_item(margins.chosen) + np.outer(unseen, margins.chosen_shares())
        n_unchosen = (1 - margins.response_rate()) * margins.n_users * margins.n_items
        stood_for = np.einsum("d,dv->v", np.exp(omega.mean() - omega), chosen)
        return np.log(stood_for / (n_unchosen * margins.random_shares()))

    def response(self, parameters: Parameters, n_items: int) -> np.ndarray:
        odds = np.add.outer(parameters["item_effects"], parameters["value_effects"])
        return np.clip(expit(odds), _EDGE, 1 - _EDGE).ravel()

    def log_density(self, parameters: Parameters, margins: Margins) -> float:
        mu = self.response(parameters, margins.n_items)
        return float(
            np.sum(margins.chosen * np.log(mu) + margins.random * np.log1p(-mu))
            - self.VALUE_PRECISION / 2 * np.sum(parameters["value_effects"] ** 2)
            - self.ITEM_PRECISION / 2 * np.sum(parameters["item_effects"] ** 2)
        )

    def update(
        self, parameters: Parameters, chosen: np.ndarray, unchosen: np.ndarray, margins: Margins
    ) -> Parameters:
        sigma, omega = core().mixture.update_logit(
            margins.by_item(chosen),
            margins.by_item(unchosen),
            parameters["value_effects"],
            parameters["item_effects"],
            self.VALUE_PRECISION,
            self.ITEM_PRECISION,
            self.anchored,
            self.n_threads,
        )
        return {"value_effects": sigma, "item_effects": omega}


def _by_level(margins: Margins, by_slot: np.ndarray) -> np.ndarray:
    return np.einsum("dv->v", margins.by_item(by_slot))  # much faster than sum on short rows
