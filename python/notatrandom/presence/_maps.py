"""Drawing a model's maps over raster layers, and checking that it applies there."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import InputError
from .._base.loop import progress_bar
from .._base.warnings import DataWarning, warn
from .._data import Columns, listed
from ._coverage import MUCH_OF_A_MAP
from ._features import FeatureSet
from ._forest import Forest
from ._raster import RasterStack, check_targets, map_writer
from ._samples import SiteModel

_MOST_OPEN_MAPS = 64


class Map(NamedTuple):
    """What fills a map: a function of the cells, of their encoding, and of the trees' score."""

    fill: Callable[[np.ndarray, np.ndarray, Any], np.ndarray]
    tree_output: int | None  # the output of the model's trees that it needs
    features: FeatureSet | None  # those that it would extrapolate; none for a map of similarity


def write_maps(
    model: SiteModel,
    stack: RasterStack,
    maps: Mapping[Path, Map],
    mask: Any,
    *,
    folder: Path,
    draft: Path,
) -> None:
    """Write `maps`, whose paths are within `folder`, into its `draft` from `staging`."""
    names = _layer_names(stack, model._columns)
    check_targets(stack, names, [folder / path for path in maps], mask)
    features = next((one.features for one in maps.values() if one.features is not None), None)
    named = [names.index(name) for name in stack._layers_in(mask) if name in names]
    coverage = model._coverage.without(named) if stack._layers_in(mask) else model._coverage
    survey = _Survey(model, features)
    ranges = {d: q[[0, -1]] for d, q in enumerate(model._quantiles or []) if d in coverage.bounded}
    paths, windows = list(maps), stack._grid.windows()

    def is_harmless(layer: int, code: float) -> bool:
        """Whether the model takes a value for missing, or was trained on the like."""
        value = model._encode(np.full((1, len(names)), code))[0, layer]
        low, high = (-np.inf, np.inf) if features is None else features.scalings[layer, 2:]
        return not (value < low or value > high)

    with (
        stack._reading(names, is_harmless) as read,
        stack._masking(mask) as allowed,
        progress_bar(len(paths) * len(windows), "Map", model.verbose) as bar,
    ):
        for first in range(0, len(paths), _MOST_OPEN_MAPS):
            batch = {path: maps[path] for path in paths[first : first + _MOST_OPEN_MAPS]}
            outputs = list({one.tree_output for one in batch.values()} - {None})
            forest = model._forest.select(outputs) if model._forest and outputs else None
            with ExitStack() as files:
                writers = [files.enter_context(map_writer(stack._grid, draft / p)) for p in batch]
                for window in windows:
                    cells = read(window)
                    missing = np.isnan(cells)
                    known = ~missing.all(axis=0) & allowed(window)
                    known &= coverage.contains(cells, model._columns)
                    cells = cells.reshape(len(names), -1)
                    sites = (cells if known.all() else cells.compress(known.ravel(), axis=1)).T
                    unrecorded = np.zeros(len(sites), dtype=bool)
                    for d, (low, high) in ranges.items():
                        unrecorded |= (sites[:, d] < low) | (sites[:, d] > high)
                    if not first:
                        survey.add(sites, missing & known, unrecorded)
                    blocks = _filled(model, forest, outputs, batch.values(), sites)
                    for one, write, filled in zip(batch.values(), writers, blocks, strict=True):
                        block = np.full(known.shape, np.nan, dtype=np.float32)
                        with np.errstate(over="ignore"):
                            block[known] = np.where(unrecorded & bool(one.features), np.nan, filled)
                        write(block, window)
                        bar.update()
            if mask is None:
                survey.refuse_other_ground(names)
    survey.warn_of_unrecorded([names[d] for d in ranges])
    survey.warn_of_extrapolation()


def _filled(
    model: SiteModel, forest: Forest | None, outputs: list[Any], maps: Iterable[Map], sites: Any
) -> Iterator[np.ndarray]:
    """Each map at some sites, from one encoding of them and one walk down the trees."""
    if not len(sites):
        return (np.empty(0) for _ in maps)
    values = model._encode(sites)
    trees = dict(zip(outputs, forest.score(values, model._threads), strict=True)) if forest else {}
    return (one.fill(sites, values, trees.get(one.tree_output)) for one in maps)


class _Survey:
    """Counts the cells of a map that are unlike the training sites."""

    def __init__(self, model: SiteModel, features: FeatureSet | None) -> None:
        self._columns, self._coverage, self._features = model._columns, model._coverage, features
        self._n_beyond, self._n_in_voids = np.zeros((2, len(self._columns)))
        self._n_cells = self._n_novel = self._n_unrecorded = 0

    def add(self, sites: np.ndarray, missing: np.ndarray, unrecorded: np.ndarray) -> None:
        """`sites` is cells x layers as the rasters hold them, and `missing` is a whole window."""
        self._n_cells += len(sites)
        if self._features is None:
            return
        self._n_unrecorded += int(np.count_nonzero(unrecorded))
        # Eight missing cells in a row are part of a void, such as the sea, and no scattered loss.
        self._n_in_voids += 8 * (np.packbits(missing, axis=2) == 255).sum(axis=(1, 2))
        novel = np.zeros(len(sites), dtype=bool)
        for layer in np.unique(self._features.codes[:, 1:]):
            x, (low, high) = sites[:, layer], self._features.scalings[layer, 2:]
            if levels := self._columns.levels[layer]:
                beyond = ~np.isin(x, levels) & ~np.isnan(x)
            else:
                beyond = (x < low) | (x > high)
            self._n_beyond[layer] += np.count_nonzero(beyond)
            novel |= beyond
        self._n_novel += int(np.count_nonzero(novel))

    def refuse_other_ground(self, names: list[Hashable]) -> None:
        shares = self._n_in_voids / max(self._n_cells, 1)
        if voids := [names[layer] for layer in np.flatnonzero(self._coverage.avoids(shares))]:
            raise InputError(
                f"Wide parts of the map lack the layers {listed(voids)}, which almost no record "
                "does. They may be sea, or other ground that the model knows nothing of.",
                f"Pass `mask={voids[0]!r}` to leave them out.",
                "To map them all the same, give `mask` a layer that is known there.",
            )

    def warn_of_unrecorded(self, layers: list[Hashable]) -> None:
        if self._n_unrecorded:
            warn(
                f"{self._n_unrecorded / self._n_cells:.0%} of the map is left as NoData, since it "
                "lies beyond the range of all the group's records. They cannot tell whether it is "
                "unsuitable or was never searched.",
                DataWarning,
                "If the species share one habitat, add those of others or pass `effort='ignore'`.",
                f"To extrapolate there, pass `mask={layers!r}`.",
            )

    def warn_of_extrapolation(self) -> None:
        if self._n_novel <= MUCH_OF_A_MAP * self._n_cells:
            return
        worst = np.argsort(-self._n_beyond)[: min(np.count_nonzero(self._n_beyond), 5)]
        shares = (
            f"{self._columns.labels[d]!r} in {self._n_beyond[d] / self._n_cells:.0%}" for d in worst
        )
        warn(
            f"{self._n_novel / self._n_cells:.0%} of the map lies outside the training range: "
            f"{', '.join(shares)}.",
            DataWarning,
            "Check that the layers have the units of the training data. If they do, the model "
            "extrapolates, and a MESS map shows where.",
        )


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
                "Fit the model on the raster's codes, and name the layer in `categorical=`.",
            )
    return names
