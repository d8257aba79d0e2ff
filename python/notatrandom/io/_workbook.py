"""A sheet of an xlsx workbook."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import import_extra
from .._base.warnings import DataWarning, warn
from ._bytes import FORMATS, require_room
from ._grid import Grid, loader, no_rows
from ._header import SAMPLE_ROWS, find_start
from ._options import Options

Sheet = dict[int, list[Any]]  # the rows that hold something, by number
_BYTES_PER_XML_BYTE, _BYTES_PER_CELL = 5, 24


def read_workbook(content: bytes, path: Path, options: Options) -> Grid:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(part.file_size for part in archive.filelist if part.filename.endswith("xml"))
    require_room(_BYTES_PER_XML_BYTE * unpacked, path)
    numbered = _chosen_sheet(content, path, options.sheet)
    for number in options.skip_lines:
        numbered.pop(number, None)
    if not numbered:
        raise no_rows(path)
    width, widest = max((len(row), number) for number, row in numbered.items())
    reach = f"{path}, whose line {widest} has a cell in column {width:,},"
    require_room(_BYTES_PER_CELL * len(numbered) * width, reach)
    cells = np.full((len(numbered), width), None, dtype=object)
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
    with _opened(content, path, saved_results=False) as sheets:
        tops = {name: dict(islice(_rows(cells), SAMPLE_ROWS)) for name, cells in sheets.items()}
    name = _choose(tops, path, sheet)
    with _opened(content, path, saved_results=False) as sheets:
        rows = dict(_rows(sheets[name]))
    if any(_is_formula(cell) for row in rows.values() for cell in row):
        # A formula that no spreadsheet has worked out yet has no result, and stays text.
        with _opened(content, path, saved_results=True) as sheets:
            for number, results in _rows(sheets[name]):
                for j, result in enumerate(results):
                    if result is not None:
                        rows[number][j] = result
    return {n: row for n, row in rows.items() if any(as_text(cell).strip() for cell in row)}


def _choose(tops: dict[str, Sheet], path: Path, sheet: str | int | None) -> str:
    """The sheet that is asked for, or else the first whose top rows look like a table."""
    names = list(tops)
    if sheet in names:
        return str(sheet)
    if str(sheet).isdecimal() and int(str(sheet)) < len(names):
        return names[int(str(sheet))]
    if sheet is not None:
        raise ValueError(f"{path} has no sheet {sheet!r}. Choose one of {names}.")
    if not (used := [name for name in names if tops[name]]):
        raise no_rows(path)
    tables = (name for name in used if sum(len(row) > 1 for row in tops[name].values()) > 1)
    name = next(tables, used[0])
    if len(used) > 1:
        warn(
            f"{path} has the sheets {used}, and {name!r} was read. "
            f"Choose one as in sheet={name!r}.",
            DataWarning,
        )
    return name


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Without the empty cells that formatting leaves to the right of a table and below it."""
    sheet.reset_dimensions()  # some programs record a wrong size
    for number, row in enumerate(sheet.values, 1):
        end, filled = 0, len(row) - row.count(None)
        while filled:
            filled -= row[end] is not None
            end += 1
        if end:
            yield number, list(row[:end])


@contextmanager
def _opened(content: bytes, path: Path, *, saved_results: bool) -> Iterator[dict[str, Any]]:
    """The sheets by name. They are parsed as they are read, so damage shows in the block."""
    openpyxl = import_extra("openpyxl", "files")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=saved_results
            )
            with closing(book):
                yield {sheet.title: sheet for sheet in book.worksheets}
    except MemoryError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML parsers through
        raise ValueError(f"{path} is not a readable workbook ({error}). {FORMATS}") from error


def _is_formula(cell: Any) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")
