"""Users' and items' side features as standardised numbers, in the order of their ids."""

import os
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._base.checks import require_memory
from ..._base.warnings import DataWarning, warn
from ..._frames import CATEGORY, Columns
from ._column import Column
from ._frame import refuse_unread
from ._ids import Ids, checked_ids

_CLIP = 5.0  # standard deviations, so that one wild value cannot take over a prior


def moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and spreads over the known cells. A constant column's spread is infinite."""
    known = ~np.isnan(columns)
    n_known = np.maximum(known.sum(axis=0), 1)
    centre = np.sum(columns, axis=0, where=known) / n_known
    spread = np.sqrt(np.sum((columns - centre) ** 2, axis=0, where=known) / n_known)
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)


def standardised(columns: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.nan_to_num((columns - centre) / spread).clip(-_CLIP, _CLIP)


def side_features(table: Any, ids: Ids) -> np.ndarray:
    """A row of standardised numbers for each id. What is unknown is 0."""
    if table is None:
        return np.empty((len(ids), 0))
    rows, table = _rows_of(table, ids)
    columns = Columns.of(table)
    coded = columns.encode(table)
    width = int(np.maximum(columns.n_levels, 1).sum())
    require_memory(32 * (len(ids) + width) * width, f"{width:,} {ids.axis} features", "Use fewer.")
    parts = []
    for values, kind, n_levels in zip(coded.T, columns.kinds, columns.n_levels, strict=True):
        indicators = np.where(
            np.isnan(values)[:, None], np.nan, values[:, None] == np.arange(n_levels)
        )
        parts.append(indicators if kind == CATEGORY else values[:, None])
    features = np.full((len(ids), width), np.nan)
    features[rows[rows >= 0]] = np.hstack(parts)[rows >= 0]
    centre, spread = moments(features)
    # Indicators keep their own scale, so that a rare one is not blown up.
    spread[np.isfinite(spread) & np.isin(np.nan_to_num(features), (0, 1)).all(axis=0)] = 0.5
    return standardised(features, centre, spread)


def _rows_of(table: Any, ids: Ids) -> tuple[np.ndarray, Any]:
    """The position in `ids` of each row of the table, or -1; and the table without its ids."""
    name = f"{ids.axis}_features"
    refuse_unread(table)
    if isinstance(table, str | os.PathLike):
        raise TypeError(f"{name} must be a frame or an array. Read the file with read_table.")
    if isinstance(table, dict | pd.Series):
        table = pd.DataFrame(table)
    if ids.axis in list(getattr(table, "columns", ())):
        labels, table = table[ids.axis], table[[c for c in table.columns if c != ids.axis]]
    elif isinstance(table, pd.DataFrame):
        labels = table.index
    else:
        table = table.toarray() if sparse.issparse(table) else table
        if len(table) != len(ids):
            raise ValueError(
                f"{name} has {len(table):,} rows for {len(ids):,} {ids.axis}s. Give one for each, "
                f"in sorted order of id, or a frame that is indexed by {ids.axis}."
            )
        return np.arange(len(ids)), table
    column = Column.of(labels)
    distinct = checked_ids(column, ids.axis)
    if len(distinct) < len(column.numbers):
        row, repeated = column.first_marked(np.bincount(column.numbers) > 1)
        raise ValueError(
            f"{name} has the {ids.axis} {repeated!r} twice (first in {row}). Keep one."
        )
    rows = ids.find(distinct)[column.numbers]
    if not (found := np.count_nonzero(rows >= 0)):
        raise ValueError(
            f"{name} has none of the {ids.axis}s. Index it by their ids, or give it a column "
            f"named {ids.axis!r}.{ids.mismatch_hint(distinct)}"
        )
    if found < len(ids):
        warn(
            f"{name} has no row for {len(ids) - found:,} {ids.axis}s: they count as average.",
            DataWarning,
        )
    return rows, table
