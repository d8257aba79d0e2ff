"""`Ratings`: who rated what, on which scale, out of which population."""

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
from ..._data import column_names
from ..._data.gap_codes import gap_codes
from .._errors import ConflictError
from ._column import Column, plain, read_only
from ._frame import frame_columns, ordered_levels
from ._ids import Ids, checked_ids
from ._matrix import matrix_columns
from ._scale import Scale
from ._times import read_times, sort_keys, timed_cells

POLICIES = ("error", "first", "last")
_TIME_NAMES = ("time", "timestamp", "date", "datetime")


class Ratings:
    """Ratings that users chose to give, with the population that they come from.

    Parameters
    ----------
    frame : DataFrame
        One row for each rating. Polars, Arrow or a mapping of columns serves too. A missing
        rating means not rated. Errors name rows by their index labels.
    user, item, rating : column labels
        Ids are all integers or all strings on each axis.
    time : column label, optional
        When each rating was given: numbers, dates, or text such as 2024-03-31. It orders
        re-ratings, and allows `split(by="time")`. A missing time counts as the oldest.
    scale : sequence, optional
        Every level, from lowest to highest, up to 101. By default it is the categories of an
        ordered categorical, or the coarsest even grid that holds every rating. Words count as 1..V.
    users, items : sequences, optional
        The whole population. Those with no rating are evidence about selection too.
    duplicates : {"error", "first", "last"}, optional
        What to do when a pair has two different ratings. First and last go by `time`, or else by
        the order of the rows. By default "last" if there is a `time`, and otherwise "error". Exact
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
            _warn_of_gap_codes(column)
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
            self._cells, self._times = timed_cells(
                self._cells, rows, columns, levels, read_times(*times), oldest=duplicates == "first"
            )
        elif duplicates != "error" and len(self) < np.count_nonzero(levels >= 0):
            _warn_of_unused_time(frame)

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
        return ratings

    def _where(self, keep: np.ndarray) -> "Ratings":
        """The cells that the mask `keep` marks."""
        times = None if self._times is None else self._times[keep]
        return self._with(self._cells.where(keep), times)

    def _of_users(self, rows: np.ndarray) -> "Ratings":
        """The population narrowed to the users at the ascending `rows`."""
        users = Ids(self.users[rows], "user")
        return self._of(users, self._items, self._scale, self._cells.take_users(rows))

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
            "time" holds out the newest.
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
        """
        known = np.flatnonzero(self._cells.codes != WITHHELD)
        if check_choice("by", by, ("random", "time")) == "time":
            queue = self._newest_first(known)
        else:
            queue = np.random.default_rng(draw_seed(random_state)).permutation(known)
        if per_user is None:
            share = check_number("test_size", test_size, high=1.0, strict=True)
            picked = queue[: round(share * len(known))]
        else:
            owners = pd.Series(self._cells.users()[queue])
            quota = np.minimum(check_integer("per_user", per_user), np.bincount(owners) - 1)
            picked = queue[owners.groupby(owners).cumcount().to_numpy() < quota[owners]]
        held_out = np.zeros(len(self._cells.codes), bool)
        held_out[picked] = True
        if withhold not in (None, True, False):
            raise bad_setting("withhold", "True, False or None", withhold)
        if withhold or (withhold is None and by == "random"):
            return self._withholding(held_out), self._where(held_out)
        return self._forgetting(held_out), self._where(held_out)

    def _required_times(self) -> np.ndarray:
        if self._times is None:
            raise InputError(
                "These ratings have no times.",
                ("Name their column with `time=` when making or reading them."),
            )
        return self._times

    def _newest_first(self, places: np.ndarray) -> np.ndarray:
        times = self._required_times()[places]
        if n_gaps := np.count_nonzero(pd.isna(times)):
            warn(f"{n_gaps:,} ratings have no time, and count as the oldest.", DataWarning)
        return places[np.argsort(sort_keys(times), kind="stable")[::-1]]

    def _withholding(self, hidden: np.ndarray) -> "Ratings":
        return self._with(self._cells.hiding(hidden), self._times)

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
        ratings._cells = replace(
            cells,
            offsets=cells.offsets[np.r_[True, users]],
            items=(items.cumsum(dtype=np.int32) - 1)[cells.items],
            n_items=ratings.n_items,
        )
        return ratings


def conflict_error(user: Any, item: Any, ratings: list[str], reader: str) -> ConflictError:
    return ConflictError(
        f"User {plain(user)!r} rated item {plain(item)!r} twice: {' and '.join(ratings)}.",
        f'Pass duplicates="first" or duplicates="last" to {reader} to keep one.',
    )


def _warn_of_gap_codes(column: Column) -> None:
    sample = column.numbers[:: 1 + len(column.numbers) // 2**20]
    counts = np.bincount(sample, minlength=len(column.distinct)).clip(1)
    codes = gap_codes(column.distinct, counts)
    if codes and -codes[0] != np.nanmax(column.distinct):  # else a scale around zero
        warn(
            f"The ratings {codes} stand apart from the others, like codes for not rated, and "
            "stretch the scale.",
            DataWarning,
            "If they are, replace them with NaN.",
            ("If not, list the levels in `scale=`."),
        )


def _warn_of_unused_time(frame: Any) -> None:
    names = [name for name in column_names(frame) if str(name).lower() in _TIME_NAMES]
    if names:
        warn(
            f"Of repeated ratings, one was kept by the order of the rows, and not by {names[0]!r}.",
            DataWarning,
            (f"To go by that column, pass `time={names[0]!r}`."),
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
    column = Column.of(values)
    ids = Ids.of(column if population is None else Column.of(population), axis)
    distinct = checked_ids(column, axis)
    positions = ids.find(distinct)
    if (outside := positions < 0).any():
        row, value = column.first_marked(outside)
        raise ValueError(
            f"The {axis} {value!r} in {row} is not in {axis}s=, which must list the whole "
            f"population. Add it or drop its rows.{ids.mismatch_hint(distinct[outside])}"
        )
    return ids, column.take(positions)
