"""Species distribution models from presence-only data with missing values, through to maps."""

from ._group import MultiSpeciesMaxent
from ._maxent import Maxent
from ._metrics import boyce_index, presence_thresholds
from ._occurrences import map_species
from ._raster import RasterStack
from ._swd import read_swd
from ._validation import SpatialBlocks, cross_validate_species

__all__ = [
    "Maxent",
    "MultiSpeciesMaxent",
    "RasterStack",
    "SpatialBlocks",
    "boyce_index",
    "cross_validate_species",
    "map_species",
    "presence_thresholds",
    "read_swd",
]
