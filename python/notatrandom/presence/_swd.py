"""Maxent's samples-with-data files."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.atomic import PathLike
from ..io import read_table
from ._samples import NO_DATA


def read_swd(
    samples: PathLike, background: PathLike, *, species: Any = None, **options: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """Read presences and background from a pair of samples-with-data files.

    Each has a header, then rows of a species, two coordinates and the layers. The layers are
    matched by name, and -9999 is a missing value.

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
    """
    names, found = _read(samples, options)
    around = _read(background, options)[1]
    differences = [
        f"{path} lacks {absent}"
        for path, has, wanted in ((samples, found, around), (background, around, found))
        if (absent := wanted.columns.difference(has.columns).tolist())
    ]
    if differences:
        raise ValueError(
            f"The two files must have the same layers, but {' and '.join(differences)}. Rename or "
            "remove those columns."
        )
    listed = names.dropna().unique().tolist()
    if listed == ["background"] and species is None:
        raise ValueError(f"{samples} holds background points. Give the samples file first.")
    if species is not None and str(species) in listed:
        found = found[names.isin([str(species)]).to_numpy()]
    elif species is not None or len(listed) > 1:
        shown = ", ".join(map(repr, listed[:20])) + ", ..." * (len(listed) > 20)
        problem = "holds several species" if species is None else f"has no species {species!r}"
        raise ValueError(f"{samples} {problem}. Give species= one of {shown}.")
    return pd.concat([found, around]), np.repeat([1, 0], [len(found), len(around)])


def _read(path: PathLike, options: dict[str, Any]) -> tuple[pd.Series, pd.DataFrame]:
    """A file's species, and its layers."""
    table = read_table(path, **{"header": True, "text_columns": [0], **options})
    numeric = table.select_dtypes("number").columns
    if table.shape[1] < 4 or not table.columns[1:3].isin(numeric).all():
        raise ValueError(
            f"{path} is not a samples-with-data file, whose columns are a species, two coordinates "
            "and then the layers. Read it with read_table; RasterStack.sample gives layers at "
            "coordinates."
        )
    table = table.astype(dict.fromkeys(numeric, float))
    layers = table.iloc[:, 3:].set_axis(
        pd.MultiIndex.from_frame(table.iloc[:, 1:3], names=["x", "y"])
    )
    return table.iloc[:, 0], layers.mask(layers.isin([NO_DATA, str(NO_DATA)]))
