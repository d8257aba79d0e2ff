"""Weka's ARFF. Neither SciPy's reader nor liac-arff takes all that its specification allows."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from .._base.errors import InputError
from ._bytes import check_fit_memory
from ._grid import SAMPLE_ROWS, CellColumn, Grid, Loaded, PlainColumns, Row, check_width, no_rows
from ._text import Text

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


def is_arff(text: Text) -> bool:
    return next(_statements(text), (0, ""))[1].lower().split()[:1] == ["@relation"]


def _statements(text: Text) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.lines(), 1):
        if "%" in line and (kept := _UNCOMMENTED.match(line)):
            line = kept[0]
        if line := line.strip():
            yield number, line


def read_arff(text: Text) -> Grid:
    path, statements = text.path, _statements(text)
    names: Row = []
    declared: dict[int, str | list[str]] = {}
    date_formats = {}
    for number, line in statements:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            kind = attribute[2].lower()
            if kind == "relational":
                raise InputError(
                    f"{path}, line {number}, declares a table inside each row.",
                    "Flatten it with Weka's MultiInstanceToPropositional filter.",
                )
            if kind == "date" and attribute[3]:
                date_formats[len(names)] = _date_format(_unquote(attribute[3]))
            declared[len(names)] = _declaration(attribute[2])
            names.append(_unquote(attribute[1]))
        elif not line.lower().startswith("@relation"):
            raise InputError(f"{path}, line {number}, should be an @attribute or @data. Mend it.")

    check_width(len(names), path)
    n_lines = sum(block.count("\n") for block in text.blocks()) - len(names)
    check_fit_memory(_BYTES_PER_CELL * len(names) * n_lines, path)
    # A sparse row leaves out zeros, and a category's zero is its first level.
    zeros = [kind[0] if kind and isinstance(kind, list) else "0" for kind in declared.values()]
    rows = _rows(statements, zeros, text)
    if not rows or not names:
        raise no_rows(path)

    def load(positions: Sequence[int], _: PlainColumns) -> Loaded:
        columns = ([row[j] for row in rows.values()] for j in positions)
        return [CellColumn.of_texts(column) for column in columns], pd.Index(list(rows))

    sample = list(rows.values())[:SAMPLE_ROWS]
    return Grid(path, names, sample, load, None, declared, date_formats, missing=frozenset())


def _declaration(kind: str) -> str | list[str]:
    if kind.startswith("{"):
        return list(
            map(_unquote, _fields(kind[1:-1]) if "," in kind else _TOKEN.findall(kind[1:-1]))
        )
    return "number" if kind.lower() in ("numeric", "real", "integer") else "text"


def _date_format(java: str) -> str:
    pieces = re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", java)
    return "".join(piece[1] or _JAVA_DATES.get(piece[0], piece[0]) for piece in pieces)


def _rows(statements: Iterator[tuple[int, str]], zeros: Row, text: Text) -> dict[int, Row]:
    rows = {}
    for number, line in statements:
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()]
        rows[number] = _sparse(line, zeros) if line.startswith("{") else _dense(line, len(zeros))
        if len(rows[number]) != len(zeros):
            raise InputError(
                f"{text.path}, line {number}, does not have one field for each of the "
                f"{len(zeros)} attributes.",
                (f"Mend it, or leave it out with {text.options.skipping(number)}."),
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
    """In quotes, a question mark is no gap."""
    return "" if field == "?" else _unquote(field)


def _unquote(field: str) -> str:
    if field[:1] not in "'\"" or not re.fullmatch(_QUOTED, field):
        return field
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field[1:-1])
