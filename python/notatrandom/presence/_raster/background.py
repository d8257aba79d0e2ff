"""Which cells may be drawn as background, and drawing them from a grid a window at a time.

A drawn cell is a row of (its row, its column, its layers...).
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..._base.checks import import_extra
from ..._base.errors import InputError
from .grid import RasterGrid, Read, Window

# From a window to its layers x rows x columns, and to the weight of each of its cells.
ReadWeighted = Callable[[Window], tuple[np.ndarray, np.ndarray]]

# Cells of which the smallest has this share of the largest's area may all be drawn.
_ALIKE = 2 / 3


def draw_distinct(
    read: ReadWeighted, windows: Iterable[Window], n: int, rng: np.random.Generator
) -> np.ndarray:
    """Sequential Poisson sampling: a cell's key is uniform over its weight, and the n lowest win.

    Once the heaviest cells are all drawn, more would favour the light ones, so fewer than n are.
    """
    drawn, cutoff, lightest, heaviest = [], np.inf, np.inf, 0.0
    for window in windows:
        cells, weights = read(window)
        lightest = min(lightest, weights.min(initial=np.inf, where=weights > 0))
        heaviest = max(heaviest, weights.max())
        with np.errstate(divide="ignore"):
            keys = rng.random(weights.shape) / weights
        chosen = keys < cutoff
        places = np.argwhere(chosen) + np.array(window)[:, 0]
        drawn.append(np.column_stack([keys[chosen], places, cells[:, chosen].T]))
        if sum(map(len, drawn)) > 2 * n:
            drawn = [_lowest(drawn, n)]
            cutoff = drawn[0][-1, 0]
    table = _lowest(drawn, n)
    return table[(table[:, 0] * heaviest < 1) | (lightest >= _ALIKE * heaviest), 1:]


def draw_by_weight(
    read: ReadWeighted, windows: Iterable[Window], n: int, rng: np.random.Generator
) -> np.ndarray:
    """With replacement, or the most visited cells would be drawn too seldom.

    Each of n draws passes to a new window with that window's share of the weight so far.
    """
    drawn, total = np.empty((0, 0)), 0.0
    for window in windows:
        cells, weights = read(window)
        if (weights < 0).any():
            raise InputError(
                f"`bias` holds {weights.min():g}, and an effort cannot be negative.",
                "Give the effort itself, and not its logarithm.",
            )
        if not (weight := weights.sum()):
            continue
        drawn = drawn if total else np.empty((n, 2 + len(cells)))
        total += weight
        passing = rng.choice(n, rng.binomial(n, weight / total), replace=False)
        chosen = rng.choice(weights.size, len(passing), p=weights.ravel() / weight)
        rows, columns = np.unravel_index(chosen, weights.shape)
        drawn[passing, :2] = np.column_stack([rows, columns]) + np.array(window)[:, 0]
        drawn[passing, 2:] = cells[:, rows, columns].T
    return drawn


def _lowest(parts: list[np.ndarray], n: int) -> np.ndarray:
    table = np.concatenate(parts)
    return table[np.argsort(table[:, 0])[:n]]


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
    cells = grid.cells_at(records[0], records[1], crs)
    rows, columns = np.divmod(np.unique(cells[cells >= 0]), grid.shape[1])

    def read(window: Window) -> np.ndarray:
        (top, bottom), (left, right) = window
        near = slice(*np.searchsorted(rows, [top, bottom]))
        inside = (columns[near] >= left) & (columns[near] < right)
        visited = np.zeros((bottom - top, right - left), dtype=bool)
        visited[rows[near][inside] - top, columns[near][inside] - left] = True
        return visited

    return read
