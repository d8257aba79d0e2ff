"""Reading a table from a user's file."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from .._persist import PathLike
from ._bytes import naming_memory_errors
from ._columns import column_names
from ._decimal import plain_columns
from ._disguises import warn_of_codes
from ._formats import open_table
from ._grid import CellColumn, Grid, PlainColumns
from ._options import Options, check_switch
from ._retyping import blank_marks, declarations, retyped, with_gap_kinds
from ._totals import warn_of_totals
from ._typed_table import TypedTable
from ._typing import Typing
from ._wishes import Wishes


@dataclass
class TableFile:
    """A table with the way its file spelled it, for `write_tables(..., like=)` to keep."""

    frame: pd.DataFrame
    grid: Grid | None = None  # a format with types of its own has none
    cells: dict[Hashable, CellColumn] = field(default_factory=dict)
    decimals: dict[Hashable, str] = field(default_factory=dict)
    date_spellings: dict[Hashable, str | None] = field(default_factory=dict)

    def as_labels(self, position: int) -> pd.Series:
        """A column as the file spells it, so that 1.10 is not 1.1 and NA is no gap."""
        values = self.frame.iloc[:, position]
        if (cells := self.cells.get(values.name)) is None:
            return values.convert_dtypes().astype("string")
        texts = pd.Series(cells.labels[cells.codes], values.index, "string", values.name)
        return texts.mask(texts == "")


def read_table(
    path: PathLike,
    *,
    separator: str | None = None,
    header: bool | str = "auto",
    decimal: str | None = None,
    encoding: str | None = None,
    missing: Any = None,
    missing_in: Mapping[Hashable, Any] | None = None,
    skip_lines: Iterable[int] = (),
    sheet: str | int | None = None,
    text_columns: Iterable[Hashable] = (),
    merge_spellings: bool | None = None,
    dates: bool | Iterable[Hashable] = False,
    day_first: bool | None = None,
    value_labels: bool = True,
    gap_kinds: bool = False,
) -> pd.DataFrame:
    """Read a table with gaps from a local file.

    The format, separator, encoding, header and decimal marks are worked out from the content.
    Titles above the table and blank lines are passed over. Where a file could be read in two
    ways, the message names the line and the argument that settles it.

    Parameters
    ----------
    path : str or path
        Delimited text, JSON Lines or ARFF, plain or compressed (gzip, bzip2, xz, Zstandard, zip).
        With the `files` extra, also a workbook (xlsx, xlsb, xls, ODS), Parquet (a file or a
        folder), Feather, SPSS, Stata or SAS.
    separator : str, optional
        What stands between fields. `","`, `";"`, `"tab"`, `"|"`, `"::"` and `"space"` (any run
        of spaces and tabs) are recognised unaided.
    header : bool or "auto", default "auto"
        Whether the first row names the columns. Without names they are 0, 1, 2, ...
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands. By default each column's own
        cells decide.
    encoding : str, optional
        Needed unless the text is Unicode or Windows-1252.
    missing : str, number or list of them, optional
        What marks a gap, in place of `?`, `NA`, `N/A`, `NaN`, `NULL`, spreadsheet errors and,
        among numbers, `.` and `-`. An empty cell is always a gap. `None` is a word, not a gap.
    missing_in : dict, optional
        More marks for single columns, as in `{"age": [99]}`. An empty list says that a column has
        no codes for a gap.
    skip_lines : list of int, optional
        Lines to leave out, counted from 1 as an editor or a spreadsheet shows them.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default the first visible one with a
        table.
    text_columns : list, optional
        Columns to keep as text even if they hold numbers or dates.
    merge_spellings : bool, optional
        Whether levels that differ only in letter case or Unicode form, such as `YES` and `yes`,
        become the commonest of them. By default they stay apart, with a warning.
    dates : bool or list, default False
        Read text as dates: in every column that holds them, or in these columns. Cells that a file
        stores as dates are always dates.
    day_first : bool, optional
        Whether 01/02/2024 is in February. Needed only if no date in its column tells.
    value_labels : bool, default True
        In SPSS, Stata and SAS files, make a categorical of a column whose values all have labels.
    gap_kinds : bool, default False
        In those files, follow a column `x` that has declared missing values with a categorical
        `x_gap`, which has the kind of each, such as "Refused".

    Returns
    -------
    pandas.DataFrame
        Whole numbers and booleans with gaps have the dtypes `Int64` and `boolean`. Codes such
        as `007` and integers beyond 64 bits stay text. For SPSS, Stata and SAS, `attrs` has the
        file's "column_labels" and "value_labels", and the counts of its "gap_kinds".

    Raises
    ------
    ValueError
        If the file is ambiguous or damaged, or a row has too many or too few fields.
    MemoryError
        If the file, once unpacked, is too large for this process.

    Warns
    -----
    DataWarning
        If words turn a column of numbers into text, a number such as -999 looks like a code for a
        gap, or the last row looks like totals.

    See Also
    --------
    read_ratings : The same formats, as users, items and ratings.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import notatrandom as nar
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = pathlib.Path(folder.name, "visits.csv")
    >>> _ = path.write_text("id;day;kg\\n007;31.01.2024;71,5\\n008;01.02.2024;-99\\n")
    >>> nar.read_table(path, missing=-99, dates=True)
        id        day    kg
    0  007 2024-01-31  71.5
    1  008 2024-02-01   NaN
    >>> folder.cleanup()
    """
    return read_table_file(
        path,
        keep_spelling=False,
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        missing=missing,
        missing_in=missing_in,
        skip_lines=skip_lines,
        sheet=sheet,
        text_columns=text_columns,
        merge_spellings=merge_spellings,
        dates=dates,
        day_first=day_first,
        value_labels=value_labels,
        gap_kinds=gap_kinds,
    ).frame


def read_table_file(
    path: PathLike,
    *,
    keep_spelling: bool = True,
    value_labels: bool = True,
    gap_kinds: bool = False,
    **settings: Any,
) -> TableFile:
    """As `read_table`. To keep the spelling of every cell takes several times as long."""
    check_switch("value_labels", value_labels)
    check_switch("gap_kinds", gap_kinds)
    options = Options(
        **{f.name: settings.pop(f.name) for f in fields(Options) if f.name in settings}
    )
    with naming_memory_errors(path):
        opened = open_table(path, options)
        if isinstance(opened, Grid):
            return _from_cells(opened, options, settings, keep_spelling)
        return _from_types(opened, options, settings, value_labels, gap_kinds)


def _from_cells(
    grid: Grid, options: Options, settings: dict[str, Any], keep_spelling: bool
) -> TableFile:
    names = column_names(grid, grid.width)
    wishes = Wishes.of(names, grid.path, **settings)
    plain = PlainColumns()
    if not keep_spelling and grid.is_large:
        open_columns = set(range(grid.width)) - wishes.text - wishes.dates
        plain = plain_columns(
            grid, {j: wishes.gaps(j).among_numbers for j in open_columns}, options
        )
    columns = grid.load_all(plain)
    cells = {names[j]: column for j, column in enumerate(columns) if isinstance(column, CellColumn)}
    warn_of_totals(grid, list(cells.values()), options)
    typing = Typing(grid, names, options, wishes)
    frame = typing.frame(columns, plain)
    warn_of_codes(frame, grid.path, wishes, typing.marks_in_use)
    return TableFile(frame, grid, cells, typing.decimals, typing.date_spellings)


def _from_types(
    table: TypedTable, options: Options, settings: dict[str, Any], labels: bool, kinds: bool
) -> TableFile:
    wishes = Wishes.of(list(table.frame.columns), table.path, **settings)
    blank_marks(table, wishes)
    warn_of_codes(table.frame, table.path, wishes, wishes.missing or ())
    frame = retyped(table, wishes, options, labels)
    frame = with_gap_kinds(frame, table) if kinds else frame
    frame.attrs.update(declarations(table))
    return TableFile(frame)
