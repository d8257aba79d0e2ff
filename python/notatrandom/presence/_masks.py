"""Arrays, shapes and points as functions from a window of a grid to its cells."""

from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.errors import InputError
from ._grid import RasterGrid, Read, Window
from ._points import as_points, warn_of_strays


def cells_of_array(grid: RasterGrid, array: Any, setting: str) -> Read:
    """A missing cell counts as 0."""
    cells = np.asanyarray(array)
    if cells.shape != grid.shape or cells.dtype.kind not in "biuf" or np.isinf(cells).any():
        raise InputError(
            f"`{setting}` must be a raster file, or an array of finite numbers of the "
            f"shape {grid.shape}, not a {type(array).__name__} of the shape {cells.shape}."
        )
    return lambda w: np.nan_to_num(np.ma.filled(cells[slice(*w[0]), slice(*w[1])], 0).astype(float))


def cells_of_shapes(grid: RasterGrid, shapes: Any) -> Read:
    """The cells whose centres are in a GeoJSON geometry, feature or collection of features."""
    features = import_extra("rasterio.features", "geo")
    if grid.crs and getattr(shapes, "crs", None) and hasattr(shapes, "to_crs"):
        shapes = shapes.to_crs(grid.crs.to_wkt())
    whole = getattr(shapes, "__geo_interface__", shapes)
    geometries = [part.get("geometry", part) for part in whole.get("features", [whole])]
    if not geometries or not all(map(features.is_valid_geom, geometries)):
        raise InputError("`mask` is not a GeoJSON geometry, feature or collection.")

    def read(window: Window) -> np.ndarray:
        (top, bottom), (left, right) = window
        t = grid.transform
        x, y = grid.centres(np.array(top - 0.5), np.array(left - 0.5))
        transform = type(t)(t.a, t.b, x, t.d, t.e, y)
        return features.geometry_mask(
            geometries, (bottom - top, right - left), transform, invert=True
        )

    return read


def cells_of_group(grid: RasterGrid, records: Any, crs: Any) -> Read:
    """The cells that hold any of the records."""
    if not isinstance(records, tuple | list) or len(records) != 2:
        raise InputError("`target_group` must be a pair (x, y) of the records' coordinates.")
    cells = grid.cells_at(*as_points(*records), crs)
    warn_of_strays(cells)
    rows, columns = np.divmod(np.unique(cells[cells >= 0]), grid.shape[1])

    def read(window: Window) -> np.ndarray:
        (top, bottom), (left, right) = window
        near = slice(*np.searchsorted(rows, [top, bottom]))
        inside = (columns[near] >= left) & (columns[near] < right)
        visited = np.zeros((bottom - top, right - left), dtype=bool)
        visited[rows[near][inside] - top, columns[near][inside] - left] = True
        return visited

    return read
