"""The rows to write for a table, with its known cells as its own file had them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ._table import TableFile

_CELLS_AT_ONCE = 1_000_000


@dataclass
class Spelling:
    """How one column is written."""

    convert: Callable[[Any], Any]
    originals: np.ndarray | None = None  # what to write for each distinct cell of the file read


def with_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name, which Parquet can hold, is data."""
    named = any(name is not None for name in frame.index.names)
    return frame.reset_index(allow_duplicates=True) if named else frame


def header_rows(frame: pd.DataFrame, like: TableFile | None) -> list[list[str]]:
    if like is None or like.grid is None:
        return [[str(name) for name in frame.columns]]
    if like.grid.header is None:
        return []
    titles = dict(zip(like.frame.columns, like.grid.header, strict=False))
    return [[titles.get(name, str(name)) for name in frame.columns]]


def body_rows(
    frame: pd.DataFrame,
    spelling_of: Callable[[Hashable], Spelling],
    like: TableFile | None,
    gap: str | None = None,
) -> Iterator[Sequence[Any]]:
    """The original cell where one was known, and otherwise the value, converted."""
    step = max(1000, _CELLS_AT_ONCE // max(1, frame.shape[1]))
    spellings = list(map(spelling_of, frame.columns))
    for start in range(0, len(frame), step):
        rows = slice(start, start + step)
        columns = []
        for (name, values), spelling in zip(frame.iloc[rows].items(), spellings, strict=True):
            cells = np.full(len(values), gap, dtype=object)
            fresh = values.notna().to_numpy()
            if like is not None and spelling.originals is not None:
                known = like.frame[name].iloc[rows].notna().to_numpy()
                cells[known] = spelling.originals[like.cells[name].codes[rows][known]]
                fresh = fresh & ~known
            # NumPy's own scalars print a float32 in its shortest form.
            scalars = values[fresh].to_numpy() if values.dtype == np.float32 else values[fresh]
            cells[fresh] = np.fromiter(map(spelling.convert, scalars), object)
            columns.append(cells)
        yield from zip(*columns, strict=True)
