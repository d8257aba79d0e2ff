"""Writing tables in the format that each file's name asks for."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from .._base.checks import import_extra
from .._persist import PathLike
from ._output import writing
from ._sheet_writer import check_sheet, write_sheet
from ._table import TableFile
from ._text_writer import write_text

PACKED: dict[str, Callable[[IO[bytes]], Any]] = {
    # Otherwise gzip records the draft's name, and the time.
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_BINARY = {".xlsx": "openpyxl", ".parquet": "pyarrow", ".pq": "pyarrow"}


def format_of(path: PathLike) -> str:
    """The suffix that decides the format, if that format can be written here."""
    name = Path(path)
    packed = name.suffix.lower() in PACKED
    suffix = (name.with_suffix("") if packed else name).suffix.lower()
    if suffix in _BINARY and not packed:
        import_extra(_BINARY[suffix], "files")
    elif suffix not in _TEXT:
        raise ValueError(
            f"Cannot write {path}. End the name in .csv, .tsv, .csv.gz, .xlsx or .parquet."
        )
    return suffix


def check_fits(frame: pd.DataFrame, path: PathLike, *, like: TableFile | None = None) -> None:
    """Refuse a table that the format cannot hold."""
    if format_of(path) == ".xlsx":
        check_sheet(frame, like)


def write_tables(
    tables: Mapping[Any, pd.DataFrame],
    *,
    like: TableFile | None = None,
    escape_formulas: bool = True,
) -> None:
    """Write each frame to its path. No older file is replaced until every new one is written.

    `like` is the file that the frames came from, with the same rows. Its known cells are written
    as it spelled them, under its header, with its separator and decimal marks.
    `escape_formulas` keeps text that a spreadsheet would run from becoming a formula in a CSV.
    """
    with ExitStack() as drafts:
        for path, frame in tables.items():
            check_fits(frame, path, like=like)
            _write(frame, drafts.enter_context(writing(path)), Path(path), like, escape_formulas)


def _write(
    frame: pd.DataFrame, draft: Path, path: Path, like: TableFile | None, escape_formulas: bool
) -> None:
    suffix = format_of(path)
    if suffix == ".xlsx":
        write_sheet(frame, draft, like)
    elif suffix in _BINARY:
        frame.rename(columns=str).to_parquet(draft)
    else:
        pack = PACKED.get(path.suffix.lower(), lambda file: file)
        with draft.open("wb") as raw, io.TextIOWrapper(pack(raw), "utf-8", newline="") as file:
            write_text(frame, file, suffix, like, escape_formulas)
