"""Classification and regression with missing features."""

from ._discriminant import FactorDiscriminant
from ._kernel_logistic import KernelLogisticRegression
from ._kernels import missing_kernel
from ._missing_data import MissingDataClassifier, MissingDataRegressor

__all__ = [
    "FactorDiscriminant",
    "KernelLogisticRegression",
    "MissingDataClassifier",
    "MissingDataRegressor",
    "missing_kernel",
]
