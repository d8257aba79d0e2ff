"""Parquet and Feather, which pyarrow reads."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from .._base.errors import InputError
from ._bytes import check_file_memory, refusing
from ._cells import Table
from ._numbers import PLAIN_INTEGER, all_match

_BYTES_PER_CELL = 24  # decoded, in Arrow's table and in the frame
# These keep deleted and outdated parts in the folder, and only their log tells which.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}


def read_parquet(content: bytes, path: Path) -> Table:
    with refusing(path, "could not be read as Parquet"):
        file = _open_parquet(pa.BufferReader(content))
        check_file_memory(_working_size(file.metadata), path)
        return Table.of_frame(path, _as_frame(file.read()))


def read_feather(content: bytes, path: Path) -> Table:
    from pyarrow import dataset, feather

    with refusing(path, "could not be read as Feather"):
        if content.startswith(b"ARROW1"):  # the first version is never compressed
            part = dataset.IpcFileFormat().make_fragment(pa.py_buffer(content))
            check_file_memory(_BYTES_PER_CELL * part.count_rows() * len(part.physical_schema), path)
        return Table.of_frame(path, _as_frame(feather.read_table(pa.BufferReader(content))))


def read_parquet_folder(path: Path) -> Table:
    """The parts in the order of their numbers, with every column that any of them has."""
    for log, kind in _LOGS.items():
        if any(path.rglob(log)):
            raise InputError(
                f"{path} holds a {kind} table, whose log is not read.",
                "Export its current rows as Parquet.",
            )
    found = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    names = sorted((name for name in found if _is_part(path, name)), key=_by_numbers)
    if not names:
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    parts, keys, size = [], {}, 0
    for name in names:
        with (
            refusing(path / name, "could not be read as Parquet"),
            _open_parquet(path / name) as file,
        ):
            check_file_memory(size := size + _working_size(file.metadata), path)
            # What pandas noted of one part, such as its index, does not hold for the whole.
            stored = [x for x in file.schema_arrow.names if not x.startswith("__index_level_")]
            part = file.read(stored).replace_schema_metadata()
        for key, sign, value in (unquote(folder).partition("=") for folder in name.parent.parts):
            if sign and key not in stored:
                keys[key] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                part = part.append_column(
                    key, pa.repeat(pa.scalar(keys[key], pa.string()), len(part))
                )
        parts.append(part)
    with refusing(path, "has parts whose columns do not agree"):
        frame = _as_frame(pa.concat_tables(parts, promote_options="permissive"))
    for key in keys:  # kept as text where a number would lose its spelling, as 007 would
        levels = frame[key].astype("category")
        if all_match(PLAIN_INTEGER, texts := levels.cat.categories.tolist()):
            levels = levels.cat.rename_categories(int).cat.reorder_categories(
                sorted(map(int, texts))
            )
        frame[key] = levels
    return Table.of_frame(path, frame)


def _open_parquet(source: Any) -> Any:
    from pyarrow import parquet

    # In nanoseconds, the timestamps of Spark and Hive would wrap around after the year 2262.
    return parquet.ParquetFile(source, coerce_int96_timestamp_unit="us")


def _is_part(folder: Path, name: Path) -> bool:
    if any(step.startswith(("_", ".")) and "=" not in step for step in name.parts):
        return False
    with (folder / name).open("rb") as file:
        return name.suffix == ".parquet" or file.read(4) == b"PAR1"


def _by_numbers(name: Path) -> list[Any]:
    pieces = re.split(r"(\d+)", name.as_posix())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]


def _working_size(metadata: Any) -> int:
    """A constant column takes almost no room in the file, so its cells are counted too."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    unpacked = sum(group.total_byte_size for group in groups)
    return max(2 * unpacked, _BYTES_PER_CELL * metadata.num_rows * metadata.num_columns)


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """With missing values, pandas would round integers to floats and make objects of booleans."""
    frame = table.to_pandas(types_mapper=_NULLABLE.get)
    if frame.index.dtype in _NULLABLE.values() and not frame.index.hasnans:
        frame.index = frame.index.astype(frame.index.dtype.numpy_dtype)
    return frame
