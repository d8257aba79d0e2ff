"""A user's table of sites, with its labels and weights, as checked arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import require_memory
from .._base.warnings import DataWarning, warn
from .._frames import EMPTY, TEXT, Columns, as_labels, as_table, warn_of_copies
from ._features import MOST_CUTS

# Maxent's files, and most grids, mark a hole with this.
NO_DATA = -9999


def layers_of(table: Any, categorical: Any) -> Columns:
    """The columns of a training table, unless it is too large."""
    n_sites, n_layers = as_table(table).shape
    require_memory(
        n_sites * (20.0 * n_layers + 64),  # the table, its encoding and bins; a few distributions
        f"A fit to {n_sites:,} sites and {n_layers:,} layers",
        "Use a sample of the background: tens of thousands of sites are usually enough.",
    )
    columns = Columns.of(table, categorical)
    kept = [[v for v in levels if v not in (NO_DATA, str(NO_DATA))] for levels in columns.levels]
    for label, levels in zip(columns.labels, kept, strict=True):
        if len(levels) > MOST_CUTS:
            raise ValueError(
                f"The category {label!r} has {len(levels):,} levels, and the most is "
                f"{MOST_CUTS:,}. Merge its rare levels, or treat it as numbers."
            )
    return replace(columns, levels=kept)


def encode(columns: Columns, table: Any, model: Any) -> np.ndarray:
    values = columns.encode(table, model)
    values[values == NO_DATA] = np.nan
    return values


def presence_mask(y: Any, n_rows: int) -> np.ndarray:
    """Which rows are presences. There must be one."""
    meaning = "1 for a presence and 0 for background"
    labels = pd.Series(as_labels(y, n_rows).ravel())
    present = labels == 1
    if not (valid := present | (labels == 0)).all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"y must be {meaning}, but row {row} holds {labels.tolist()[row]!r}. Pass a "
            "comparison, such as counts > 0 or species == 'fern'."
        )
    if not present.any():
        raise ValueError(f"There are no presences: y must be {meaning}, and it is 0 in every row.")
    return present.to_numpy()


def warn_of_idle_data(columns: Columns, values: np.ndarray, present: np.ndarray) -> None:
    """Warn of layers and rows from which the fit will learn nothing, or the wrong thing."""
    columns.warn_of_empty(values)
    unknown = np.isnan(values[present]).all(axis=0)
    unknown[columns.where(EMPTY, TEXT)] = False  # these have had their warnings
    if names := [columns.labels[d] for d in np.flatnonzero(unknown)]:
        warn(f"The layers {names} are unknown at every presence, so are not used.", DataWarning)
    if present.all():
        warn(
            "Every row is a presence, so the fit is flat. Add background rows with y = 0.",
            DataWarning,
        )
    else:
        warn_of_copies(columns, values, present)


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
