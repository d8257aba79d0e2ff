"""Maximum entropy from presence-only data with holes, from records through to maps."""

from ._blocks import SpatialBlocks
from ._group import MultiSpeciesMaxent
from ._judging import boyce_index, presence_thresholds
from ._maxent import Maxent
from ._rasters import RasterStack
from ._swd import read_swd
from ._validation import cross_validate_species

__all__ = [
    "Maxent",
    "MultiSpeciesMaxent",
    "RasterStack",
    "SpatialBlocks",
    "boyce_index",
    "cross_validate_species",
    "presence_thresholds",
    "read_swd",
]
