"""Writing tables in the format that each file's name asks for, so that a failure loses nothing."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import math
import re
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd

from .._base.checks import import_extra
from .._persist import PathLike, replacing
from ._bytes import local_path
from ._cells import WHITESPACE, Distinct, as_text, escape_formula, is_formula, unescape_formula
from ._table import TableFile
from ._typing import Spelling

PACKED: dict[str, Callable[[IO[bytes]], Any]] = {
    # Otherwise gzip records the draft's name, and the time.
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_BINARY = (".xlsx", ".parquet", ".pq")
_CELLS_AT_ONCE = 1_000_000
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767  # of a sheet
_FIRST_SHEET_DAY = datetime.date(1900, 3, 1)  # Excel's calendar has a 29 February before it
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Convert = Callable[[Any], Any]


def check_writable(path: PathLike) -> None:
    """Try what `replacing` will need, and change nothing. Call it before long work."""
    target = local_path(path)
    try:
        folder = target.resolve().parent
        if target.is_dir():
            raise OSError(f"{path} is a folder. Give the name of a file.")
        if target.exists() and not target.is_file():
            raise OSError(f"{path} is a device or a pipe. Give the name of an ordinary file.")
        if not folder.is_dir():
            raise OSError(f"Cannot write {path}: create the folder {target.parent} first.")
        if target.exists():  # a rename would replace even a read-only file
            target.open("r+b").close()
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def format_of(path: PathLike) -> str:
    """The suffix that decides the format, if that format can be written here."""
    name = Path(path)
    packed = name.suffix.lower() in PACKED
    suffix = (name.with_suffix("") if packed else name).suffix.lower()
    if suffix not in (_TEXT if packed else _TEXT + _BINARY):
        raise ValueError(
            f"Cannot write {path}. End the name in .csv, .tsv, .csv.gz, .xlsx or .parquet."
        )
    if suffix == ".xlsx":
        import_extra("openpyxl", "files")
    return suffix


def check_fits(frame: pd.DataFrame, path: PathLike, *, like: TableFile | None = None) -> None:
    """Refuse a table that the format cannot hold, as only a sheet can fail to."""
    if format_of(path) != ".xlsx":
        return
    frame = _with_labels(frame)
    header = _header_rows(frame, like)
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
            suffix, draft = format_of(path), drafts.enter_context(replacing(path))
            if suffix == ".xlsx":
                _write_sheet(frame, draft, like)
            elif suffix in _BINARY:
                frame.rename(columns=str).to_parquet(draft)
            else:
                pack = PACKED.get(Path(path).suffix.lower(), lambda file: file)
                with (
                    draft.open("wb") as raw,
                    io.TextIOWrapper(pack(raw), "utf-8", newline="") as file,
                ):
                    write_text(frame, file, suffix, like, escape_formulas)


def _with_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name, which Parquet can hold, is data."""
    named = any(name is not None for name in frame.index.names)
    return frame.reset_index(allow_duplicates=True) if named else frame


def _header_rows(frame: pd.DataFrame, like: TableFile | None) -> list[list[str]]:
    if like is not None and like.table.header is None:
        return []
    titles = dict(zip(like.table.names, like.table.header or (), strict=False)) if like else {}
    return [[str(titles.get(name, name)) for name in frame.columns]]


