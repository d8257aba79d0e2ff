"""From a table of occurrence records and raster layers to a folder of maps."""

import csv
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._base.checks import Seed, bad_setting, draw_seed
from .._base.errors import InputError
from .._base.warnings import DataWarning, holding_warnings, warn
from .._data import as_frame, column_position, listed, suspected_sentinels
from .._persist import PathLike
from ..io._writing import write_tables
from ._coverage import required_layers
from ._group import MultiSpeciesMaxent
from ._maps import write_maps
from ._raster import RasterStack, as_stack, check_targets, staging, undeclared_nodata
from ._swd import latitude_is_first, species_key
from ._validation import SpatialBlocks, cross_validate_species

# In order of preference, in lower case and without spaces or marks.
_USUAL_NAMES = {
    "species": ("species", "scientificname", "taxon", "speciesname", "spid", "sp", "name"),
    "x": ("x", "easting", "longitude", "decimallongitude", "lon", "long", "lng", "ddlong"),
    "y": ("y", "northing", "latitude", "decimallatitude", "lat", "ddlat"),
}
# Columns that say whether the species was found, and what they hold if it was not.
_PRESENCE = re.compile(
    "(occurrence)?status|presen(ce|t)(absen(ce|t))?|presabs|pa|occ|occurrence|(species)?observed"
    "|detected|found|(individual|observation)?count|organismquantity|abundance"
)
_ABSENT = re.compile(
    r"0([.,]0*)?|absen(t|ce)|excluded|false|no?|a|not[ _]?(detected|found|present)"
)


