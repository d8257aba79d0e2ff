"""A sheet of a workbook (xlsx, xlsb, xls or ODS), which calamine reads."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from ._bytes import ZIP, Source, check_fit_memory, refusing_damage
from ._grid import SAMPLE_ROWS, Grid, grid_of_values, no_rows, text_rows
from ._header import find_start
from ._options import Options
from ._sheet_xml import BYTES_PER_CELL, surveyed

Sheet = dict[int, list[Any]]  # rows, by their number from 1


def read_workbook(source: Source, options: Options) -> Grid:
    path, calamine = source.path, import_extra("python_calamine", "files")
    with (
        refusing_damage(path, "is not a readable workbook of Excel or OpenDocument"),
        source.open() as file,
    ):
        formulas = surveyed(source) if source.start().startswith(ZIP) else {}
        try:
            book = calamine.load_workbook(file)
        except calamine.PasswordError:
            raise InputError(f"{path} has a password.", "Save a copy without one.") from None
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        hidden = {s.name for s in sheets if s.visible != calamine.SheetVisibleEnum.Visible}
        names = [sheet.name for sheet in sheets]
        name = _asked_for(names, options.sheet, path) or _first_table(book, names, hidden, path)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.end:
            check_fit_memory(BYTES_PER_CELL * (sheet.end[0] + 1) * (sheet.end[1] + 1), path)
        rows = dict(enumerate(sheet.to_python(skip_empty_area=False), 1))
    # A formula that no spreadsheet has worked out yet is no gap, so it stays text.
    for line, column, formula in formulas.get(names.index(name) + 1, ()):
        row = rows.setdefault(line, [])
        row += [""] * (column - len(row))
        if row[column - 1] == "":
            row[column - 1] = formula
    return _table_in(rows, path, options)


def _asked_for(names: list[str], sheet: str | int | None, path: Path) -> str | None:
    if sheet is None or sheet in names:
        return None if sheet is None else str(sheet)
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise InputError(f"{path} has no sheet {sheet!r}.", f"Choose one of {names}.")


def _first_table(book: Any, names: list[str], hidden: set[str], path: Path) -> str:
    """The first sheet in sight whose top rows look like a table."""
    if len(names) == 1:
        return names[0]
    tops = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=SAMPLE_ROWS)
        for name in names
    }
    used = [name for name in names if tops[name]]
    if not (used := [name for name in used if name not in hidden] or used):
        raise no_rows(path)
    n_rows = {name: sum(len(row) - row.count("") > 1 for row in tops[name]) for name in used}
    name = next((name for name in used if n_rows[name] > 1), used[0])
    if len(used) > 1:
        warn(
            f"{path} has the sheets {used}, and {name!r} was read.",
            DataWarning,
            (f"Choose one as in `sheet={name!r}`."),
        )
    return name


def _table_in(rows: Sheet, path: Path, options: Options) -> Grid:
    skipped = set(options.skip_lines)
    lines = [n for n in sorted(rows) if n not in skipped and any(str(v).strip() for v in rows[n])]
    if not lines:
        raise no_rows(path)
    values = np.full((len(lines), max(len(rows[line]) for line in lines)), None, dtype=object)
    for target, line in zip(values, lines, strict=True):
        row = rows.pop(line)
        target[: len(row)] = list(map(_plain, row))
    top, has_header = find_start(text_rows(_trimmed(values)[:SAMPLE_ROWS]), lines, path, options)
    values = _trimmed(values[top:])
    header = text_rows(values[:1])[0] if has_header else None
    return grid_of_values(path, header, values[int(has_header) :], lines[top + has_header :])


def _plain(value: Any) -> Any:
    """A workbook has one type for all numbers, and one for days and moments."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if type(value) is datetime.date:
        return datetime.datetime(value.year, value.month, value.day)
    return None if value == "" else value


def _trimmed(values: np.ndarray) -> np.ndarray:
    """Without the empty columns on either side."""
    used = [j for j, column in enumerate(values.T) if any(value is not None for value in column)]
    return values[:, used[0] : used[-1] + 1]
