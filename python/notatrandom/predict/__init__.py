"""Classification with missing features."""

from ._classifier import MissingDataClassifier
from ._discriminant import FactorDiscriminant
from ._kernel_logistic import KernelLogisticRegression
from ._kernels import missing_kernel

__all__ = [
    "FactorDiscriminant",
    "KernelLogisticRegression",
    "MissingDataClassifier",
    "missing_kernel",
]
