"""A users x items matrix of any kind, as the columns user, item and rating."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._base.checks import check_memory
from ..._base.errors import InputError
from ..._base.warnings import DataWarning, warn
from ..._data import as_frame, column_names, is_frame, refuse_lazy
from ._column import Column, check_id_count
from ._frame import ROLES
from ._ids import checked_ids
from ._scale import Scale

_BYTES_PER_RATING = 64  # while `Ratings` are built from the cells


def matrix_columns(
    matrix: Any, scale: Scale | None, users: Any, items: Any
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """The known cells, labelled by (row, column), and the ids of all the rows and columns."""
    matrix, labels = _with_labels(matrix)
    user_ids = _axis_ids(labels[0], users, "user")
    item_ids = _axis_ids(labels[1], items, "item")
    read = _sparse_cells if sparse.issparse(matrix) else _dense_cells
    rows, columns, values = read(matrix, scale)
    where = pd.MultiIndex(
        [range(len(user_ids)), range(len(item_ids))], [rows, columns], verify_integrity=False
    )
    cells = user_ids[rows], item_ids[columns], pd.Series(values, index=where, copy=False)
    return dict(zip(ROLES, cells, strict=True)), user_ids, item_ids


def _with_labels(matrix: Any) -> tuple[Any, list[Any]]:
    """An array or a sparse matrix, and the labels of both axes."""
    refuse_lazy(matrix)
    labels = None
    if hasattr(matrix, "columns"):
        if set(ROLES) <= set(names := column_names(matrix)):
            raise ValueError(
                "This frame has the columns user, item and rating, so it is not a users x items "
                "matrix. Use Ratings(frame)."
            )
        labels = matrix.axes if isinstance(matrix, pd.DataFrame) else [range(len(matrix)), names]
        is_foreign = is_frame(matrix) and not isinstance(matrix, pd.DataFrame)
        if is_foreign and len(matrix) and column_names(matrix):
            matrix = as_frame(matrix)
    if isinstance(matrix, pd.DataFrame) and set(map(type, matrix.dtypes)) == {pd.SparseDtype}:
        matrix = _stored_cells(matrix)
    if not sparse.issparse(matrix) and not isinstance(matrix, np.ma.MaskedArray):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2:
        raise ValueError(f"A matrix of ratings must be users x items, not shape {matrix.shape}.")
    for size, axis in zip(matrix.shape, ("users", "items"), strict=True):
        check_id_count(size, axis)
    return matrix, labels or [range(size) for size in matrix.shape]


def _stored_cells(frame: pd.DataFrame) -> Any:
    """A sparse frame as a COO matrix. Its own `to_coo` can refuse a fill value other than 0."""
    arrays = [column.array for _, column in frame.items()]
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    columns = np.repeat(np.arange(len(arrays)), [array.npoints for array in arrays])
    values = np.concatenate([array.sp_values for array in arrays])
    return sparse.coo_array((values, (rows, columns)), shape=frame.shape)


def _axis_ids(default: Any, given: Any, axis: str) -> np.ndarray:
    column = Column.of(default if given is None else given)
    if not len(default) == len(column.numbers) == len(column.distinct):
        raise ValueError(
            f"The matrix has {len(default)} {axis}s, but {len(column.distinct)} distinct ids for "
            f"them among {len(column.numbers)}. Give each its own id in {axis}s=."
        )
    return checked_ids(column, axis)[column.numbers]


def _dense_cells(matrix: np.ndarray, scale: Scale | None) -> tuple[np.ndarray, ...]:
    task, hint = f"A dense matrix of {matrix.size:,} cells", "Pass a sparse one, or a part of it."
    check_memory(3 * matrix.size, task, hint)
    values = np.ma.getdata(matrix, subok=False)
    known = ~(np.ma.getmaskarray(matrix) | pd.isna(values))
    check_memory(_BYTES_PER_RATING * int(np.count_nonzero(known)), task, hint)
    if scale is None and known.all() and _zeros_look_unrated(values):
        raise InputError(
            "Most cells of this matrix are 0 and none is NaN, so 0 may mean unrated.",
            "If it does, replace it with NaN or pass scipy.sparse.coo_array(matrix).",
            "If it is a rating, list every level in `scale=`.",
        )
    return *np.nonzero(known), values[known]


def _zeros_look_unrated(values: np.ndarray) -> bool:
    """Mostly zeros, below ratings of several values. A table of 0 and 1 is likely just that."""
    return bool(
        values.dtype.kind in "iuf"
        and 2 * np.count_nonzero(values) < values.size
        and values.min() == 0
        and values.max() > 1
    )


def _sparse_cells(matrix: Any, scale: Scale | None) -> tuple[np.ndarray, ...]:
    check_memory(_BYTES_PER_RATING * int(matrix.nnz), f"{matrix.nnz:,} ratings", "Pass fewer.")
    if matrix.format == "dia":  # its own `tocoo` drops the zeros
        columns = np.broadcast_to(np.arange(matrix.data.shape[1]), matrix.data.shape)
        rows = columns - matrix.offsets[:, None]
        inside = (rows >= 0) & (rows < matrix.shape[0]) & (columns < matrix.shape[1])
        rows, columns, values = rows[inside], columns[inside], matrix.data[inside]
    else:
        stored = matrix.tocoo()
        rows, columns, values = stored.row, stored.col, stored.data
    known = ~pd.isna(values)
    is_padded = matrix.format == "dia" or getattr(matrix, "blocksize", (1, 1)) != (1, 1)
    if is_padded and (scale is None or 0 not in scale.values):
        if scale is None and not values.all():
            warn(
                f"The {matrix.format.upper()} format pads with zeros, so the "
                f"{np.count_nonzero(values == 0):,} that this matrix stores were taken as unrated. "
                "If they are ratings, pass a scale= that has 0; if not, one that does not.",
                DataWarning,
            )
        known &= values != 0
    return rows[known], columns[known], values[known]
