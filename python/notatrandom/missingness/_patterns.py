"""The distinct patterns of missing values among a table's rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data import as_frame


class Patterns(NamedTuple):
    """The commonest pattern comes first."""

    missing: np.ndarray  # patterns x columns
    counts: np.ndarray
    of_row: np.ndarray

    @classmethod
    def of(cls, missing: np.ndarray) -> "Patterns":
        packed = np.ascontiguousarray(np.packbits(missing, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, of_row, counts = np.unique(keys, True, True, True)
        order = np.argsort(-counts, kind="stable")
        return cls(missing[first[order]], counts[order], np.argsort(order)[of_row])


def pattern_table(table: Any) -> pd.DataFrame:
    """A row for each pattern, True where missing, indexed by the number of rows that have it."""
    frame = as_frame(table)
    patterns = Patterns.of(frame.isna().to_numpy(bool))
    return pd.DataFrame(patterns.missing, pd.Index(patterns.counts, name="rows"), frame.columns)
