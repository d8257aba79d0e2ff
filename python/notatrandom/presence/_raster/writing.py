"""Writing maps so that they replace the old ones all together, or not at all."""

import os
import shutil
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..._base.checks import import_extra
from ..._base.errors import InputError
from .files import NO_DATA, SUFFIXES, files_behind, open_raster
from .grid import TILE, RasterGrid, Window, same_system
from .stack import RasterStack

# What GDAL and GIS programs keep beside a raster: statistics, overviews, a mask, its place.
_AFTER_NAME = ("aux.xml", "ovr", "ovr.aux.xml", "msk", "msk.ovr", "aux", "vat.dbf", "vat.cpg")
_AFTER_STEM = {".asc": (".prj",), ".tif": (".tfw", ".tifw"), ".tiff": (".tiffw",)}


def check_targets(
    stack: RasterStack, names: list[Hashable], paths: Iterable[Path], mask: Any
) -> None:
    """Refuse maps that cannot hold the grid, or that would replace the mask or these layers."""
    if stack._control_points:
        raise InputError(
            "The layers are placed by control points, which a map would lose.",
            "Warp them to a grid first, for example with 'rio warp'.",
        )
    masks = stack._layers_in(mask)
    sources = {stack._bands[name].path for name in [*names, *masks]}
    if isinstance(mask, str | os.PathLike) and not masks:
        sources.add(Path(mask).expanduser())
    inputs = {file for path in sources if path.is_file() for file in files_behind(path)}
    for path in paths:
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot tell the format of {path}.", "End its name in .tif or .asc.")
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path} is one of the layers.", "Write the map to another file.")
        if path.suffix.lower() == ".asc" and (stack.transform.b or stack.transform.d):
            raise _cannot_hold(path, "a rotated grid")


@contextmanager
def staging(folder: Path, stale: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its files move to their places in `folder`.

    The files that they replace go, with their sidecars and the `stale` ones. All others stay.
    After any failure, even among the moves, `folder` is as it was.
    """
    with ExitStack() as undo:
        _make_folder(folder, undo)
        with TemporaryDirectory(prefix=".", dir=folder) as scratch, ExitStack() as moves:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft
            new = {folder / f.relative_to(draft): f for f in draft.rglob("*") if f.is_file()}
            for target, file in new.items():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
                if target.is_file():
                    shutil.copymode(target, file)
                elif target.exists():
                    raise InputError(f"{target} is no ordinary file, so it cannot be replaced.")
            old = [file for path in [*new, *stale] for file in (path, *_sidecars(path))]
            for number, file in enumerate(filter(Path.is_file, old)):
                _move(file, Path(scratch, str(number)), moves)
            for target, file in new.items():
                _make_folder(target.parent, moves)
                _move(file, target, moves)
            moves.pop_all()
        undo.pop_all()


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    undo.callback(lambda: os.path.lexists(source) or target.replace(source))
    source.replace(target)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)
    elif not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Give the name of a folder for the maps.")


def _sidecars(path: Path) -> Iterator[Path]:
    """An old map's sidecars would lend the new one their overviews, statistics and place."""
    if path.suffix.lower() not in SUFFIXES:
        return
    after_stem = map(path.with_suffix, _AFTER_STEM[path.suffix.lower()])
    for file in (*(Path(f"{path}.{suffix}") for suffix in _AFTER_NAME), *after_stem):
        yield from (file, file.with_suffix(file.suffix.upper()))
    # Erdas's overviews take only the stem, and say inside whose they are.
    with suppress(OSError):
        if os.fsencode(path.name) in path.with_suffix(".aux").read_bytes():
            yield path.with_suffix(".aux")


@contextmanager
def map_writer(grid: RasterGrid, path: Path) -> Iterator[Callable[[np.ndarray, Window], None]]:
    """Yield a function that writes a window, with NaN as NoData. The file is then read back."""
    is_ascii = path.suffix.lower() == ".asc"
    geotiff = path.with_suffix(".tif") if is_ascii else path
    n_known = 0

    def write(block: np.ndarray, window: Window) -> None:
        nonlocal n_known
        block[np.isnan(block)] = NO_DATA
        with _writing(path):
            file.write(block, 1, window=window)
        n_known += int(np.count_nonzero(block != NO_DATA))

    path.parent.mkdir(exist_ok=True)
    with _new_geotiff(grid, geotiff) as file:
        yield write
    with _writing(path):
        if is_ascii:  # GDAL writes an ASCII grid only as a copy
            copy = import_extra("rasterio.shutil", "geo").copy
            copy(geotiff, path, driver="AAIGrid", significant_digits=7)
            for used in (geotiff, Path(f"{geotiff}.aux.xml"), Path(f"{path}.aux.xml")):
                used.unlink(missing_ok=True)  # only GDAL would read an .aux.xml
        kept = _read_back(path, n_known)
    if not grid.has_cells_of(kept):
        raise _cannot_hold(path, f"a grid of {grid}")
    if grid.crs and not (kept.crs and same_system(grid.crs, kept.crs)):
        raise _cannot_hold(path, f"the coordinate system {grid.crs}")


def _cannot_hold(path: Path, what: str) -> InputError:
    hint = "Write the map as a .tif." if path.suffix.lower() == ".asc" else "Reproject the layers."
    return InputError(f"The format of {path.name} cannot hold {what}.", hint)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """GDAL's errors have no public base, and seldom name the cause."""
    try:
        yield
    except Exception as error:
        raise OSError(f"{path.name} could not be written in full. Is the disk full?") from error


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
