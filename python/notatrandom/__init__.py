"""Learning from incomplete data when values are not missing by chance."""

from importlib.metadata import version as _version

from . import plots
from ._base.native import build_info
from ._base.warnings import (
    ConvergenceWarning,
    DataWarning,
    NotAtRandomWarning,
    SelectionWarning,
    UnknownIdWarning,
)
from ._saving import ModelFileError, load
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
from .presence import (
    Maxent,
    MultiSpeciesMaxent,
    RasterStack,
    SpatialBlocks,
    boyce_index,
    cross_validate_species,
    presence_thresholds,
    read_swd,
)
from .ratings import (
    ConditionalRBM,
    DaskRatings,
    DirichletProcessMixture,
    MultinomialMixture,
    OrdinalFactors,
    RatingEnsemble,
    Ratings,
    ResponseModel,
    compare,
    cross_validate_users,
    evaluate,
    evaluate_lists,
    item_averages,
    selection_effect,
    selection_sensitivity,
    simulate_ratings,
)
from .tables import (
    FactorMixture,
    HeckmanRegression,
    Imputer,
    LatentClass,
    PooledTest,
    pool,
    pooled_test,
    tipping_point,
)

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
    "HeckmanRegression",
    "Imputer",
    "KernelLogisticRegression",
    "LatentClass",
    "LittlesTest",
    "Maxent",
    "MissingDataClassifier",
    "ModelFileError",
    "MultiSpeciesMaxent",
    "MultinomialMixture",
    "NotAtRandomWarning",
    "OrdinalFactors",
    "PooledTest",
    "RasterStack",
    "RatingEnsemble",
    "Ratings",
    "ResponseModel",
    "SelectionWarning",
    "SpatialBlocks",
    "UnknownIdWarning",
    "ampute",
    "boyce_index",
    "build_info",
    "classify_mechanism",
    "compare",
    "cross_validate_species",
    "cross_validate_users",
    "diagnose",
    "evaluate",
    "evaluate_lists",
    "item_averages",
    "littles_test",
    "load",
    "missing_kernel",
    "pattern_mixture_factorization",
    "plots",
    "pool",
    "pooled_test",
    "presence_thresholds",
    "read_ratings",
    "read_swd",
    "read_table",
    "selection_effect",
    "selection_factorization",
    "selection_sensitivity",
    "simulate_ratings",
    "tipping_point",
]
