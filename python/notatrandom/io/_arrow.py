"""Parquet and Feather, which pyarrow reads."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from .._base.checks import import_extra
from ._bytes import Source, check_fit_memory, refusing_damage
from ._grid import no_rows
from ._numbers import PLAIN_INTEGER, all_match
from ._typed_table import TypedTable

_BYTES_PER_CELL = 24  # decoded, in Arrow's table and in the frame


def read_parquet(source: Source) -> TypedTable:
    parquet = import_extra("pyarrow.parquet", "files")
    with refusing_damage(source.path, "is not readable Parquet"), source.open() as file:
        opened = parquet.ParquetFile(file)
        check_fit_memory(_working_size(opened.metadata), source.path)
        return TypedTable(source.path, _as_frame(opened.read(), source.path))


def read_feather(source: Source) -> TypedTable:
    feather = import_extra("pyarrow.feather", "files")
    with refusing_damage(source.path, "is not a readable Feather file"), source.open() as file:
        if source.start().startswith(b"ARROW1"):  # the first version is never compressed
            part = import_extra("pyarrow.dataset", "files").IpcFileFormat().make_fragment(file)
            n_cells = part.count_rows() * len(part.physical_schema)
            check_fit_memory(_BYTES_PER_CELL * n_cells, source.path)
        return TypedTable(source.path, _as_frame(feather.read_table(file), source.path))


def read_parquet_folder(path: Path) -> TypedTable:
    """The parts in the order of their numbers, with every column that any of them has."""
    if not any(path.rglob("*.parquet")):
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    arrow, datasets = (import_extra(name, "files") for name in ("pyarrow", "pyarrow.dataset"))
    folder = path.resolve()
    with refusing_damage(path, "is not readable Parquet"):
        found = datasets.dataset(folder, partitioning="hive")
        parts = list(found.get_fragments())
        check_fit_memory(sum(_working_size(part.metadata) for part in parts), path)
        stored = arrow.unify_schemas(
            [part.physical_schema for part in parts], promote_options="permissive"
        )
        # Keys are read as text, since Arrow would take 007 for 7.
        keys = [name for name in found.schema.names if name not in stored.names]
        key_schema = arrow.schema([(name, arrow.string()) for name in keys])
        table = datasets.dataset(
            sorted(found.files, key=_by_numbers),
            schema=arrow.unify_schemas([stored, key_schema]),
            partitioning=datasets.partitioning(key_schema, flavor="hive"),
            partition_base_dir=folder.as_posix(),
        ).to_table()
        frame = _as_frame(table, path)
    for name in frame.columns.intersection(keys):
        levels = frame[name].astype("category")
        if all_match(PLAIN_INTEGER, names := levels.cat.categories.tolist()):
            levels = levels.cat.rename_categories(int).cat.reorder_categories(
                sorted(map(int, names))
            )
        frame[name] = levels
    return TypedTable(path, frame)


def _by_numbers(name: str) -> list[Any]:
    return [int(piece) if n % 2 else piece for n, piece in enumerate(re.split(r"(\d+)", name))]


def _working_size(metadata: Any) -> int:
    """A constant column takes almost no room in the file, so its cells are counted too."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    unpacked = sum(group.total_byte_size for group in groups)
    return max(2 * unpacked, _BYTES_PER_CELL * metadata.num_rows * metadata.num_columns)


def _as_frame(table: Any, path: Path) -> pd.DataFrame:
    types = import_extra("pyarrow", "files").types
    frame = table.to_pandas()
    if frame.empty:
        raise no_rows(path)
    # With gaps, pandas would round integers to floats and make objects of booleans.
    for name, column in zip(table.column_names, table.columns, strict=True):
        exact = types.is_integer(column.type) or types.is_boolean(column.type)
        if exact and column.null_count and name in frame and frame[name].dtype.kind in "fO":
            filler = False if types.is_boolean(column.type) else 0
            values = pd.array(column.fill_null(filler).to_numpy(), copy=True)
            values[column.is_null().to_numpy()] = pd.NA
            frame[name] = values
    return frame
