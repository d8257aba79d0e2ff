"""Environmental layers in raster files, read a window at a time."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._base.checks import Seed, check_integer, check_memory, check_number, draw_seed, import_extra
from ..._base.errors import InputError
from ..._base.loop import progress_bar
from ..._base.warnings import DataWarning, warn
from ..._persist import PathLike
from .background import (
    cells_of_array,
    cells_of_group,
    cells_of_shapes,
    draw_by_weight,
    draw_distinct,
)
from .bands import Band, BandReader, alpha_bands, undeclared_nodata
from .files import SUFFIXES, open_raster
from .grid import RasterGrid, Read, Window, as_points


class RasterStack:
    """Layers on one grid, in GeoTIFF, ASCII-grid or other local raster files.

    A cell is missing if GDAL masks it, by NoData, a mask or an alpha band, or if it holds NaN or
    -9999, or in an ASCII grid `*` or `NA`. No layer is ever held in memory whole.
    Needs the `geo` extra.

    Parameters
    ----------
    layers : path, list of paths, or mapping of names to paths
        A folder stands for its .tif, .tiff and .asc files. A layer is named after its file. The
        bands of a file with several take their descriptions, or are `name_1`, `name_2`, ...
    nodata : float, list of floats, or mapping of layers to these, optional
        Stored values that mark a missing cell, though the files do not say so. A value that looks
        like one is refused until it is named here. An empty list says that a layer has none.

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
            with open_raster(path) as file:
                alphas = alpha_bands(file)
                if not (numbers := [n for n in file.indexes if n not in alphas]):
                    raise InputError(
                        f"{path} has no band of its own.",
                        "Save each of its variables as a GeoTIFF.",
                    )
                grid = RasterGrid.of(file)
                self._grid: RasterGrid = self._grid if self._bands else grid
                self._grid.check(grid, path)
                self._grid = replace(self._grid, crs=self._grid.crs or grid.crs)
                self._control_points |= grid.transform.is_identity and bool(
                    file.gcps[0] or file.rpcs
                )
                for number in numbers:
                    description = file.descriptions[number - 1] or f"{name}_{number}"
                    band = Band(path, number, alphas)
                    self._add(name if len(numbers) == 1 else description, band)
        if nodata is not None:
            self._declare(nodata)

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
        _warn_of_piles(cells, species, x, y)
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
            They are infinite for a point outside the projection, which is off the grid.
        """
        x, y = self._grid.project(x, y, crs)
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
        cells = self._grid.cells_at(x, y, crs)
        return ~_placed(cells, species).duplicated().to_numpy() & (cells >= 0)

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
        """Distinct cells, drawn evenly over the area in which any layer is known.

        To correct one species for where people looked, draw them as people looked: give `bias` or
        `target_group`.

        Parameters
        ----------
        n : int, default 10,000
            If there are fewer such cells, all are returned. But if they differ in area by more
            than half, as over many latitudes, small ones are left out to keep the draw even.
        mask : name, list of names, path, array or shapes, optional
            The cells to draw from. Names allow those where these layers are known. A raster file
            or an array on the grid allows those that are neither 0 nor missing. GeoJSON shapes in
            the layers' coordinates, such as a GeoDataFrame, allow those whose centres they cover.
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
            raise InputError("`bias` and `target_group` each correct for the effort.", "Give one.")
        n_kept = n if bias is not None else min(n, self.shape[0] * self.shape[1])
        check_memory(
            8.0 * 4 * n_kept * (3 + len(self._bands)),
            f"A background of {n_kept:,} cells and {len(self._bands):,} layers",
            "Lower `n`: tens of thousands of cells are usually enough.",
        )
        rng = np.random.default_rng(draw_seed(random_state))
        windows = self._grid.windows()
        with (
            self._reading(self.names) as read,
            self._masking(mask) as allowed,
            self._surface(bias, "bias") as effort,
            progress_bar(len(windows), "Background", verbose) as bar,
        ):
            if target_group is not None:
                effort = cells_of_group(self._grid, target_group, crs)
            elif bias is None:
                effort = self._grid.areas()

            def read_weighted(window: Window) -> tuple[np.ndarray, np.ndarray]:
                cells = read(window)
                bar.update()
                return cells, (~np.isnan(cells).all(axis=0) & allowed(window)) * effort(window)

            draw = draw_distinct if bias is None else draw_by_weight
            table = draw(read_weighted, windows, n, rng)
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

    def _declare(self, nodata: Any) -> None:
        """Add NoData values. Only those that are given by layer settle a suspect."""
        codes = nodata if isinstance(nodata, Mapping) else dict.fromkeys(self._bands, nodata)
        self._require(list(codes), "nodata")
        for name, given in codes.items():
            band = self._bands[name]
            values = (check_number("nodata", v, low=-np.inf) for v in np.ravel(given).tolist())
            self._bands[name] = band._replace(
                nodata=(*band.nodata, *values), is_settled=band.is_settled or codes is nodata
            )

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
    def _reading(
        self, names: Sequence[Hashable], is_harmless: Callable[[int, float], bool] | None = None
    ) -> Iterator[Read]:
        """Yield a function from a window to its layers x rows x columns, with NaN if missing.

        An undeclared NoData value is refused at the end, unless `is_harmless(position, value)`.
        """
        bands = [self._bands[name] for name in names]
        with ExitStack() as opened:
            paths = dict.fromkeys(band.path for band in bands)
            files = {path: opened.enter_context(open_raster(path)) for path in paths}
            readers = [BandReader(files[band.path], band) for band in bands]

            def read(window: Window) -> np.ndarray:
                cells = np.empty((len(bands), *(end - start for start, end in window)))
                for layer, reader in zip(cells, readers, strict=True):
                    reader.read(window, layer)
                return cells

            yield read
        found = {
            name: [code for code in reader.suspects() if not (is_harmless and is_harmless(d, code))]
            for d, (name, reader) in enumerate(zip(names, readers, strict=True))
        }
        if suspects := {name: codes for name, codes in found.items() if codes}:
            raise undeclared_nodata(suspects)

    def _layers_in(self, mask: Any) -> list[Hashable]:
        """The layers that `mask` names, if it is no file, array or shape."""
        if isinstance(mask, str | int) and mask in self._bands:
            return [mask]
        is_name = isinstance(mask, str) and not Path(mask).suffix and not Path(mask).exists()
        is_list = isinstance(mask, list | tuple) and all(map(np.isscalar, mask))
        names = [mask] if is_name else list(mask) if is_list else []
        self._require(names, "mask")
        return names

    @contextmanager
    def _masking(self, mask: Any) -> Iterator[Read]:
        """Yield a function from a window to the cells that `mask` allows."""
        if names := self._layers_in(mask):
            with self._reading(names, lambda *_: True) as read:
                yield lambda window: ~np.isnan(read(window)).any(axis=0)
        elif isinstance(mask, Mapping) or hasattr(mask, "__geo_interface__"):
            yield cells_of_shapes(self._grid, mask)
        else:
            with self._surface(mask, "mask") as read:
                yield lambda window: read(window) != 0

    @contextmanager
    def _surface(self, source: Any, setting: str) -> Iterator[Read]:
        """Yield a function from a window to a file's or an array's cells, with 0 if missing."""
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
    with stack._reading(stack.names[:1], lambda *_: True) as read:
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
        raise ValueError(
            f"No layers were found. A folder stands for its {', '.join(SUFFIXES)} files. "
            "Name files of other formats one by one."
        )
    for _, path in files:
        if not path.is_file():
            raise FileNotFoundError(f"There is no raster file at {path}.")
    return files


def _warn_of_piles(cells: np.ndarray, species: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Warn if a fifth of the records are repeats, or one cell holds a twentieth of them."""
    placed = _placed(cells, species)[cells >= 0]
    sizes = placed.groupby(["cell", "species"])["cell"].transform("size")
    n, n_repeats = len(placed), int(placed.duplicated().sum())
    if n_repeats >= max(10, n / 5) or (n and sizes.max() >= max(10, n / 20)):
        fullest = sizes.idxmax()
        warn(
            f"{n_repeats} of {n} records are in the same cell as an earlier one, and the cell at "
            f"({x[fullest]:.9g}, {y[fullest]:.9g}) holds {sizes.max()}. A fit counts them all.",
            DataWarning,
            "RasterStack.thin keeps one in each cell.",
            "If they are of several species, give `species=`." if species is None else "",
        )


def _placed(cells: np.ndarray, species: Any) -> pd.DataFrame:
    labels = np.zeros(len(cells)) if species is None else np.asarray(species, dtype=object)
    if labels.shape != cells.shape:
        raise InputError(
            f"There are {len(cells)} points, and species has the shape {labels.shape}.",
            "Give one species for each point.",
        )
    return pd.DataFrame({"cell": cells, "species": pd.factorize(labels)[0]})
