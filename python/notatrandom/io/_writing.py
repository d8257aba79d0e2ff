"""Writing a table in the format that its file's name asks for."""

import bz2
import csv
import datetime
import gzip
import lzma
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.atomic import PathLike, replacing
from .._base.checks import import_extra
from ._bytes import local_path
from ._options import WHITESPACE
from ._table import TableFile
from ._workbook import as_text

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BINARY = {".xlsx": "openpyxl", ".parquet": "pyarrow", ".pq": "pyarrow"}
_UNWRITABLE = {".arff", ".xls", ".xlsm", ".ods", ".json", ".jsonl", ".zip", ".zst", ".feather"}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def check_output(path: PathLike) -> str:
    """The suffix that decides the format. Call it before long work, to fail early."""
    target = local_path(path)
    packed = target.suffix.lower() in _OPENERS
    suffix = (target.with_suffix("") if packed else target).suffix.lower()
    if suffix in _UNWRITABLE or (packed and suffix in _BINARY):
        raise ValueError(
            f"Cannot write {path}. End the name in .csv, .tsv, .csv.gz, .xlsx or .parquet."
        )
    if suffix in _BINARY:
        import_extra(_BINARY[suffix], "files")
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first.")
    return suffix


def write_table(frame: pd.DataFrame, path: PathLike, *, like: TableFile | None = None) -> None:
    """Write `frame` without its index. A failure leaves an older file whole.

    `like` is the file that the frame came from, with the same rows. Its known cells are written
    as it spelled them, under its header, with its separator and decimal mark.
    """
    suffix = check_output(path)
    like = like if like is not None and like.grid is not None else None
    with replacing(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(frame, draft, like)
        elif suffix in _BINARY:
            frame.rename(columns=str).to_parquet(draft, index=False)
        else:
            opener = _OPENERS.get(Path(path).suffix.lower(), open)
            with opener(draft, "wt", encoding="utf-8", newline="") as file:
                _write_text(frame, file, _separator(suffix, like), like)


def _separator(suffix: str, like: TableFile | None) -> str:
    if suffix in (".tsv", ".tab"):
        return "\t"
    found = like.grid.separator if like and like.grid else None
    if found is None or len(found) > 1 or (suffix == ".csv" and found in ("\t", WHITESPACE)):
        return ";" if like and like.decimal == "," else ","
    return found


def _header(frame: pd.DataFrame, like: TableFile | None) -> list[list[str]]:
    if like is None or like.grid is None:
        return [[str(name) for name in frame.columns]]
    if like.grid.header is None:
        return []
    titles = dict(zip(like.frame.columns, like.grid.header, strict=False))
    return [[titles.get(name, str(name)) for name in frame.columns]]


def _cells(
    values: pd.Series,
    convert: Callable[[Any], Any],
    like: TableFile | None,
    originals: Callable[[int], np.ndarray] | None,
) -> np.ndarray:
    """A column to write: the original cell where one was known, else the value converted."""
    cells = np.full(len(values), None, dtype=object)
    fresh = values.notna().to_numpy()
    if like is not None and originals is not None and values.name in like.frame:
        known = like.frame[values.name].notna().to_numpy()
        cells[known] = originals(like.frame.columns.get_loc(values.name))[known]
        fresh = fresh & ~known
    # NumPy's own scalars print a float32 in its shortest form.
    scalars = values[fresh].to_numpy() if values.dtype == np.float32 else values[fresh]
    cells[fresh] = np.fromiter(map(convert, scalars), object)
    return cells


def _write_text(frame: pd.DataFrame, file: Any, separator: str, like: TableFile | None) -> None:
    decimal = like.decimal if like else "."

    def spell(value: Any) -> str:
        is_float = isinstance(value, float | np.floating)
        return str(value).replace(".", decimal) if is_float else as_text(value)

    def originals(position: int) -> np.ndarray:
        column = like.columns[position]  # type: ignore[union-attr]
        return column.cells[column.codes]

    columns = [_cells(values, spell, like, originals) for _, values in frame.items()]
    if separator == WHITESPACE:  # an empty field would vanish
        columns = [np.where(pd.isna(cells), "NA", cells) for cells in columns]
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerows(_header(frame, like))
    writer.writerows(zip(*columns, strict=True))


def _write_workbook(frame: pd.DataFrame, path: Path, like: TableFile | None) -> None:
    openpyxl = import_extra("openpyxl", "files")
    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise ValueError(f"A sheet cannot hold a table of shape {frame.shape}. Write CSV instead.")
    typed = like.grid.typed_cells if like and like.grid else None
    originals = None if typed is None else typed.T.__getitem__
    columns = [_cells(values, _sheet_value, like, originals) for _, values in frame.items()]
    rows = [*_header(frame, like), *zip(*columns, strict=True)]
    for text in (value for row in rows for value in row if isinstance(value, str)):
        if len(text) > _CELL_LENGTH or openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(
                f"A sheet cannot hold the text {text[:40]!r}: it is too long or has a control "
                "character. Write CSV or Parquet instead."
            )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell_of(value: Any) -> Any:
        if not isinstance(value, str | float):
            return value
        # Stating the type keeps `=1+1` from becoming a formula, and a float's 17th digit.
        cell = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        cell.data_type = "s" if isinstance(value, str) else "n"
        return cell

    for row in rows:
        sheet.append([cell_of(value) for value in row])
    book.save(path)


def _sheet_value(value: Any) -> Any:
    """The value itself if a spreadsheet holds it exactly, otherwise its text."""
    if isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, int):
        return value if abs(value) < 10**15 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    is_plain_date = isinstance(value, datetime.date) and not getattr(value, "tzinfo", None)
    return value if is_plain_date else str(value)
