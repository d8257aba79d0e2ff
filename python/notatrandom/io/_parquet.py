"""Parquet, whose columns have types already."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import import_extra
from ._bytes import require_room
from ._grid import Column, Grid, no_rows
from ._header import SAMPLE_ROWS
from ._numbers import numeric_marks
from ._spellings import usual_spellings

_BYTES_PER_CELL = 24  # decoded, in Arrow's table and in the frame


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1"


def read_parquet(source: Path | bytes, path: Path) -> pd.DataFrame:
    """`source` is a file's content, or a folder of files."""
    arrow, parquet = (import_extra(name, "files") for name in ("pyarrow", "pyarrow.parquet"))
    opened = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        parts = sorted(opened.rglob("[!._]*.parquet")) if isinstance(opened, Path) else [opened]
        require_room(sum(_working_size(parquet.read_metadata(part)) for part in parts), path)
        table = parquet.read_table(opened)
        frame = table.to_pandas()
    except MemoryError:
        raise
    except (arrow.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        # The last three come from damage to the notes that pandas keeps in the file.
        raise ValueError(f"{path} is not readable Parquet ({error}). Get a fresh copy.") from error
    if frame.empty:
        raise no_rows(path)
    # With gaps, pandas would round integers to floats and make objects of booleans.
    for name, column in zip(table.column_names, table.columns, strict=True):
        exact = arrow.types.is_integer(column.type) or arrow.types.is_boolean(column.type)
        if exact and column.null_count and name in frame and frame[name].dtype.kind in "fO":
            filler = False if arrow.types.is_boolean(column.type) else 0
            values = pd.array(column.fill_null(filler).to_numpy(), copy=True)
            values[column.is_null().to_numpy()] = pd.NA
            frame[name] = values
    return frame


def _working_size(metadata: Any) -> int:
    """A constant column takes almost no room in the file, so its cells are counted too."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    unpacked = sum(group.total_byte_size for group in groups)
    return max(2 * unpacked, _BYTES_PER_CELL * metadata.num_rows * metadata.num_columns)


def as_asked(
    frame: pd.DataFrame, missing: frozenset[str] | None, as_text: set[int], merge: bool | None
) -> pd.DataFrame:
    """The frame under those arguments of `read_table` that are not about spelling a file."""
    numbers = numeric_marks(missing or ())
    for position, (_, values) in enumerate(frame.items()):
        marks = [*(missing or ()), *numbers]
        if values.dtype.kind == "f" and values.dtype.itemsize == 4:
            with np.errstate(over="ignore"):  # -99.9 is another number in single precision
                marks = numbers.astype(np.float32).tolist()
        if marks and values.dtype.kind in "iufO" and (gaps := values.isin(marks)).any():
            values = (values.convert_dtypes() if values.dtype.kind in "iu" else values).mask(gaps)
        if position in as_text:
            values = values.astype(str).mask(values.isna())
        elif merge and pd.api.types.infer_dtype(values) == "string":
            counts = values.value_counts()
            usual = usual_spellings(counts.index.to_numpy(object), counts.to_numpy())
            values = values.map(dict(zip(counts.index, usual, strict=True)))
        frame.isetitem(position, values)
    return frame


def grid_of_frame(frame: pd.DataFrame, path: Path) -> Grid:
    """A frame's cells as text, for a reader that judges every format by the same rules."""
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        frame = frame.reset_index(
            names=[name or "" for name in frame.index.names], allow_duplicates=True
        )

    def column(values: pd.Series) -> Column:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        cells = np.where(pd.isna(distinct), "", distinct.astype(str).to_numpy(object))
        return Column(codes, cells)

    declared: dict[int, str | list[str]] = {}
    for j, (_, values) in enumerate(frame.items()):
        if getattr(values.dtype, "ordered", False):
            declared[j] = list(map(str, values.cat.categories))
        elif pd.api.types.is_string_dtype(values):
            declared[j] = "text"
    top = [column(values) for _, values in frame.head(SAMPLE_ROWS).items()]
    return Grid(
        path,
        header=list(map(str, frame.columns)),
        sample=np.column_stack([one.cells[one.codes] for one in top]).tolist(),
        lines=np.arange(len(frame)),
        load=lambda positions: [column(frame.iloc[:, j]) for j in positions],
        declared=declared,
        unit="row",
    )
