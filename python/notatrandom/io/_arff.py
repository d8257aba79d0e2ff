"""Weka's ARFF. Neither SciPy's reader nor liac-arff takes all that its specification allows."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from .._base.errors import InputError
from ._bytes import check_file_memory
from ._cells import Column, Distinct, FileOptions, Row, Table, check_width, no_rows
from ._dates import read_dates
from ._numbers import is_number, parse

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*({_QUOTED}|[^\s%]*)", re.IGNORECASE
)
_UNCOMMENTED = re.compile(rf"(?:{_QUOTED}|[^%])*")
_BETWEEN_COMMAS = re.compile(rf"((?:{_QUOTED}|[^,])*),")
_TOKEN = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"(?<=[^,\s])[,\s]*\{\s*[\d.eE+-]+\s*\}$")
_BYTES_PER_CELL = 16  # also for those that a sparse row leaves out
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATES = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f"},
    **{"a": "%p", "Z": "%z", "EEE": "%a"},
}


def _statements(text: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text), "utf-8"), 1):
        if "%" in line and (kept := _UNCOMMENTED.match(line)):
            line = kept[0]
        if line := line.strip():
            yield number, line


def read_arff(text: bytes, path: Path, options: FileOptions) -> Table:
    statements, attributes = _statements(text), []
    for number, line in statements:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            attributes.append(attribute)
            if attribute[2].lower() == "relational":
                raise InputError(
                    f"{path}, line {number}, declares a table inside each row.",
                    "Flatten it with Weka's MultiInstanceToPropositional filter.",
                )
        elif not line.lower().startswith("@relation"):
            raise InputError(f"{path}, line {number}, should be an @attribute or @data. Mend it.")
    check_width(width := len(attributes), path)
    check_file_memory(_BYTES_PER_CELL * width * (text.count(b"\n") - width), path)
    levels = [_levels(attribute[2]) for attribute in attributes]
    # A sparse row leaves out zeros, and a category's zero is its first level.
    rows = _rows(statements, [some[0] if some else "0" for some in levels], path, options)
    if not rows or not width:
        raise no_rows(path)
    texts = (pa.array(cells, pa.string()) for cells in zip(*rows.values(), strict=True))
    names, lines = [_unquote(attribute[1]) for attribute in attributes], list(rows)
    table = Table(path, names, list(map(Column, texts)), lambda: lines, is_typed=True)
    for j, column in enumerate(table.columns):
        column.values = pd.Series(_typed(table, j, attributes[j], levels[j]))
    return table


def _levels(kind: str) -> list[str]:
    if not kind.startswith("{"):
        return []
    fields = _fields(kind[1:-1]) if "," in kind else _TOKEN.findall(kind[1:-1])
    return [_unquote(field).strip() for field in fields]


def _typed(table: Table, position: int, attribute: re.Match[str], levels: list[str]) -> object:
    cells, kind = Distinct.of(table.columns[position].text), attribute[2].lower()
    if levels:
        return pd.Categorical(cells.as_text(), list(dict.fromkeys([*levels, *cells.texts])))
    if kind == "date":
        spelling = _date_format(_unquote(attribute[3])) or None
        return cells.spread(read_dates(cells, table, position, None, spelling).values.array)
    if kind not in ("numeric", "real", "integer"):
        return cells.as_text()
    cells = cells.without(["NaN"])
    if any(words := [not is_number(text, ".") for text in cells.texts]):
        row, word = cells.first(words)
        raise InputError(f"{table.place(row)}: {word!r} is not the number that is declared.")
    numbers = parse(cells.texts, ".")
    whole = numbers.dtype.kind == "i" and len(numbers)
    return cells.spread(pd.array(numbers, "Int64") if whole else numbers.astype(float))


def _date_format(java: str) -> str:
    pieces = re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", java)
    return "".join(piece[1] or _JAVA_DATES.get(piece[0], piece[0]) for piece in pieces)


def _rows(
    statements: Iterator[tuple[int, str]], zeros: Row, path: Path, options: FileOptions
) -> dict[int, Row]:
    rows = {}
    for number, line in statements:
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()]
        rows[number] = _sparse(line, zeros) if line.startswith("{") else _dense(line, len(zeros))
        if len(rows[number]) != len(zeros):
            raise InputError(
                f"{path}, line {number}, does not have one field for each of the "
                f"{len(zeros)} attributes.",
                f"Mend it, or leave it out with {options.skipping(number)}.",
            )
    return rows


def _dense(line: str, width: int) -> Row:
    """Weka parts values at spaces too. Other programs write New York without its quotes."""
    fields = _fields(line)
    return list(map(_value, fields if len(fields) == width else _TOKEN.findall(line)))


def _sparse(line: str, zeros: Row) -> Row:
    """The full row, or an empty one if an entry is not a position and a value."""
    row = zeros.copy()
    for field in filter(None, _fields(line[1:].rpartition("}")[0])):
        entry = re.fullmatch(r"(\d{1,9})\s+(.+)", field)
        if not entry or int(entry[1]) >= len(row):
            return []
        row[int(entry[1])] = _value(entry[2])
    return row


def _fields(line: str) -> Row:
    return [field.strip() for field in _BETWEEN_COMMAS.findall(line + ",")]


def _value(field: str) -> str:
    """In quotes, a question mark is not missing."""
    return "" if field == "?" else _unquote(field)


def _unquote(field: str) -> str:
    if field[:1] not in "'\"" or not re.fullmatch(_QUOTED, field):
        return field
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field[1:-1])
