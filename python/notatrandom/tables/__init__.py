"""Models of incomplete tables, and imputation."""

from ._factor_mixture import FactorMixture
from ._heckman import HeckmanRegression
from ._imputer import Imputer
from ._latent_class import LatentClass
from ._pooling import PooledTest, pool, pooled_test
from ._tipping import tipping_point

__all__ = [
    "FactorMixture",
    "HeckmanRegression",
    "Imputer",
    "LatentClass",
    "PooledTest",
    "pool",
    "pooled_test",
    "tipping_point",
]
