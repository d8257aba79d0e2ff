"""The finite mixture of multinomials with value-dependent selection (Marlin 2008).

    z[n]   ~ Categorical(theta)              the component of user n
    x[n,d] ~ Categorical(beta[:, d, z[n]])   their value for item d, rated or not
    r[n,d] ~ Bernoulli(mu[x[n,d], d])        whether they chose to rate it

A slot is one level v of one item d, and arrays over (v, d) have a row for each slot.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..._base.native import core
from .margins import Margins, level_leans

if TYPE_CHECKING:
    from ..._core import mixture

_EDGE = 1e-12  # keeps log(mu) and log(1 - mu) finite


@dataclass(frozen=True, eq=False)
class MixtureParameters:
    """theta and beta, and those of mu that the model of selection has."""

    weights: np.ndarray  # theta, by component
    profiles: np.ndarray  # beta, slots x components
    response: np.ndarray | None = None  # CPT-v: mu, by level
    value_effects: np.ndarray | None = None  # Logit-vd: sigma, by level
    item_effects: np.ndarray | None = None  # Logit-vd: omega, by item

    def slot_response(self) -> np.ndarray | None:
        """mu for each slot, or None if selection is ignored."""
        if self.response is not None:
            return np.tile(self.response, len(self.profiles) // len(self.response))
        if self.value_effects is None or self.item_effects is None:
            return None
        odds = np.add.outer(self.item_effects, self.value_effects)
        return np.clip(expit(odds), _EDGE, 1 - _EDGE).ravel()

    def native(self, level_offsets: np.ndarray) -> "mixture.Model":
        return core().mixture.Model(
            level_offsets=level_offsets,
            weights=self.weights,
            profiles=self.profiles,
            response=self.slot_response(),
        )

    def predictor(self, level_offsets: np.ndarray) -> "mixture.Predictor":
        return core().mixture.Predictor(self.native(level_offsets), n_threads=1)


@dataclass(frozen=True)
class DirichletPrior:
    """Dirichlet priors, as pseudo-counts: zeros give maximum likelihood.

    Component k starts with `counts[slot] * lean[level, k]` in a slot, and `weight_count` users.
    """

    counts: np.ndarray
    lean: np.ndarray  # levels x components
    weight_count: float

    @classmethod
    def even(cls, level_offsets: np.ndarray, n_components: int, count: float) -> "DirichletPrior":
        lean = np.ones((np.diff(level_offsets).max(), n_components))
        return cls(np.full(level_offsets[-1], float(count)), lean, count)

    @classmethod
    def leaning(
        cls, margins: Margins, n_components: int, count: float, *, corrected: bool
    ) -> "DirichletPrior":
        """Where a group has few ratings of an item, it rates it as everyone does, but for a lean.

        The groups lean from harsh to generous, which is the first way in which raters differ.
        """
        shares = margins.item_shares(corrected=corrected)
        counts = count * shares.shape[1] * shares.ravel()
        return cls(counts, level_leans(shares, n_components), weight_count=1.0)

    def native(self) -> "mixture.Prior":
        return core().mixture.Prior(counts=self.counts, lean=self.lean)
