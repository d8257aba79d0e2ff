"""`notatrandom map`."""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from .._base.errors import InputError
from ..io import read_table
from ..io._table import read_table_file
from ..presence import MultiSpeciesMaxent, RasterStack, map_species
from ..presence._occurrences import record_columns
from ..presence._raster import rasters_in
from ._console import announce, show
from ._flags import COLUMN_LIST, add_escaping, add_fitting, add_reading, integer
from ._inputs import check_apart, input_path, settings_for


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
        ("presence", "0, false or absent where the species was not found"),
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
        "--categorical",
        help="layers of classes, as soil,cover (by default, those that plainly are)",
        **COLUMN_LIST,
    )
    parser.add_argument(
        "--nodata",
        action="append",
        default=[],
        metavar="[LAYER=]VALUE",
        help="a NoData value that is not declared, or LAYER= if it has none; may be repeated",
    )
    parser.add_argument(
        "--mask",
        default=None,
        metavar="LAYER",
        help="the region: where a layer of this name is known, or where a raster file is not 0",
    )
    parser.add_argument(
        "--background",
        dest="n_background",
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
        "--tree-weight", type=float, metavar="X", help="the trees' share in the blend (default 0.5)"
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
        "--threshold",
        choices=("minimum", "p10", "equal", "max_sss"),
        default=None,
        help="also write range maps, cut by this rule",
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
    folder, name = Path(arguments.output).expanduser(), input_path(arguments.records)
    stack = _stack_of(arguments, folder)
    if folder.is_dir():
        check_apart(folder / "scores.csv", arguments.records)
    announce(f"reading {name}", arguments)
    given = {role: getattr(arguments, role, None) for role in ("species", "x", "y", "presence")}

    def coordinates(names: list[Hashable]) -> list[int]:
        return [
            place for role, place in record_columns(names, **given).items() if role in ("x", "y")
        ]

    source = read_table_file(name, typed=coordinates, **settings_for(read_table, arguments))
    records, place = source.frame, record_columns(list(source.frame), **given).get("species")
    if place is None:  # one species, named after the file
        records = records.assign(species=Path(name).name.partition(".")[0])
    else:
        records.isetitem(place, source.as_labels(place).where(records.iloc[:, place].notna()))

    settings: dict[str, Any] = {"effort": "shared" if arguments.bias is None else "ignore"}
    model = MultiSpeciesMaxent(**settings | settings_for(MultiSpeciesMaxent, arguments))
    scores = map_species(
        records, stack, folder, model=model, **settings_for(map_species, arguments)
    )
    show(scores.reset_index().to_string(index=False, float_format="{:.3f}".format, na_rep="-"))


def _stack_of(arguments: Namespace, folder: Path) -> RasterStack:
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
    stack = RasterStack(files)
    if "categorical" in arguments:  # --categorical "" says that there are none
        arguments.categorical = list(filter(None, arguments.categorical))
        stack._require(arguments.categorical, "categorical")
    for text in arguments.nodata:
        layer, _, value = text.rpartition("=")
        try:
            values = [float(value)] if value else []
        except ValueError:
            raise InputError(f"`nodata` must be a number, or LAYER=number, not {text!r}.") from None
        stack._declare({layer: values} if layer else values)
    return stack