def _body_rows(
    frame: pd.DataFrame,
    like: TableFile | None,
    converter: Callable[[Hashable], Convert],
    original: Callable[[Hashable], Convert | None],
    missing: str | None = None,
) -> Iterator[Sequence[Any]]:
    """Values through a column's `converter`, but the file's own text through its `original`."""
    step = max(1000, _CELLS_AT_ONCE // max(1, frame.shape[1]))
    converters = list(map(converter, frame.columns))
    for start in range(0, len(frame), step):
        rows, columns = slice(start, start + step), []
        for (name, values), convert in zip(frame.iloc[rows].items(), converters, strict=True):
            cells = np.full(len(values), missing, dtype=object)
            fresh = values.notna().to_numpy()
            text = like.cells[name].text if like and name in like.cells else None
            if like and text is not None and (keep := original(name)):
                known = like.frame[name].iloc[rows].notna().to_numpy() & np.asarray(
                    text[rows].is_valid()
                )
                cells[known] = np.fromiter(map(keep, text[rows].filter(known).to_pylist()), object)
                fresh = fresh & ~known
            # NumPy's own scalars print a float32 in its shortest form.
            scalars = values[fresh].to_numpy() if values.dtype == np.float32 else values[fresh]
            cells[fresh] = np.fromiter(map(convert, scalars), object)
            columns.append(cells)
        yield from zip(*columns, strict=True)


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
    """Delimited text is copied as it stands. It is the other formats that know text to be text."""
    frame, escape = _with_labels(frame), escape_formula if escape_formulas else str
    own_separator, spellings = (like.table.separator, like.spellings) if like else (None, {})
    has_commas = bool(own_separator) and any(x.decimal == "," for x in spellings.values())
    separator = own_separator or ""
    if suffix in (".tsv", ".tab"):
        separator = "\t"
    elif len(separator) != 1 or (suffix == ".csv" and separator in ("\t", WHITESPACE)):
        separator = ";" if has_commas else ","

    def converter(name: Hashable) -> Convert:
        if like is None or not own_separator:
            date_format = spellings.get(name, Spelling()).date_format
            return partial(_spell, escape, Spelling(date_format=date_format))
        if name not in like.cells:
            return partial(_spell, escape, Spelling("," if has_commas else "."))
        # A filled level is spelled like the known ones, or it would be another level.
        is_text = like.frame[name].dtype.kind == "O"
        texts = Distinct.of(like.cells[name].text).texts if is_text else []
        known = {form: x for x in texts if is_formula(x) for form in (unescape_formula(x), x)}
        return partial(_spell, lambda x: known.get(x, escape(x)), spellings.get(name, Spelling()))

    def original(name: Hashable) -> Convert | None:
        if like is None or own_separator:
            return str
        # In a sheet, a number or a date that is typed as text has another spelling than the rest.
        is_mixed = like.cells[name].values is not None and like.frame[name].dtype.kind != "O"
        has_comma = spellings.get(name, Spelling()).decimal == ","
        return None if has_comma or (is_mixed and not like.table.is_typed) else escape

    header = _header_rows(frame, like)
    if separator == WHITESPACE:  # an empty name would vanish
        header = [[x or str(name) for x, name in zip(row, frame, strict=True)] for row in header]
    writer = csv.writer(_LineFeeds(file), delimiter=separator, lineterminator="\r\n")
    writer.writerows(header if own_separator else [map(escape, row) for row in header])
    missing = "NA" if separator == WHITESPACE else None  # an empty field would vanish
    writer.writerows(_body_rows(frame, like, converter, original, missing))


def _spell(escape: Callable[[str], str], spelling: Spelling, value: Any) -> str:
    if isinstance(value, str):
        return escape(value)
    if spelling.date_format and isinstance(value, datetime.datetime):
        pattern = spelling.date_format
        unit = "us" if "%f" in pattern else "s" if "%M" in pattern else "D"
        return pd.Timestamp(value).round(unit).strftime(pattern)
    if isinstance(value, int | float | np.number):
        return spelling.template.format(str(value).replace(".", spelling.decimal))
    return as_text(value)


def _write_sheet(frame: pd.DataFrame, path: Path, like: TableFile | None) -> None:
    openpyxl = import_extra("openpyxl", "files")
    frame = _with_labels(frame)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def converter(name: Hashable) -> Convert:
        stored = like.cells[name].values if like and name in like.cells else None
        if (
            like is None
            or stored is None
            or like.table.is_typed
            or like.frame[name].dtype.kind != "O"
        ):
            return _storable
        # Numbers among words were read as text, and go back as numbers.
        values = {as_text(value): value for value in stored.dropna().unique()}
        return lambda text: _storable(values.get(text, text))

    def cell_of(value: Any) -> Any:
        if not isinstance(value, str | float):
            return value
        # Stating the type keeps `=1+1` from becoming a formula, and a float's 17th digit.
        cell = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        cell.data_type = "s" if isinstance(value, str) else "n"
        return cell

    # What a workbook has as text stays text. Delimited text has no other cells.
    has_types = like is not None and not like.table.separator and not like.table.is_typed
    rows = _body_rows(frame, like, converter, lambda _: str if has_types else None)
    # After a failed write openpyxl leaves its archive and its sheet open, and they print
    # tracebacks when they are collected. So the archive is made in memory and the sheet closed.
    archive = io.BytesIO()
    try:
        for row in chain(_header_rows(frame, like), rows):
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
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    is_early = isinstance(value, datetime.date) and value.toordinal() < _FIRST_SHEET_DAY.toordinal()
    return (
        value if is_time and not is_early and not getattr(value, "tzinfo", None) else as_text(value)
    )
