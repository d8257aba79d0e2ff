"""The models that `compare` tries."""

import math
from typing import NamedTuple

from .._dirichlet import DirichletProcessMixture
from .._ensemble import RatingEnsemble
from .._mixture import MultinomialMixture
from .._model import RatingModel
from .._ordinal import OrdinalFactors
from .._rbm import ConditionalRBM

# The DP's CPT-v sampler redraws every cluster's whole table each sweep: minutes, beyond this size.
_WIDE_CATALOGUE = 20_000


class Contender(NamedTuple):
    """If `anchored`, the model needs random ratings. The others are fitted without them."""

    name: str
    model: RatingModel
    anchored: bool
    most_slots: float = math.inf


def contenders(has_anchor: bool, n_slots: int) -> list[Contender]:
    """Those that suit the data. `n_slots` is the number of items times that of levels."""
    field = [
        Contender("mixture, selection ignored", MultinomialMixture(selection="ignore"), False),
        Contender("mixture, CPT-v", MultinomialMixture(selection="cpt-v"), False),
        Contender("mixture, Logit-vd", MultinomialMixture(selection="logit-vd"), False),
        Contender("mixture, CPT-v+", MultinomialMixture(selection="cpt-v"), True),
        Contender("mixture, anchored Logit-vd", MultinomialMixture(selection="logit-vd"), True),
        Contender(
            "DP mixture, selection ignored", DirichletProcessMixture(selection="ignore"), False
        ),
        Contender(
            "DP mixture, CPT-v", DirichletProcessMixture(selection="cpt-v"), False, _WIDE_CATALOGUE
        ),
        Contender(
            "DP mixture, CPT-v+", DirichletProcessMixture(selection="cpt-v"), True, _WIDE_CATALOGUE
        ),
        Contender("RBM, selection ignored", ConditionalRBM(selection="ignore"), False),
        Contender("RBM, E-v", ConditionalRBM(selection="e-v"), True),
        Contender("ordinal factors", OrdinalFactors(), False),
        Contender("ordinal factors, tilted", OrdinalFactors(), True),
        Contender("ensemble", RatingEnsemble(), has_anchor),
    ]
    return [
        entry
        for entry in field
        if (has_anchor or not entry.anchored) and n_slots <= entry.most_slots
    ]
