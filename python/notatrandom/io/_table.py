"""Reading a table from a user's file."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._base.warnings import DataWarning, warn
from .._data.sentinels import describe_sentinels, suspects_among
from .._persist import PathLike
from ._bytes import naming_memory_errors
from ._cells import Column, Distinct, FileOptions, Table, check_switches
from ._formats import open_table
from ._header import refuse_footer, refuse_sums
from ._numbers import USUAL_NA
from ._typing import ColumnOptions, Spelling, TypedColumns, as_texts


@dataclass
class TableFile:
    """A frame with the cells that it came from, for `write_tables(..., like=)` to keep."""

    frame: pd.DataFrame
    table: Table
    cells: dict[Hashable, Column]
    spellings: dict[Hashable, Spelling]
    unsettled: dict[Hashable, Any]  # the columns that `missing_in` does not name

    def take(self, rows: np.ndarray) -> "TableFile":
        """For writing a frame whose rows come from these positions, or from nowhere if negative."""
        positions = pa.array(rows, mask=rows < 0)
        cells = {
            name: column
            if column.text is None
            else replace(column, text=column.text.take(positions))
            for name, column in self.cells.items()
        }
        return replace(self, frame=self.frame.iloc[rows], cells=cells)

    def as_labels(self, position: int) -> pd.Series:
        """A column as the file spells it, so that 1.10 is not 1.1 and NA is not missing."""
        values = self.frame.iloc[:, position]
        if self.table.is_typed:
            return values.convert_dtypes().astype("string")
        texts = Distinct.of(self.cells[values.name].spelled()).as_text()
        return pd.Series(texts, values.index, "string", values.name)


def read_table(
    path: PathLike,
    *,
    separator: str | None = None,
    header: bool | str = "auto",
    decimal: str | None = None,
    encoding: str | None = None,
    quoting: bool | None = None,
    missing: Any = None,
    missing_in: Mapping[Hashable, Any] | None = None,
    skip_lines: Iterable[int] = (),
    sheet: str | int | None = None,
    text_columns: Iterable[Hashable] = (),
    merge_spellings: bool = True,
    dates: bool | Iterable[Hashable] = False,
    day_first: bool | None = None,
    value_labels: bool = True,
    gap_kinds: bool = False,
) -> pd.DataFrame:
    """Read a table with missing values from a local file.

    The format, separator, encoding, header and decimal marks are worked out from the content.
    Titles above the table and blank lines are passed over. Where a file could be read in two
    ways, the message names the line and the argument that settles it.

    Parameters
    ----------
    path : str or path
        Delimited text, JSON Lines, ARFF, Parquet (a file or a folder) or Feather, plain or packed
        (gzip, bzip2, xz, Zstandard, zip, tar). With the `files` extra, also a workbook (xlsx,
        xlsb, xls, ODS), SPSS, Stata or SAS.
    separator : str, optional
        What stands between fields. `","`, `";"`, `"tab"`, `"|"`, `"::"` and `"space"` (any run
        of spaces and tabs) are recognised unaided.
    header : bool or "auto", default "auto"
        Whether the first row names the columns. Without names they are 0, 1, 2, ...
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands. By default each column's own
        cells decide.
    encoding : str, optional
        By default Unicode, or the code page that chardet finds.
    quoting : bool, optional
        Whether double quotes enclose fields. Needed only if a file could be read both ways.
    missing : str, number or list of them, optional
        What means missing, in place of `?`, `NA`, `N/A`, `NaN`, `NULL`, spreadsheet errors and,
        among numbers, `.` and `-`. An empty cell is always missing. `None` is a word.
    missing_in : dict, optional
        More such values for single columns, as in `{"age": [99]}`. An empty list says that all of
        a column's values are real.
    skip_lines : list of int, optional
        Lines to leave out, counted from 1 as an editor or a spreadsheet shows them.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. Needed if several hold a table.
    text_columns : list, optional
        Columns to keep as text even if they hold numbers or dates.
    merge_spellings : bool, default True
        Whether words that differ only in letter case, spacing or Unicode form, such as `YES` and
        `yes`, become the commonest of them.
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
        Whole numbers and booleans with missing values have the dtypes `Int64` and `boolean`.
        Codes such as `007` and integers beyond 64 bits stay text. For SPSS, Stata and SAS, `attrs`
        has the file's "column_labels" and "value_labels", and the counts of its "gap_kinds".

    Raises
    ------
    ValueError
        If the file is ambiguous or cannot be read, a row has too many or too few fields, words
        stand among measurements, or a row holds totals, a note or the header again.
    MemoryError
        If the file, once unpacked, is too large for this process.

    Warns
    -----
    DataWarning
        If a number such as -999 looks like a code for missing. No model is fitted to such a
        column until `missing_in` settles it.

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
    needs_text = (
        decimal == ","
        or not isinstance(dates, bool)
        or not isinstance(text_columns, tuple)
        or bool(text_columns)
    )
    na = USUAL_NA if missing is None or isinstance(missing, Mapping) else missing
    source = read_table_file(
        path,
        na_among_numbers=None if needs_text else as_texts("missing", na),
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        quoting=quoting,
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
    )
    if suspects := suspects_among(source.unsettled):
        cause, *hints = describe_sentinels(suspects)
        warn(f"{source.table.path}: {cause}", DataWarning, *hints)
    return source.frame


