"""Which reader a file needs, judged by its content."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from .._base.atomic import PathLike
from .._base.checks import import_extra
from ._arff import is_arff, read_arff
from ._bytes import as_utf8, is_zip, local_path, read_content
from ._delimited import read_delimited
from ._grid import Column, Grid, no_rows
from ._header import SAMPLE_ROWS
from ._options import Options
from ._workbook import read_workbook


def open_table(name: PathLike, options: Options) -> Grid | pd.DataFrame:
    """A frame from Parquet, whose columns have types already. Otherwise the cells as text."""
    path = local_path(name)
    if path.is_dir():
        if not any(path.rglob("*.parquet")):
            raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
        return _read_parquet(path.resolve(), path)
    content = read_content(path)
    if content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
        return _read_parquet(io.BytesIO(content), path)
    if is_zip(content):
        return read_workbook(content, path, options)
    content = as_utf8(content, path, options.encoding)
    return (read_arff if is_arff(content) else read_delimited)(content, path, options)


def grid_of_frame(frame: pd.DataFrame, path: Path) -> Grid:
    """A frame's cells as text, for a reader that judges every format by the same rules."""
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        frame = frame.reset_index(
            names=[name or "" for name in frame.index.names], allow_duplicates=True
        )
    if frame.empty:
        raise no_rows(path)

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


def _read_parquet(source: Path | io.BytesIO, path: Path) -> pd.DataFrame:
    arrow = import_extra("pyarrow", "files")
    try:
        table = import_extra("pyarrow.parquet", "files").read_table(source)
        frame = table.to_pandas()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not readable Parquet ({error}). Get a fresh copy.") from error
    # With gaps, pandas would round integers to floats and make objects of booleans.
    for name, column in zip(table.column_names, table.columns, strict=True):
        exact = arrow.types.is_integer(column.type) or arrow.types.is_boolean(column.type)
        if exact and column.null_count and name in frame and frame[name].dtype.kind in "fO":
            frame[name] = pd.array(column.to_pylist())
    return frame
