"""Reading ratings from a user's file."""

from collections.abc import Hashable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

import pandas as pd

from .._base.checks import check_choice
from .._base.warnings import DataWarning, warn
from .._saving import PathLike
from ..ratings._data import Ratings
from ..ratings._errors import ConflictError, MissingIdError, NotANumberError, TooManyLevelsError
from ._bins import binned
from ._bytes import local_path, naming_memory_errors
from ._formats import open_table
from ._options import Options, as_marks
from ._parquet import grid_of_frame
from ._rating_cells import RatingCells
from ._roles import ROLES, judge_header, long_columns, names_users

_CURES = {
    TooManyLevelsError: "If they are ratings, bin them with bins=5, or list an uneven scale in "
    "scale=.",
    NotANumberError: "Mend it, or list every level from lowest to highest in scale=. If it means "
    "not rated, name it in unrated=.",
    ConflictError: "Pass duplicates='first' or duplicates='last' to keep one.",
}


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
        The file.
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

    Raises
    ------
    ValueError
        If the file is ambiguous or damaged, or its ratings are not valid.
    MemoryError
        If the file, once unpacked, is too large for this process.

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
    if like is not None and isinstance(bins, Integral):
        warn(
            f"bins={bins} cuts this file's own range, so its levels may differ from those of the "
            "ratings in like=. Give both files the same edges, as in bins=[-10, 0, 10].",
            DataWarning,
        )
    if scale is None and like is not None:
        scale = like._scale.labels.tolist()
    levels = None if scale is None or bins is not None else list(scale)
    words = {level for level in levels or () if isinstance(level, str)}
    judge = partial(judge_header, words)
    options = Options(separator, header, decimal, encoding, None, skip_lines, sheet, judge)
    chosen = dict(zip(ROLES, (user, item, rating), strict=True))
    population = {"user": _listed(users), "item": _listed(items)}
    known = population if like is None else {"user": like.users, "item": like.items}
    with naming_memory_errors(path):
        grid = open_table(path, options)
        if isinstance(grid, pd.DataFrame):
            grid = grid_of_frame(grid, local_path(path))
        cells = RatingCells(
            grid,
            options,
            unrated=None if unrated is None else as_marks(unrated),
            scale=levels,
            text_axes={axis for axis, ids in known.items() if _starts_with_text(ids)},
        )
        if positions := long_columns(grid, layout, chosen, words):
            columns = cells.long_table(positions)
        else:
            columns, labels = cells.matrix(user)
            population = {
                axis: labels[axis] if ids is None else ids for axis, ids in population.items()
            }
        try:
            if bins is not None:
                columns["rating"], cells.scale = binned(columns["rating"], bins)
            return Ratings(
                columns,
                scale=cells.scale,
                users=population["user"],
                items=population["item"],
                duplicates=duplicates,
            )
        except ValueError as error:
            guessed = bool(positions) and layout == "auto" and not names_users(grid.title(0))
            raise ValueError(f"{grid.path}: {_for_a_file(error, guessed)}") from None


def _listed(ids: Any) -> Any:
    return ids if ids is None or hasattr(ids, "__len__") else list(ids)


def _starts_with_text(ids: Any) -> bool:
    return ids is not None and isinstance(next(iter(ids), None), str)


def _for_a_file(error: ValueError, guessed_layout: bool) -> str:
    """A complaint about the ratings. Its last sentence, the cure, may give way to the reader's."""
    message = str(error)
    for kind, cure in _CURES.items():
        if isinstance(error, kind):
            message = f"{message.rpartition('. ')[0] or message}. {cure}"
    if guessed_layout and isinstance(error, ConflictError | MissingIdError):
        message += " If each row is a user and each column an item, pass layout='matrix'."
    return message