def read_table_file(
    path: PathLike,
    *,
    gap_kinds: bool = False,
    typed: Callable[[list[Hashable]], Iterable[int]] | None = None,
    **settings: Any,
) -> TableFile:
    """As `read_table`, without its warning.

    From the names, `typed` picks the columns that matter. The others stay text, and stop nothing.
    """
    check_switches(gap_kinds=gap_kinds)
    file = FileOptions(
        **{f.name: settings.pop(f.name) for f in fields(FileOptions) if f.name in settings}
    )
    with naming_memory_errors(path):
        table = open_table(path, file)
        names, options = table.names, ColumnOptions.of(table, **settings)
        positions = range(len(names))
        if typed and not table.is_typed:
            options.text |= {*positions} - {*typed(names)}
        typing = TypedColumns(table, file, options)
        keep = "If it is data, pass `text_columns={!r}`.".format
        for j in positions[:3]:
            if j not in options.text:
                refuse_footer(table, j, file, keep([names[j]]))
        columns = typing.of(positions)
        if 0 not in options.text:
            refuse_sums(table, columns.values(), file, keep(names[:1]))
        frame = _frame(table, columns, gap_kinds)
    settled = options.missing_in.keys() | options.text
    return TableFile(
        frame,
        table,
        dict(zip(names, table.columns, strict=True)),
        {names[j]: spelling for j, spelling in typing.spellings.items()},
        {names[j]: x for j, x in columns.items() if j not in settled and x.dtype.kind in "iuf"},
    )


def _frame(table: Table, columns: dict[int, Any], with_kinds: bool) -> pd.DataFrame:
    data: dict[Hashable, Any] = {}
    notes: dict[str, dict[Hashable, Any]] = {
        "column_labels": {},
        "value_labels": {},
        "gap_kinds": {},
    }
    for j, values in columns.items():
        name, column = table.names[j], table.columns[j]
        # pandas would look into an array of objects, and might change its type.
        data[name] = pd.Series(values, dtype=object) if values.dtype == np.object_ else values
        if column.label:
            notes["column_labels"][name] = column.label
        if column.value_labels:
            notes["value_labels"][name] = column.value_labels
        if column.missing_kinds is not None and column.missing_kinds.count():
            notes["gap_kinds"][name] = column.missing_kinds.value_counts().to_dict()
            title = f"{name}_gap"
            while title in table.names:
                title += "_"
            data |= {title: column.missing_kinds.array} if with_kinds else {}
    # Each of many short columns would slow down every later use of the frame.
    n_joinable = sum(isinstance(values, np.ndarray) for values in data.values())
    frame = pd.DataFrame(data, copy=n_joinable > 100 or table.is_typed)
    if table.index is not None:
        frame.index = table.index
    frame.attrs.update({key: note for key, note in notes.items() if note})
    return frame
