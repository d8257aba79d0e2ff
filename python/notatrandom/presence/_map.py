"""Writing predictions as georeferenced rasters."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.errors import InputError
from .._base.loop import progress_bar
from .._data import Columns
from .._persist import PathLike, replacing
from ._features import FeatureSet
from ._grid import TILE, RasterGrid, Window, same_system
from ._opening import SUFFIXES, files_behind, gdal_settings, open_raster
from ._rasters import RasterStack
from ._samples import NO_DATA
from ._trust import RangeCheck

Predict = Callable[[np.ndarray], np.ndarray]

_MOST_OPEN_MAPS = 64
# What GDAL and GIS programs keep beside a raster: statistics, overviews, a mask, its place.
_AFTER_NAME = (
    ".aux.xml",
    ".ovr",
    ".ovr.aux.xml",
    ".msk",
    ".msk.ovr",
    ".aux",
    ".vat.dbf",
    ".vat.cpg",
)
_AFTER_STEM = {".asc": (".prj",), ".tif": (".tfw", ".tifw"), ".tiff": (".tiffw",)}


def write_maps(
    stack: RasterStack,
    columns: Columns,
    maps: Mapping[Any, Predict],
    *,
    in_use: FeatureSet | None,
    mask: Any,
    verbose: bool,
) -> None:
    """Write each `predict(cells x layers)` to its path, for the cells in which a layer is known.

    With the features `in_use`, warn if many cells are beyond their training range.
    """
    names = _layer_names(stack, columns)
    _check_targets(stack, names, maps, mask)
    check = None if in_use is None else RangeCheck(columns, in_use)
    paths = list(maps)
    batches = [paths[i : i + _MOST_OPEN_MAPS] for i in range(0, len(paths), _MOST_OPEN_MAPS)]
    windows = stack._grid.windows()
    with (
        stack._reading(names) as read,
        stack._masking(mask) as allowed,
        progress_bar(len(paths) * len(windows), "Map", verbose) as bar,
    ):
        for batch in batches:
            with ExitStack() as drafts:
                files = [drafts.enter_context(_new_map(stack._grid, path)) for path in batch]
                for window in windows:
                    cells = read(window)
                    known = ~np.isnan(cells).all(axis=0) & allowed(window)
                    cells = cells.reshape(len(names), -1)
                    sites = (cells if known.all() else cells.compress(known.ravel(), axis=1)).T
                    if check and batch is batches[0]:
                        check.add(sites)
                    for path, write in zip(batch, files, strict=True):
                        write(_block(maps[path], sites, known), window)
                        bar.update()
    if check:
        check.warn()


def file_names(species: Iterable[Hashable]) -> list[str]:
    """A GeoTIFF's name for each species, safe and distinct on any system."""
    taken = {"effort", "mess", "con", "prn", "aux", "nul"}
    taken |= {f"{port}{n}" for port in ("com", "lpt") for n in range(10)}  # Windows's devices
    names = []
    for name in species:
        stem = base = re.sub(r"[^\w-]+", "_", str(name)).strip("_-")[:60] or "species"
        number = 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{base}_{number}"
        taken.add(stem.casefold())
        names.append(f"{stem}.tif")
    return names


def _layer_names(stack: RasterStack, columns: Columns) -> list[Hashable]:
    """The stack's layer for each column of a model: by name, or in order if they have none."""
    names = stack.names if columns.names is None else columns.names
    if len(names) != len(columns):
        raise ValueError(
            f"The model has {len(columns)} unnamed columns, but there are {len(names)} layers. "
            "Give one layer for each column, in order."
        )
    if absent := [name for name in names if name not in stack.names]:
        raise ValueError(
            f"The model needs the layers {absent}, but the rasters are named {stack.names}. Add "
            "them, or give a mapping of names to files."
        )
    for name, levels in zip(names, columns.levels, strict=True):
        if any(isinstance(level, str) for level in levels):
            raise InputError(
                f"The levels of {name!r} are words, but a raster holds numbers.",
                ("Fit the model on the raster's codes, and name the layer in `categorical=`."),
            )
    return names


def _check_targets(
    stack: RasterStack, names: list[Hashable], paths: Iterable[PathLike], mask: Any
) -> None:
    sources = {stack._bands[name].path for name in names}
    if isinstance(mask, str | os.PathLike):
        sources.add(
            stack._bands[mask].path if mask in stack.names else Path(mask).expanduser().absolute()
        )
    with gdal_settings():
        inputs = {file for path in sources if path.is_file() for file in files_behind(path)}
    if stack._control_points:
        raise InputError(
            "The layers are placed by control points, which a map would lose.",
            "Warp them to a grid first, for example with 'rio warp'.",
        )
    for path in paths:
        target = Path(path).expanduser().resolve()
        if target.suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot tell the format of {path}.", "End its name in .tif or .asc.")
        if target.exists() and any(map(target.samefile, inputs)):
            raise InputError(f"{path} is one of the layers.", "Write the map to another file.")
        if target.suffix.lower() == ".asc" and (stack.transform.b or stack.transform.d):
            raise _cannot_hold(path, "a rotated grid")


