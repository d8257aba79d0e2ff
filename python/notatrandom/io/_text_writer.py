"""Writing a table as delimited text."""

import csv
import datetime
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ._formulas import inert, is_formula
from ._grid import as_text
from ._options import WHITESPACE
from ._rows import Spelling, body_rows, header_rows, with_labels
from ._table import TableFile


@dataclass
class _LineFeeds:
    """The csv module quotes a carriage return only if lines end in one, so it is taken off here."""

    file: TextIO

    def write(self, line: str) -> None:
        self.file.write(f"{line[:-2]}\n")


def write_text(
    frame: pd.DataFrame,
    file: TextIO,
    suffix: str,
    like: TableFile | None,
    escape_formulas: bool = True,
) -> None:
    frame = with_labels(frame)
    separator = _separator(suffix, like)
    gap = "NA" if separator == WHITESPACE else None  # an empty field would vanish
    escape = inert if escape_formulas else str
    header = header_rows(frame, like)
    writer = csv.writer(_LineFeeds(file), delimiter=separator, lineterminator="\r\n")
    writer.writerows(header if _is_delimited(like) else [map(escape, row) for row in header])
    comma = "," if like and _has_commas(like) else "."
    writer.writerows(body_rows(frame, partial(_spelling_of, like, escape, comma), like, gap))


def _is_delimited(like: TableFile | None) -> bool:
    return bool(like and like.grid and like.grid.separator)


def _has_commas(like: TableFile) -> bool:
    return _is_delimited(like) and "," in like.decimals.values()


def _spelling_of(
    like: TableFile | None, escape: Callable[[str], str], usual_decimal: str, name: Hashable
) -> Spelling:
    """Delimited text is copied as it stands. It is the other formats that know text to be text."""
    if like is None or (cells := like.cells.get(name)) is None:
        return Spelling(partial(_spell, escape, usual_decimal, None))
    decimal, date_spelling = like.decimals.get(name, "."), like.date_spellings.get(name)
    if not _is_delimited(like):
        originals = np.array(list(map(escape, cells.written)), object)
        mixes_spellings = decimal == "," or (name in like.date_spellings and not date_spelling)
        spell = partial(_spell, escape, ".", date_spelling)
        return Spelling(spell, None if mixes_spellings else originals)
    # A filled level is spelled like the known ones, or it would be another level.
    is_text = like.frame[name].dtype.kind == "O"
    pairs = zip(cells.texts, cells.written, strict=True) if is_text else ()
    as_known = {text: written for text, written in pairs if is_formula(text)}
    spell = partial(_spell, lambda text: as_known.get(text, escape(text)), decimal, date_spelling)
    return Spelling(spell, cells.written)


def _spell(
    escape: Callable[[str], str], decimal: str, date_spelling: str | None, value: Any
) -> str:
    if isinstance(value, float | np.floating):
        return str(value).replace(".", decimal)
    if date_spelling and isinstance(value, datetime.datetime):
        unit = "us" if "%f" in date_spelling else "s" if "%M" in date_spelling else "D"
        return pd.Timestamp(value).round(unit).strftime(date_spelling)
    return escape(value) if isinstance(value, str) else as_text(value)


def _separator(suffix: str, like: TableFile | None) -> str:
    if suffix in (".tsv", ".tab"):
        return "\t"
    found = like.grid.separator if like and like.grid else None
    if found is None or len(found) > 1 or (suffix == ".csv" and found in ("\t", WHITESPACE)):
        return ";" if like and _has_commas(like) else ","
    return found
