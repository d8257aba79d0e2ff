"""The one door for pandas, Polars, Arrow and NumPy; columns, sentinels and design matrices."""

from .columns import (
    CATEGORY,
    DURATION,
    EMPTY,
    NUMBER,
    TEXT,
    TIME,
    Columns,
    count_empty_rows,
    require_room_for,
)
from .design import Design
from .filling import fill_table
from .frames import (
    as_column,
    as_frame,
    as_table,
    column_names,
    has_names,
    is_dask,
    is_frame,
    is_polars,
    listed,
    refuse_dask,
    refuse_lazy,
)
from .ids import id_columns
from .labels import as_labels, refuse_copies
from .lookup import column_mask, column_position
from .moments import ColumnMoments, centres_and_spreads, column_means
from .row_order import content_order
from .sentinels import (
    check_sentinels,
    describe_sentinels,
    find_sentinels,
    mask_sentinels,
    suspected_sentinels,
)

__all__ = [
    "CATEGORY",
    "DURATION",
    "EMPTY",
    "NUMBER",
    "TEXT",
    "TIME",
    "ColumnMoments",
    "Columns",
    "Design",
    "as_column",
    "as_frame",
    "as_labels",
    "as_table",
    "centres_and_spreads",
    "check_sentinels",
    "column_mask",
    "column_means",
    "column_names",
    "column_position",
    "content_order",
    "count_empty_rows",
    "describe_sentinels",
    "fill_table",
    "find_sentinels",
    "has_names",
    "id_columns",
    "is_dask",
    "is_frame",
    "is_polars",
    "listed",
    "mask_sentinels",
    "refuse_copies",
    "refuse_dask",
    "refuse_lazy",
    "require_room_for",
    "suspected_sentinels",
]
