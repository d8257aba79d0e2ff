"""Records as points, and the cells that they fall in. A cell of -1 is off the grid."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn


def as_points(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    x, y = (np.atleast_1d(np.asarray(axis, dtype=float)) for axis in (x, y))
    if x.ndim != 1 or x.shape != y.shape or not np.isfinite([x, y]).all():
        raise InputError("x and y must be equally long lists of numbers, with none missing.")
    return x, y


def warn_of_strays(cells: np.ndarray) -> None:
    """Warn of points off the grid, and refuse them if there are no others."""
    if not (n_off := int((cells < 0).sum())):
        return
    cause = f"{n_off} of {len(cells)} points are off the grid."
    hint = (
        "Check that x is the easting or longitude, and give `crs=` if the points are "
        "not in the layers' system."
    )
    if n_off == len(cells):
        raise InputError(cause, hint)
    warn(cause, DataWarning, hint)


def first_in_cell(cells: np.ndarray, species: Any) -> np.ndarray:
    return ~_placed(cells, species).duplicated().to_numpy()


def warn_of_piles(cells: np.ndarray, species: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Warn if a fifth of the records are repeats, or one cell holds a twentieth of them."""
    placed = _placed(cells, species)[cells >= 0]
    sizes = placed.groupby(["cell", "species"])["cell"].transform("size")
    n, n_repeats = len(placed), int(placed.duplicated().sum())
    if n_repeats >= max(10, n / 5) or (n and sizes.max() >= max(10, n / 20)):
        fullest = sizes.idxmax()
        warn(
            f"{n_repeats} of {n} records are in the same cell as an earlier one, and the cell at "
            f"({x[fullest]:.9g}, {y[fullest]:.9g}) holds {sizes.max()}. A fit counts them all.",
            DataWarning,
            "RasterStack.thin keeps one in each cell.",
            ("If they are of several species, give `species=`.") if species is None else "",
        )


def _placed(cells: np.ndarray, species: Any) -> pd.DataFrame:
    labels = np.zeros(len(cells)) if species is None else np.asarray(species, dtype=object)
    if labels.shape != cells.shape:
        raise InputError(
            f"There are {len(cells)} points, and species has the shape {labels.shape}.",
            "Give one species for each point.",
        )
    return pd.DataFrame({"cell": cells, "species": pd.factorize(labels)[0]})
