"""Learning from incomplete data when values are not missing by chance."""

from importlib.metadata import version as _version

from . import plots
from ._base.model_file import ModelFileError, load
from ._base.native import build_info
from ._base.warnings import (
    ConvergenceWarning,
    DataWarning,
    NotAtRandomWarning,
    SelectionWarning,
    UnknownIdWarning,
)
from .classify import (
    FactorDiscriminant,
    KernelLogisticRegression,
    MissingDataClassifier,
    missing_kernel,
)
from .io import read_ratings, read_table
from .missingness import (
    Diagnosis,
    LittlesTest,
    ampute,
    classify_mechanism,
    diagnose,
    littles_test,
    pattern_mixture_factorization,
    selection_factorization,
)
from .presence import Maxent, RasterStack, read_swd
from .ratings.analysis import item_averages, selection_effect, selection_sensitivity
from .ratings.comparison import compare
from .ratings.data import Ratings
from .ratings.dirichlet import DirichletProcessMixture
from .ratings.ensemble import RatingEnsemble
from .ratings.evaluation import evaluate
from .ratings.mixture import MultinomialMixture
from .ratings.ordinal import OrdinalFactors
from .ratings.partitioned import DaskRatings
from .ratings.protocols import cross_validate_users
from .ratings.rbm import ConditionalRBM
from .ratings.simulation import simulate_ratings
from .tables._factor_mixture import FactorMixture
from .tables._imputer import Imputer
from .tables._pooling import pool
from .tables.latent_class import LatentClass

__version__ = _version("notatrandom")

__all__ = [
    "ConditionalRBM",
    "ConvergenceWarning",
    "DaskRatings",
    "DataWarning",
    "Diagnosis",
    "DirichletProcessMixture",
    "FactorDiscriminant",
    "FactorMixture",
    "Imputer",
    "KernelLogisticRegression",
    "LatentClass",
    "LittlesTest",
    "Maxent",
    "MissingDataClassifier",
    "ModelFileError",
    "MultinomialMixture",
    "NotAtRandomWarning",
    "OrdinalFactors",
    "RasterStack",
    "RatingEnsemble",
    "Ratings",
    "SelectionWarning",
    "UnknownIdWarning",
    "ampute",
    "build_info",
    "classify_mechanism",
    "compare",
    "cross_validate_users",
    "diagnose",
    "evaluate",
    "item_averages",
    "littles_test",
    "load",
    "missing_kernel",
    "pattern_mixture_factorization",
    "plots",
    "pool",
    "read_ratings",
    "read_swd",
    "read_table",
    "selection_effect",
    "selection_factorization",
    "selection_sensitivity",
    "simulate_ratings",
]
