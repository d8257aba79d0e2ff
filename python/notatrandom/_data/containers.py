"""Whatever a user calls a table, as a NumPy array of numbers or a pandas frame."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._base.errors import InputError, InputTypeError
from .libraries import as_column, is_column, is_foreign_column, is_frame, refuse_lazy, to_pandas

_MOST_LISTED = 10


def listed(labels: Sequence[Any]) -> str:
    """Column names for a message, cut short if they are many."""
    more = len(labels) - _MOST_LISTED
    return f"{list(labels[:_MOST_LISTED])}" + (f" and {more:,} more" if more > 0 else "")


def has_names(table: Any) -> bool:
    """Whether the table labels its columns, and so is matched by name."""
    return (
        is_frame(table)
        or isinstance(table, dict)
        or (isinstance(table, list) and bool(table) and isinstance(table[0], dict))
        or (isinstance(table, np.ndarray) and table.dtype.names is not None)
    )


def as_table(table: Any) -> np.ndarray | pd.DataFrame:
    """A two-dimensional array if the table is unlabelled and all numbers, else a frame.

    The result may share memory with `table`.
    """
    refuse_lazy(table)
    _refuse_other_containers(table)
    result = _labelled(table) if has_names(table) else _unlabelled(table)
    for count, what in zip(result.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise InputError(
                f"Found a table with 0 {what}(s) (shape={result.shape}) while a minimum of 1 is "
                "required."
            )
    return result


def as_frame(table: Any) -> pd.DataFrame:
    """The table as a frame. Unlabelled columns are numbered."""
    result = as_table(table)
    return result if isinstance(result, pd.DataFrame) else pd.DataFrame(result)


def _refuse_other_containers(table: Any) -> None:
    if sparse.issparse(table):
        raise InputTypeError(
            "Sparse input is not supported: a cell that is not stored could be 0 or missing.",
            "Pass a dense table with NaN in the missing cells.",
        )
    if isinstance(table, str | PathLike):
        raise InputTypeError(
            "Expected a table, not a file name.", "Read it with notatrandom.read_table."
        )
    if is_column(table):
        raise InputError(
            "Expected a 2D table, not a Series.",
            "Reshape your data: .to_frame() gives one column, and frame[i : i + 1] one row.",
        )


def _labelled(table: Any) -> pd.DataFrame:
    if isinstance(table, dict) and all(map(pd.api.types.is_scalar, table.values())):
        table = [table]  # one row
    if isinstance(table, dict):
        table = {
            name: as_column(column).array if is_foreign_column(column) else column
            for name, column in table.items()
        }
    frame = to_pandas(table if is_frame(table) else pd.DataFrame(table))
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique().tolist()
        raise InputError(
            f"The column names {listed(repeated)} are duplicated.", "Rename or drop the copies."
        )
    return frame


def _unlabelled(table: Any) -> np.ndarray | pd.DataFrame:
    # Lists become objects first, or NumPy would turn the numbers beside a word into text.
    array = np.array(table, dtype=object) if isinstance(table, list | tuple) else np.asarray(table)
    if array.ndim == 0:
        raise InputError(f"Expected a 2D table, such as a DataFrame, not {type(table).__name__}.")
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table with rows of equal length, got {array.ndim} dimension(s).",
            "Reshape your data: reshape(-1, 1) gives one column and reshape(1, -1) one row.",
        )
    if np.ma.is_masked(table):
        missing: Any = np.nan if array.dtype.kind in "iuf" else None
        array = np.where(table.mask, missing, array)
    if array.dtype.kind in "iuf":
        return array
    return pd.DataFrame(array, dtype=object if array.dtype.kind == "O" else None)
