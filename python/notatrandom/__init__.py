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
from .io import read_table
from .ratings.data import Ratings
from .tables._factor_mixture import FactorMixture

__version__ = _version("notatrandom")

__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "FactorMixture",
    "ModelFileError",
    "NotAtRandomWarning",
    "Ratings",
    "SelectionWarning",
    "UnknownIdWarning",
    "build_info",
    "load",
    "plots",
    "read_table",
]
