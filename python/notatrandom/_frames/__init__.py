"""The one door for pandas, Polars, Arrow and NumPy; columns, their moments and their codings."""

from .columns import (
    CATEGORY,
    DURATION,
    EMPTY,
    NUMBER,
    TEXT,
    TIME,
    Columns,
    column_mask,
    count_empty_rows,
    require_room_for,
)
from .containers import as_frame, as_table, has_names, is_dask, is_polars, listed, refuse_dask
from .filling import fill_table
from .labels import as_labels, warn_of_copies
from .moments import ColumnMoments
from .row_order import content_order

__all__ = [
    "CATEGORY",
    "DURATION",
    "EMPTY",
    "NUMBER",
    "TEXT",
    "TIME",
    "ColumnMoments",
    "Columns",
    "as_frame",
    "as_labels",
    "as_table",
    "column_mask",
    "content_order",
    "count_empty_rows",
    "fill_table",
    "has_names",
    "is_dask",
    "is_polars",
    "listed",
    "refuse_dask",
    "require_room_for",
    "warn_of_copies",
]
