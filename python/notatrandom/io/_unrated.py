"""Numbers among a file's ratings that look like codes for not rated."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from .._data.gap_codes import gap_codes
from ..ratings._data._column import Column
from ..ratings._data._scale import Scale


def checked_scale(
    ratings: pd.Series, unrated: frozenset[str] | None, scale: list[Any] | None, binned: bool
) -> Any:
    """Refuse a code that lies off the scale, and point out one that only ends it, as -1 may.

    Returns the scale to declare, which is inferred here if a doubtful number is kept.
    """
    if ratings.dtype.kind != "f":
        return scale
    counts = ratings.value_counts().sort_index()
    values = counts.index.to_numpy()
    if not (codes := [code for code in gap_codes(values, counts) if code not in (scale or ())]):
        return scale
    if "NA" not in (unrated or ()):
        real = values[~np.isin(values, codes)]
        position = ratings.isin(codes).to_numpy().argmax()
        cause = (
            f"The rating {ratings.iloc[position]:g} in {ratings.index.name} "
            f"{ratings.index[position]} stands apart from those from {real[0]:g} to {real[-1]:g}, "
            "like a code for not rated."
        )
        marks = [*sorted(unrated or ()), *codes]
        hints = [
            (f"If it is one, pass `unrated={marks if marks[1:] else marks[0]!r}`."),
            ("If it is a rating, list it in `scale=`.")
            if scale
            else ("If it is a rating, pass `unrated='NA'`."),
        ]
        if scale or codes != [-1] or real[0] >= 1:
            raise InputError(cause, *hints)
        warn(f"{cause} It was kept.", DataWarning, *hints)
    return scale if scale or binned else Scale.inferred(Column.of(ratings))
