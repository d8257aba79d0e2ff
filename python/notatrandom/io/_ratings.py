"""Reading ratings from a user's file."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._base.atomic import PathLike
from .._base.checks import check_choice, check_integer
from ..ratings._data import Ratings
from ..ratings._errors import ConflictError, MissingIdError, NotANumberError, TooManyLevelsError
from . import _matrix, _numbers
from ._bytes import local_path
from ._formats import grid_of_frame, open_table
from ._grid import Column, Grid
from ._options import Options, argument, as_marks
from ._roles import ROLES, judge_header, long_columns, names_users
from ._table import column_names, position_of, warn_of_totals
from ._typing import Reading, find_decimal


def read_ratings(
    path: PathLike,
    *,
    layout: str = "auto",
    user: Hashable | None = None,
    item: Hashable | None = None,
    rating: Hashable | None = None,
    unrated: Any = None,
    scale: Iterable[Any] | None = None,
    bins: int | Iterable[float] | None = None,
    users: Iterable[Any] | None = None,
    items: Iterable[Any] | None = None,
    duplicates: str = "error",
    like: Ratings | None = None,
    separator: str | None = None,
    header: bool | str = "auto",
    decimal: str | None = None,
    encoding: str | None = None,
    skip_lines: Iterable[int] = (),
    sheet: str | int | None = None,
) -> Ratings:
    """Read ratings from a local file, in any format that `read_table` reads.

    Ids are kept exactly. An axis has integer ids if all are written as plain integers, and
    strings otherwise, so `007` and `NA` are ids of their own. Errors name the file's line.

    Parameters
    ----------
    path : str or path
    layout : {"auto", "long", "matrix"}, default "auto"
        A long table has one rating on each line. A matrix has a row for each user and a column
        for each item, numbered from 0 unless the first column or the header labels them.
    user, item, rating : column name or position from 0, optional
        By default they are found by names such as `userId`, `movie` and `stars`, or are the first
        three columns of a file with no header. In a matrix, `user` is the column of ids.
    unrated : number, str or list of them, optional
        What stands for no rating, besides an empty cell, `?` and `NA`. A matrix needs it only if
        the mark is neither far from the ratings, as 99 is, nor a 0 or -1 that outnumbers every
        rating. Pass `"NA"` to make every number a rating.
    scale : sequence, optional
        Every level, from lowest to highest. Ratings in words need it.
    bins : int or sequence of float, optional
        Turn continuous ratings into the levels 1, 2, ...: this many bins of equal width, or the
        bins between these edges. Each bin holds its lower edge, and the last one both.
    users, items : sequences, optional
        The whole population, as in `Ratings`.
    duplicates : {"error", "first", "last"}, default "error"
        What to do when a pair has two different ratings.
    like : Ratings, optional
        Ratings that these go with, as random ratings go with training ratings. They supply the
        scale, and ids that are strings there are strings here.
    separator, header, decimal, encoding, skip_lines, sheet
        As in `read_table`.

    Returns
    -------
    Ratings

    Examples
    --------
    >>> train = read_ratings("chosen.tsv")  # doctest: +SKIP
    >>> asked = read_ratings("random.tsv", like=train)  # doctest: +SKIP
    """
    check_choice("layout", layout, ("auto", "long", "matrix"))
    check_choice("duplicates", duplicates, ("error", "first", "last"))
    if like is not None and not isinstance(like, Ratings):
        raise TypeError(f"like must be Ratings, not a {type(like).__name__}.")
    if isinstance(scale, str | set) or not isinstance(scale, Iterable | None):
        raise ValueError(f"scale must list the levels from lowest to highest, not {scale!r}.")
    if scale is None and like is not None:
        scale = like._scale.labels.tolist()
    levels = None if scale is None or bins is not None else list(scale)
    words = {level for level in levels or () if isinstance(level, str)}
    judge = partial(judge_header, words)
    options = Options(separator, header, decimal, encoding, None, skip_lines, sheet, judge)
    grid = open_table(path, options)
    if isinstance(grid, pd.DataFrame):
        grid = grid_of_frame(grid, local_path(path))
    population = {"user": _listed(users), "item": _listed(items)}
    known = population if like is None else {"user": like.users, "item": like.items}
    reader = _Reader(
        grid,
        options,
        unrated=None if unrated is None else as_marks(unrated),
        scale=levels,
        text_axes={axis for axis, ids in known.items() if _starts_with_text(ids)},
    )
    chosen = dict(zip(ROLES, (user, item, rating), strict=True))
    if positions := long_columns(grid, layout, chosen, words):
        columns = reader.long_table(positions)
    else:
        columns, labels = reader.matrix(user)
        population = {
            axis: labels[axis] if ids is None else ids for axis, ids in population.items()
        }
    try:
        if bins is not None:
            columns["rating"], reader.scale = _binned(columns["rating"], bins)
        return Ratings(
            columns,
            scale=reader.scale,
            users=population["user"],
            items=population["item"],
            duplicates=duplicates,
        )
    except ValueError as error:
        guessed = bool(positions) and layout == "auto" and not names_users(grid.title(0))
        raise ValueError(f"{grid.path}: {error}{_advice(error, guessed)}") from None


def _listed(ids: Any) -> Any:
    return ids if ids is None or hasattr(ids, "__len__") else list(ids)


def _starts_with_text(ids: Any) -> bool:
    return ids is not None and isinstance(next(iter(ids), None), str)


def _advice(error: ValueError, guessed_layout: bool) -> str:
    """The reader's own cure for a complaint about the ratings."""
    if isinstance(error, TooManyLevelsError):
        return f" To bin them while reading, pass {argument('bins', 5)}."
    if isinstance(error, NotANumberError):
        return " If it means not rated, name it in unrated= (--unrated)."
    if guessed_layout and isinstance(error, ConflictError | MissingIdError):
        return (
            f" If each row is a user and each column an item, pass {argument('layout', 'matrix')}."
        )
    return ""


