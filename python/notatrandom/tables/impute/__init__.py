"""The imputer: an average of factor models for single fills, and chained equations for draws."""

from .estimator import Imputer
from .report import Imputations
from .tipping import tipping_point

__all__ = ["Imputations", "Imputer", "tipping_point"]
