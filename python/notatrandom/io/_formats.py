"""Which reader a file needs, judged by its content."""

import pandas as pd

from .._saving import PathLike
from ._arff import is_arff, read_arff
from ._bytes import is_zip, local_path, read_content
from ._delimited import read_delimited
from ._encoding import as_utf8
from ._grid import Grid
from ._options import Options
from ._parquet import is_parquet, read_parquet
from ._workbook import read_workbook


def open_table(name: PathLike, options: Options) -> Grid | pd.DataFrame:
    """A frame from Parquet, whose columns have types already. Otherwise the cells as text."""
    path = local_path(name)
    if path.is_dir():
        if not any(path.rglob("*.parquet")):
            raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
        return read_parquet(path.resolve(), path)
    content = read_content(path)
    if is_parquet(content):
        return read_parquet(content, path)
    if is_zip(content):
        return read_workbook(content, path, options)
    content = as_utf8(content, path, options.encoding)
    return (read_arff if is_arff(content) else read_delimited)(content, path, options)
