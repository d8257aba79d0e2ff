"""Models of incomplete tables, and imputation."""

from ._factor_mixture import FactorMixture
from ._imputer import Imputer
from ._latent_class import LatentClass
from ._pooling import pool

__all__ = ["FactorMixture", "Imputer", "LatentClass", "pool"]
