"""Reading a table from a user's file."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._base.atomic import PathLike
from .._base.warnings import DataWarning, warn
from ._formats import open_table
from ._grid import Column, Grid
from ._options import Options
from ._typing import typed_frame


@dataclass
class TableFile:
    """A table with the way its file spelled it, for `write_table(..., like=)` to keep."""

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
        extra, xlsx or Parquet. Parquet has types of its own and needs no other argument.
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
    grid = open_table(path, options)
    if isinstance(grid, pd.DataFrame):
        return TableFile(grid)
    columns = grid.load_all()
    names = column_names(grid, len(columns))
    wanted = [text_columns] if isinstance(text_columns, str | int) else text_columns
    as_text = {position_of(name, names, grid.path) for name in wanted}
    frame, decimal = typed_frame(grid, columns, names, options, as_text, merge_spellings)
    warn_of_totals(grid, columns, options)
    return TableFile(frame, grid, columns, decimal)


def column_names(grid: Grid, width: int) -> list[Hashable]:
    """Distinct names: an empty one becomes `column_3`, and a second `age` becomes `age_2`."""
    if grid.header is None:
        return list(range(width))
    titles = [grid.title(j) for j in range(width)]
    written = set(titles)
    names: dict[Hashable, None] = {}
    for j, title in enumerate(titles):
        name = stem = title or f"column_{j}"
        copy = 1
        while name in names or (name != title and name in written):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


def position_of(column: Hashable, names: list[Hashable], path: PathLike) -> int:
    """Find a column by its name, in any letter case, or by its position from 0."""
    if column in names:
        return names.index(column)
    folded = [str(name).casefold() for name in names]
    if (text := str(column).strip().casefold()) in folded:
        return folded.index(text)
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
    raise ValueError(f"{path} has no column {column!r}. Its columns are {shown}.")


def warn_of_totals(grid: Grid, columns: list[Column], options: Options) -> None:
    for column in columns:
        last = column.codes[-1]
        label = re.fullmatch(r"(?i)((grand )?totals?|sum):?", column.texts[last])
        if label and np.count_nonzero(column.codes == last) == 1:
            warn(
                f"{grid.place(-1)}, looks like a row of totals, and was read as data. "
                f"Leave it out with {options.skipping(grid.lines[-1])}.",
                DataWarning,
            )
            return
