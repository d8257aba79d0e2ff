"""`notatrandom map`."""

import os
import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, holding_warnings, warn
from .._data import listed
from ..io import read_table
from ..io._columns import position_of
from ..io._table import read_table_file
from ..io._writing import write_tables
from ..presence import MultiSpeciesMaxent, RasterStack, SpatialBlocks, cross_validate_species
from ..presence._judging import RULES
from ..presence._rasters import rasters_in
from ..presence._swd import latitude_is_first, species_key
from ._console import announce, show
from ._flags import COLUMN_LIST, add_escaping, add_fitting, add_reading, integer
from ._inputs import check_apart, input_path, settings_for

# In order of preference, in lower case and without spaces or marks.
_USUAL_NAMES = {
    "species": ("species", "scientificname", "taxon", "speciesname", "spid", "sp", "name"),
    "x": ("x", "easting", "longitude", "decimallongitude", "lon", "long", "lng", "ddlong"),
    "y": ("y", "northing", "latitude", "decimallatitude", "lat", "ddlat"),
}


def declare(parser: ArgumentParser) -> None:
    """Map each species in a file of records, corrected for where people looked."""
    parser.add_argument(
        "records", metavar="RECORDS", help="a table with a species and two coordinates in each row"
    )
    parser.add_argument(
        "layers", nargs="+", metavar="LAYERS", help="raster files on one grid, or folders of them"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="for the maps, scores and model"
    )
    for role, meaning in (
        ("species", "species"),
        ("x", "longitudes or eastings"),
        ("y", "latitudes or northings"),
    ):
        parser.add_argument(
            f"--{role}",
            metavar="COLUMN",
            help=f"the column of {meaning}, by name or position from 0",
        )
    parser.add_argument(
        "--crs",
        default=None,
        metavar="CODE",
        help="the records' coordinate system, as EPSG:4326, if not the layers'",
    )
    parser.add_argument(
        "--categorical", default=[], help="layers of codes, as soil,cover", **COLUMN_LIST
    )
    parser.add_argument(
        "--nodata",
        type=float,
        default=None,
        metavar="VALUE",
        help="a NoData value that the layers do not declare",
    )
    parser.add_argument(
        "--mask",
        default=None,
        metavar="LAYER",
        help="the region: where a layer of this name is known, or where a raster file is not 0",
    )
    parser.add_argument(
        "--background",
        dest="n",
        type=integer(1),
        default=10_000,
        metavar="N",
        help="the number of background cells (default 10000)",
    )
    parser.add_argument(
        "--bias", default=None, metavar="RASTER", help="the effort in each cell, if it is known"
    )
    parser.add_argument(
        "--effort",
        choices=("shared", "ignore"),
        help="whether to estimate the effort and take it out (by default, unless --bias gives it)",
    )
    parser.add_argument(
        "--thin",
        action=BooleanOptionalAction,
        default=True,
        help="keep one record of a species in each cell (the default)",
    )
    parser.add_argument(
        "--regularization", type=float, metavar="X", help="above 1 for flatter maps (default 1)"
    )
    parser.add_argument(
        "--folds",
        dest="n_splits",
        type=integer(2),
        default=5,
        metavar="N",
        help="the number of spatial folds for the scores (default 5)",
    )
    parser.add_argument(
        "--threshold", choices=RULES, default=None, help="also write range maps, cut by this rule"
    )
    parser.add_argument(
        "--uncertainty",
        action="store_true",
        default=False,
        help="also write maps of the standard deviation",
    )
    add_fitting(parser)
    add_escaping(parser)
    add_reading(parser)


def run(arguments: Namespace) -> None:
    folder = Path(arguments.output).expanduser()
    stack = _stack_of(arguments, folder)
    X, species = _sites(stack, _records(arguments), arguments)
    folder.mkdir(parents=True, exist_ok=True)
    check_apart(folder / "scores.csv", arguments.records)
    settings: dict[str, Any] = {"effort": "shared" if arguments.bias is None else "ignore"}
    model = MultiSpeciesMaxent(**settings | settings_for(MultiSpeciesMaxent, arguments))
    model.fit(X, species)
    scores = _scores(model, X, species, arguments)

    paths = model.predict_rasters(stack, folder, mask=arguments.mask)
    with holding_warnings():  # of the same layers, and so said already
        if arguments.threshold is not None:
            model.predict_rasters(
                stack, folder / "range", threshold=arguments.threshold, mask=arguments.mask
            )
        if arguments.uncertainty:
            model.predict_rasters(stack, folder / "std", output="std", mask=arguments.mask)
        effort = model.effort_
        effort.predict_raster(stack, folder / "effort.tif", mask=arguments.mask)
        effort.predict_raster(stack, folder / "mess.tif", output="mess", mask=arguments.mask)
    model.save(folder / "model.nar")
    scores["map"] = [path.name for path in paths.values()]
    write_tables(
        {folder / "scores.csv": scores.reset_index()}, escape_formulas=arguments.escape_formulas
    )
    show(scores.reset_index().to_string(index=False, float_format="{:.3f}".format, na_rep="-"))


