"""Writing a table as delimited text."""

import csv
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ._options import WHITESPACE
from ._rows import body_rows, header_rows, with_labels
from ._table import TableFile
from ._workbook import as_text


def write_text(frame: pd.DataFrame, file: TextIO, suffix: str, like: TableFile | None) -> None:
    frame = with_labels(frame)
    decimal = like.decimal if like else "."
    written = like.columns if like else []

    def spell(value: Any) -> str:
        is_float = isinstance(value, float | np.floating)
        return str(value).replace(".", decimal) if is_float else as_text(value)

    def originals(rows: slice, position: int) -> np.ndarray:
        return written[position].cells[written[position].codes[rows]]

    separator = _separator(suffix, like)
    gap = "NA" if separator == WHITESPACE else None  # an empty field would vanish
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerows(header_rows(frame, like))
    writer.writerows(body_rows(frame, spell, like, originals if written else None, gap))


def _separator(suffix: str, like: TableFile | None) -> str:
    if suffix in (".tsv", ".tab"):
        return "\t"
    found = like.grid.separator if like and like.grid else None
    if found is None or len(found) > 1 or (suffix == ".csv" and found in ("\t", WHITESPACE)):
        return ";" if like and like.decimal == "," else ","
    return found
