"""A user's table of sites, with its labels and weights, as checked arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._base.columns import Columns

# Maxent's files, and most grids, mark a hole with this.
NO_DATA = -9999


def layers_of(table: Any, categorical: Any) -> Columns:
    columns = Columns.of(table, categorical)
    kept = [[v for v in levels if v not in (NO_DATA, str(NO_DATA))] for levels in columns.levels]
    return replace(columns, levels=kept)


def encode(columns: Columns, table: Any, model: Any) -> np.ndarray:
    values = columns.encode(table, model)
    values[values == NO_DATA] = np.nan
    return values


def presence_mask(y: Any, n_rows: int) -> np.ndarray:
    """Which rows are presences. There must be one."""
    meaning = "1 for a presence and 0 for background"
    if y is None:
        raise ValueError(
            f"Maxent requires y to be passed, but the target y is None. Give {meaning}."
        )
    labels = np.asarray(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y needs one label for each of {n_rows} rows, not the shape {labels.shape}."
        )
    series = pd.Series(labels.ravel())
    present, valid = series == 1, (series == 1) | (series == 0)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(f"y must be {meaning}, but row {row} holds {series.tolist()[row]!r}.")
    if not present.any():
        raise ValueError(f"There are no presences: y must be {meaning}, and it is 0 in every row.")
    return present.to_numpy()


def prior_of(background_weight: Any, present: np.ndarray) -> np.ndarray:
    """The share of the sampling effort that went to each row."""
    if background_weight is None:
        return np.full(len(present), 1 / len(present))
    given = np.asarray(background_weight, dtype=float)
    n_background = int((~present).sum())
    if given.shape not in ((len(present),), (n_background,)):
        raise ValueError(
            f"background_weight needs one number for each of {len(present)} rows, or for each of "
            f"{n_background} background rows, not the shape {given.shape}."
        )
    if not (np.isfinite(given).all() and (given >= 0).all() and given.any()):
        raise ValueError("background_weight must be finite, never negative, and not all 0.")
    weights = given / given.max()
    if len(weights) < len(present):
        weights = np.full(len(present), weights.mean())
        weights[~present] = given / given.max()
    if not weights[present].all():
        raise ValueError(
            "background_weight is 0 at a presence, which says that nobody looked there. Give that "
            "row a positive weight, or drop it."
        )
    return weights / weights.sum()