def _stack_of(arguments: Namespace, folder: Path) -> RasterStack:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Give the name of a folder for the maps.")
    given = [Path(name).expanduser() for name in arguments.layers]
    if folder.exists() and any(path.is_dir() and os.path.samefile(path, folder) for path in given):
        raise InputError(
            f"{folder} holds the layers, so the next run would take the maps for more of them.",
            "Write to another folder.",
        )
    # A mask or a bias may be kept in the layers' folder.
    others = {Path(name).resolve() for name in (arguments.mask, arguments.bias) if name}
    files = [
        file
        for path in given
        for file in rasters_in(path)
        if not (path.is_dir() and file.resolve() in others)
    ]
    stack = RasterStack(files, nodata=arguments.nodata)
    stack._require(arguments.categorical, "categorical")
    return stack


def _records(arguments: Namespace) -> pd.DataFrame:
    """The columns species, x and y, in the rows that have all three."""
    name = input_path(arguments.records)
    announce(f"reading {name}", arguments)
    source = read_table_file(name, **settings_for(read_table, arguments))
    table = source.frame
    places = _roles(list(table.columns), arguments, name)
    records = pd.DataFrame({role: table.iloc[:, place] for role, place in places.items()})
    for role in ("x", "y"):
        numbers = pd.to_numeric(records[role], errors="coerce").astype(float)
        if (odd := records[role].notna() & ~np.isfinite(numbers)).any():
            raise InputError(
                f"The coordinate {table.columns[places[role]]!r} in {name} holds "
                f"{str(records[role][odd].iloc[0])!r}.",
                (f"Write it as a plain number, or name another column with `{role}=`."),
            )
        records[role] = numbers
    if "species" in records:
        records["species"] = source.as_labels(places["species"]).where(records["species"].notna())
    else:
        records["species"] = Path(name).name.partition(".")[0]
    records = _without(records, records.isna().any(axis=1), "lack a species or a coordinate")
    spellings = records["species"].map(species_key)
    return records.assign(species=records["species"].groupby(spellings).transform("first"))


def _roles(names: list[Any], arguments: Namespace, source: str) -> dict[str, int]:
    """Columns by flag, by their usual names, or in the Maxent program's order."""
    plain = [re.sub(r"[\W_]", "", str(name).lower()) for name in names]
    places = {
        role: position_of(getattr(arguments, role), names, source)
        for role in _USUAL_NAMES
        if role in arguments
    }
    for role, usual in _USUAL_NAMES.items():
        found = [plain.index(name) for name in usual if name in plain]
        if role not in places and (
            free := [place for place in found if place not in places.values()]
        ):
            places[role] = free[0]
    rest = [place for place in range(len(names)) if place not in places.values()]
    if len(names) == 3 and not {"x", "y"} & set(places):
        places.setdefault("species", 0)
        pair = [place for place in rest if place != places["species"]]
        pair = pair[::-1] if latitude_is_first(*(names[place] for place in pair)) else pair
        places["x"], places["y"] = pair
    elif len(names) == 3 and len(rest) == 1 and "species" in places:
        places["x" if "y" in places else "y"] = rest[0]
    for role in _USUAL_NAMES:
        if role not in places and (role != "species" or len(names) > 2):
            raise InputError(
                f"Cannot tell which column of {source} holds {role}: they are {listed(names)}.",
                (f"Name it with `{role}=`."),
            )
    return places


def _sites(
    stack: RasterStack, records: pd.DataFrame, arguments: Namespace
) -> tuple[pd.DataFrame, np.ndarray]:
    """The layers at the records and at the background, and each row's species."""
    if arguments.crs is not None:
        records["x"], records["y"] = stack.project(records["x"], records["y"], arguments.crs)
    if arguments.thin:
        records = records[stack.thin(records["x"], records["y"], species=records["species"])]
    found = stack.sample(
        records["x"], records["y"], species=records["species"], verbose=arguments.verbose
    )
    on_no_data = found.isna().all(axis=1).to_numpy()
    records = _without(records, on_no_data, "lie where no layer is known")
    background = stack.draw_background(
        arguments.n,
        mask=arguments.mask,
        bias=arguments.bias,
        random_state=arguments.random_state,
        verbose=arguments.verbose,
    )
    species = np.array([*records["species"], *[None] * len(background)], dtype=object)
    return pd.concat([found[~on_no_data], background]), species


def _without(records: pd.DataFrame, unusable: pd.Series | np.ndarray, fault: str) -> pd.DataFrame:
    if unusable.all():
        raise InputError(f"All {len(records)} records {fault}.")
    if unusable.any():
        warn(f"Skipped {unusable.sum()} of {len(records)} records, which {fault}.", DataWarning)
    return records[~unusable]


def _scores(
    model: MultiSpeciesMaxent, X: pd.DataFrame, species: np.ndarray, arguments: Namespace
) -> pd.DataFrame:
    blocks = SpatialBlocks(arguments.n_splits, random_state=arguments.random_state)
    try:
        scores = cross_validate_species(model, X, species, cv=blocks)
    except InputError as error:
        warn((f"The maps are not scored. {error.cause}"), DataWarning, *error.hints)
        scores = model.n_records_.to_frame().assign(tested=0, auc=np.nan, boyce=np.nan)
    cuts = [model[name]._threshold(arguments.threshold or "max_sss") for name in model.species_]
    return scores.join(pd.DataFrame(cuts, model.species_))
