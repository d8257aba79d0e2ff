"""Where a raster's cells are, how large they are, and the windows in which they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..._base.checks import import_extra
from ..._base.errors import InputError
from ..._base.warnings import DataWarning, warn

Window = tuple[tuple[int, int], tuple[int, int]]  # the ranges of rows and of columns
Read = Callable[[Window], np.ndarray]

TILE = 256
_AREA_LATTICE = 65  # cells are measured at so many rows and columns, and interpolated between


@dataclass(frozen=True)
class RasterGrid:
    shape: tuple[int, int]
    transform: Any
    crs: Any
    tiled: bool

    @classmethod
    def of(cls, file: Any) -> "RasterGrid":
        return cls(file.shape, file.transform, file.crs, file.block_shapes[0][1] < file.width)

    def __str__(self) -> str:
        (rows, columns), t = self.shape, self.transform
        cells = f"{rows} x {columns} {'rotated ' * bool(t.b or t.d)}cells"
        return f"{cells} of {t.a:.9g} by {abs(t.e):.9g} from ({t.c:.9g}, {t.f:.9g})"

    def has_cells_of(self, other: "RasterGrid") -> bool:
        corners = np.array([[0, other.shape[1], 0], [0, 0, other.shape[0]]])
        moved = _apply(~self.transform, *_apply(other.transform, *corners))
        return other.shape == self.shape and np.abs(moved - corners).max() <= 0.01

    def check(self, other: "RasterGrid", path: Path) -> None:
        """Refuse a file that is on another grid."""
        others = "the other layers"
        if self.crs and other.crs and not same_system(self.crs, other.crs):
            raise InputError(
                f"{path} has the coordinate system {other.crs}, but {others} have {self.crs}.",
                "Reproject them all to one, for example with 'rio warp --like'.",
            )
        if not self.has_cells_of(other):
            raise InputError(
                f"{path} is on a grid of {other}, but {others} are on one of {self}.",
                "Resample them all to one grid, for example with 'rio warp --like'.",
            )

    def cells_at(self, x: Any, y: Any, crs: Any) -> np.ndarray:
        """The number of the cell under each point, along the rows. Off the grid, -1."""
        with np.errstate(invalid="ignore"):
            columns, rows = np.floor(_apply(~self.transform, *self.project(x, y, crs)))
        inside = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        if not inside.all():
            cause = f"{np.count_nonzero(~inside)} of {len(inside)} points are off the grid."
            hint = (
                "Check that x is the easting or longitude, and give `crs=` if the points are not "
                "in the layers' system."
            )
            if not inside.any():
                raise InputError(cause, hint)
            warn(cause, DataWarning, hint)
        cells = np.full(len(inside), -1, dtype=np.int64)
        cells[inside] = rows[inside] * self.shape[1] + columns[inside]
        return cells

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _apply(self.transform, columns + 0.5, rows + 0.5)

    def project(self, x: Any, y: Any, crs: Any) -> np.ndarray:
        """Points in the grid's system, as 2 x points. Those that it cannot hold are infinite."""
        points = as_points(x, y) if crs is None else self._from_system(as_points(x, y), crs)
        if self.crs and self.crs.is_geographic:  # a grid may run from 0 to 360, or across 180
            middle = self.centres(*(np.array(self.shape) - 1) / 2)[0]
            away = np.where(abs(points[0]) <= 360, points[0] - middle, 0)
            points[0] -= 360 * np.round(away / 360)
        return points

    def _from_system(self, points: np.ndarray, crs: Any) -> np.ndarray:
        if not self.crs:
            raise InputError("The layers state no coordinate system.", "Leave `crs=` out.")
        try:
            source = import_extra("rasterio.crs", "geo").CRS.from_user_input(crs)
        except ValueError as error:
            raise InputError(f"`crs` is no coordinate system ({error}).") from None
        return _reproject(source, self.crs, points)

    def areas(self) -> Read:
        """The relative area of each cell on the globe. It is 1 if the grid has no place there."""
        if not self.crs or not (self.crs.is_geographic or self.crs.is_projected):
            return lambda window: np.ones((1, 1))
        knots = [np.linspace(0, size - 1, min(size, _AREA_LATTICE)) for size in self.shape]
        rows, columns = (axis.ravel() for axis in np.meshgrid(*knots, indexing="ij"))
        # The cross product of two short steps from each knot, as vectors on the unit sphere.
        steps = np.hstack([self.centres(rows + i, columns + j) for i, j in np.eye(3, 2) / 4])
        if self.crs.is_projected:
            steps = np.radians(_reproject(self.crs, "EPSG:4326", steps))
        else:
            steps = steps * self.crs.units_factor[1]
        east, north = np.where(abs(steps[1]) <= np.pi / 2, steps, np.nan).reshape(2, 3, -1)
        down, along, centre = np.stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1
        )
        sizes = np.linalg.norm(np.cross(down - centre, along - centre), axis=1)
        usual = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1.0
        lattice = np.where(sizes > 0, sizes / usual, 1).reshape(len(knots[0]), -1)

        def read(window: Window) -> np.ndarray:
            by_row, by_column = map(_interpolation, knots, window)
            return by_row @ lattice @ by_column.T

        return read

    @property
    def window_shape(self) -> tuple[int, int]:
        """Tiles or strips, whichever the files are stored in."""
        return (TILE, TILE) if self.tiled else (max(1, TILE**2 // self.shape[1]), self.shape[1])

    def window_at(self, top: int, left: int) -> Window:
        height, width = self.window_shape
        return (top, min(top + height, self.shape[0])), (left, min(left + width, self.shape[1]))

    def windows(self) -> list[Window]:
        starts = map(range, (0, 0), self.shape, self.window_shape)
        return [self.window_at(top, left) for top, left in product(*starts)]


def as_points(x: Any, y: Any) -> np.ndarray:
    x, y = (np.atleast_1d(np.asarray(axis, dtype=float)) for axis in (x, y))
    if x.ndim != 1 or x.shape != y.shape or np.isnan([x, y]).any():
        raise InputError("x and y must be equally long lists of numbers, with none missing.")
    return np.array([x, y])


def same_system(first: Any, second: Any) -> bool:
    """A .prj file spells a system in Esri's way, with no code and no order of axes."""
    if first == second or (bool(first.to_dict()) and first.to_dict() == second.to_dict()):
        return True
    try:
        first, second = (crs.from_wkt(crs.to_wkt(version="WKT1_ESRI")) for crs in (first, second))
    except ValueError:  # Esri has no spelling for it
        return False
    return bool(first == second)


def _apply(transform: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = transform[:6]
    return np.array([a * x + b * y + c, d * x + e * y + f])


def _reproject(source: Any, target: Any, points: np.ndarray) -> np.ndarray:
    """GDAL refuses all the points for one that is outside a projection, so those are halved."""
    try:
        return np.array(import_extra("rasterio.warp", "geo").transform(source, target, *points))
    except import_extra("rasterio._err", "geo").CPLE_AppDefinedError:
        if points.shape[1] == 1:
            return np.full((2, 1), np.inf)
        return np.hstack([_reproject(source, target, p) for p in np.array_split(points, 2, axis=1)])
    except import_extra("rasterio._err", "geo").CPLE_BaseError as error:
        raise InputError(f"Points cannot be taken from {source} to {target} ({error}).") from None


def _interpolation(knots: np.ndarray, span: tuple[int, int]) -> np.ndarray:
    """The weight of each of some evenly spaced knots, from 0, at each place in a span."""
    spacing = knots[1] if len(knots) > 1 else 1
    return np.maximum(1 - abs(np.arange(*span)[:, None] - knots) / spacing, 0)
