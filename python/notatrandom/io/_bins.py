"""Continuous ratings as a few levels."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import bad_setting, check_integer
from .._base.errors import InputError
from ..ratings._data._scale import MAX_LEVELS


def binned(ratings: pd.Series, bins: Any) -> tuple[pd.Series, list[int]]:
    """The levels 1, 2, ... of continuous ratings, and their scale."""
    values = pd.to_numeric(ratings, errors="coerce").to_numpy(float)
    finite = values[np.isfinite(values)]
    if isinstance(bins, Integral):
        if (count := check_integer("bins", bins, minimum=2)) > MAX_LEVELS:
            raise bad_setting("bins", f"at most {MAX_LEVELS}", count)
        edges = np.linspace(finite.min(), finite.max(), count + 1) if len(finite) else np.empty(0)
    else:
        listed = pd.Series(list(bins) if np.iterable(bins) else [], dtype=object)
        edges = pd.to_numeric(listed, errors="coerce").to_numpy(float)
    if len(edges) < 3 or not (np.diff(edges) > 0).all():
        raise bad_setting("bins", "three or more rising edges, or a count if ratings differ", bins)
    inside = np.isfinite(values) & (values >= edges[0]) & (values <= edges[-1])
    if (outside := ratings[~inside].dropna()).size:
        raise InputError(
            f"The rating {outside.iloc[0]} in {outside.index.name} {outside.index[0]} is in no bin "
            f"from {edges[0]:g} to {edges[-1]:g}.",
            ("Widen the bins, or name it in `unrated=`."),
        )
    levels = np.where(inside, np.digitize(values, edges[1:-1]) + 1, np.nan)
    return pd.Series(levels, index=ratings.index), list(range(1, len(edges)))
