"""Environmental layers in raster files, read a window at a time."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import (
    Seed,
    check_integer,
    check_memory,
    check_number,
    draw_seed,
    import_extra,
)
from .._base.errors import InputError
from .._base.loop import progress_bar
from .._persist import PathLike
from ._background import draw_by_weight, draw_evenly
from ._bands import Band, BandReader, layer_bands
from ._grid import RasterGrid, Read, Window
from ._masks import cells_of_array, cells_of_group, cells_of_shapes
from ._opening import SUFFIXES, gdal_settings, open_raster
from ._points import as_points, first_in_cell, warn_of_piles, warn_of_strays


class RasterStack:
    """Layers on one grid, in GeoTIFF, ASCII-grid or other local raster files.

    A cell is missing if GDAL masks it, by NoData, a mask or an alpha band, or if it holds NaN or
    -9999. No layer is ever held in memory whole. Needs the `geo` extra.

    Parameters
    ----------
    layers : path, list of paths, or mapping of names to paths
        A folder stands for its .tif, .tiff and .asc files. A layer is named after its file. The
        bands of a file with several take their descriptions, or are `name_1`, `name_2`, ...
    nodata : float, or mapping of layers to floats, optional
        A stored value that marks a gap, though the files do not say so.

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
        If the files differ in their grids or coordinate systems, or one leads to an address.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import notatrandom as nar
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     grid = "ncols 2\\nnrows 1\\nxllcorner 0\\nyllcorner 0\\ncellsize 10\\n700 900\\n"
    ...     _ = pathlib.Path(folder, "rain.asc").write_text(grid)
    ...     nar.RasterStack(folder).sample([15], [5])["rain"].tolist()
    [900.0]
    """

    def __init__(self, layers: Any, *, nodata: Any = None) -> None:
        self._bands: dict[Hashable, Band] = {}
        self._control_points = False
        for name, path in _files(layers):
            with gdal_settings(), open_raster(path) as file:
                grid = RasterGrid.of(file)
                self._grid: RasterGrid = self._grid if self._bands else grid
                self._grid.check(grid, path)
                self._grid = replace(self._grid, crs=self._grid.crs or grid.crs)
                self._control_points |= grid.transform.is_identity and bool(
                    file.gcps[0] or file.rpcs
                )
                numbers = layer_bands(file)
                for number in numbers:
                    description = file.descriptions[number - 1] or f"{name}_{number}"
                    self._add(name if len(numbers) == 1 else description, Band(path, number, None))
                if not numbers:
                    raise InputError(
                        f"{path} has no band of its own.",
                        "Save each of its variables as a GeoTIFF.",
                    )
        if nodata is not None:
            codes = nodata if isinstance(nodata, Mapping) else dict.fromkeys(self._bands, nodata)
            self._require(list(codes), "nodata")
            for name, code in codes.items():
                value = check_number("nodata", code, low=-np.inf)
                self._bands[name] = self._bands[name]._replace(nodata=value)

    @property
    def names(self) -> list[Hashable]:
        return list(self._bands)

    @property
    def shape(self) -> tuple[int, int]:
        return self._grid.shape

    @property
    def transform(self) -> Any:
        return self._grid.transform

    @property
    def crs(self) -> Any:
        return self._grid.crs

    @crs.setter
    def crs(self, crs: Any) -> None:
        system = crs and import_extra("rasterio.crs", "geo").CRS.from_user_input(crs)
        self._grid = replace(self._grid, crs=system)

    def __repr__(self) -> str:
        return f"RasterStack({self.names}, {self.shape[0]} x {self.shape[1]} cells, crs={self.crs})"

    def sample(
        self, x: Any, y: Any, *, crs: Any = None, species: Any = None, verbose: bool = False
    ) -> pd.DataFrame:
        """The layers in the cells that hold some points, with a warning if the points pile up.

        Parameters
        ----------
        x, y : arrays
            Eastings and northings, or longitudes and latitudes.
        crs : str or CRS, optional
            The points' coordinate system, such as "EPSG:4326", if it is not that of the layers.
        species : array, optional
            The species of each point. Different species in one cell are then no pile.
        verbose : bool, default False
            Whether to show a progress bar.

        Returns
        -------
        DataFrame
            A row for each point, indexed by `x` and `y`. Off the grid it is all missing.
        """
        x, y = as_points(x, y)
        cells = self._grid.cells_at(x, y, crs)
        warn_of_strays(cells)
        warn_of_piles(cells, species, x, y)
        return self._frame(self._values_in(cells, verbose), x, y)

    def project(self, x: Any, y: Any, crs: Any) -> tuple[np.ndarray, np.ndarray]:
        """Points in the layers' coordinates, which the background has and `SpatialBlocks` needs.

        Parameters
        ----------
        x, y, crs
            As for `sample`.

        Returns
        -------
        x, y : ndarray
        """
        x, y = self._grid.project(*as_points(x, y), crs)
        return x, y

    def thin(self, x: Any, y: Any, *, crs: Any = None, species: Any = None) -> np.ndarray:
        """Which records to keep so that a cell holds one: the first in each.

        Parameters
        ----------
        x, y, crs
            As for `sample`.
        species : array, optional
            The species of each record. A cell then keeps one of each.

        Returns
        -------
        ndarray of bool
            It is false for a record that is off the grid, with a warning.
        """
        cells = self._grid.cells_at(*as_points(x, y), crs)
        warn_of_strays(cells)
        return first_in_cell(cells, species) & (cells >= 0)

    def draw_background(
        self,
        n: int = 10_000,
        *,
        mask: Any = None,
        bias: Any = None,
        target_group: Any = None,
        crs: Any = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> pd.DataFrame:
        """Distinct cells, drawn evenly from those in which any layer is known.

        To correct one species for where people looked, draw them as people looked: give `bias` or
        `target_group`.

        Parameters
        ----------
        n : int, default 10,000
            If there are fewer such cells, all are returned.
        mask : name, path, array or shapes, optional
            The cells to draw from. A layer's name allows those where it is known. A raster file or
            an array on the grid allows those that are neither 0 nor missing. GeoJSON shapes in the
            layers' coordinates, such as a GeoDataFrame, allow those whose centres they cover.
        bias : path or array, optional
            The effort in each cell of the grid. Exactly `n` cells are then drawn in proportion to
            it, with replacement.
        target_group : (x, y), optional
            The records of all the species that the same people look for, this one included. The
            cells are drawn from those that hold any.
        crs : str or CRS, optional
            The coordinate system of `target_group`, if it is not that of the layers.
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
        if bias is not None and target_group is not None:
            raise InputError(
                ("`bias` and `target_group` would each correct for the effort."),
                "Give one.",
            )
        n_kept = n if bias is not None else min(n, self.shape[0] * self.shape[1])
        check_memory(
            8.0 * 4 * n_kept * (3 + len(self._bands)),
            f"A background of {n_kept:,} cells and {len(self._bands):,} layers",
            ("Lower `n`: tens of thousands of cells are usually enough."),
        )
        rng = np.random.default_rng(draw_seed(random_state))
        windows = self._grid.windows()
        with (
            self._reading(self.names) as read,
            self._masking(mask) as allowed,
            self._surface(bias, "bias") as effort,
            progress_bar(len(windows), "Background", verbose) as bar,
        ):
            visited = (
                effort if target_group is None else cells_of_group(self._grid, target_group, crs)
            )

            def read_weighted(window: Window) -> tuple[np.ndarray, np.ndarray]:
                cells = read(window)
                bar.update()
                return cells, (~np.isnan(cells).all(axis=0) & allowed(window)) * visited(window)

            table = (draw_evenly if bias is None else draw_by_weight)(
                read_weighted, windows, n, rng
            )
        if not len(table):
            narrowed = any(setting is not None for setting in (mask, bias, target_group))
            raise InputError(
                f"Every cell of every layer is NoData{' or is ruled out' * narrowed}, "
                "so there is no background."
            )
        return self._frame(table[:, 2:], *self._grid.centres(table[:, 0], table[:, 1]))

    def _add(self, name: Hashable, band: Band) -> None:
        if name in self._bands:
            raise InputError(
                f"Two layers are named {name!r}, in {self._bands[name].path} and {band.path}.",
                "Rename one, or give a mapping of distinct names to files.",
            )
        self._bands[name] = band

    def _require(self, names: list[Hashable], setting: str) -> None:
        if absent := [name for name in names if name not in self._bands]:
            raise InputError(f"`{setting}` names {absent}, but the layers are {self.names}.")

    def _frame(self, values: np.ndarray, x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, pd.MultiIndex.from_arrays([x, y], names=["x", "y"]), self.names)

    def _values_in(self, cells: np.ndarray, verbose: bool) -> np.ndarray:
        values = np.full((len(cells), len(self._bands)), np.nan)
        points = pd.Series(np.flatnonzero(cells >= 0))
        rows, columns = np.divmod(cells[points], self.shape[1])
        height, width = self._grid.window_shape
        groups = points.groupby([rows // height, columns // width])
        with self._reading(self.names) as read, progress_bar(len(groups), "Sample", verbose) as bar:
            for (i, j), group in groups:
                window = read(self._grid.window_at(i * height, j * width))
                values[group] = window[
                    :, rows[group.index] % height, columns[group.index] % width
                ].T
                bar.update()
        return values

    @contextmanager
    def _reading(self, names: Sequence[Hashable], *, warns: bool = True) -> Iterator[Read]:
        """Yield a function from a window to its layers x rows x columns, with NaN in the holes."""
        bands = [self._bands[name] for name in names]
        with gdal_settings(), ExitStack() as opened:
            paths = dict.fromkeys(band.path for band in bands)
            files = {path: opened.enter_context(open_raster(path)) for path in paths}
            readers = [BandReader(files[band.path], band) for band in bands]

            def read(window: Window) -> np.ndarray:
                cells = np.empty((len(bands), *(end - start for start, end in window)))
                for layer, reader in zip(cells, readers, strict=True):
                    reader.read(window, layer)
                return cells

            yield read
        for name, reader in zip(names, readers, strict=True) if warns else ():
            reader.warn_of_codes(name)

    @contextmanager
    def _masking(self, mask: Any) -> Iterator[Read]:
        """Yield a function from a window to the cells that `mask` allows."""
        if isinstance(mask, str | int) and mask in self._bands:
            with self._reading([mask], warns=False) as read:
                yield lambda window: ~np.isnan(read(window)[0])
        elif isinstance(mask, Mapping) or hasattr(mask, "__geo_interface__"):
            yield cells_of_shapes(self._grid, mask)
        else:
            if isinstance(mask, str) and not Path(mask).suffix and not Path(mask).exists():
                self._require([mask], "mask")
            with self._surface(mask, "mask") as read:
                yield lambda window: read(window) != 0

    @contextmanager
    def _surface(self, source: Any, setting: str) -> Iterator[Read]:
        """Yield a function from a window to a file's or an array's cells, with 0 in the holes."""
        if source is None:
            yield lambda window: np.ones((1, 1))
        elif isinstance(source, str | os.PathLike):
            other = RasterStack([source])
            self._grid.check(other._grid, Path(source))
            if len(other.names) > 1:
                raise InputError(
                    f"`{setting}` must have one band, but {source} has {len(other.names)}."
                )
            with other._reading(other.names) as read:
                yield lambda window: np.nan_to_num(read(window)[0])
        else:
            yield cells_of_array(self._grid, source, setting)


def as_stack(layers: Any) -> RasterStack:
    return layers if isinstance(layers, RasterStack) else RasterStack(layers)


def preview(path: PathLike, n_across: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A file's first layer at about so many cells across, and the x and y of their corners."""
    stack = RasterStack([path])
    height, width = stack.shape
    step = -(-max(height, width) // n_across)
    cells = np.empty((-(-height // step), -(-width // step)))
    with stack._reading(stack.names[:1], warns=False) as read:
        for i, top in enumerate(range(0, height, step)):
            cells[i] = read(((top, top + 1), (0, width)))[0, 0, ::step]
    edges = (np.r_[0:size:step, size] - 0.5 for size in stack.shape)
    x, y = stack._grid.centres(*np.meshgrid(*edges, indexing="ij"))
    return cells, x, y


def rasters_in(path: Path) -> list[Path]:
    """The layers that a folder stands for, or a file itself."""
    if not path.is_dir():
        return [path]
    return [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in SUFFIXES]


def _files(layers: Any) -> list[tuple[Hashable, Path]]:
    if isinstance(layers, str | os.PathLike):
        layers = rasters_in(Path(layers).expanduser())
    pairs = layers.items() if isinstance(layers, Mapping) else ((Path(f).stem, f) for f in layers)
    files = [(name, Path(path).expanduser().absolute()) for name, path in pairs]
    if not files:
        raise ValueError(f"No layers were found. Give files that end in one of {SUFFIXES}.")
    for _, path in files:
        if not path.is_file():
            raise FileNotFoundError(f"There is no raster file at {path}.")
    return files
