"""`notatrandom map`."""

import os
from argparse import Namespace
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
from ._inputs import check_apart, input_path, settings_for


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
    masks = arguments.mask or []
    others = {Path(name).resolve() for name in (*masks, arguments.bias) if name}
    arguments.mask = masks[0] if len(masks) == 1 else masks or None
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
