"""Maximum entropy from presence-only data with holes, from samples through to a map."""

from ._maxent import Maxent
from ._rasters import RasterStack
from ._swd import read_swd

__all__ = ["Maxent", "RasterStack", "read_swd"]
