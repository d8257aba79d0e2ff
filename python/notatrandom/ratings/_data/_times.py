"""When each rating was given: reading the times, and settling re-ratings by them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._base.cells import Cells
from ..._base.errors import InputError
from ..._base.native import core, thread_count
from ._column import one_dimensional


def read_times(column: Any) -> np.ndarray:
    """Numbers, or datetime64 in UTC. A gap is NaN or NaT, and counts as the oldest time."""
    times = pd.Series(one_dimensional(column), copy=False)
    if isinstance(times.dtype, pd.CategoricalDtype):
        times = times.astype(object)
    times = times.infer_objects()
    if times.dtype.kind in "iu" and not times.hasnans:
        return times.to_numpy(np.int64)
    if times.dtype.kind in "iuf" or (times.dtype == object and times.isna().all()):
        return times.to_numpy(float, na_value=np.nan)
    parsed = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce")
    if (unread := parsed.isna() & times.notna()).any():
        position = int(np.argmax(unread))
        raise InputError(
            f"The time {times[position]!r} at position {position} is neither a number nor a date "
            "like 2024-03-31 or 2024-03-31 18:05.",
            "Convert the column first, for example with pandas.to_datetime(column, format=...).",
        )
    return parsed.dt.tz_localize(None).to_numpy()


def sort_keys(times: np.ndarray) -> np.ndarray:
    """Numbers that rise with the times, and are least for a gap."""
    if times.dtype.kind == "M":
        return times.view(np.int64)  # NaT is the least
    return np.where(np.isnan(times), -np.inf, times) if times.dtype.kind == "f" else times


def timed_cells(
    cells: Cells,
    users: np.ndarray,
    items: np.ndarray,
    levels: np.ndarray,
    times: np.ndarray,
    *,
    oldest: bool,
) -> tuple[Cells, np.ndarray]:
    """`cells` were assembled from these rows. Gives each its newest row's level and time.

    Or its `oldest` row's. Rows of one time keep their order.
    """
    if not len(cells.codes):
        return cells, times[:0]
    if levels.min() < 0:
        users, items, levels, times = (x[levels >= 0] for x in (users, items, levels, times))
    places = core().ratings.locate(
        cells=cells.native(), users=users, items=items, n_threads=thread_count(None)
    )
    cell_times = np.empty(len(cells.codes), times.dtype)
    cell_times[places] = times
    if len(places) == len(cell_times):
        return cells, cell_times
    repeats = np.flatnonzero(np.bincount(places)[places] > 1)
    repeats = repeats[np.argsort(sort_keys(times[repeats]), kind="stable")][:: 1 if oldest else -1]
    kept = repeats[np.unique(places[repeats], return_index=True)[1]]
    codes = cells.codes.copy()
    codes[places[kept]], cell_times[places[kept]] = levels[kept], times[kept]
    return replace(cells, codes=codes), cell_times
