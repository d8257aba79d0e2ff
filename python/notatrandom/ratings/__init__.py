"""Rating data, the rating models, and their evaluation."""

from ._dask._ratings import DaskRatings
from ._data import Ratings
from ._dirichlet import DirichletProcessMixture
from ._ensemble import RatingEnsemble
from ._evaluation._averages import item_averages, selection_sensitivity
from ._evaluation._comparison import compare
from ._evaluation._error_estimates import estimate_error
from ._evaluation._lists import evaluate_lists
from ._evaluation._metrics import evaluate
from ._evaluation._protocols import cross_validate_users
from ._evaluation._selection_effect import selection_effect
from ._mixture import MultinomialMixture
from ._ordinal import OrdinalFactors
from ._rbm import ConditionalRBM
from ._response_model import ResponseModel
from ._simulation import simulate_ratings

__all__ = [
    "ConditionalRBM",
    "DaskRatings",
    "DirichletProcessMixture",
    "MultinomialMixture",
    "OrdinalFactors",
    "RatingEnsemble",
    "Ratings",
    "ResponseModel",
    "compare",
    "cross_validate_users",
    "estimate_error",
    "evaluate",
    "evaluate_lists",
    "item_averages",
    "selection_effect",
    "selection_sensitivity",
    "simulate_ratings",
]
