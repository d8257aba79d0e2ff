"""`Ratings`: who rated what, on which scale, out of which population."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._base.cells import WITHHELD, Cells
from ..._base.checks import Seed, check_choice, check_integer, check_number, draw_seed
from ..._base.frames import refuse_dask
from ..._base.native import core, thread_count
from ..._base.warnings import DataWarning, warn
from .._errors import ConflictError
from ._column import Column, plain
from ._ids import Ids, checked_ids
from ._scale import Scale

POLICIES = ("error", "first", "last")


class Ratings:
    """Ratings that users chose to give, with the population that they come from.

    Parameters
    ----------
    frame : DataFrame
        One row for each rating. A Polars frame or a mapping of columns serves too. A missing
        rating means not rated. Errors name rows by their index labels.
    user, item, rating : column labels
        Ids are all integers or all strings on each axis.
    scale : sequence, optional
        Every level, from lowest to highest, up to 101. By default it is the categories of an
        ordered categorical, or the coarsest even grid that holds every rating. Words count as 1..V.
    users, items : sequences, optional
        The whole population. Those with no rating are evidence about selection too.
    duplicates : {"error", "first", "last"}
        What to do when a pair has two different ratings. Exact repeats count once.

    Attributes
    ----------
    users, items : ndarray
        The ids, sorted.
    scale : ndarray
        The levels, as numbers.
    n_users, n_items, n_withheld : int
        `len(ratings)` is the number of ratings.
    """

    def __init__(
        self,
        frame: Any,
        *,
        user: Hashable = "user",
        item: Hashable = "item",
        rating: Hashable = "rating",
        scale: Iterable[Any] | Scale | None = None,
        users: Iterable[Any] | None = None,
        items: Iterable[Any] | None = None,
        duplicates: str = "error",
    ) -> None:
        check_choice("duplicates", duplicates, POLICIES)
        user_ids, item_ids, values = frame_columns(frame, user=user, item=item, rating=rating)
        column = Column.of(values)
        if scale is None:
            scale = _ordered_levels(getattr(values, "dtype", None))
        self._scale = Scale.inferred(column) if scale is None else Scale.declared(scale)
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
            raise ConflictError(
                f"User {plain(self.users[conflict[0]])!r} rated item "
                f"{plain(self.items[conflict[1]])!r} twice: {shown[0]} and {shown[1]}. "
                'Pass duplicates="first" or duplicates="last" to Ratings to keep one.'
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
        """Ratings from a users x items array, frame or SciPy sparse matrix.

        A cell that is NaN, masked or not stored is unrated; a stored 0 is a rating. `users` and
        `items` name the rows and columns, by default with a frame's labels or from 0.
        """
        if scale is None and isinstance(matrix, pd.DataFrame) and len(set(matrix.dtypes)) == 1:
            scale = _ordered_levels(matrix.dtypes.iloc[0])
        rows, columns, values, (row_ids, column_ids) = _matrix_cells(matrix)
        row_ids = _axis_labels(row_ids, users, "user")
        column_ids = _axis_labels(column_ids, items, "item")
        where = pd.MultiIndex(
            [range(len(row_ids)), range(len(column_ids))], [rows, columns], verify_integrity=False
        )
        frame = {
            "user": row_ids[rows],
            "item": column_ids[columns],
            "rating": pd.Series(values, index=where, copy=False),
        }
        return cls(frame, scale=scale, users=row_ids, items=column_ids, duplicates=duplicates)

    @classmethod
    def _of(cls, users: Ids, items: Ids, scale: Scale, cells: Cells) -> "Ratings":
        ratings = object.__new__(cls)
        ratings._users, ratings._items, ratings._scale, ratings._cells = users, items, scale, cells
        return ratings

    def _with(self, cells: Cells) -> "Ratings":
        return self._of(self._users, self._items, self._scale, cells)

    def _of_users(self, rows: np.ndarray) -> "Ratings":
        """The population narrowed to the users at the ascending `rows`."""
        users = Ids(self.users[rows], "user")
        return self._of(users, self._items, self._scale, self._cells.take_users(rows))

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.n_users, self.n_items, len(self._scale)

    @property
    def users(self) -> np.ndarray:
        return self._users.values

    @property
    def items(self) -> np.ndarray:
        return self._items.values

    @property
    def scale(self) -> np.ndarray:
        return self._scale.values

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

    def __repr__(self) -> str:
        withheld = f" and {self.n_withheld:,} withheld" if self.n_withheld else ""
        return (
            f"Ratings({len(self):,} ratings{withheld}, {self.n_users:,} users, "
            f"{self.n_items:,} items, scale {self._scale})"
        )

    def to_frame(self) -> pd.DataFrame:
        """The columns user, item and rating, sorted by user and item."""
        cells = self._cells.where(self._cells.codes != WITHHELD)
        ratings = self.scale[cells.codes]
        if self._scale.words is not None:
            ratings = pd.Categorical.from_codes(cells.codes, self._scale.words, ordered=True)
        return pd.DataFrame(
            {"user": self.users[cells.users()], "item": self.items[cells.items], "rating": ratings}
        )

    def split(
        self, test_size: float = 0.2, *, per_user: int | None = None, random_state: Seed = None
    ) -> tuple["Ratings", "Ratings"]:
        """Hold out random ratings: `(train, test)`, both with this scale and population.

        The training part remembers the held-out cells as withheld: rated, with the value hidden.

        Parameters
        ----------
        test_size : float
            The share of the ratings to hold out.
        per_user : int, optional
            Hold out this many from each user instead, but leave every user one.
        """
        known = np.flatnonzero(self._cells.codes != WITHHELD)
        shuffled = np.random.default_rng(draw_seed(random_state)).permutation(known)
        if per_user is None:
            share = check_number("test_size", test_size, high=1.0, strict=True)
            picked = shuffled[: round(share * len(known))]
        else:
            owners = pd.Series(self._cells.users()[shuffled])
            quota = np.minimum(check_integer("per_user", per_user), np.bincount(owners) - 1)
            picked = shuffled[owners.groupby(owners).cumcount().to_numpy() < quota[owners]]
        held_out = np.zeros(len(self._cells.codes), bool)
        held_out[picked] = True
        return self._withholding(held_out), self._with(self._cells.where(held_out))

    def _withholding(self, hidden: np.ndarray) -> "Ratings":
        return self._with(self._cells.hiding(hidden))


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


def frame_columns(frame: Any, **labels: Hashable) -> list[Any]:
    """The columns that play the roles named in `labels`."""
    refuse_dask(frame)
    if isinstance(frame, Ratings):
        raise TypeError("These are Ratings already. To build them anew, pass their .to_frame().")
    if not hasattr(frame, "columns") and not isinstance(frame, dict):
        raise TypeError(
            f"Expected Ratings, or a frame with the columns {', '.join(labels)}, not "
            f"{type(frame).__name__}. For a users x items matrix use Ratings.from_matrix, and for "
            "a file read_ratings."
        )
    check_columns(frame, labels)
    columns = [frame[label] for label in labels.values()]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"The columns {list(labels.values())} differ in length.")
    return columns


def _column_names(frame: Any) -> list[Hashable]:
    if hasattr(type(frame), "column_names"):  # an Arrow table's `columns` are the data
        return list(frame.column_names)
    return list(getattr(frame, "columns", frame))


def check_columns(frame: Any, labels: dict[str, Hashable], reader: str = "Ratings") -> None:
    present = _column_names(frame)
    for role, label in labels.items():
        if present.count(label) != 1:
            raise ValueError(
                f"The frame needs exactly one column {label!r}, and has {present[:20]}. "
                f"Rename it, or name the right one with {reader}(frame, {role}=...)."
            )
    if len(set(labels.values())) < len(labels):
        raise ValueError(f"One column cannot play two roles: {labels}.")


def code_axis(values: Any, axis: str, population: Any) -> tuple[Ids, np.ndarray]:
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


def _ordered_levels(dtype: Any) -> Any:
    """The categories of an ordered categorical or a Polars enum, and None for other types."""
    is_ordered = getattr(dtype, "ordered", type(dtype).__name__ == "Enum")
    return getattr(dtype, "categories", None) if is_ordered else None


def _matrix_cells(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Any]]:
    """The rows, columns and values of the known cells, and the labels of both axes."""
    refuse_dask(matrix)
    labels = matrix.axes if isinstance(matrix, pd.DataFrame) else None
    if labels and {type(dtype) for dtype in matrix.dtypes} == {pd.SparseDtype}:
        matrix = _stored_cells(matrix)
    elif labels is None and hasattr(matrix, "columns"):
        labels = [range(len(matrix)), _column_names(matrix)]
    if not sparse.issparse(matrix) and not isinstance(matrix, np.ma.MaskedArray):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2:
        raise ValueError(f"A matrix of ratings must be users x items, not shape {matrix.shape}.")
    labels = labels or [range(size) for size in matrix.shape]
    if sparse.issparse(matrix):
        stored = matrix.tocoo()
        known = ~pd.isna(stored.data)
        return stored.row[known], stored.col[known], stored.data[known], labels
    values = np.ma.getdata(matrix, subok=False)
    rows, columns = np.nonzero(~(np.ma.getmaskarray(matrix) | pd.isna(values)))
    return rows, columns, values[rows, columns], labels


def _stored_cells(frame: pd.DataFrame) -> Any:
    """A sparse frame as a COO matrix. Its own `to_coo` can refuse a fill value other than 0."""
    arrays = [column.array for _, column in frame.items()]
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    columns = np.repeat(np.arange(len(arrays)), [array.npoints for array in arrays])
    values = np.concatenate([array.sp_values for array in arrays])
    return sparse.coo_array((values, (rows, columns)), shape=frame.shape)


def _axis_labels(default: Any, given: Any, axis: str) -> np.ndarray:
    column = Column.of(default if given is None else given)
    if not len(default) == len(column.numbers) == len(column.distinct):
        raise ValueError(
            f"The matrix has {len(default)} {axis}s, but {len(column.distinct)} distinct ids for "
            f"them among {len(column.numbers)}. Give each its own id in {axis}s=."
        )
    return checked_ids(column, axis)[column.numbers]
