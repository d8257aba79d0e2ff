"""What every `sample_imputations` needs: room for its tables, and a key for each row."""

from typing import Any

import numpy as np

from .._base.checks import check_integer, check_memory
from .._stats.factors import row_keys

_COLUMN_BYTES = 1000  # pandas' own cost, which outweighs the cells of a short table


def check_table_count(n: Any, n_rows: int, n_columns: int, *, copies: int = 1) -> int:
    """`n`, if that many tables fit in memory when each is held `copies` times."""
    n = check_integer("n", n)
    size = n_columns * (8 * n_rows * copies + _COLUMN_BYTES)
    check_memory(n * size, f"{n:,} tables of {n_rows:,} x {n_columns:,} cells", "Lower n.")
    return n


def distinct_keys(rows: np.ndarray) -> np.ndarray:
    """Keys by contents. Repeats of a row are numbered, as they need independent draws."""
    keys = row_keys(rows)
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    keys[order] += (np.arange(len(keys)) - np.searchsorted(ordered, ordered)).astype(np.uint64)
    return keys
