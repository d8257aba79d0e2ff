"""`Ratings`: who rated what, on which scale, out of which population."""

import copy
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._base.cells import WITHHELD, Cells
from ..._base.checks import Seed, bad_setting, check_choice, check_integer, check_number, draw_seed
from ..._base.errors import InputError
from ..._base.native import core, thread_count
from ..._base.warnings import DataWarning, warn
from ..._data import find_sentinels
from .._errors import ConflictError
from ._column import Column, one_dimensional, plain, read_only
from ._frame import frame_columns, ordered_levels
from ._ids import Ids, checked_ids, coded_text
from ._log import Log, in_time_order
from ._matrix import matrix_columns
from ._scale import Scale
from ._times import (
    Events,
    as_seconds,
    moment_among,
    read_times,
    sort_keys,
    time_column,
    timed_cells,
)

POLICIES = ("error", "first", "last")


class Ratings:
    """Ratings that users chose to give, with the population that they come from.

    Parameters
    ----------
    frame : DataFrame
        One row for each rating. Polars, Arrow or a mapping of columns serves too. A missing
        rating means not rated. Errors name rows by their index labels.
    user, item, rating : column labels
        Ids are all integers or all strings on each axis.
    time : column label or False, optional
        When each rating was given: numbers, dates, or text such as 2024-03-31. It orders
        re-ratings, allows a split by time, and gives lists their order and recency. A missing time
        counts as the oldest. By default the column named time, timestamp, datetime or date is
        used, if there is one. False uses none.
    scale : sequence, optional
        Every level, from lowest to highest, up to 101. By default it is the categories of an
        ordered categorical, or the coarsest even grid that holds every rating. Words count as 1..V.
    users, items : sequences, optional
        The whole population. Those with no rating are evidence about selection too.
    duplicates : {"error", "first", "last"}, optional
        What to do when a pair has two different ratings. First and last go by `time`, or else by
        the order of the rows. By default "last" if there are times, and otherwise "error". Exact
        repeats count once.

    Attributes
    ----------
    users, items : ndarray
        The ids, sorted.
    scale : ndarray
        The levels, as numbers.
    scale_labels : ndarray
        The scale as it was given: the words, or the same numbers.
    n_users, n_items, n_withheld : int
        `len(ratings)` is the number of ratings.

    Examples
    --------
    >>> import notatrandom as nar
    >>> rows = {"user": ["ana", "ana", "bo"], "item": [7, 7, 8], "rating": [5, 2, 4]}
    >>> nar.Ratings(rows | {"day": [9, 1, 3]}, time="day", scale=range(1, 6)).to_frame()
      user  item  rating
    0  ana     7       5
    1   bo     8       4
    """

    _times: np.ndarray | None = None  # of each cell
    _repeats: Events | None = None  # the rows with a time that another of their pair overrules
    _counts: np.ndarray | None = None  # of each cell's clicks, where those have no times
    _keeps_oldest: bool = False
    _names: tuple[Hashable, Hashable] = ("user", "item")  # of the columns that the ids came from

    def __init__(
        self,
        frame: Any,
        *,
        user: Hashable = "user",
        item: Hashable = "item",
        rating: Hashable = "rating",
        time: Hashable | None = None,
        scale: Iterable[Any] | None = None,
        users: Iterable[Any] | None = None,
        items: Iterable[Any] | None = None,
        duplicates: str | None = None,
    ) -> None:
        if time is None:
            time = time_column(frame, (user, item, rating))
        elif time is False:
            time = None
        if duplicates is None:
            duplicates = "error" if time is None else "last"
        check_choice("duplicates", duplicates, POLICIES)
        if isinstance(frame, Ratings):
            raise TypeError(
                "These are Ratings already. To build them anew, pass their .to_frame()."
            )
        labels = {"user": user, "item": item, "rating": rating}
        labels |= {} if time is None else {"time": time}
        user_ids, item_ids, values, *times = frame_columns(frame, **labels)
        self._names = user, item
        column = Column.of(values)
        if scale is None:
            scale = ordered_levels(getattr(values, "dtype", None))
        self._scale = Scale.inferred(column) if scale is None else Scale.declared(scale)
        if scale is None:
            _refuse_sentinels(column)
        table = self._scale.levels_of(column)
        levels = column.take(table)
        if (table < 0).any():
            warn_of_missing(int(np.count_nonzero(levels < 0)), len(levels))
        self._users, rows = code_axis(user_ids, "user", users)
        self._items, columns = code_axis(item_ids, "item", items)
        self._cells, conflict = assemble(rows, columns, levels, self._shape, duplicates)
        if conflict:
            where = np.flatnonzero((rows == conflict[0]) & (columns == conflict[1]) & (levels >= 0))
            first, second = where[0], where[levels[where] != levels[where[0]]][0]
            shown = [
                f"{plain(self._scale.labels[levels[row]])!r} in {column.row_name(row)}"
                for row in (first, second)
            ]
            raise conflict_error(self.users[conflict[0]], self.items[conflict[1]], shown, "Ratings")
        if times:
            self._keeps_oldest = duplicates == "first"
            self._cells, self._times, self._repeats = timed_cells(
                self._cells, rows, columns, levels, read_times(*times), oldest=self._keeps_oldest
            )

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        scale: Iterable[Any] | None = None,
        users: Iterable[Any] | None = None,
        items: Iterable[Any] | None = None,
        duplicates: str = "error",
    ) -> "Ratings":
        """Make ratings from a users x items array, frame or SciPy sparse matrix.

        Parameters
        ----------
        matrix : array, DataFrame or sparse matrix
            A cell that is NaN, masked or not stored is unrated; a stored 0 is a rating. The DIA and
            BSR formats pad with zeros, so theirs are ratings only if `scale` has a 0.
        scale, duplicates
            As in `Ratings`.
        users, items : sequences, optional
            The ids of the rows and of the columns. By default a frame's labels, or 0, 1, 2, ...

        Returns
        -------
        Ratings
        """
        if scale is None and isinstance(matrix, pd.DataFrame) and len(set(matrix.dtypes)) == 1:
            scale = ordered_levels(matrix.dtypes.iloc[0])
        declared = None if scale is None else Scale.declared(scale)
        frame, users, items = matrix_columns(matrix, declared, users, items)
        return cls(frame, scale=declared, users=users, items=items, duplicates=duplicates)

    @classmethod
    def _of(cls, users: Ids, items: Ids, scale: Scale, cells: Cells) -> "Ratings":
        ratings = object.__new__(cls)
        ratings._users, ratings._items, ratings._scale, ratings._cells = users, items, scale, cells
        return ratings

    def _with(self, cells: Cells, times: np.ndarray | None = None) -> "Ratings":
        ratings = self._of(self._users, self._items, self._scale, cells)
        ratings._times, ratings._names = times, self._names
        ratings._keeps_oldest = self._keeps_oldest
        return ratings

    def _where(self, keep: np.ndarray) -> "Ratings":
        """The cells that the mask `keep` marks."""
        times = None if self._times is None else self._times[keep]
        ratings = self._with(self._cells.where(keep), times)
        ratings._repeats = None if self._repeats is None else self._repeats.among(keep)
        return ratings

    def _events(self) -> Events:
        """Every row that these were made from, by cell and then by time."""
        own = Events(np.arange(len(self._cells.codes)), self._cells.codes, self._required_times())
        if self._repeats is None:
            return own
        parts = (own, self._repeats) if self._keeps_oldest else (self._repeats, own)
        events = Events(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(events.places, kind="stable")
        return events.where(in_time_order(order, events.places, sort_keys(events.times)))

    def _log(self) -> Log | None:
        """The choices with their times or counts, if they have any."""
        if self._counts is not None:
            return replace(Log.of(self._cells), counts=self._counts)
        if self._times is None or pd.isna(self._times).all():
            return None
        cells, times = self._cells, self._times
        offsets, items = cells.offsets, cells.items
        if self._repeats is not None:
            places, _, times = self._events()
            offsets, items = np.searchsorted(places, offsets), items[places]
        return Log(offsets, items, self.n_items, as_seconds(times), dated=times.dtype.kind == "M")

    def _of_users(self, rows: np.ndarray) -> "Ratings":
        """The population narrowed to the users at the ascending `rows`."""
        users = Ids(self.users[rows], "user")
        return self._of(users, self._items, self._scale, self._cells.take_users(rows))

    def _with_ids(self, users: Ids, items: Ids, source: str) -> "Ratings":
        """The population widened by some more users and items."""
        ratings = copy.copy(self)
        ratings._users, rows = self._users.extended(users, source)
        ratings._items, columns = self._items.extended(items, source)
        cells = self._cells.with_users_at(rows, ratings.n_users)
        ratings._cells = cells.with_items_at(columns, ratings.n_items)
        return ratings

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.n_users, self.n_items, len(self._scale)

    @property
    def users(self) -> np.ndarray:
        return read_only(self._users.values)

    @property
    def items(self) -> np.ndarray:
        return read_only(self._items.values)

    @property
    def scale(self) -> np.ndarray:
        return read_only(self._scale.values)

    @property
    def scale_labels(self) -> np.ndarray:
        return read_only(self._scale.labels)

    @property
    def n_users(self) -> int:
        return len(self._users)

    @property
    def n_items(self) -> int:
        return len(self._items)

    @property
    def n_withheld(self) -> int:
        return int(self._cells.code_counts[WITHHELD])

    def __len__(self) -> int:
        return len(self._cells.codes) - self.n_withheld

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        # Or NumPy would wrap this in an array of one object, and scikit-learn fail obscurely.
        raise TypeError(
            "Ratings are not an array. Where rows are needed, as in scikit-learn's "
            "cross-validation, pass their .to_frame()."
        )

    def __repr__(self) -> str:
        withheld = f" and {self.n_withheld:,} withheld" if self.n_withheld else ""
        return (
            f"Ratings({len(self):,} ratings{withheld}, {self.n_users:,} users, "
            f"{self.n_items:,} items, scale {self._scale})"
        )

    def to_frame(self, *, time: bool = False) -> pd.DataFrame:
        """List the ratings, without the withheld ones.

        Parameters
        ----------
        time : bool
            Add the column time. Dates are in UTC.

        Returns
        -------
        DataFrame
            The columns user, item and rating, sorted by user and item.
        """
        known = self._cells.codes != WITHHELD
        cells = self._cells.where(known)
        ratings = self.scale[cells.codes]
        if self._scale.words is not None:
            ratings = pd.Categorical.from_codes(cells.codes, self._scale.words, ordered=True)
        frame = pd.DataFrame(
            {"user": self.users[cells.users()], "item": self.items[cells.items], "rating": ratings}
        )
        return frame.assign(time=self._required_times()[known]) if time else frame

    def split(
        self,
        test_size: float = 0.2,
        *,
        per_user: int | None = None,
        by: str = "random",
        at: Any = None,
        withhold: bool | None = None,
        random_state: Seed = None,
    ) -> tuple["Ratings", "Ratings"]:
        """Hold out some of the ratings, picked at random or by their time.

        Parameters
        ----------
        test_size : float
            The share of the ratings to hold out.
        per_user : int, optional
            Hold out this many from each user instead, but leave every user one.
        by : {"random", "time"}
            "time" holds out the newest, and breaks ties at random. A pair that was rated or bought
            on both sides of the cut is in both parts, each time as it stood then.
        at : a date or a number, optional
            Split by time, and hold out all from this time on, in place of `test_size`. A date
            also serves where the times count seconds or milliseconds since 1970.
        withhold : bool, optional
            Whether the training part remembers the held-out cells as withheld: rated, with the
            value hidden. Models never recommend those, so pass False to test lists. By default a
            random split withholds, and a split by time knows nothing of the future.
        random_state : int, Generator, RandomState or None

        Returns
        -------
        train, test : Ratings
            Both have this scale and population. But if nothing is withheld, the training part
            lacks the users and items whose ratings were all held out.

        Examples
        --------
        >>> import notatrandom as nar
        >>> rows = {"user": [1, 1, 2], "item": [7, 8, 7], "rating": [4, 2, 5], "day": [3, 1, 2]}
        >>> past, future = nar.Ratings(rows, time="day").split(1 / 3, by="time")
        >>> future.to_frame(time=True)
           user  item  rating  time
        0     1     7       4     3
        >>> [len(part) for part in nar.Ratings(rows, time="day").split(at=2)]
        [1, 2]
        """
        if withhold not in (None, True, False):
            raise bad_setting("withhold", "True, False or None", withhold)
        if at is not None and per_user is not None:
            raise InputError("`at` and `per_user` each say what to hold out.", "Pass only one.")
        rng = np.random.default_rng(draw_seed(random_state))
        if check_choice("by", by, ("random", "time")) == "time" or at is not None:
            return self._split_by_time(test_size, per_user, at, bool(withhold), rng)
        queue = rng.permutation(np.flatnonzero(self._cells.codes != WITHHELD))
        held_out = np.zeros(len(self._cells.codes), bool)
        held_out[queue[_first_in_line(self._cells.users()[queue], test_size, per_user)]] = True
        if withhold is None or withhold:
            return self._withholding(held_out), self._where(held_out)
        return self._forgetting(held_out), self._where(held_out)

    def _split_by_time(
        self,
        test_size: float,
        per_user: int | None,
        at: Any,
        withhold: bool,
        rng: np.random.Generator,
    ) -> tuple["Ratings", "Ratings"]:
        events = self._events()
        is_known, times = self._cells.codes[events.places] != WITHHELD, sort_keys(events.times)
        if n_missing := np.count_nonzero(pd.isna(events.times[is_known])):
            warn(f"{n_missing:,} ratings have no time, and count as the oldest.", DataWarning)
        if at is None:
            # A pair's rows of one time go together.
            is_first = np.r_[True, (np.diff(events.places) > 0) | (times[1:] > times[:-1])]
            firsts = np.flatnonzero(is_first[: len(times)] & is_known)
            queue = firsts[np.lexsort((rng.random(len(firsts)), times[firsts]))[::-1]]
            owners = self._cells.users()[events.places[queue]]
            is_late = np.zeros(len(times), bool)
            is_late[queue[_first_in_line(owners, test_size, per_user)]] = True
            is_late = is_late[
                np.maximum.accumulate(is_first * np.arange(len(is_first)))[: len(times)]
            ]
        else:
            is_late = events.times >= moment_among(at, events.times)
        past, has_past = self._as_of(events.where(~is_late))
        future, has_future = self._as_of(events.where(is_late & is_known))
        if withhold:
            return past._withholding(~has_past), future._where(has_future)
        return past._forgetting(~has_past), future._where(has_future)

    def _as_of(self, events: Events) -> tuple["Ratings", np.ndarray]:
        """These cells as some of their events leave them, and the mask of those that have any."""
        standing, overruled = events.settled(oldest=self._keeps_oldest)
        codes, times = self._cells.codes.copy(), self._required_times().copy()
        is_withheld = codes[standing.places] == WITHHELD
        codes[standing.places] = np.where(is_withheld, WITHHELD, standing.codes)
        times[standing.places] = standing.times
        ratings = self._with(replace(self._cells, codes=codes), times)
        ratings._repeats = overruled if len(overruled.places) else None
        return ratings, np.bincount(standing.places, minlength=len(codes)) > 0

    def _required_times(self) -> np.ndarray:
        if self._times is None:
            raise InputError(
                "These ratings have no times.",
                "Name their column with `time=` when making or reading them.",
            )
        return self._times

    def _withholding(self, hidden: np.ndarray) -> "Ratings":
        ratings = self._with(self._cells.hiding(hidden), self._times)
        ratings._repeats = self._repeats
        return ratings

    def _forgetting(self, dropped: np.ndarray) -> "Ratings":
        """Without some cells, or the users and items that are known only through them."""
        ratings = self._where(~dropped)
        before, cells = self._cells, ratings._cells
        users = (np.diff(cells.offsets) > 0) | (np.diff(before.offsets) == 0)
        items = np.ones(self.n_items, bool)
        items[before.items[dropped]] = False
        items[cells.items] = True
        ratings._users, ratings._items = (
            Ids(self.users[users], "user"),
            Ids(self.items[items], "item"),
        )
        cells = cells.take_users(np.flatnonzero(users))
        ratings._cells = cells.with_items_at(items.cumsum() - 1, ratings.n_items)
        return ratings


def _first_in_line(owners: np.ndarray, share: float, per_user: int | None) -> np.ndarray:
    """The places in a queue of its first `share`, or of each owner's first `per_user`."""
    if per_user is None:
        share = check_number("test_size", share, high=1.0, strict=True)
        return np.arange(round(share * len(owners)))
    quota = np.minimum(check_integer("per_user", per_user), np.bincount(owners) - 1)
    return np.flatnonzero(pd.Series(owners).groupby(owners).cumcount().to_numpy() < quota[owners])


def conflict_error(user: Any, item: Any, ratings: list[str], reader: str) -> ConflictError:
    return ConflictError(
        f"User {plain(user)!r} rated item {plain(item)!r} twice: {' and '.join(ratings)}.",
        f'Pass duplicates="first" or duplicates="last" to {reader} to keep one.',
    )


def _refuse_sentinels(column: Column) -> None:
    sample = column.numbers[:: 1 + len(column.numbers) // 2**18]
    counts = np.bincount(sample, minlength=len(column.distinct)).clip(1)
    if codes := find_sentinels(column.distinct, counts, kind="ratings"):
        raise InputError(
            f"The ratings {codes} stand apart from the others, like codes for unrated.",
            "If they are, replace them with NaN or drop their rows.",
            "If they are ratings, list every level in `scale=`.",
        )


def warn_of_missing(n_missing: int, n_rows: int) -> None:
    warn(
        f"{n_missing:,} of the {n_rows:,} ratings are missing (NaN), and count as not rated.",
        DataWarning,
    )


def assemble(
    users: np.ndarray,
    items: np.ndarray,
    codes: np.ndarray,
    shape: tuple[int, int, int],
    duplicates: str = "first",
) -> tuple[Cells, tuple[int, int] | None]:
    """Sorted cells from rows in any order, and the first pair that conflicts, if any.

    Rows with a negative entry are skipped. `shape` counts the users, items and levels.
    """
    offsets, items, codes, conflict = core().ratings.assemble(
        users, items, codes, shape[0], duplicates, thread_count(None)
    )
    return Cells(offsets, items[: offsets[-1]], codes[: offsets[-1]], *shape[1:]), conflict


def code_axis(values: Any, axis: str, population: Any) -> tuple[Ids, np.ndarray]:
    if population is not None and not np.iterable(population):
        raise TypeError(f"{axis}s must list the ids, such as range(100), not {population!r}.")
    if population is None and (coded := coded_text(one_dimensional(values))) is not None:
        return Ids(coded[0], axis), coded[1]
    column = Column.of(values)
    if population is None:
        ids, positions = Ids.coding(column, axis)
        return ids, column.take(positions)
    ids = Ids.of(Column.of(population), axis)
    distinct = checked_ids(column, axis)
    positions = ids.find(distinct)
    if (outside := positions < 0).any():
        row, value = column.first_marked(outside)
        raise ValueError(
            f"The {axis} {value!r} in {row} is not in {axis}s=, which must list the whole "
            f"population. Add it or drop its rows.{ids.mismatch_hint(distinct[outside])}"
        )
    return ids, column.take(positions)
