"""Reading ratings from a user's file."""

from collections.abc import Hashable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

from .._base.checks import bad_setting, check_choice
from .._base.errors import InputError, InputTypeError
from .._base.warnings import DataWarning, warn
from .._persist import PathLike
from ..ratings._data import Ratings
from ..ratings._data._clicks import FOR_CLICKS
from ..ratings._errors import ConflictError, MissingIdError, NotANumberError, TooManyLevelsError
from ._bins import binned
from ._bytes import naming_memory_errors
from ._formats import open_grid
from ._options import Options, as_columns, as_marks
from ._rating_cells import RatingCells
from ._roles import ROLES, judge_header, long_columns, names_users, time_column
from ._unrated import checked_scale

# In place of those that `Ratings` gives for a frame.
_HINTS: dict[type, list[str]] = {
    TooManyLevelsError: [
        ("If they are ratings, bin them with `bins=5`."),
        ("Or list an uneven scale in `scale=`."),
    ],
    NotANumberError: [
        ("Mend it, or list every level from lowest to highest in `scale=`."),
        ("If it means not rated, name it in `unrated=`."),
    ],
    ConflictError: [("Pass `duplicates='first'` or `duplicates='last'` to keep one.")],
}


def read_ratings(
    path: PathLike,
    *,
    layout: str = "auto",
    user: Hashable | None = None,
    item: Hashable | None = None,
    rating: Hashable | None = None,
    time: Hashable | None = None,
    skip_columns: Iterable[Hashable] = (),
    unrated: Any = None,
    scale: Iterable[Any] | None = None,
    bins: int | Iterable[float] | None = None,
    users: Iterable[Any] | None = None,
    items: Iterable[Any] | None = None,
    duplicates: str | None = None,
    like: Ratings | None = None,
    separator: str | None = None,
    header: bool | str = "auto",
    decimal: str | None = None,
    encoding: str | None = None,
    skip_lines: Iterable[int] = (),
    sheet: str | int | None = None,
    day_first: bool | None = None,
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
    time : column name, position or False, optional
        When each rating was given, as numbers or dates. It orders re-ratings, and allows
        `split(by="time")`. By default a column named like `timestamp` is used; False uses none.
    skip_columns : list, optional
        Columns of a matrix that are no items, such as the users' ages.
    unrated : number, str or list of them, optional
        What stands for no rating, besides an empty cell, `?` and `NA`. A number that stands
        apart from the ratings, as 99 does, is refused until it is named here. A matrix needs no
        name for one such mark, or for a 0 or -1 that outnumbers every rating. Pass `"NA"` to
        make every number a rating.
    scale : sequence, optional
        Every level, from lowest to highest. Ratings in words need it.
    bins : int or sequence of float, optional
        Turn continuous ratings into the levels 1, 2, ...: this many bins of equal width, or the
        bins between these edges. Each bin holds its lower edge, and the last one both.
    users, items : sequences, optional
        The whole population, as in `Ratings`.
    duplicates : {"error", "first", "last"}, optional
        What to do when a pair has two different ratings. First and last go by the time, or else by
        the order of the lines. By default "last" if `time` is named, and otherwise "error".
    like : Ratings, optional
        Ratings that these go with, as random ratings go with training ratings. They supply the
        scale, and ids that are strings there are strings here.
    separator, header, decimal, encoding, skip_lines, sheet, day_first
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

    See Also
    --------
    read_table : The same formats, as a frame.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import notatrandom as nar
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = pathlib.Path(folder.name, "stars.csv")
    >>> _ = path.write_text("userId,movieId,rating\\n007,10,5\\n7,10,4\\n")
    >>> nar.read_ratings(path).users.tolist()
    ['007', '7']
    >>> folder.cleanup()
    """
    check_choice("layout", layout, ("auto", "long", "matrix"))
    names_time = time is not None and time is not False
    if duplicates is None:
        duplicates = "last" if names_time else "error"
    check_choice("duplicates", duplicates, ("error", "first", "last"))
    if skipped := as_columns("skip_columns", skip_columns):
        layout = "matrix" if layout == "auto" and item is None and rating is None else layout
    levels = _levels(scale, bins, like)
    words = {level for level in levels or () if isinstance(level, str)}
    marks = None if unrated is None else as_marks("unrated", unrated)
    options = Options(
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        skip_lines=skip_lines,
        sheet=sheet,
        day_first=day_first,
        judge_header=partial(judge_header, words),
    )
    population = {"user": _listed("users", users), "item": _listed("items", items)}
    known = population if like is None else {"user": like.users, "item": like.items}
    text_axes = {axis for axis, ids in known.items() if _starts_with_text(ids)}
    with naming_memory_errors(path):
        grid = open_grid(path, options, words)
        cells = RatingCells(grid, options, marks, levels, text_axes)
        chosen = dict(zip(ROLES, (user, item, rating), strict=True))
        if roles := long_columns(grid, layout, chosen, words | (marks or set()), time):
            columns, fault = cells.long_table(roles | time_column(grid, time, roles))
            if fault and names_time:
                raise fault
            if fault and duplicates != "error":
                outcome = " Repeated ratings go by the order of the lines."
                warn((f"{fault.cause}{outcome}"), DataWarning, *fault.hints[-1:])
        else:
            columns, labels = cells.matrix(user, skipped, vouched_for=items is not None)
            population = {
                axis: labels[axis] if ids is None else ids for axis, ids in population.items()
            }
        try:
            scale = checked_scale(columns["rating"], marks, cells.scale, bins is not None)
            if bins is not None:
                columns["rating"], scale = binned(columns["rating"], bins)
            ratings = Ratings(
                columns,
                time="time" if "time" in columns else None,
                scale=scale,
                users=population["user"],
                items=population["item"],
                duplicates=duplicates,
            )
        except ValueError as error:
            guessed = bool(roles) and layout == "auto" and not names_users(grid.title(0))
            raise _for_a_file(error, guessed).prefixed(f"{grid.path}: ") from None
    if roles and grid.header:
        ratings._names = grid.title(roles["user"]) or "user", grid.title(roles["item"]) or "item"
    return ratings


def _levels(scale: Any, bins: Any, like: Ratings | None) -> list[Any] | None:
    """The scale that the file's own cells are on, if it is known."""
    if like is not None and not isinstance(like, Ratings):
        raise InputTypeError(f"like must be Ratings, not a {type(like).__name__}.")
    if isinstance(scale, str | set) or not isinstance(scale, Iterable | None):
        raise bad_setting("scale", "a list of the levels from lowest to highest", scale)
    if like is not None and isinstance(bins, Integral):
        warn(
            (f"`bins={bins!r}` cuts this file's own range, so its levels may differ."),
            DataWarning,
            ("Give both files the same edges, as in `bins=[-10, 0, 10]`."),
        )
    if scale is None and like is not None:
        scale = like._scale.labels.tolist()
    return None if scale is None or bins is not None else list(scale)


def _listed(name: str, ids: Any) -> Any:
    if not isinstance(ids, Iterable | None):
        raise bad_setting(name, "a list of ids", ids)
    return ids if ids is None or hasattr(ids, "__len__") else list(ids)


def _starts_with_text(ids: Any) -> bool:
    return ids is not None and isinstance(next(iter(ids), None), str)


def _for_a_file(error: ValueError, guessed_layout: bool) -> InputError:
    """A complaint about the ratings, with the hints that a reader has."""
    if not isinstance(error, InputError):
        return InputError(str(error))
    hints: list[str] = [*_HINTS.get(type(error), error.hints)]
    if type(error) in _HINTS and FOR_CLICKS in error.hints:
        hints.append(FOR_CLICKS)
    if guessed_layout and isinstance(error, ConflictError | MissingIdError):
        matrix = "`layout='matrix'`"
        hints.append(f"If each row is a user and each column an item, pass {matrix}.")
    return type(error)(error.cause, *hints)
