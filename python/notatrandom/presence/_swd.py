"""Maxent's samples-with-data files."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from .._persist import PathLike
from ..io._table import read_table_file
from ._raster import NO_DATA

_LAYOUT = (
    "The columns of a samples-with-data file are a species, two numeric coordinates and then the "
    "layers. Read other files with read_table; RasterStack.sample gives layers at coordinates."
)


def read_swd(
    samples: PathLike, background: PathLike, *, species: Any = None, **options: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """Read presences and background from a pair of samples-with-data files.

    Each has a header, then rows of a species, two coordinates and the layers. The layers are
    matched by name, in any case, and -9999 is a missing value. As in the Maxent program, x comes
    first unless only the first coordinate has "lat" in its name, and `Acer rubrum` is the same
    species as `Acer_rubrum`.

    Parameters
    ----------
    samples, background : path
        The files of presences and of background points.
    species : str, optional
        The species to read. Needed if `samples` holds several.
    **options
        Passed to `read_table`.

    Returns
    -------
    X : DataFrame
        The layers at the presences and then at the background, indexed by `x` and `y`.
    y : ndarray
        1 for a presence and 0 for background.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import notatrandom as nar
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     found, around = pathlib.Path(folder, "fern.csv"), pathlib.Path(folder, "land.csv")
    ...     _ = found.write_text("species,lat,long,rain\\nfern,-41,174,900\\n")
    ...     _ = around.write_text("species,x,y,rain\\nbackground,172,-43,600\\n")
    ...     X, y = nar.read_swd(found, around)
    >>> X.index.tolist(), y.tolist()
    ([(174.0, -41.0), (172.0, -43.0)], [1, 0])
    """
    names, found = _read(samples, options)
    around = _read(background, options)[1]
    found = _matched(found, around, samples, background)
    keys = names.map(species_key, na_action="ignore")
    listed = names[~keys.duplicated()].dropna().tolist()
    if listed == ["background"] and species is None:
        raise ValueError(f"{samples} holds background points. Give the samples file first.")
    if species is not None and (chosen := keys.isin([species_key(species)])).any():
        found = found[chosen.to_numpy()]
    elif species is not None or len(listed) > 1:
        shown = ", ".join(map(repr, listed[:20])) + ", ..." * (len(listed) > 20)
        problem = "holds several species" if species is None else f"has no species {species!r}"
        raise InputError(f"{samples} {problem}.", f"Give `species=` one of {shown}.")
    return pd.concat([found, around]), np.repeat([1, 0], [len(found), len(around)])


def species_key(name: Any) -> str:
    """The Maxent program's spelling of a species, by which it tells one from another."""
    return re.sub(r"[ ?!~'\\/{}()]", "_", str(name).replace('"', "").strip())


def latitude_is_first(first: Any, second: Any) -> bool:
    """The Maxent program's rule for the names of two coordinates."""
    return "lat" in str(first).lower() and "lat" not in str(second).lower()


def _read(path: PathLike, options: dict[str, Any]) -> tuple[pd.Series, pd.DataFrame]:
    """A file's species, and its layers."""
    settings = {"header": True, "text_columns": [0], **options}
    table = read_table_file(path, **settings).frame
    if table.shape[1] < 4:
        raise ValueError(f"{path} has only {table.shape[1]} columns. {_LAYOUT}")
    if (blank := table.iloc[:, 1:].isna().all(axis=1)).any():
        warn(f"Skipped {blank.sum()} row(s) of {path} with no place and no layer.", DataWarning)
        table = table[~blank]
    for name in table.columns[1:3]:
        if word := _first_word(table[name]):
            raise ValueError(f"The coordinate {name!r} in {path} holds {word!r}. {_LAYOUT}")
    table = table.astype(dict.fromkeys(table.select_dtypes("number").columns, float))
    places = table.iloc[:, [2, 1] if latitude_is_first(*table.columns[1:3]) else [1, 2]]
    layers = table.iloc[:, 3:].set_axis(pd.MultiIndex.from_frame(places, names=["x", "y"]))
    return table.iloc[:, 0].astype("string"), layers.mask(layers.isin([NO_DATA, str(NO_DATA)]))


def _matched(
    found: pd.DataFrame, around: pd.DataFrame, samples: PathLike, background: PathLike
) -> pd.DataFrame:
    """The presences' layers, which are to be those of the background and spelled like them."""
    spellings = {str(name).casefold(): name for name in around if name not in found}
    others = found.columns.difference(around.columns)
    found = found.rename(
        columns={name: spellings.pop(str(name).casefold(), name) for name in others}
    )
    extra = found.columns.difference(around.columns).tolist()
    if absent := around.columns.difference(found.columns).tolist():
        raise ValueError(
            f"The two files must have the same layers, but {samples} lacks {absent}"
            + (f" and {background} lacks {extra}" if extra else "")
            + ". Rename or remove those columns."
        )
    if extra:
        warn(f"{background} lacks the columns {extra}, so they are left out.", DataWarning)
    for name in around:
        for path, this, other in ((samples, found, around), (background, around, found)):
            has_numbers = other[name].dtype.kind == "f" and other[name].notna().any()
            if has_numbers and (word := _first_word(this[name])):
                raise InputError(
                    f"The layer {name!r} holds {word!r} in {path}, but only numbers in the other "
                    "file.",
                    f"Correct it, or pass `text_columns={[name]!r}` if it is a category.",
                )
    return found.drop(columns=extra)


def _first_word(column: pd.Series) -> str | None:
    """The first cell that is not a number, if the column was not read as numbers."""
    known = column.dropna()
    if column.dtype.kind in "iuf" or known.empty:
        return None
    return str(known.iloc[pd.to_numeric(known, errors="coerce").isna().argmax()])