def _block(predict: Predict, sites: np.ndarray, known: np.ndarray) -> np.ndarray:
    block = np.full(known.shape, NO_DATA, dtype=np.float32)
    if len(sites):
        with np.errstate(over="ignore"):
            predictions = predict(sites)
            block[known] = np.where(np.isnan(predictions), NO_DATA, predictions)
    return block


@contextmanager
def _new_map(grid: RasterGrid, path: PathLike) -> Iterator[Callable[[np.ndarray, Window], None]]:
    """Yield a function that writes a window. The map replaces `path` if all ends well."""
    target = Path(path).expanduser().resolve()
    with replacing(target) as draft, TemporaryDirectory(prefix=".", dir=target.parent) as folder:
        written = Path(folder, "map.tif")
        n_known = 0

        def write(block: np.ndarray, window: Window) -> None:
            nonlocal n_known
            with _writing(path):
                file.write(block, 1, window=window)
            n_known += int(np.count_nonzero(block != NO_DATA))

        with _new_geotiff(grid, written) as file:
            yield write
        with _writing(path):
            if target.suffix.lower() == ".asc":
                # GDAL writes an ASCII grid only as a copy.
                geotiff, written = written, written.with_suffix(".asc")
                import_extra("rasterio.shutil", "geo").copy(
                    geotiff, written, driver="AAIGrid", significant_digits=7
                )
                Path(f"{written}.aux.xml").unlink(missing_ok=True)  # only GDAL would read it
            kept = _read_back(written, n_known)
        if not grid.has_cells_of(kept):
            raise _cannot_hold(path, f"a grid of {grid}")
        if grid.crs and not (kept.crs and same_system(grid.crs, kept.crs)):
            raise _cannot_hold(path, f"the coordinate system {grid.crs}")
        beside = {
            suffix: file.read_bytes()
            for suffix, file in _sidecars(written).items()
            if file.exists()
        }
        written.replace(draft)
    for name in {target, Path(path).expanduser().absolute()}:  # they differ for a link
        _replace_sidecars(name, beside)


def _sidecars(path: Path) -> dict[str, Path]:
    after_stem = _AFTER_STEM.get(path.suffix.lower(), ())
    return {suffix: Path(f"{path}{suffix}") for suffix in _AFTER_NAME} | {
        suffix: path.with_suffix(suffix) for suffix in after_stem
    }


def _replace_sidecars(path: Path, new: dict[str, bytes]) -> None:
    """An old map's sidecars would lend the new one their overviews, statistics and place."""
    for suffix, file in _sidecars(path).items():
        file.with_suffix(file.suffix.upper()).unlink(missing_ok=True)
        if suffix in new:
            with replacing(file) as draft:
                draft.write_bytes(new[suffix])
        else:
            file.unlink(missing_ok=True)
    # Erdas's overviews take only the stem, and say inside whose they are.
    erdas = path.with_suffix(".aux")
    if erdas.is_file() and os.fsencode(path.name) in erdas.read_bytes():
        erdas.unlink()


def _cannot_hold(path: PathLike, what: str) -> InputError:
    return InputError(
        f"The format of {path} cannot hold {what}.",
        "Write the map as a .tif."
        if str(path).lower().endswith(".asc")
        else "Reproject the layers.",
    )


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    """GDAL's errors have no public base, and seldom name the cause."""
    try:
        yield
    except Exception as error:
        raise OSError(f"{path} could not be written in full. Is the disk full?") from error


def _new_geotiff(grid: RasterGrid, path: Path) -> Any:
    """An open file on the grid, whose blocks are its windows."""
    layout = {"tiled": True, "blockxsize": TILE} if grid.tiled else {}
    return import_extra("rasterio", "geo").open(
        path,
        "w",
        driver="GTiff",
        height=grid.shape[0],
        width=grid.shape[1],
        count=1,
        dtype="float32",
        crs=grid.crs,
        transform=grid.transform,
        nodata=NO_DATA,
        compress="deflate",
        zlevel=1,
        bigtiff="if_safer",
        blockysize=grid.window_shape[0],
        **layout,
    )


def _read_back(written: Path, n_known: int) -> RasterGrid:
    """GDAL can fail to flush a block without raising, and then reads it back as NoData."""
    with open_raster(written) as file:
        grid = RasterGrid.of(file)
        n_read = sum(np.count_nonzero(file.read(1, window=w) != NO_DATA) for w in grid.windows())
    if n_read != n_known:
        raise OSError(f"{n_read:,} of {n_known:,} cells were read back.")
    return grid
