"""A column of ids or ratings as its distinct values and a number for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._base.checks import check_memory
from ..._base.native import core, thread_count
from ..._data import as_column

MAX_IDS = 2**31 - 2  # positions are 32-bit, and an unknown id takes one more
_BYTES_PER_ID = 80  # while a population is being coded


@dataclass(frozen=True)
class Column:
    """`distinct[numbers]` is the column. In an array of objects, None stands for missing."""

    distinct: np.ndarray
    numbers: np.ndarray
    row_labels: Any = None

    @classmethod
    def of(cls, values: Any) -> "Column":
        if isinstance(values, str | int | np.integer):  # a server asks for one id at a time
            kind = object if isinstance(values, str) else None
            return cls(np.array([values], kind), np.zeros(1, np.int32))
        labels = values.index if isinstance(values, pd.Series) else None
        values = one_dimensional(values)
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.itemsize <= 8:
            words = np.ascontiguousarray(values).view(f"u{values.itemsize}")
            numbers, first_rows = core().ratings.factorize(words)
            return cls(values[first_rows], numbers, labels)
        numbers, found = pd.factorize(values)
        distinct = np.asarray(found)
        if distinct.dtype.kind not in "biuf" and not pd.api.types.is_string_dtype(found.dtype):
            distinct = np.asarray(pd.Index(found, tupleize_cols=False).astype(object))
        numbers = numbers.astype(np.int32)
        if len(numbers) and numbers.min() < 0:
            numbers[numbers < 0] = len(distinct)
            distinct = np.append(distinct.astype(object), np.array([None]))
        return cls(distinct, numbers, labels)

    def take(self, table: np.ndarray) -> np.ndarray:
        """`table[numbers]`, written over `numbers` to spare memory: the column is then spent."""
        core().ratings.renumber(self.numbers, table, thread_count(None))
        return self.numbers

    def first_marked(self, marks: np.ndarray) -> tuple[str, Any]:
        """Where the first value marked in `distinct` stands, in words, and that value."""
        position = int(np.argmax(marks[self.numbers]))
        return self.row_name(position), plain(self.distinct[self.numbers[position]])

    def row_name(self, position: int) -> str:
        """A frame's rows go by their labels, and by the index's name if it has one."""
        if self.row_labels is None:
            return f"row {position}"
        return f"{self.row_labels.name or 'row'} {self.row_labels[position]}"


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value, which reads better in a message."""
    return value.item() if isinstance(value, np.generic) else value


def read_only(array: np.ndarray) -> np.ndarray:
    """A view to hand out: sorting or shuffling ids in place would silently scramble a model."""
    view = array.view()
    view.flags.writeable = False
    return view


def check_id_count(count: int, what: str) -> None:
    """For ids that take no memory yet, as in a range or the shape of a sparse matrix."""
    if count > MAX_IDS:
        raise ValueError(f"{count:,} {what} are more than the limit of {MAX_IDS:,}. List fewer.")
    check_memory(_BYTES_PER_ID * count, f"{count:,} {what}", "List fewer.")


def one_dimensional(values: Any) -> Any:
    if isinstance(values, range | pd.RangeIndex):
        check_id_count((values.stop - values.start) // values.step, "ids")
    values = as_column(values)
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if isinstance(values, range):
        if max(abs(values.start), abs(values.stop)) < 2**62:
            return np.arange(values.start, values.stop, values.step)
        return np.array(values, object)  # arange could turn to floats
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    elif hasattr(values, "__array__"):
        values = np.asarray(values)
    else:
        # As objects, or NumPy would turn [7, "a"] into strings.
        listed = hasattr(values, "__iter__") and not isinstance(values, str | bytes)
        values = np.array(list(values) if listed else [values], dtype=object)
    if values.ndim > 1:
        raise ValueError(f"Expected one id or a flat list of ids, not shape {values.shape}.")
    return values.reshape(-1)
