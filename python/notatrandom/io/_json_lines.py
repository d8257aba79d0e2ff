"""JSON Lines: one record on each line."""

import json
from typing import Any

import numpy as np

from .._base.errors import InputError
from ._bytes import check_fit_memory
from ._grid import Grid, check_width, grid_of_values
from ._text import Text

_BYTES_PER_BYTE, _BYTES_PER_CELL = 8, 24


def read_json_lines(text: Text) -> Grid:
    """A key that a record lacks is a gap, as null is. Lists and objects are kept as JSON text."""
    check_fit_memory(_BYTES_PER_BYTE * text.source.size, text.path)
    numbered = ((n, line) for n, line in enumerate(text.lines(), 1) if line.strip())
    records = {number: _record(line, number, text) for number, line in numbered}
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    check_width(len(names), text.path)
    check_fit_memory(_BYTES_PER_CELL * len(records) * len(names), text.path)
    values = np.empty((len(records), len(names)), dtype=object)
    for j, name in enumerate(names):
        values[:, j] = [_flat(record.get(name)) for record in records.values()]
    grid = grid_of_values(text.path, names, values, list(records))
    for j, column in enumerate(values.T):
        if {type(value) for value in column} - {type(None)} == {str}:
            grid.declared[j] = "text"
    return grid


def _record(line: str, number: int, text: Text) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"{text.path}, line {number}, is not one JSON object.",
            (f"Mend it, or leave it out with {text.options.skipping(number)}."),
        )
    return record


def _flat(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return None if value != value else value  # Python writes NaN, which JSON lacks
