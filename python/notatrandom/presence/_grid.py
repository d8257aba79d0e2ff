"""Where a raster's cells are, and the windows in which they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.errors import InputError

Window = tuple[tuple[int, int], tuple[int, int]]  # the ranges of rows and of columns
Read = Callable[[Window], np.ndarray]

TILE = 256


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

    def cells_at(self, x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
        """The number of the cell under each point, counted along the rows. Off the grid, -1."""
        columns, rows = np.floor(_apply(~self.transform, *self.project(x, y, crs)))
        inside = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        cells = np.full(len(x), -1, dtype=np.int64)
        cells[inside] = rows[inside] * self.shape[1] + columns[inside]
        return cells

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _apply(self.transform, columns + 0.5, rows + 0.5)

    def project(self, x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
        if crs is None:
            return np.array([x, y])
        if not self.crs:
            raise InputError("The layers state no coordinate system.", ("Leave `crs=` out."))
        try:
            return np.array(import_extra("rasterio.warp", "geo").transform(crs, self.crs, x, y))
        except Exception as error:  # GDAL's errors have no public base
            raise InputError(
                f"The points cannot be taken from {crs} to {self.crs} ({error}).",
                ("Check `crs=`, and that x is the easting or longitude."),
            ) from None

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
