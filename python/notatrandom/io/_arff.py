"""Weka's ARFF. SciPy's reader has no text columns or sparse rows, and its errors name no line."""

import re
from pathlib import Path

import numpy as np

from ._bytes import require_room
from ._grid import Grid, Row, check_width, loader, no_rows
from ._options import Options

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)", re.IGNORECASE)
_FIELD = re.compile(rf"((?:{_QUOTED}|[^,%])*)(?:,|%.*)")
_BYTES_PER_CELL = 16  # also for those that a sparse row leaves out
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def is_arff(content: bytes) -> bool:
    return bool(re.match(rb"(?i)(?:\s|%.*)*+@relation\b", content))


def read_arff(content: bytes, path: Path, options: Options) -> Grid:
    skipped = set(options.skip_lines)
    numbered = (
        (number, text)
        for number, line in enumerate(content.decode().split("\n"), 1)
        if (text := line.strip()) and not text.startswith("%") and number not in skipped
    )
    names: Row = []
    declared: dict[int, str | list[str]] = {}
    for number, text in numbered:
        if text.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(text):
            kind = attribute[2]
            if kind.startswith("{"):
                declared[len(names)] = [_unquote(level) for level in _fields(kind[1:-1])]
            elif kind.lower() not in ("numeric", "real", "integer"):
                declared[len(names)] = "text"
            names.append(_unquote(attribute[1]))
        elif not text.lower().startswith("@relation"):
            raise ValueError(f"{path}, line {number}, should be an @attribute or @data. Mend it.")

    check_width(len(names), path)
    require_room(_BYTES_PER_CELL * len(names) * (content.count(b"\n") - len(names)), path)
    # A sparse row leaves out zeros, and a category's zero is its first level.
    kinds = [declared.get(j) for j in range(len(names))]
    zeros = [kind[0] if isinstance(kind, list) else "0" for kind in kinds]
    rows, lines = [], []
    for number, text in numbered:
        row = _sparse(text, zeros) if text.startswith("{") else list(map(_unquote, _fields(text)))
        if len(row) != len(names):
            raise ValueError(
                f"{path}, line {number}, does not have one field for each of the {len(names)} "
                f"attributes. Mend it, or leave it out with {options.skipping(number)}."
            )
        rows.append(row)
        lines.append(number)
    if not rows or not names:
        raise no_rows(path)
    return Grid(
        path, names, rows, np.array(lines), loader(rows), declared=declared, missing=frozenset("?")
    )


def _fields(text: str) -> Row:
    return [field.strip() for field in _FIELD.findall(text + ",")]


def _unquote(field: str) -> str:
    if not re.fullmatch(_QUOTED, field):
        return field
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field[1:-1])


def _sparse(text: str, zeros: Row) -> Row:
    """The full row, or an empty one if an entry is not a position and a value."""
    row = zeros.copy()
    for field in filter(None, _fields(text[1:].rpartition("}")[0])):
        entry = re.fullmatch(r"(\d{1,9})\s+(.+)", field)
        if not entry or int(entry[1]) >= len(row):
            return []
        row[int(entry[1])] = _unquote(entry[2])
    return row
