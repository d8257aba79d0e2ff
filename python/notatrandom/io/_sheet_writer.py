"""Writing a table as the one sheet of an xlsx workbook."""

import datetime
import io
import math
import re
from collections.abc import Hashable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import import_extra
from ._rows import Spelling, body_rows, header_rows, with_labels
from ._table import TableFile

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_sheet(frame: pd.DataFrame, like: TableFile | None) -> None:
    """Refuse what a sheet cannot hold."""
    frame = with_labels(frame)
    header = header_rows(frame, like)
    if len(frame) + len(header) > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"A sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and this table has "
            f"{len(frame) + len(header):,} and {frame.shape[1]:,}. Write CSV or Parquet instead."
        )
    words = (values.to_numpy() for _, values in frame.items() if values.dtype.kind == "O")
    for text in chain(*header, chain.from_iterable(words)):
        if isinstance(text, str) and (len(text) > _LONGEST_TEXT or _NOT_XML.search(text)):
            raise ValueError(
                f"A sheet cannot hold the text {text[:40]!r}: it has a control character or over "
                f"{_LONGEST_TEXT:,} characters. Write CSV or Parquet instead."
            )


def write_sheet(frame: pd.DataFrame, path: Path, like: TableFile | None) -> None:
    openpyxl = import_extra("openpyxl", "files")
    frame = with_labels(frame)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def spelling_of(name: Hashable) -> Spelling:
        cells = like.cells.get(name) if like else None
        if cells is None or cells.values is None:
            return Spelling(_storable)
        return Spelling(_storable, np.fromiter(map(_storable, cells.values), object))

    def cell_of(value: Any) -> Any:
        if not isinstance(value, str | float):
            return value
        # Stating the type keeps `=1+1` from becoming a formula, and a float's 17th digit.
        cell = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        cell.data_type = "s" if isinstance(value, str) else "n"
        return cell

    # After a failed write openpyxl leaves its archive and its sheet open, and they print
    # tracebacks when they are collected. So the archive is made in memory and the sheet closed.
    archive = io.BytesIO()
    try:
        for row in chain(header_rows(frame, like), body_rows(frame, spelling_of, like)):
            sheet.append([cell_of(value) for value in row])
        sheet.close()
    except BaseException:
        with suppress(Exception):
            sheet.close()
        raise
    book.save(archive)
    path.write_bytes(archive.getvalue())


def _storable(value: Any) -> Any:
    """The value itself if a spreadsheet holds it exactly, otherwise its text."""
    if isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, int):
        return value if abs(value) < 10**15 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    is_plain_date = isinstance(
        value, datetime.date | datetime.time | datetime.timedelta
    ) and not getattr(value, "tzinfo", None)
    return value if is_plain_date else str(value)
