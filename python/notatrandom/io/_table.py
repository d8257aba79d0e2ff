"""Reading a table from a user's file."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .._saving import PathLike
from ._bytes import naming_memory_errors
from ._columns import column_names, position_of
from ._formats import open_table
from ._grid import Column, Grid
from ._options import Options
from ._parquet import as_asked
from ._totals import warn_of_totals
from ._typing import typed_frame


@dataclass
class TableFile:
    """A table with the way its file spelled it, for `write_tables(..., like=)` to keep."""

    frame: pd.DataFrame
    grid: Grid | None = None  # Parquet has none
    columns: list[Column] = field(default_factory=list)
    decimal: str = "."


def read_table(
    path: PathLike,
    *,
    separator: str | None = None,
    header: bool | str = "auto",
    decimal: str | None = None,
    encoding: str | None = None,
    missing: Any = None,
    skip_lines: Iterable[int] = (),
    sheet: str | int | None = None,
    text_columns: Iterable[Hashable] = (),
    merge_spellings: bool | None = None,
) -> pd.DataFrame:
    """Read a table with gaps from a local file.

    The format, separator, encoding, header and decimal mark are worked out from the content.
    Titles above the table and blank lines are passed over. Where a file could be read in two
    ways, the error names the line and the argument that settles it.

    Parameters
    ----------
    path : str or path
        Delimited text or ARFF, plain or compressed (gzip, bzip2, xz, zip); or, with the `files`
        extra, xlsx or Parquet. Parquet keeps its own types, and takes only `missing`,
        `text_columns` and `merge_spellings`.
    separator : str, optional
        What stands between fields. `","`, `";"`, `"tab"`, `"|"`, `"::"` and `"space"` (any run
        of spaces and tabs) are recognised unaided.
    header : bool or "auto", default "auto"
        Whether the first row names the columns. Without names they are 0, 1, 2, ...
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands.
    encoding : str, optional
        Needed unless the text is UTF-8, UTF-16 or Windows-1252.
    missing : str, number or list of them, optional
        What marks a gap, in place of `?`, `NA`, `N/A`, `NaN`, `NULL`, spreadsheet errors and,
        among numbers, `.` and `-`. An empty cell is always a gap. `None` is a word, not a gap.
    skip_lines : list of int, optional
        Lines to leave out, counted from 1 as an editor or a spreadsheet shows them.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default the first with a table.
    text_columns : list, optional
        Columns to keep as text even if they hold numbers.
    merge_spellings : bool, optional
        Whether levels that differ only in letter case or Unicode form, such as `YES` and `yes`,
        become the commonest of them. By default they stay apart, with a warning.

    Returns
    -------
    pandas.DataFrame
        Whole numbers and booleans with gaps have the dtypes `Int64` and `boolean`. Codes such
        as `007`, integers beyond 64 bits and dates in text files stay text.

    Raises
    ------
    ValueError
        If the file is ambiguous or damaged, or a row has too many or too few fields.
    MemoryError
        If the file, once unpacked, is too large for this process.

    Warns
    -----
    DataWarning
        If a few words turn a column of numbers into text, or the last row looks like totals.

    Examples
    --------
    >>> table = read_table("survey.csv", missing=["NA", -99])  # doctest: +SKIP
    """
    return read_table_file(
        path,
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        missing=missing,
        skip_lines=skip_lines,
        sheet=sheet,
        text_columns=text_columns,
        merge_spellings=merge_spellings,
    ).frame


def read_table_file(
    path: PathLike,
    *,
    text_columns: Iterable[Hashable] = (),
    merge_spellings: bool | None = None,
    **settings: Any,
) -> TableFile:
    """As `read_table`, keeping the spelling of every cell."""
    options = Options(**settings)
    wanted = [text_columns] if isinstance(text_columns, str | int) else text_columns
    with naming_memory_errors(path):
        grid = open_table(path, options)
        if isinstance(grid, pd.DataFrame):
            as_text = {position_of(name, list(grid.columns), path) for name in wanted}
            return TableFile(as_asked(grid, options.missing, as_text, merge_spellings))
        columns = grid.load_all()
        names = column_names(grid, len(columns))
        as_text = {position_of(name, names, grid.path) for name in wanted}
        warn_of_totals(grid, columns, options)
        frame, decimal = typed_frame(grid, columns, names, options, as_text, merge_spellings)
    return TableFile(frame, grid, columns, decimal)