@dataclass
class _Reader:
    """Turns a grid into the columns user, item and rating, labelled by line."""

    grid: Grid
    options: Options
    unrated: frozenset[str] | None
    scale: list[Any] | None
    text_axes: set[str]

    @property
    def words(self) -> set[str]:
        return {level for level in self.scale or () if isinstance(level, str)}

    def long_table(self, positions: list[int]) -> dict[str, pd.Series]:
        user, item, rating = self.grid.load(positions)
        declared = self.grid.declared.get(positions[2])
        if isinstance(declared, list) and all(map(_numbers.is_word, declared)):
            self.scale = self.scale or declared
        (values,) = self._values([rating])
        columns = {
            "user": _spread(self._ids(user, "user", positions[0]), user.codes),
            "item": _spread(self._ids(item, "item", positions[1]), item.codes),
            "rating": _spread(values, rating.codes),
        }
        # A row of bare separators is no rating.
        blank = [column.texts == "" for column in (user, item, rating)]
        if all(marks.any() for marks in blank):
            kept = ~(blank[0][user.codes] & blank[1][item.codes] & blank[2][rating.codes])
            return self._labelled({role: column[kept] for role, column in columns.items()}, kept)
        return self._labelled(columns, slice(None))

    def matrix(self, user: Hashable | None) -> tuple[dict[str, pd.Series], dict[str, np.ndarray]]:
        """The rated cells, and the ids of all rows and columns."""
        grid = self.grid
        loaded = grid.load_all()
        warn_of_totals(grid, loaded, self.options)
        if user is None:
            position = _matrix.user_column(grid, loaded, self.words)
        else:
            position = position_of(user, column_names(grid, len(loaded)), grid.path)
        user_ids = np.arange(len(grid.lines))
        if position is not None:
            user_ids = self._ids(loaded[position], "user", position)[loaded[position].codes]
        columns = {j: column for j, column in enumerate(loaded) if j != position}
        if not columns:
            raise ValueError(f"{grid.path} has no column of ratings. Check the separator.")
        pairs = zip(self._values(list(columns.values())), columns.values(), strict=True)
        values = np.column_stack([distinct[column.codes] for distinct, column in pairs])
        if values.dtype != object:
            if self.unrated is None:
                values[np.isin(values, _matrix.unrated_marks(values, self.scale, grid))] = np.nan
            if _matrix.counts_the_rest(values):
                values, columns = values[:, 1:], dict(list(columns.items())[1:])
        item_ids = np.arange(len(columns))
        if grid.header:
            titles = Column.of([grid.header[j] for j in columns])
            item_ids = self._ids(titles, "item")[titles.codes]
        rated = pd.notna(values)
        labelled = _matrix.check_labels(user_ids, rated.any(axis=1), grid)
        rows, places = np.nonzero(rated)
        cells = {
            "user": _spread(user_ids, rows),
            "item": _spread(item_ids, places),
            "rating": values[rows, places],
        }
        return self._labelled(cells, rows), {"user": user_ids[labelled], "item": item_ids}

    def _labelled(self, columns: dict[str, Any], rows: Any) -> dict[str, pd.Series]:
        index = pd.Index(self.grid.lines[rows], name=self.grid.unit, copy=False)
        return {role: pd.Series(cells, index=index, copy=False) for role, cells in columns.items()}

    def _ids(self, column: Column, axis: str, position: int = -1) -> np.ndarray:
        """The id of each distinct cell: integers where that loses nothing, and None if empty."""
        given = column.texts != ""
        ids = column.texts[given]
        if axis not in self.text_axes and self.grid.declared.get(position) != "text":
            if _numbers.all_match("0|-?[1-9][0-9]*", ids):
                ids = _numbers.parse(ids, ".")
            elif _numbers.all_match(r"(0|[1-9][0-9]*)(\.0+)?|[0-9](\.[0-9]+)?[eE]\+[0-9]+", ids):
                # Whole numbers that were saved as floats.
                floats = _numbers.parse(ids, ".")
                whole = (floats < 2**53) & (floats == np.rint(floats))
                if whole.all() and len(set(floats)) == len(set(ids)):
                    ids = floats.astype(np.int64)
        if given.all():
            return ids
        padded = np.full(len(given), None, dtype=object)
        padded[given] = ids
        return padded

    def _values(self, columns: list[Column]) -> list[np.ndarray]:
        """The rating of each distinct cell: floats with NaN, or objects where there are words."""
        marks = self.unrated or frozenset()
        gaps = (_numbers.MISSING | _numbers.MISSING_AMONG_NUMBERS | marks) - self.words
        readings = [Reading.of(column, gaps) for column in columns]
        decimal = "." if self.words else find_decimal(readings, self.grid, self.options)
        found = []
        for reading in readings:
            texts, numeric = reading.column.texts, reading.known
            if self.words or decimal not in reading.marks:
                are_numbers = [_numbers.is_number(text, decimal) for text in texts]
                numeric = numeric & are_numbers & (not self.words)
            values = np.full(len(texts), np.nan)
            values[numeric] = _numbers.parse(texts[numeric], decimal, floats=True)
            values[np.isin(values, _numbers.numeric_marks(marks))] = np.nan
            words = reading.known & ~numeric
            found.append(np.where(words, texts, values) if words.any() else values)
        return found


