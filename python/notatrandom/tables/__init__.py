"""Models of incomplete tables, and imputation."""

from ._factor_mixture import FactorMixture
from ._heckman import HeckmanRegression
from ._latent_class import LatentClass
from ._pooling import PooledTest, pool, pooled_test
from .impute import Imputations, Imputer, tipping_point

__all__ = [
    "FactorMixture",
    "HeckmanRegression",
    "Imputations",
    "Imputer",
    "LatentClass",
    "PooledTest",
    "pool",
    "pooled_test",
    "tipping_point",
]
