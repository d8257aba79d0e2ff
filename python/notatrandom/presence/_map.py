"""Writing a prediction as a georeferenced raster."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.loop import progress_bar
from .._frames import Columns
from .._saving import PathLike, replacing
from ._rasters import TILE, RasterStack
from ._samples import NO_DATA

Predict = Callable[[np.ndarray], np.ndarray]


def layer_names(stack: RasterStack, columns: Columns) -> list[Hashable]:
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
            raise ValueError(
                f"The levels of {name!r} are words, but a raster holds numbers. Fit the model on "
                "the raster's codes, and name the layer in categorical=."
            )
    return names


def write_map(
    stack: RasterStack, names: list[Hashable], predict: Predict, path: PathLike, verbose: bool
) -> None:
    """Write `predict(cells x layers)` for every cell in which a layer is known."""
    target = Path(path).expanduser().resolve()
    if target.suffix.lower() not in (".tif", ".tiff", ".asc"):
        raise ValueError(f"Cannot tell the format of {path}. End its name in .tif or .asc.")
    if any(stack._bands[name][0].resolve() == target for name in names):
        raise ValueError(f"{path} is one of the layers. Write the map to another file.")
    with replacing(target) as draft, TemporaryDirectory(prefix=".", dir=target.parent) as folder:
        written = Path(folder, "map.tif")
        n_known = _write_geotiff(stack, names, predict, written, path, verbose)
        with _writing(path):
            if target.suffix.lower() == ".asc":
                # GDAL writes an ASCII grid only as a copy.
                geotiff, written = written, written.with_suffix(".asc")
                import_extra("rasterio.shutil", "geo").copy(
                    geotiff, written, driver="AAIGrid", significant_digits=7
                )
            _check_complete(written, n_known)
        side_file = written.with_suffix(".prj")  # an ASCII grid's coordinate system
        system = side_file.read_bytes() if side_file.exists() else None
        written.replace(draft)
    if system:
        with replacing(target.with_suffix(".prj")) as draft:
            draft.write_bytes(system)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    """GDAL's errors have no public base, and seldom name the cause."""
    try:
        yield
    except Exception as error:
        raise OSError(f"{path} could not be written in full. Is the disk full?") from error


def _write_geotiff(
    stack: RasterStack,
    names: list[Hashable],
    predict: Predict,
    draft: Path,
    path: PathLike,
    verbose: bool,
) -> int:
    """Write the `draft` of `path`, and count the cells that have a value."""
    windows = stack._windows()
    n_known = 0
    with (
        stack._reading(names) as read,
        progress_bar(len(windows), "Maxent: map", verbose) as bar,
        _new_geotiff(stack, draft) as file,
    ):
        for window in windows:
            cells = read(window)
            known = ~np.isnan(cells).all(axis=0)
            block = np.full(known.shape, NO_DATA, dtype=np.float32)
            if known.any():
                with np.errstate(over="ignore"):
                    predictions = predict(cells.reshape(len(names), -1).T)
                    np.copyto(block, predictions.reshape(known.shape), where=known)
            with _writing(path):
                file.write(block, 1, window=window)
            n_known += int((block >= 0).sum())
            bar.update()
    return n_known


def _new_geotiff(stack: RasterStack, path: Path) -> Any:
    """An open file on the stack's grid, whose blocks are the stack's windows."""
    layout = {"tiled": True, "blockxsize": TILE} if stack._tiled else {}
    return import_extra("rasterio", "geo").open(
        path,
        "w",
        driver="GTiff",
        height=stack.shape[0],
        width=stack.shape[1],
        count=1,
        dtype="float32",
        crs=stack.crs,
        transform=stack.transform,
        nodata=NO_DATA,
        compress="deflate",
        zlevel=1,
        bigtiff="if_safer",
        blockysize=stack._window_shape()[0],
        **layout,
    )


def _check_complete(written: Path, n_known: int) -> None:
    """GDAL can fail to flush a block without raising, and then reads it back as NoData."""
    copy = RasterStack({"map": written})
    with copy._reading(["map"]) as read:
        n_read = sum(int((read(window) >= 0).sum()) for window in copy._windows())
    if n_read != n_known:
        raise OSError(f"{n_read:,} of {n_known:,} cells were read back.")
