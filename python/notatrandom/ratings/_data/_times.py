"""When each rating was given: reading the times, and settling re-ratings by them."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._base.cells import Cells
from ..._base.checks import bad_setting
from ..._base.errors import InputError
from ..._base.native import core, thread_count
from ..._base.warnings import DataWarning, warn
from ..._data import column_names, refuse_lazy
from ._column import one_dimensional, plain
from ._frame import frame_columns, has_columns

TIME_NAMES = ("time", "timestamp", "datetime", "date")  # in order of preference
_CONVERT = "Convert the column first, for example with pandas.to_datetime(column, format=...)."


class Events(NamedTuple):
    """Rows of ratings: the position of each one's cell, its level and its time."""

    places: np.ndarray
    codes: np.ndarray
    times: np.ndarray

    def where(self, keep: np.ndarray) -> "Events":
        return Events(*(field[keep] for field in self))

    def among(self, kept_cells: np.ndarray) -> "Events":
        """Those of the cells that the mask marks, with their places among those cells."""
        events = self.where(kept_cells[self.places])
        return events._replace(places=np.cumsum(kept_cells)[events.places] - 1)

    def settled(self, *, oldest: bool) -> tuple["Events", "Events"]:
        """Each cell's newest event, or its `oldest`, in order of place; and the other events.

        Events of one time keep their order.
        """
        order = np.lexsort((sort_keys(self.times), self.places))
        edges = np.diff(self.places[order], prepend=-1, append=-1) != 0
        stands = edges[:-1] if oldest else edges[1:]
        return self.where(order[stands]), self.where(order[~stands])


def time_column(frame: Any, taken: Collection[Hashable] = ()) -> Hashable | None:
    """The column whose name says that it holds the times, unless it is `taken` for another role.

    One that is named for a date is passed over, with a warning, if its dates cannot be read.
    """
    refuse_lazy(frame)
    labels = column_names(frame) if has_columns(frame) else []
    spelled = {str(label).lower(): label for label in labels if label not in taken}
    name = next((name for name in TIME_NAMES if name in spelled), None)
    if name is None:
        return None
    if name.startswith("date"):
        try:
            read_times(*frame_columns(frame, time=spelled[name]))
        except InputError as error:
            warn(f"The column {spelled[name]!r} is not used. {error.cause}", DataWarning, _CONVERT)
            return None
    return spelled[name]


def read_times(column: Any) -> np.ndarray:
    """Numbers, or datetime64 in UTC. A missing time is NaN or NaT, and counts as the oldest."""
    times = pd.Series(one_dimensional(column), copy=False)
    if isinstance(times.dtype, pd.CategoricalDtype):
        times = times.astype(object)
    times = times.infer_objects()
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.start_time
    elif times.dtype.kind == "m":
        times = times.dt.total_seconds()
    if times.dtype.kind in "iu" and not times.hasnans:
        return times.to_numpy(np.int64)
    if times.dtype.kind in "iuf" or (times.dtype == object and times.isna().all()):
        return times.to_numpy(float, na_value=np.nan)
    parsed = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce")
    if (unread := parsed.isna() & times.notna()).any():
        if times.dropna().astype(str).str.fullmatch(r"\d+").all():  # Unix times, read as text
            return read_times(pd.to_numeric(times))
        position = int(np.argmax(unread))
        raise InputError(
            f"The time {plain(times[position])!r} at position {position} is neither a number nor "
            "a date like 2024-03-31 or 2024-03-31 18:05.",
            _CONVERT,
            "If it does not say when things happened, drop it.",
        )
    return parsed.dt.tz_localize(None).to_numpy()


def sort_keys(times: np.ndarray) -> np.ndarray:
    """Numbers that rise with the times, and are least for a missing one."""
    if times.dtype.kind == "M":
        return times.view(np.int64)  # NaT is the least
    return np.where(np.isnan(times), -np.inf, times) if times.dtype.kind == "f" else times


def as_seconds(times: np.ndarray) -> np.ndarray:
    """Dates as seconds, and numbers as they are, in float64. A missing time is -inf."""
    if times.dtype.kind == "M":
        times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return sort_keys(times.astype(float))


def moment_among(at: Any, times: np.ndarray) -> Any:
    """`at` as a value that compares with the `times`, and has some on each side."""
    try:
        (moment,) = read_times([at])
    except InputError:
        moment = None
    if pd.isna(moment):
        raise bad_setting("at", "a number, or a date such as '2024-03-31'", at)
    first, last = pd.Series(times).agg(["min", "max"])
    span = f"the times run from {first} to {last}"
    are_dates = times.dtype.kind == "M"
    if isinstance(moment, np.datetime64) and not are_dates:
        # From 1973 to 2286, counts of seconds, milliseconds and so on have ranges apart.
        typical = np.nanmedian(times)
        if units := [unit for unit in (1, 1e3, 1e6, 1e9) if 1e8 <= typical / unit < 1e10]:
            moment = as_seconds(np.array([moment]))[0] * units[0]
    if isinstance(moment, np.datetime64) != are_dates:
        raise InputError(
            f"`at={at!r}` is a {'number' if are_dates else 'date'}, but {span}.",
            f"Pass a {'date' if are_dates else 'number'} between those.",
            "" if are_dates else "Or convert the times to dates with pandas.to_datetime.",
        )
    if (is_late := times >= moment).all() or not is_late.any():
        raise InputError(
            f"`at={at!r}` leaves one part empty: {span}.", "Pass a time between those."
        )
    return moment


def timed_cells(
    cells: Cells,
    users: np.ndarray,
    items: np.ndarray,
    levels: np.ndarray,
    times: np.ndarray,
    *,
    oldest: bool,
) -> tuple[Cells, np.ndarray, Events | None]:
    """`cells` were assembled from these rows. Gives each its newest row's level and time.

    Or its `oldest` row's. The rows that those overrule come last.
    """
    if not len(cells.codes):
        return cells, times[:0], None
    if levels.min() < 0:
        users, items, levels, times = (x[levels >= 0] for x in (users, items, levels, times))
    places = core().ratings.locate(
        cells=cells.native(), users=users, items=items, n_threads=thread_count(None)
    )
    cell_times = np.empty(len(cells.codes), times.dtype)
    cell_times[places] = times
    if len(places) == len(cell_times):
        return cells, cell_times, None
    repeated = Events(places, levels, times).where(np.bincount(places)[places] > 1)
    standing, overruled = repeated.settled(oldest=oldest)
    codes = cells.codes.copy()
    codes[standing.places], cell_times[standing.places] = standing.codes, standing.times
    return replace(cells, codes=codes), cell_times, overruled