def map_species(
    records: Any,
    layers: Any,
    folder: PathLike,
    *,
    model: MultiSpeciesMaxent | None = None,
    species: Hashable | None = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
    presence: Hashable | None = None,
    crs: Any = None,
    thin: bool = True,
    n_background: int = 10_000,
    mask: Any = None,
    bias: Any = None,
    n_splits: int = 5,
    threshold: str | None = None,
    uncertainty: bool = False,
    escape_formulas: bool = True,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Fit, score and map every species in a table of records, as `notatrandom map` does.

    Records that are marked absent, or lack a species, a place or all layers, are skipped with a
    warning. The background and the maps keep to the ground that the records could have come from.
    Needs the `geo` extra.

    Parameters
    ----------
    records : table
        A species and two coordinates in each row.
    layers : RasterStack, or what it accepts
    folder : path
        For the maps, `scores.csv` and `model.nar`. An earlier run's files there are replaced all
        together or not at all, and other files stay.
    model : MultiSpeciesMaxent, optional
        Its settings are used. By default the effort is estimated, unless `bias` gives it.
    species, x, y : name or position, optional
        The columns, if they do not have their usual names.
    presence : name or position, optional
        A column with 0, false or "absent" where the species was not found. By default, any with a
        usual name, such as `occurrenceStatus` or `individualCount`.
    crs : str or CRS, optional
        The records' coordinate system, if it is not that of the layers.
    thin : bool, default True
        Keep one record of a species in each cell.
    n_background : int, default 10,000
    mask, bias : optional
        As for `RasterStack.draw_background`.
    n_splits : int, default 5
        The number of spatial folds for the scores.
    threshold : {"minimum", "p10", "equal", "max_sss"}, optional
        Also write range maps, cut by this rule, in `range/`.
    uncertainty : bool, default False
        Also write maps of the standard deviation, in `std/`.
    escape_formulas : bool, default True
        Keep a spreadsheet from running a name in `scores.csv`.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the background and the folds.

    Returns
    -------
    DataFrame
        For each species: the result of `cross_validate_species`, its threshold, and its `map`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> x, y = np.random.default_rng(0).uniform(0, 20, (2, 80))
    >>> records = {"species": np.where(x > 10, "fern", "gum"), "x": x, "y": y}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     head = "ncols 20\\nnrows 20\\nxllcorner 0\\nyllcorner 0\\ncellsize 1"
    ...     rain = pathlib.Path(folder, "rain.asc")
    ...     np.savetxt(rain, np.indices((20, 20))[1], header=head, comments="")
    ...     nar.map_species(records, rain, pathlib.Path(folder, "maps"))["map"].tolist()
    ['fern.tif', 'gum.tif']
    """
    if model is None:
        model = MultiSpeciesMaxent(effort="shared" if bias is None else "ignore")
    elif not isinstance(model, MultiSpeciesMaxent):
        raise bad_setting("model", "a MultiSpeciesMaxent", model)
    stack, place, seed = as_stack(layers), Path(folder).expanduser(), draw_seed(random_state)
    found = _occurrences(as_frame(records), species=species, x=x, y=y, presence=presence)
    with staging(place, stale := _earlier_maps(place)) as draft:
        sites, labels = _sample(stack, found, crs, thin, model.verbose)
        drawing = {"bias": bias, "random_state": seed, "verbose": model.verbose}
        X = pd.concat([sites, stack.draw_background(n_background, mask=mask, **drawing)])
        settled: Any = {name: [] for name in stack.names if stack._bands[name].is_settled}
        if suspects := suspected_sentinels(X, settled, model.categorical):
            raise undeclared_nodata(suspects)
        land = np.zeros(0, int)
        if mask is None:
            with holding_warnings():  # the fit repeats any that still hold
                land = required_layers(stack.names, *np.split(X.to_numpy(), [len(sites)]))
        if known := X.columns[land].tolist():
            X = pd.concat([sites, stack.draw_background(n_background, mask=known, **drawing)])
        labels = np.r_[labels, [None] * (len(X) - len(sites))]
        model = (
            clone(model).set_params(missing_in=settled | (model.missing_in or {})).fit(X, labels)
        )
        required = np.union1d(model._coverage.required, land)
        model._coverage = replace(model._coverage, required=required)
        scores = _scores(model, X, labels, SpatialBlocks(n_splits, random_state=seed), threshold)

        maps = dict(model._maps(model.species_, "cloglog").values())
        scores["map"] = [path.name for path in maps]
        for name, asked, output, cut in (
            ("range", threshold is not None, "cloglog", threshold),
            ("std", uncertainty, "std", None),
        ):
            for path, one in model._maps(model.species_ if asked else (), output, cut).values():
                maps[name / path] = one
        for name, output in ("effort.tif", "cloglog"), ("mess.tif", "mess"):
            maps[Path(name)] = model.effort_._map(output)
        for other in (mask, bias):
            check_targets(stack, stack.names, [*stale, *(place / path for path in maps)], other)
        write_maps(model, stack, maps, mask, folder=place, draft=draft)
        model.save(draft / "model.nar")
        write_tables({draft / "scores.csv": scores.reset_index()}, escape_formulas=escape_formulas)
    for name in ("range", "std"):
        with suppress(OSError):  # unless it is empty
            (place / name).rmdir()
    return scores


def record_columns(names: list[Hashable], **given: Hashable | None) -> dict[str, int]:
    """Where the species, x and y are: as given, by their usual names, or in Maxent's order."""
    places = {
        role: column_position(role, key, names) for role, key in given.items() if key is not None
    }
    plain = list(map(_plain, names))
    for role, usual in _USUAL_NAMES.items():
        found = [plain.index(name) for name in usual if name in plain]
        if free := [place for place in found if place not in places.values()]:
            places.setdefault(role, free[0])
    rest = [
        d for d, name in enumerate(plain) if not (d in places.values() or _PRESENCE.fullmatch(name))
    ]
    if len(names) == 3 and not {"x", "y"} & set(places):
        places.setdefault("species", 0)
        pair = [place for place in range(3) if place != places["species"]]
        places["x"], places["y"] = pair[
            :: -1 if latitude_is_first(*(names[d] for d in pair)) else 1
        ]
    elif len(names) == 3 and len(rest) == 1 and "species" in places:
        places["x" if "y" in places else "y"] = rest[0]
    for role in _USUAL_NAMES:
        if role not in places and (role != "species" or rest):
            raise InputError(
                f"Cannot tell which column of the records holds {role}: they are {listed(names)}.",
                f"Name it with `{role}=`.",
            )
    return places


def _plain(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def _occurrences(table: pd.DataFrame, **given: Hashable | None) -> pd.DataFrame:
    """The columns species, x and y, in the rows that have all three and are not marked absent."""
    names = list(table.columns)
    places = record_columns(names, **given)
    records = pd.DataFrame({role: table.iloc[:, d].to_numpy(object) for role, d in places.items()})
    for role in ("x", "y"):
        numbers = pd.to_numeric(records[role], errors="coerce").astype(float)
        if (odd := records[role].notna() & ~np.isfinite(numbers)).any():
            raise InputError(
                f"The coordinate {names[places[role]]!r} holds {records[role][odd].iloc[0]!r}.",
                f"Write it as a plain number, or name another column with `{role}=`.",
            )
        records[role] = numbers
    usual = [d for d, name in enumerate(names) if _PRESENCE.fullmatch(_plain(name))]
    for d in (
        [places["presence"]] if "presence" in places else sorted({*usual} - {*places.values()})
    ):
        texts = table.iloc[records.index, d].astype("string").str.strip().str.lower()
        absent = texts.str.fullmatch(_ABSENT.pattern).fillna(False).to_numpy(bool)
        if "presence" not in places and not {*texts[~absent].dropna()} <= {"y", "yes", "p"}:
            absent = absent & ~texts.isin(["n", "a"]).to_numpy()  # they may be native or adult
        hint = "If another column tells that, name it with `presence=`." * (
            "presence" not in places
        )
        records = _without(records, absent, f"are marked absent in {names[d]!r}", hint)
    records = records.assign(species=records.get("species", "species"))[["species", "x", "y"]]
    records = _without(records, records.isna().any(axis=1), "lack a species or a coordinate")
    spellings = records["species"].map(species_key)
    return records.assign(species=records["species"].groupby(spellings).transform("first"))


def _without(records: pd.DataFrame, unusable: Any, fault: str, hint: str = "") -> pd.DataFrame:
    if unusable.all():
        raise InputError(f"All {len(records)} records {fault}.", hint)
    if unusable.any():
        warn(
            f"Skipped {unusable.sum()} of {len(records)} records, which {fault}.", DataWarning, hint
        )
    return records[~unusable]


def _sample(
    stack: RasterStack, records: pd.DataFrame, crs: Any, thin: bool, verbose: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """The layers at the records that have any, and their species."""
    records["x"], records["y"] = stack.project(records["x"], records["y"], crs)
    if thin:
        records = records[stack.thin(records["x"], records["y"], species=records["species"])]
    sites = stack.sample(records["x"], records["y"], species=records["species"], verbose=verbose)
    unknown = sites.isna().all(axis=1).to_numpy()
    records = _without(records, unknown, "lie where no layer is known")
    return sites[~unknown], records["species"].to_numpy(object)


def _scores(
    model: MultiSpeciesMaxent, X: pd.DataFrame, species: np.ndarray, cv: Any, rule: str | None
) -> pd.DataFrame:
    cuts = [model[name]._threshold(rule or "max_sss") for name in model.species_]
    try:
        scores = cross_validate_species(model, X, species, cv=cv)
    except InputError as error:
        warn(f"The maps are not scored. {error.cause}", DataWarning, *error.hints)
        scores = model.n_records_.to_frame().assign(tested=0, auc=np.nan, boyce=np.nan)
    return scores.join(pd.DataFrame(cuts, model.species_))


def _earlier_maps(folder: Path) -> list[Path]:
    """The maps that an earlier run lists in its scores."""
    with (
        suppress(OSError, csv.Error),
        (folder / "scores.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        names = [row.get("map") or "" for row in csv.DictReader(file)]
        names = [name for name in names if re.fullmatch(r"[\w-]+\.tif", name)]
        return [folder / part / name for part in ("", "range", "std") for name in names]
    return []
