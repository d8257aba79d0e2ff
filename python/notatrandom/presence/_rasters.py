"""Environmental layers in raster files, read a window at a time."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import Seed, check_integer, draw_seed, import_extra, require_memory
from .._base.loop import progress_bar
from .._base.warnings import DataWarning, warn
from ._samples import NO_DATA

Window = tuple[tuple[int, int], tuple[int, int]]  # the ranges of rows and of columns

TILE = 256
_SUFFIXES = (".tif", ".tiff", ".asc")
_GDAL = {"GDAL_CACHEMAX": 2**27, "AAIGRID_DATATYPE": "Float64"}


class RasterStack:
    """Layers on one grid, in GeoTIFF or ASCII-grid files.

    NoData, NaN and -9999 are missing values. No layer is ever held in memory whole. Needs the `geo`
    extra.

    Parameters
    ----------
    layers : path, list of paths, or mapping of names to paths
        A folder stands for its .tif, .tiff and .asc files. A layer is named after its file. The
        bands of a file with several take their descriptions, or are `name_1`, `name_2`, ...

    Attributes
    ----------
    names : list of str
        The layers, in order.
    shape : tuple
        The rows and columns of the grid.
    transform : affine.Affine
        From (column, row) to coordinates.
    crs : rasterio.crs.CRS or None
        A file that states no coordinate system is taken to share that of the others.

    Raises
    ------
    ValueError
        If the files differ in their grids or coordinate systems.
    """

    def __init__(self, layers: Any) -> None:
        rasterio = import_extra("rasterio", "geo")
        self._bands: dict[Hashable, tuple[Path, int]] = {}
        self.crs: Any = None
        for name, path in _files(layers):
            with rasterio.open(path) as file:
                if not self._bands:
                    self.shape, self.transform = file.shape, file.transform
                    self._tiled = file.block_shapes[0][1] < file.width
                self._check_grid(file, path)
                self.crs = self.crs or file.crs
                for band, description in enumerate(file.descriptions, 1):
                    label = name if file.count == 1 else description or f"{name}_{band}"
                    if label in self._bands:
                        raise ValueError(
                            f"Two layers are named {label!r}, in {self._bands[label][0]} and "
                            f"{path}. Give a mapping of distinct names to files."
                        )
                    self._bands[label] = path, band

    @property
    def names(self) -> list[Hashable]:
        return list(self._bands)

    def __repr__(self) -> str:
        return f"RasterStack({self.names}, {self.shape[0]} x {self.shape[1]} cells, crs={self.crs})"

    def sample(self, x: Any, y: Any, *, crs: Any = None, verbose: bool = False) -> pd.DataFrame:
        """The layers in the cells that hold some points.

        Parameters
        ----------
        x, y : arrays
            Eastings and northings, or longitudes and latitudes.
        crs : str or CRS, optional
            The points' coordinate system, such as "EPSG:4326", if it is not that of the layers.
        verbose : bool, default False
            Whether to show a progress bar.

        Returns
        -------
        DataFrame
            A row for each point, indexed by `x` and `y`. Off the grid it is all missing.
        """
        x, y = (np.atleast_1d(np.asarray(axis, dtype=float)) for axis in (x, y))
        if x.ndim != 1 or x.shape != y.shape or not np.isfinite([x, y]).all():
            raise ValueError("x and y must be equally long lists of numbers, with none missing.")
        columns, rows = np.floor(_apply(~self.transform, *self._project(x, y, crs)))
        inside = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        if not inside.all():
            message = (
                f"{(~inside).sum()} of {len(x)} points are off the grid. Check that x is the "
                "easting or longitude, and give crs= if the points are not in the layers' system."
            )
            if not inside.any():
                raise ValueError(message)
            warn(message, DataWarning)
        values = np.full((len(x), len(self._bands)), np.nan)
        points = pd.Series(np.flatnonzero(inside))
        rows, columns = rows[inside].astype(int), columns[inside].astype(int)
        height, width = self._window_shape()
        groups = points.groupby([rows // height, columns // width])
        with self._reading(self.names) as read, progress_bar(len(groups), "Sample", verbose) as bar:
            for (i, j), group in groups:
                window = self._window_at(i * height, j * width)
                values[group] = read(window)[
                    :, rows[group.index] % height, columns[group.index] % width
                ].T
                bar.update()
        return self._frame(values, x, y)

    def draw_background(
        self, n: int = 10_000, *, random_state: Seed = None, verbose: bool = False
    ) -> pd.DataFrame:
        """Distinct cells, drawn evenly from those in which any layer is known.

        Parameters
        ----------
        n : int, default 10,000
            If there are fewer such cells, all are returned.
        random_state : int, Generator, RandomState or None
            Seeds the draw.
        verbose : bool, default False
            Whether to show a progress bar. The whole grid is read once.

        Returns
        -------
        DataFrame
            A row for each cell, indexed by the `x` and `y` of its centre.
        """
        n = check_integer("n", n)
        n_kept = min(n, self.shape[0] * self.shape[1])
        require_memory(
            8.0 * 4 * n_kept * (3 + len(self._bands)),
            f"A background of {n_kept:,} cells and {len(self._bands):,} layers",
            "Lower n: tens of thousands of cells are usually enough.",
        )
        rng = np.random.default_rng(draw_seed(random_state))
        # Each cell draws a key, and the n lowest win. A row is (key, row, column, layers...).
        drawn = [np.empty((0, 3 + len(self._bands)))]
        cutoff = 1.0
        windows = self._windows()
        with (
            self._reading(self.names) as read,
            progress_bar(len(windows), "Background", verbose) as bar,
        ):
            for window in windows:
                cells = read(window)
                keys = rng.random(cells.shape[1:])
                chosen = (keys < cutoff) & ~np.isnan(cells).all(axis=0)
                places = np.argwhere(chosen) + np.array(window)[:, 0]
                drawn.append(np.column_stack([keys[chosen], places, cells[:, chosen].T]))
                if sum(map(len, drawn)) > 2 * n:
                    drawn = [_lowest(drawn, n)]
                    cutoff = drawn[0][-1, 0]
                bar.update()
        table = _lowest(drawn, n)
        if not len(table):
            raise ValueError("Every cell of every layer is NoData, so there is no background.")
        return self._frame(
            table[:, 3:], *_apply(self.transform, table[:, 2] + 0.5, table[:, 1] + 0.5)
        )

    def _check_grid(self, file: Any, path: Path) -> None:
        others = "the layers before it"
        if self.crs and file.crs and not _same_system(self.crs, file.crs):
            raise ValueError(
                f"{path} has the coordinate system {file.crs}, but {others} have {self.crs}. "
                "Reproject them all to one, for example with 'rio warp --like'."
            )
        corners = np.array([[0, file.width, 0], [0, 0, file.height]])
        moved = _apply(~self.transform, *_apply(file.transform, *corners))
        if file.shape != self.shape or np.abs(moved - corners).max() > 0.01:
            raise ValueError(
                f"{path} is on a grid of {_grid(file)}, but {others} are on one of {_grid(self)}. "
                "Resample them all to one grid, for example with 'rio warp --like'."
            )

    def _project(self, x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
        if crs is None:
            return np.array([x, y])
        if not self.crs:
            raise ValueError("The layers state no coordinate system, so leave crs= out.")
        try:
            return np.array(import_extra("rasterio.warp", "geo").transform(crs, self.crs, x, y))
        except Exception as error:  # GDAL's errors have no public base
            raise ValueError(
                f"The points cannot be taken from {crs} to {self.crs} ({error}). Check crs=, and "
                "that x is the easting or longitude."
            ) from None

    def _frame(self, values: np.ndarray, x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, pd.MultiIndex.from_arrays([x, y], names=["x", "y"]), self.names)

    def _window_shape(self) -> tuple[int, int]:
        """Tiles or strips, whichever the files are stored in."""
        return (TILE, TILE) if self._tiled else (max(1, TILE**2 // self.shape[1]), self.shape[1])

    def _window_at(self, top: int, left: int) -> Window:
        height, width = self._window_shape()
        return (top, min(top + height, self.shape[0])), (left, min(left + width, self.shape[1]))

    def _windows(self) -> list[Window]:
        starts = map(range, (0, 0), self.shape, self._window_shape())
        return [self._window_at(top, left) for top, left in product(*starts)]

    @contextmanager
    def _reading(self, names: Sequence[Hashable]) -> Iterator[Callable[[Window], np.ndarray]]:
        """Yield a function from a window to its layers x rows x columns, with NaN in the holes."""
        rasterio = import_extra("rasterio", "geo")
        bands = [self._bands[name] for name in names]
        with rasterio.Env(**_GDAL), ExitStack() as opened:
            files = {path: opened.enter_context(rasterio.open(path)) for path in dict(bands)}

            def read(window: Window) -> np.ndarray:
                cells = np.empty((len(bands), *(end - start for start, end in window)))
                for layer, (path, band) in zip(cells, bands, strict=True):
                    _read_band(files[path], band, window, layer)
                return cells

            yield read


def _read_band(file: Any, band: int, window: Window, out: np.ndarray) -> None:
    try:
        stored = file.read(band, window=window)
        if [flag.name for flag in file.mask_flag_enums[band - 1]] == ["nodata"]:
            holes = stored == file.nodatavals[band - 1]  # GDAL's mask would read the band again
        else:
            holes = file.read_masks(band, window=window) == 0
    except OSError as error:
        raise OSError(f"{file.name} is damaged or cut short: {error.__cause__ or error}") from None
    # The lowest float32 often stands for NoData without being declared.
    out[:] = np.where(holes | (stored == NO_DATA) | (stored < np.float32(-3e38)), np.nan, stored)
    scale, offset = file.scales[band - 1], file.offsets[band - 1]
    if (scale, offset) != (1, 0):
        out[:] = out * scale + offset


def _files(layers: Any) -> list[tuple[Hashable, Path]]:
    if isinstance(layers, str | os.PathLike):
        path = Path(layers).expanduser()
        found = sorted(path.glob("[!.]*"))
        layers = [f for f in found if f.suffix.lower() in _SUFFIXES] if path.is_dir() else [path]
    pairs = layers.items() if isinstance(layers, Mapping) else ((Path(f).stem, f) for f in layers)
    files = [(name, Path(path).expanduser().absolute()) for name, path in pairs]
    if not files:
        raise ValueError(f"No layers were found. Give files that end in one of {_SUFFIXES}.")
    for _, path in files:
        if not path.is_file():
            raise FileNotFoundError(f"There is no raster file at {path}.")
    return files


def _same_system(first: Any, second: Any) -> bool:
    """A .prj file spells a system otherwise than a GeoTIFF does, and may order its axes apart."""
    return (
        first == second
        or {str(first), str(second)} == {"EPSG:4326", "OGC:CRS84"}
        or (bool(first.to_dict()) and first.to_dict() == second.to_dict())
    )


def _apply(transform: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = transform[:6]
    return np.array([a * x + b * y + c, d * x + e * y + f])


def _grid(raster: Any) -> str:
    (rows, columns), t = raster.shape, raster.transform
    return f"{rows} x {columns} cells of {t.a:.9g} by {abs(t.e):.9g} from ({t.c:.9g}, {t.f:.9g})"


def _lowest(parts: list[np.ndarray], n: int) -> np.ndarray:
    table = np.concatenate(parts)
    return table[np.argsort(table[:, 0])[:n]]
