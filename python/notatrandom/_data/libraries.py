"""Frames and columns of other libraries, as those of pandas. narwhals tells them apart."""

import sys
from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals import dependencies

from .._base.errors import InputTypeError

_PLAIN = (pd.DataFrame, pd.Series, pd.Index, np.ndarray, list, tuple, dict, range, str, int)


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
    """A frame of any library as one of pandas, in which `isna` finds every gap."""
    if not isinstance(frame, pd.DataFrame):
        view = _wrapped(frame)
        if view is not None and view.implementation.is_polars():
            return pd.DataFrame({column.name: _series(column) for column in view.iter_columns()})
        if view is not None and view.implementation.is_pyarrow():
            return view.to_native().to_pandas(types_mapper=_nullable_integers)
        return (frame if view is None else view).to_pandas()
    if places := [d for d, dtype in enumerate(frame.dtypes) if _has_two_gaps(dtype)]:
        frame = frame.copy(deep=False)
        for d in places:
            frame.isetitem(d, _with_one_gap(frame.iloc[:, d]))
    return frame


def as_column(values: Any) -> Any:
    """A column of any library as a Series in which `isna` finds every gap. The rest is left."""
    if isinstance(values, pd.Series):
        return _with_one_gap(values) if _has_two_gaps(values.dtype) else values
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


def _has_two_gaps(dtype: Any) -> bool:
    """Arrow's floats, and pandas' nullable ones, can hold a NaN beside their own null."""
    return dtype.kind == "f" and not isinstance(dtype, np.dtype | pd.SparseDtype)


def _with_one_gap(column: pd.Series) -> pd.Series:
    return column.mask(np.isnan(column.to_numpy(np.float64, na_value=np.nan)), pd.NA)
