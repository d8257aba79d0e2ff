"""The `y` of a supervised fit, before a model says what its values mean."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .columns import CATEGORY, NUMBER, Columns
from .frames import as_column

# In fewer rows, a column can equal the labels by chance.
_ROWS_TO_TELL_A_COPY = 30


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    """One known label for each row, with the plainest dtype. A column stays a column."""
    if y is None:
        raise InputError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError("y must hold the labels, not a column's name.", f"Use y = X.pop({y!r}).")
    y = as_column(y)
    # Lists become objects first, or NumPy would turn a NaN beside a word into text.
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"X has {n_rows} rows and y has the shape {labels.shape}.", "Give one label per row."
        )
    missing = pd.isna(labels) | (np.ma.getmaskarray(y) if np.ma.isMaskedArray(y) else False)
    if missing.any():
        raise InputError(
            f"y contains NaN or another missing value in {missing.sum()} row(s), first in row "
            f"{missing.argmax()}.",
            "Drop those rows.",
        )
    if labels.dtype.kind not in "OT":
        return labels
    return pd.Series(labels.ravel(), dtype=object).infer_objects().to_numpy().reshape(labels.shape)


def refuse_copies(columns: Columns, values: np.ndarray, labels: np.ndarray) -> None:
    """Refuse a table, encoded as `values`, in which the labels were left."""
    if len(labels) < _ROWS_TO_TELL_A_COPY:
        return

    def is_copy(d: int, rows: slice) -> bool:
        cells = values[rows, d]
        if np.isnan(cells).any():
            return False
        if columns.kinds[d] == CATEGORY:
            cells = np.fromiter(columns.levels[d], object)[cells.astype(np.intp)]
        return bool((cells.astype(object) == labels[rows].astype(object)).all())

    copies = [
        columns.labels[d]
        for d in columns.where(NUMBER, CATEGORY)
        if is_copy(d, slice(_ROWS_TO_TELL_A_COPY)) and is_copy(d, slice(None))
    ]
    if copies:
        raise InputError(
            f"The columns {copies} are the same as y, so the model would learn little else.",
            "Drop them from X.",
        )
