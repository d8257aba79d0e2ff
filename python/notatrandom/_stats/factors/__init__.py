"""The mathematics of mixtures of factor analysers, for tables and classifiers."""

from .curve import CurveEM, CurveParameters
from .em import (
    LOWEST_NOISE,
    Chunk,
    FactorEM,
    FactorPrior,
    FactorStatistics,
    StandardisedRows,
    lowest_lots,
    pattern_order,
)
from .parameters import FactorParameters, row_keys
from .start import sample_size, start_from

__all__ = [
    "LOWEST_NOISE",
    "Chunk",
    "CurveEM",
    "CurveParameters",
    "FactorEM",
    "FactorParameters",
    "FactorPrior",
    "FactorStatistics",
    "StandardisedRows",
    "lowest_lots",
    "pattern_order",
    "row_keys",
    "sample_size",
    "start_from",
]