def _spread(distinct: np.ndarray, codes: np.ndarray) -> Any:
    """`distinct[codes]`, as a categorical where that saves hashing every row's text again."""
    if distinct.dtype != object:
        return distinct[codes]
    merged, categories = pd.factorize(distinct)
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object))


def _binned(ratings: pd.Series, bins: Any) -> tuple[pd.Series, list[int]]:
    """The levels 1, 2, ... of continuous ratings, and their scale."""
    values = pd.to_numeric(ratings, errors="coerce").to_numpy(float)
    finite = values[np.isfinite(values)]
    if isinstance(bins, Integral):
        count = min(check_integer("bins", bins, minimum=2), 1000)
        edges = np.linspace(finite.min(), finite.max(), count + 1) if len(finite) else np.empty(0)
    else:
        edges = np.asarray(bins, dtype=float)
    if edges.ndim != 1 or len(edges) < 3 or not (np.diff(edges) > 0).all():
        raise ValueError("bins must be three or more rising edges, or a count if ratings differ.")
    inside = np.isfinite(values) & (values >= edges[0]) & (values <= edges[-1])
    if (outside := ratings[~inside].dropna()).size:
        raise ValueError(
            f"The rating {outside.iloc[0]} in {outside.index.name} {outside.index[0]} is in no bin "
            f"from {edges[0]:g} to {edges[-1]:g}. Widen the bins, or name it in unrated=."
        )
    levels = np.where(inside, np.digitize(values, edges[1:-1]) + 1, np.nan)
    return pd.Series(levels, index=ratings.index), list(range(1, len(edges)))
