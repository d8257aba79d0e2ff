"""Rating data, the rating models, and their evaluation."""

from ._analysis import item_averages, selection_effect, selection_sensitivity
from ._comparison import compare
from ._data import Ratings
from ._dirichlet import DirichletProcessMixture
from ._ensemble import RatingEnsemble
from ._evaluation import evaluate
from ._mixture import MultinomialMixture
from ._ordinal import OrdinalFactors
from ._partitioned import DaskRatings
from ._protocols import cross_validate_users
from ._rbm import ConditionalRBM
from ._simulation import simulate_ratings

__all__ = [
    "ConditionalRBM",
    "DaskRatings",
    "DirichletProcessMixture",
    "MultinomialMixture",
    "OrdinalFactors",
    "RatingEnsemble",
    "Ratings",
    "compare",
    "cross_validate_users",
    "evaluate",
    "item_averages",
    "selection_effect",
    "selection_sensitivity",
    "simulate_ratings",
]
