"""Plots of the package's results. They need the `plot` extra, and return matplotlib axes."""

from ._classification import decision_regions, kernel_repair
from ._missingness import detection_curve, missing_patterns
from ._presence import permutation_importance, raster_map, regularization_path, response_curves
from ._ratings import item_averages, selection_effect, selection_sensitivity
from ._tables import imputed_values, tipping_point, traces

__all__ = [
    "decision_regions",
    "detection_curve",
    "imputed_values",
    "item_averages",
    "kernel_repair",
    "missing_patterns",
    "permutation_importance",
    "raster_map",
    "regularization_path",
    "response_curves",
    "selection_effect",
    "selection_sensitivity",
    "tipping_point",
    "traces",
]
