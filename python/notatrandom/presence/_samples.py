"""A user's table of sites, with its labels and weights, as checked arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from .._base.checks import check_memory
from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from .._data import (
    CATEGORY,
    EMPTY,
    TEXT,
    Columns,
    as_column,
    as_frame,
    as_labels,
    as_table,
    has_names,
    listed,
    warn_of_copies,
)
from ._features import MOST_CUTS

# Maxent's files, and most grids, mark a hole with this.
NO_DATA = -9999


def layers_of(table: Any, categorical: Any) -> Columns:
    """The columns of a training table, unless it is too large."""
    n_sites, n_layers = as_table(table).shape
    check_memory(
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


def unseen_levels(columns: Columns, table: Any, values: np.ndarray) -> np.ndarray:
    """The cells that hold a level which training lacked. `values` is the table's encoding."""
    unseen = np.zeros(values.shape, dtype=bool)
    if len(categories := columns.where(CATEGORY)):
        frame = as_frame(table)
        cells = frame.iloc[:, columns.positions_in(frame, has_names(table))[categories]]
        given = cells.notna() & ~cells.isin([NO_DATA, str(NO_DATA)])
        unseen[:, categories] = given.to_numpy() & np.isnan(values[:, categories])
    return unseen


def species_codes(species: Any, n_rows: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the sorted species, or -1 for background, and those species."""
    if species is None or isinstance(species, str):
        raise InputError(
            f"species must hold a label for each row, not {species!r}.",
            "If they are a column of X, pass X.pop(name).",
        )
    labels = as_column(species)
    if isinstance(labels, list | tuple):
        labels = np.array(labels, dtype=object)  # or NumPy would turn a NaN beside a word into text
    if (shape := np.shape(labels)) not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"X has {n_rows} rows and species has the shape {shape}.", "Give one label per row."
        )
    if len(shape) == 2 or np.ma.isMaskedArray(labels):
        labels = as_frame(labels if len(shape) == 2 else labels[:, None]).iloc[:, 0]
    codes, names = pd.factorize(labels, sort=True)
    if not len(names):
        raise InputError("There are no records: species is missing in every row.")
    if (codes >= 0).all():
        raise InputError(
            "There is no background: every row has a species.",
            "Add background rows whose species is missing (None or NaN). If they have a label, "
            "blank it, as with species.mask(species == 'background').",
        )
    return codes, pd.Index(names.tolist(), name="species", tupleize_cols=False)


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
        _warn_of_sea(columns, np.isnan(values), present)


def _warn_of_sea(columns: Columns, holes: np.ndarray, present: np.ndarray) -> None:
    """Warn of background that lacks a layer which the presences have, more than by chance."""
    shares = holes[~present].mean(axis=0)
    n, n_holes = present.sum(), holes[present].sum(axis=0)
    # A few records on the coast may fall in cells of sea.
    apart = (shares >= 0.1) & (n_holes <= 0.1 * shares * n) & (bdtr(n_holes, n, shares) < 1e-3)
    if names := [columns.labels[d] for d in np.flatnonzero(apart)]:
        warn(
            f"{holes[~present][:, apart].any(axis=1).mean():.0%} of the background lacks the "
            f"layers {listed(names)}, which almost no presence does. If that is sea, or other "
            "ground where nobody looked, it distorts the fit and its map.",
            DataWarning,
            (f"Leave it out by drawing the background with `mask={names[0]!r}`."),
        )


def prior_of(background_weight: Any, present: np.ndarray) -> np.ndarray:
    """The share of the sampling effort that went to each row."""
    if background_weight is None:
        return np.full(len(present), 1 / len(present))
    given = np.asarray(background_weight, dtype=float)
    n_background = int((~present).sum())
    if given.shape not in ((len(present),), (n_background,)):
        raise InputError(
            f"`background_weight` needs one number for each of {len(present)} rows, or for each of "
            f"{n_background} background rows, not the shape {given.shape}."
        )
    if not (np.isfinite(given).all() and (given >= 0).all() and given.any()):
        raise InputError("`background_weight` must be finite, never negative, and not all 0.")
    weights = given / given.max()
    if len(weights) < len(present):
        weights = np.full(len(present), weights.mean())
        weights[~present] = given / given.max()
    if not weights[present].all():
        raise InputError(
            ("`background_weight` is 0 at a presence, which says that nobody looked there."),
            "Give that row a positive weight, or drop it.",
        )
    return weights / weights.sum()
