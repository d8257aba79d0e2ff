"""Raster layers on one grid: reading them a window at a time, and writing maps on that grid."""

from .bands import undeclared_nodata
from .files import NO_DATA
from .stack import RasterStack, as_stack, preview, rasters_in
from .writing import check_targets, map_writer, staging

__all__ = [
    "NO_DATA",
    "RasterStack",
    "as_stack",
    "check_targets",
    "map_writer",
    "preview",
    "rasters_in",
    "staging",
    "undeclared_nodata",
]
