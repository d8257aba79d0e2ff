"""Writing imputed values back into a user's table, which keeps its type and its known cells."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import get_polars
from numpy.dtypes import Float64DType

from .columns import CATEGORY, DURATION, NUMBER, TIME, Columns
from .frames import as_table, has_names, is_polars

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6}  # seconds in a float64 hold no finer unit


def fill_table(
    columns: Columns, table: Any, values: np.ndarray, keep: np.ndarray | None = None
) -> Any:
    """A copy of `table` whose missing cells take `values`, a matrix coded as by `columns.encode`.

    A cell stays missing if its value is NaN. `keep` lists the fitted columns to return, in order;
    by default the table keeps its own. A frame gives a frame, and anything else an array.
    A column of integers becomes one of floats if a fill is not whole.
    """
    data = as_table(table)
    places = columns.positions_in(data, has_names(table))
    keep = np.argsort(places) if keep is None else keep
    if isinstance(data, np.ndarray):
        if all(_are_numbers(levels) for levels in columns.levels):
            return _fill_array(columns, data, values)[:, keep]
        data = pd.DataFrame(data)
    if is_polars(table):
        originals = table.get_columns()
        filled = (_fill_column(data.iloc[:, places[d]], values[:, d], columns, d) for d in keep)
        pairs = zip(places[keep], filled, strict=True)
        return type(table)([_fill_polars(originals[place], column) for place, column in pairs])
    frame = _fill_frame(columns, data, values, places, keep)
    if has_names(table):
        return frame
    if isinstance(table, list | tuple):
        frame = frame.infer_objects()
    return frame.to_numpy(copy=True)


def _fill_frame(
    columns: Columns, data: pd.DataFrame, values: np.ndarray, places: np.ndarray, keep: np.ndarray
) -> pd.DataFrame:
    """Doubles are filled as one block, since pandas takes long over each column."""
    dtypes = data.dtypes.to_numpy()[places[keep]]
    is_double = np.array([isinstance(dtype, Float64DType) for dtype in dtypes], bool)
    is_double &= np.array(columns.kinds)[keep] == NUMBER
    doubles, others = keep[is_double], keep[~is_double]
    block = data.take(places[doubles], axis=1).to_numpy()
    block = np.where(np.isnan(block), values[:, doubles], block)
    rest = data.take(places[others], axis=1)
    filled = rest.copy(deep=False)
    for k, (d, (_, column)) in enumerate(zip(others.tolist(), rest.items(), strict=True)):
        if (own := _fill_column(column, values[:, d], columns, d)) is not column:
            filled.isetitem(k, own)
    frame = pd.concat([pd.DataFrame(block, data.index), filled], axis=1, ignore_index=True)
    frame = frame.take(np.argsort(np.argsort(~is_double, kind="stable")), axis=1)
    frame.columns = data.columns[places[keep]]
    return frame


def _are_numbers(levels: list[Any]) -> bool:
    return all(isinstance(level, int | float) for level in levels)


def _fill_array(columns: Columns, data: np.ndarray, values: np.ndarray) -> np.ndarray:
    values = values.copy()
    for d in columns.where(CATEGORY):
        given = ~np.isnan(values[:, d])
        values[given, d] = np.array(columns.levels[d], float)[values[given, d].astype(np.intp)]
    filled = data.copy()
    np.copyto(filled, values, where=np.isnan(data), casting="unsafe")
    return filled


def _fill_column(column: pd.Series, values: np.ndarray, columns: Columns, d: int) -> pd.Series:
    kind, levels = columns.kinds[d], columns.levels[d]
    missing = np.asarray(column.array.isna()) & ~np.isnan(values)
    if not missing.any():
        return column
    fills = _decode(values[missing], kind, levels, column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = set(column.cat.categories)
        column = column.cat.add_categories([v for v in dict.fromkeys(fills) if v not in declared])
    elif column.dtype.kind in "iu" and kind == NUMBER and not _are_whole(values[missing]):
        column = column.astype("Float64")
    try:
        cells = column.array.copy()
        cells[missing] = pd.array(fills, dtype=column.dtype)
    except (TypeError, ValueError, OverflowError):
        cells = column.to_numpy(object, copy=True)
        cells[missing] = list(fills)
        return pd.Series(cells, column.index, object).infer_objects()
    return pd.Series(cells, column.index, column.dtype, copy=False)


def _decode(values: np.ndarray, kind: str, levels: list[Any], column: pd.Series) -> Any:
    """Coded values as the cells that `column` would hold."""
    if kind == CATEGORY:
        return np.fromiter(levels, object, len(levels))[values.astype(np.intp)]
    if kind == DURATION:
        return pd.TimedeltaIndex(_ticks(values, column, "timedelta64"))
    if kind == TIME:
        times = pd.DatetimeIndex(_ticks(values, column, "datetime64"), tz="UTC")
        if pd.api.types.infer_dtype(column) == "date":
            return times.round("D").date
        return times.tz_convert(getattr(next(iter(column.dropna()), column.dtype), "tz", None))
    inferred = pd.api.types.infer_dtype(column)
    if inferred == "decimal" and column.dtype == object:  # which cannot be added to floats
        return [Decimal(repr(value)) for value in values.tolist()]
    integers = column.dtype.kind in "iu" or inferred == "integer"
    return [int(value) for value in values.tolist()] if integers and _are_whole(values) else values


def _are_whole(values: np.ndarray) -> bool:
    return not (values % 1).any()


def _ticks(seconds: np.ndarray, column: pd.Series, family: str) -> np.ndarray:
    """Times in the column's own unit. In nanoseconds they would overflow after the year 2262."""
    unit = getattr(getattr(column.dtype, "pyarrow_dtype", column.array), "unit", "us")
    unit = unit if unit in _TICKS_PER_SECOND else "us"
    ticks = np.rint(seconds * _TICKS_PER_SECOND[unit]).clip(-9e18, 9e18)
    return ticks.astype(np.int64).view(f"{family}[{unit}]")


def _fill_polars(original: Any, filled: pd.Series) -> Any:
    polars = get_polars()
    missing = (original.fill_nan(None) if original.dtype.is_float() else original).is_null()
    rows = missing.to_numpy() & filled.notna().to_numpy()
    if not rows.any():
        return original
    cells = [cell if wanted else None for cell, wanted in zip(filled.tolist(), rows, strict=True)]
    fills = polars.Series(original.name, cells, strict=False)
    if missing.all():
        return fills
    if original.dtype.is_integer() and fills.dtype.is_float():
        original = original.cast(fills.dtype)
    return fills.cast(original.dtype).zip_with(polars.Series(rows), original)
