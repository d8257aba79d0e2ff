"""Reading ratings, clicks and exposures from a user's file."""

from collections.abc import Collection, Hashable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import bad_setting, check_choice, check_integer
from .._base.errors import InputError, InputTypeError
from .._base.warnings import DataWarning, warn
from .._data import find_sentinels
from .._data.sentinels import means_missing
from .._persist import PathLike
from ..ratings._data import Ratings
from ..ratings._data._clicks import FOR_CLICKS, OUTCOME_NAMES
from ..ratings._data._column import Column
from ..ratings._data._scale import MAX_LEVELS, Scale
from ..ratings._errors import ConflictError, MissingIdError, NotANumberError, TooManyLevelsError
from . import _roles
from ._bytes import naming_memory_errors
from ._cells import FileOptions, NoRowsError, Table
from ._formats import open_table
from ._rating_columns import RatingColumns, with_index
from ._typing import as_columns, as_texts

_AS_MATRIX = "If each row is a user and each column an item, pass `layout='matrix'`."
_ALL_RATED = "`unrated='NA'`"
_COUNT_NAMES = "count counts n exposures buyers sales sold purchases views"
# In place of those that `Ratings` gives for a frame.
_HINTS: dict[type, list[str]] = {
    TooManyLevelsError: [
        "If they are ratings, bin them with `bins=5`.",
        "Or list an uneven scale in `scale=`.",
    ],
    NotANumberError: [
        "Mend it, or list every level from lowest to highest in `scale=`.",
        "If it means not rated, name it in `unrated=`.",
    ],
    ConflictError: ["Pass `duplicates='first'` or `duplicates='last'` to keep one."],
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
    quoting: bool | None = None,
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
        Needed unless one column alone has a name such as `userId`, `movie` or `stars`. In a file
        with no header they are the first three columns. In a matrix, `user` is the column of ids.
    time : column name, position or False, optional
        When each rating was given, as numbers or dates. It orders re-ratings, and allows
        `split(by="time")`. By default a column named like `timestamp` is used; False uses none.
    skip_columns : list, optional
        Columns of a matrix that are no items, such as the users' ages.
    unrated : number, str or list of them, optional
        What stands for no rating, besides an empty cell, `?` and `NA`. A number that stands
        apart from the ratings, as 99 or a heap of zeros does, is refused until it is named here. A
        matrix needs no name for one such mark, or for a 0 or -1 that fills half its cells. Pass
        `"NA"` to make every number a rating.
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
    separator, header, decimal, encoding, quoting, skip_lines, sheet, day_first
        As in `read_table`.

    Returns
    -------
    Ratings

    Raises
    ------
    ValueError
        If the file is ambiguous or cannot be read, or its ratings are not valid.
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
    if duplicates is None:
        duplicates = "error" if time is None or time is False else "last"
    check_choice("duplicates", duplicates, ("error", "first", "last"))
    skipped, levels = as_columns("skip_columns", skip_columns), _levels(scale, bins, like)
    words = {level for level in levels or () if isinstance(level, str)}
    marks = None if unrated is None else as_texts("unrated", unrated)
    file = FileOptions(
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        quoting=quoting,
        skip_lines=skip_lines,
        sheet=sheet,
        day_first=day_first,
        judge_header=partial(_roles.judge_header, words),
    )
    population = {"user": _listed("users", users), "item": _listed("items", items)}
    known = population if like is None else {"user": like.users, "item": like.items}
    text_axes = {axis for axis, ids in known.items() if _starts_with_text(ids)}
    with naming_memory_errors(path):
        table = with_index(open_table(path, file))
        reader = RatingColumns(table, file, marks, levels, text_axes)
        roles = _roles.given_roles(table, user=user, item=item, rating=rating, time=time)
        hints = [_AS_MATRIX] * (layout == "auto" and not roles.keys() - {"user"})
        if hints and (skipped or _roles.is_matrix(table, roles, words | (marks or set()))):
            layout = "matrix"
        if layout == "matrix":
            columns, labels = reader.matrix(
                roles.get("user"), skipped, users is not None, items is not None
            )
            population = {axis: labels[axis] if x is None else x for axis, x in population.items()}
        else:
            roles = _roles.find_roles(table, ("user", "item", "rating"), roles, *hints)
            _refuse_unanswered(table, roles["rating"], marks, levels)
            # Beside dated ratings, undated ones would count as the newest and overrule them.
            needs_time = duplicates != "error" or (like is not None and like._times is not None)
            columns = _with_time(reader, roles, time is None, needs_time, users is not None)
        try:
            scale = _checked_scale(columns["rating"], marks, reader.scale, bins is not None)
            if bins is not None:
                columns["rating"], scale = _binned(columns["rating"], bins)
            ratings = Ratings(
                columns,
                time="time" if "time" in columns else None,
                scale=scale,
                users=population["user"],
                items=population["item"],
                duplicates=duplicates,
            )
        except ValueError as error:
            by_convention = layout == "auto" and not table.header
            raise _for_a_file(error, by_convention).prefixed(f"{table.path}: ") from None
    if layout != "matrix" and table.header:
        ratings._names = table.title(roles["user"]) or "user", table.title(roles["item"]) or "item"
    return ratings


def read_clicks(
    path: PathLike,
    *,
    user: Hashable | None = None,
    item: Hashable | None = None,
    time: Hashable | None = None,
    text_axes: Collection[str] = (),
    as_log: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """The columns user and item, as `read_ratings` would find them, labelled by their lines.

    The ids of the `text_axes` are strings even if all are written as integers. `as_log` adds the
    time, and any column such as `clicked` that may say that a row is no click, and leaves out the
    rows with no user, which a shop has for its guests.
    """
    file = FileOptions(**settings, judge_header=_roles.judge_click_header)
    with naming_memory_errors(path):
        try:
            table = with_index(open_table(path, file))
        except NoRowsError:  # nothing to exclude is a list too, but nothing to learn from is not
            if as_log:
                raise
            return pd.DataFrame({"user": [], "item": []}, dtype=object)
        reader = RatingColumns(table, file, text_axes=text_axes)
        given = _roles.given_roles(table, user=user, item=item, time=time if as_log else None)
        roles = _roles.find_roles(table, ("user", "item"), given)
        pairs = pd.DataFrame(_with_time(reader, roles, as_log and time is None, False, True))
        for j in range(len(table.columns) * as_log):
            if (name := table.title(j).casefold()) in OUTCOME_NAMES and j not in roles.values():
                pairs[name] = pd.Series(reader.values([j])[0], table.lines)
    if as_log and 0 < (n_guests := pairs["user"].isna().sum()) < len(pairs):
        cause = f"{n_guests:,} of the {len(pairs):,} rows of {table.path} have no user id"
        warn(f"{cause}, and are left out.", DataWarning)
        pairs = pairs[pairs["user"].notna()].infer_objects()
    return _with_every_id(pairs, table, file)


def read_exposures(
    path: PathLike, *, text_axes: Collection[str] = (), **settings: Any
) -> pd.DataFrame | pd.Series:
    """The columns user and item, or from a file of item and count a Series of counts by item.

    `settings` are those of `FileOptions`. The columns go by their names, which the file must have.
    """
    file = FileOptions(**settings)
    with naming_memory_errors(path):
        table = with_index(open_table(path, file))
        reader = RatingColumns(table, file, text_axes=text_axes)
        titles = (table.title(j).casefold() for j in range(len(table.columns)))
        counts = [j for j, title in enumerate(titles) if title in _COUNT_NAMES.split()]
        has_users = bool(_roles.claimants(table, "user", {}))
        if not has_users and len(counts) != 1:
            raise InputError(
                f"Cannot tell whether {table.path} lists pairs or counts.",
                "Name its columns user and item, or item and count.",
            )
        given = {} if has_users else {"rating": counts[0]}
        roles = _roles.find_roles(table, ("user", "item") if has_users else ("item",), given)
        columns = _with_time(reader, roles, has_users, False, True)
        rows = _with_every_id(pd.DataFrame(columns), table, file)
    if has_users:
        return rows
    return pd.Series(rows["rating"].to_numpy(), np.asarray(rows["item"]), name="count")


def _with_every_id(rows: pd.DataFrame, table: Table, file: FileOptions) -> pd.DataFrame:
    for axis in rows.columns.intersection(["user", "item"]):
        if (missing := rows[axis].isna()).any():
            raise InputError(
                f"{table.path}, {table.unit} {missing.idxmax()}, has no {axis} id.",
                f"Fill it in, or leave it out with {file.skipping(missing.idxmax())}.",
            )
    return rows


def _with_time(
    reader: RatingColumns, roles: _roles.Roles, seeks_time: bool, needs_time: bool, has_users: bool
) -> dict[str, pd.Series]:
    """A long table. An unclear time that was not asked for is left out, unless it is needed."""
    table = reader.table
    columns = reader.long_table(roles, has_users=has_users)
    found = _roles.time_candidates(table, roles) if seeks_time else []
    try:
        if len(found) > 1:
            names = [table.names[j] for j in found]
            raise InputError(f"{table.path} has the times {names}.", "Choose one with `time=`.")
        for j in found:
            times, lines = pd.Series(reader.times(j), table.lines), columns["user"].index
            columns["time"] = times if len(lines) == len(times) else times[lines]
    except InputError as error:
        if needs_time:
            by_lines = "Or go by the order of the lines with `time=False`."
            raise InputError(error.cause, error.hints[0], by_lines) from None
        unused = f"The times are not used. {error.cause}"
        warn(unused, DataWarning, *error.hints[:1], "Or pass `time=False`.")
    return columns


def _refuse_unanswered(
    table: Table, position: int, unrated: frozenset[str] | None, scale: list[Any] | None
) -> None:
    """In SPSS and Stata, a rating's label may say that it is none."""
    column = table.columns[position]
    for code, label in (column.value_labels or {}).items():
        is_settled = unrated is not None or {code, label} & {*(scale or ())}
        if means_missing(label) and not is_settled and (column.values == code).any():
            raise InputError(
                f"{table.path}: the rating {code:g} is labelled {label!r}.",
                f"If it means not rated, pass `unrated={label!r}`, and otherwise `unrated='NA'`.",
            )


def _checked_scale(
    ratings: pd.Series, unrated: frozenset[str] | None, scale: list[Any] | None, binned: bool
) -> Any:
    """The scale to declare. A number that looks like a code is refused unless it is vouched for."""
    if ratings.dtype.kind != "f":
        return scale
    counts = ratings.value_counts().sort_index()
    suspects = find_sentinels(counts.index, counts, kind="ratings")
    if not (codes := [code for code in suspects if code not in (scale or ())]):
        return scale
    if "NA" in (unrated or ()):
        return scale if scale or binned else Scale.inferred(Column.of(ratings))
    real, row = counts.index.difference(codes), ratings.isin(codes).to_numpy().argmax()
    marks = [*sorted(unrated or ()), *codes]
    raise InputError(
        f"The rating {ratings.iloc[row]:g} in {ratings.index.name} {ratings.index[row]} stands "
        f"apart from those from {real[0]:g} to {real[-1]:g}, like a code for not rated.",
        f"If it is one, pass `unrated={marks if marks[1:] else marks[0]!r}`.",
        f"If it is a rating, {'list it in `scale=`' if scale else 'pass ' + _ALL_RATED}.",
    )


def _levels(scale: Any, bins: Any, like: Ratings | None) -> list[Any] | None:
    """The scale that the file's own cells are on, if it is known."""
    if like is not None and not isinstance(like, Ratings):
        raise InputTypeError(f"like must be Ratings, not a {type(like).__name__}.")
    if isinstance(scale, str | set) or not isinstance(scale, Iterable | None):
        raise bad_setting("scale", "a list of the levels from lowest to highest", scale)
    if like is not None and isinstance(bins, Integral):
        raise InputError(
            f"`bins={bins}` cuts this file's own range, so its levels would differ.",
            "Give both files the same edges, as in `bins=[-10, 0, 10]`.",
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


def _for_a_file(error: ValueError, by_convention: bool) -> InputError:
    """A complaint about the ratings, with the hints that a reader has."""
    if not isinstance(error, InputError):
        return InputError(str(error))
    hints: list[str] = [*_HINTS.get(type(error), error.hints)]
    if type(error) in _HINTS and FOR_CLICKS in error.hints:
        hints.append(FOR_CLICKS)
    if by_convention and isinstance(error, ConflictError | MissingIdError):
        hints.append(_AS_MATRIX)
    return type(error)(error.cause, *hints)


def _binned(ratings: pd.Series, bins: Any) -> tuple[pd.Series, list[int]]:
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
            "Widen the bins, or name it in `unrated=`.",
        )
    levels = np.where(inside, np.digitize(values, edges[1:-1]) + 1, np.nan)
    return pd.Series(levels, index=ratings.index), list(range(1, len(edges)))
