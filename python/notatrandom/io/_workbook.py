"""A sheet of an xlsx workbook."""

import datetime
import io
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.warnings import DataWarning, warn
from ._bytes import FORMATS
from ._grid import Grid, loader, no_rows
from ._header import SAMPLE_ROWS, find_start
from ._options import Options

Sheet = list[list[Any]]


def read_workbook(content: bytes, path: Path, options: Options) -> Grid:
    skipped = set(options.skip_lines)
    numbered = {
        number: row
        for number, row in enumerate(_chosen_sheet(content, path, options.sheet), 1)
        if number not in skipped and any(as_text(cell).strip() for cell in row)
    }
    if not numbered:
        raise no_rows(path)
    cells = np.full((len(numbered), max(map(len, numbered.values()))), None, dtype=object)
    for target, row in zip(cells, numbered.values(), strict=True):
        target[: len(row)] = row
    lines = list(numbered)
    start, has_header = find_start(_texts(_trimmed(cells)[:SAMPLE_ROWS]), lines, path, options)
    cells = _trimmed(cells[start:])
    header, body = _texts(cells[:1])[0] if has_header else None, cells[int(has_header) :]
    if not len(body):
        raise no_rows(path)
    rows = _texts(body)
    return Grid(
        path,
        header,
        rows[:SAMPLE_ROWS],
        np.array(lines[start + has_header :]),
        loader(rows),
        declared={j: "date" for j, column in enumerate(body.T) if _holds_dates(column)},
        typed_cells=body,
    )


def as_text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


def _texts(cells: np.ndarray) -> list[list[str]]:
    return [[as_text(cell) for cell in row] for row in cells]


def _trimmed(cells: np.ndarray) -> np.ndarray:
    """Without the empty columns on either side."""
    used = [j for j, column in enumerate(cells.T) if any(cell is not None for cell in column)]
    return cells[:, used[0] : used[-1] + 1]


def _holds_dates(column: np.ndarray) -> bool:
    return {type(cell) for cell in column if cell is not None} == {datetime.datetime}


def _chosen_sheet(content: bytes, path: Path, sheet: str | int | None) -> Sheet:
    sheets = _load(content, path, saved_results=False)
    names = list(sheets)
    if sheet is None:
        used = [name for name in names if any(map(any, sheets[name]))] or names
        tables = (name for name in used if sum(len(row) > 1 for row in sheets[name]) > 1)
        name = next(tables, used[0])
        if len(used) > 1:
            warn(
                f"{path} has the sheets {used}, and {name!r} was read. "
                f"Choose one as in sheet={name!r}.",
                DataWarning,
            )
    elif sheet in names:
        name = str(sheet)
    elif str(sheet).isdecimal() and int(sheet) < len(names):
        name = names[int(sheet)]
    else:
        raise ValueError(f"{path} has no sheet {sheet!r}. Choose one of {names}.")
    rows = sheets[name]
    if not any(map(_is_formula, (cell for row in rows for cell in row))):
        return rows
    # A formula that no spreadsheet has worked out yet has no result, and stays text.
    results = _load(content, path, saved_results=True)[name]
    return [
        [cell if result is None else result for cell, result in zip(*pair, strict=True)]
        for pair in zip(rows, results, strict=True)
    ]


def _is_formula(cell: Any) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")


def _load(content: bytes, path: Path, *, saved_results: bool) -> dict[str, Sheet]:
    openpyxl = import_extra("openpyxl", "files")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=saved_results
            )
            with closing(book):
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # some programs record a wrong size
                return {sheet.title: list(map(list, sheet.values)) for sheet in book.worksheets}
    except MemoryError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML parsers through
        raise ValueError(f"{path} is not a readable workbook ({error}). {FORMATS}") from error
