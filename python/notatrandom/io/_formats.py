"""Which reader a file needs, judged by its content, and the reader of JSON Lines."""

import json
import re
from pathlib import Path
from typing import Any

from .._base.errors import InputError
from .._persist import PathLike
from ._arff import read_arff
from ._arrow import read_feather, read_parquet, read_parquet_folder
from ._bytes import ZIP, as_utf8, check_file_memory, local_path, read_bytes
from ._cells import Column, FileOptions, Table, check_width
from ._delimited import blank_lines, read_delimited
from ._header import refuse_repeated_header
from ._statistical import read_statistical, statistical_format
from ._workbook import read_workbook

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_NOT_READ = {
    rb"%PDF": "a PDF document",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format 3": "an SQLite database",
    rb"RD[AX]\d\n|X\n\0\0\0": "an R data file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x1f]": "an ORC file",
}
_SAVE = "Save the table as CSV, xlsx or Parquet."
_JSON_BYTES_PER_BYTE, _JSON_BYTES_PER_CELL = 8, 24


def open_table(name: PathLike, options: FileOptions) -> Table:
    table = _read(local_path(name), options)
    refuse_repeated_header(table, options)
    return table


def _read(path: Path, options: FileOptions) -> Table:
    if path.is_dir():
        return read_parquet_folder(path)
    content = read_bytes(path)
    start = content[:4096]
    if start.startswith(b"PAR1\x15"):
        return read_parquet(content[:], path)
    if start.startswith((b"ARROW1\0\0", b"FEA1\0")):
        return read_feather(content[:], path)
    if start.startswith((ZIP, _OLD_EXCEL)):
        return read_workbook(content[:], path, options)
    if kind := statistical_format(start):
        return read_statistical(content[:], path, kind, options)
    for magic, kind in _NOT_READ.items():
        if re.match(magic, start):
            raise InputError(f"{path} is {kind}, which is not read.", _SAVE)
    n_controls = len(re.findall(rb"[\x01-\x08\x0e-\x19]", start))
    # In UTF-16 every byte occurs, but line ends have their NUL.
    if n_controls > len(start) / 100 and not re.search(rb"\A\xff\xfe|\A\xfe\xff|\n\0|\0\n", start):
        raise InputError(f"{path} is not text, nor a kind of table that is read.", _SAVE)
    content = blank_lines(as_utf8(content, options.encoding, path), options.skip_lines)
    if re.match(rb"\s*```", content):  # a table that was copied from Markdown
        content = re.sub(rb"(?m)^```[^\r\n]*", b"", content)
    if re.match(rb"(?i)(\s|%.*)*+@relation\s", content):
        return read_arff(content[:], path, options)
    if re.match(rb'(\s|(#|//).*)*+\{ *".*\}[ \t\r]*(\n|\Z)', content):
        return _read_json_lines(content[:], path, options)
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table)', content):
        raise _document_error(path)
    return read_delimited(content, path, options)


def _document_error(path: Path) -> InputError:
    return InputError(
        f"{path} holds a JSON, XML or HTML document, not a table.",
        "Save it as CSV, or as JSON Lines with one record on each line.",
    )


def _read_json_lines(text: bytes, path: Path, options: FileOptions) -> Table:
    """A key that a record lacks is missing, as null is. Lists and objects are kept as JSON text."""
    check_file_memory(_JSON_BYTES_PER_BYTE * len(text), path)
    records = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            records[number] = json.loads(line)
        except (ValueError, RecursionError):
            records[number] = None
        if not isinstance(records[number], dict):
            raise InputError(
                f"{path}, line {number}, is not one JSON object.",
                f"Mend it, or leave it out with {options.skipping(number)}.",
            )
    lines, first = list(records), next(iter(records.values()))
    if len(lines) == 1 and any(isinstance(value, list | dict) for value in first.values()):
        raise _document_error(path)
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    check_width(len(names), path)
    check_file_memory(_JSON_BYTES_PER_CELL * len(records) * len(names), path)
    columns = []
    for name in names:
        cells = [_flat(record.get(name)) for record in records.values()]
        columns.append(Column.of_cells(cells))
        columns[-1].is_text = set(map(type, cells)) - {type(None)} == {str}
    return Table(path, list(map(_flat, names)), columns, lambda: lines)


def _flat(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):  # JSON can spell half of an emoji, which is no character
        return value if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value)
    return None if value != value else value  # Python writes NaN, which JSON lacks
