"""Whatever a user calls a table or a column, as NumPy or pandas. narwhals tells them apart."""

import sys
from collections.abc import Hashable, Sequence
from os import PathLike
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals import dependencies
from scipy import sparse

from .._base.errors import InputError, InputTypeError

_PLAIN = (pd.DataFrame, pd.Series, pd.Index, np.ndarray, list, tuple, dict, range, str, int)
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


def _wrapped(data: Any) -> Any:
    """narwhals' view of another library's frame or column, or else None."""
    if isinstance(data, _PLAIN):  # a request for one user should not pay for the question
        return None
    if (arrow := dependencies.get_pyarrow()) is not None:
        if isinstance(data, arrow.Array):
            data = arrow.chunked_array([data])
        elif isinstance(data, arrow.RecordBatch):
            data = arrow.Table.from_batches([data])
    view = nw.from_native(data, pass_through=True, allow_series=True)
    return view if isinstance(view, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def is_polars(table: Any) -> bool:
    return dependencies.is_polars_dataframe(table)


def is_dask(data: Any) -> bool:
    """Whether this is a Dask collection, or `DaskRatings`."""
    collections = getattr(sys.modules.get("dask.base"), "DaskMethodsMixin", ())
    return isinstance(data, collections) or hasattr(type(data), "_on_dask_workers")


def is_frame(data: Any) -> bool:
    """Whether this is a frame in memory, of any library. Some only know how to become pandas."""
    return (
        isinstance(data, pd.DataFrame)
        or hasattr(type(data), "column_names")
        or isinstance(_wrapped(data), nw.DataFrame)
    )


def is_column(data: Any) -> bool:
    return isinstance(data, pd.Series) or is_foreign_column(data)


def is_foreign_column(data: Any) -> bool:
    return isinstance(_wrapped(data), nw.Series)


def refuse_dask(data: Any) -> None:
    if is_dask(data):
        raise InputTypeError(
            "Dask input is taken only by MultinomialMixture.fit, OrdinalFactors.fit, "
            "FactorMixture.fit and DaskRatings.",
            "Here, pass data in memory: .compute() on it or on a sample.",
            "To predict, call the fitted model on each partition with .map_partitions.",
        )


def refuse_lazy(data: Any) -> None:
    """Refuse a frame whose rows are not in this process's memory."""
    refuse_dask(data)
    if isinstance(view := _wrapped(data), nw.LazyFrame):
        raise InputTypeError(
            f"Expected a table in memory, not a {type(data).__name__} that has not been read yet.",
            "Call .collect() on it."
            if view.implementation.is_polars()
            else "Convert it to pandas.",
        )


def column_names(frame: Any) -> list[Hashable]:
    """The names in a frame of any library, or in a mapping."""
    if hasattr(type(frame), "column_names"):  # an Arrow table's `columns` are the data
        return list(frame.column_names)
    return list(getattr(frame, "columns", frame))


def to_pandas(frame: Any) -> pd.DataFrame:
    """A frame of any library as one of pandas, in which `isna` finds every missing value."""
    if not isinstance(frame, pd.DataFrame):
        view = _wrapped(frame)
        if view is not None and view.implementation.is_polars():
            return pd.DataFrame({column.name: _series(column) for column in view.iter_columns()})
        if view is not None and view.implementation.is_pyarrow():
            return view.to_native().to_pandas(types_mapper=_nullable_integers)
        return (frame if view is None else view).to_pandas()
    if places := [d for d, dtype in enumerate(frame.dtypes) if _has_nan_and_null(dtype)]:
        frame = frame.copy(deep=False)
        for d in places:
            frame.isetitem(d, _nan_as_null(frame.iloc[:, d]))
    return frame


def as_column(values: Any) -> Any:
    """A column of any library as a Series in which `isna` finds all that is missing."""
    if isinstance(values, pd.Series):
        return _nan_as_null(values) if _has_nan_and_null(values.dtype) else values
    view = _wrapped(values)
    return _series(view) if isinstance(view, nw.Series) else values


def _series(column: nw.Series[Any]) -> pd.Series:
    if column.implementation.is_pyarrow():  # by way of NumPy, a dictionary's nulls would be lost
        types = _nullable_integers if column.null_count() else None
        return column.to_native().to_pandas(types_mapper=types)
    dtype = column.dtype
    if dtype.is_integer() and column.null_count():  # as floats, large ones would be rounded
        values = column.fill_null(0).to_numpy()
        return pd.Series(pd.arrays.IntegerArray(values, column.is_null().to_numpy()))
    if not column.implementation.is_polars():
        return column.to_pandas()
    # Polars' own `to_pandas` needs pyarrow.
    if isinstance(dtype, nw.Enum):
        return pd.Series(pd.Categorical(column.to_list(), dtype.categories, ordered=True))
    if dtype.is_integer() or dtype.is_float() or dtype in (nw.Datetime, nw.Duration):
        return pd.Series(column.to_numpy(), copy=False)
    is_plain = dtype == nw.Boolean and not column.null_count()
    return pd.Series(column.to_list(), dtype=bool if is_plain else object)


def _nullable_integers(arrow_type: Any) -> Any:
    """By default Arrow's integers become floats if one is missing, and large ones are rounded."""
    name = str(arrow_type).replace("uint", "UInt").replace("int", "Int")
    return pd.api.types.pandas_dtype(name) if name.rstrip("0123456789") in ("Int", "UInt") else None


def _has_nan_and_null(dtype: Any) -> bool:
    """Arrow's floats, and pandas' nullable ones, can hold a NaN beside their own null."""
    return dtype.kind == "f" and not isinstance(dtype, np.dtype | pd.SparseDtype)


def _nan_as_null(column: pd.Series) -> pd.Series:
    return column.mask(np.isnan(column.to_numpy(np.float64, na_value=np.nan)), pd.NA)
