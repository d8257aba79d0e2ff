"""From a table's cells to the ids, ratings and times of a long table or a matrix."""

import re
from collections.abc import Collection, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._base.errors import InputError
from .._data import find_sentinels
from ..ratings._data._ids import coded_arrow
from . import _numbers
from ._cells import Column, Distinct, FileOptions, Table
from ._header import TOTAL, refuse_footer
from ._roles import Roles, names_items, names_trait, names_users
from ._typing import ColumnOptions, TypedColumns

_AS_LONG = "If each line holds one rating, name the columns with `user=`, `item=` and `rating=`."
_USUAL_TOP = 10  # of a scale: up to here, a high column may be an item that everybody likes


def with_index(table: Table) -> Table:
    """The index that pandas saved as a first column, unless it only numbers the rows."""
    index = table.index
    if index is None or (isinstance(index, pd.RangeIndex) and index.name is None):
        return table
    levels = [Column(values=pd.Series(index.get_level_values(k))) for k in range(index.nlevels)]
    header = [*(name or "" for name in index.names), *(table.header or ())]
    return replace(table, header=header, columns=levels + table.columns, index=None)


@dataclass
class RatingColumns:
    """Gives a column for each role, labelled by line."""

    table: Table
    file: FileOptions
    unrated: frozenset[str] | None = None
    scale: list[Any] | None = None
    text_axes: Collection[str] = ()  # whose ids are strings even if all are written as integers

    @property
    def words(self) -> set[str]:
        return {level for level in self.scale or () if isinstance(level, str)}

    def long_table(self, roles: Roles, *, has_users: bool = False) -> dict[str, pd.Series]:
        """`has_users` says that the caller has listed the users, so that one may be named Total."""
        table = self.table
        if "user" in roles and not has_users:
            refuse_footer(table, roles["user"], self.file, "If it is a user, list all in `users=`.")
        axes = [axis for axis in ("user", "item") if axis in roles]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:  # hashing the ids is most of the work
            ids = pool.map(self.ids, [table.columns[roles[axis]] for axis in axes], axes)
            ratings = {"rating": self._ratings(roles["rating"])} if "rating" in roles else {}
            columns: dict[str, Any] = dict(zip(axes, ids, strict=True)) | ratings
        unknown = np.all([pd.isna(cells) for cells in columns.values()], axis=0)
        if "time" in roles:
            columns["time"] = self.times(roles["time"])
        kept = ~unknown if unknown.any() else slice(None)  # a row of bare separators is no rating
        return self._labelled({role: cells[kept] for role, cells in columns.items()}, kept)

    def _ratings(self, position: int) -> np.ndarray:
        """An ordered categorical of words brings its scale."""
        stored: Any = self.table.columns[position].values
        if self.scale is None and getattr(getattr(stored, "dtype", None), "ordered", False):
            levels = list(map(str, stored.cat.categories))
            self.scale = levels if all(map(_numbers.is_word, levels)) else None
        return self.values([position])[0]

    def _labelled(self, columns: dict[str, Any], rows: Any) -> dict[str, pd.Series]:
        index = self.table.lines[rows]
        return {role: pd.Series(cells, index=index, copy=False) for role, cells in columns.items()}

    def ids(self, column: Column, axis: str) -> Any:
        """Integers where that loses nothing, and otherwise a categorical of the exact text."""
        stored = column.values
        is_text = column.is_text or (column.text is None and pd.api.types.is_string_dtype(stored))
        is_text |= axis in self.text_axes
        if not is_text and stored is not None and stored.dtype.kind == "i" and not stored.hasnans:
            return stored.to_numpy(np.int64)
        if not is_text and stored is None:
            plain = _numbers.plain_numbers({0: column.text}, [""], ".", None)[0].get(0)
            if plain is not None and plain.dtype == np.int64:
                return plain
        cells = Distinct(*coded_arrow(pa.chunked_array(column.spelled().fill_null("")))).tidied()
        if not is_text and any(map(_numbers.is_number, cells.top(2))):
            # Among many integers, these are how a database or pandas exports a row with no id.
            known = cells.without(["NULL", r"\N", "nan"] * (len(cells.array) > 20))
            if (integers := _as_integers(known.texts)) is not None:
                return known.spread(integers if known.codes.min() >= 0 else integers.astype(object))
        categories = pd.Index(cells.array.to_numpy(zero_copy_only=False), object)
        _ = categories.is_monotonic_increasing  # which spares pandas hashing them to find repeats
        return pd.Categorical.from_codes(cells.codes, categories, validate=False)

    def values(self, positions: list[int]) -> list[np.ndarray]:
        """The ratings of some columns: floats with NaN, or objects where there are words."""
        marks, words = self.unrated or frozenset(), self.words
        # A word among numbers is left for `Ratings` to name, and a label counts if it is a level.
        options = ColumnOptions(
            missing=(_numbers.USUAL_NA | marks) - words if words else None,
            missing_in=dict.fromkeys(positions, marks - words),
            text={*positions} if words else set(),
            categorical={*positions},
            value_labels=bool(words),
        )
        typed = TypedColumns(self.table, self.file, options).of(positions).values()
        return [np.asarray(cells, object) if words else _as_floats(cells) for cells in typed]

    def times(self, position: int) -> Any:
        are_numbers = all(not _numbers.is_word(cell) for cell in self.table.top(position))
        options = ColumnOptions(dates=set() if are_numbers else {position})
        times = pd.Series(TypedColumns(self.table, self.file, options).of([position])[position])
        if times.dtype.kind == "M":
            return times.to_numpy("datetime64[us]")
        return times.to_numpy() if times.dtype == np.int64 else _as_floats(times)

    def matrix(
        self, user: int | None, skipped: list[Hashable], has_users: bool, has_items: bool
    ) -> tuple[dict[str, pd.Series], dict[str, Any]]:
        """The rated cells, and the ids of all rows and columns."""
        table = self.table
        left_out = {table.position("skip_columns", column) for column in skipped}
        items = [j for j in range(len(table.columns)) if j not in left_out]
        if user is None and (user := self._user_column(items)) is not None:
            self._refuse_rows_of_items(user)
        user_ids = np.arange(len(table.lines))
        if user is not None:
            if not has_users:
                refuse_footer(table, user, self.file, "If it is a user, list all in `users=`.")
            user_ids = self.ids(table.columns[user], "user")
        if not (items := [j for j in items if j != user]):
            raise InputError(f"{table.path} has no column of ratings.", "Check the separator.")
        values = np.column_stack(self.values(items))
        if values.dtype != object:
            if self.unrated is None:
                values[np.isin(values, self._unrated_marks(values))] = np.nan
            if _counts_the_rest(values):
                values, items = values[:, 1:], items[1:]
        if not has_items and not self.words:
            self._check_items(values, [table.names[j] for j in items], skipped)
        item_ids = np.arange(len(items))
        if table.header:
            titles = pa.array([str(table.header[j]) for j in items], pa.string())
            item_ids = self.ids(Column(titles), "item")
        rated, labelled = pd.notna(values), pd.notna(user_ids)
        if (wrong := np.where(labelled, pd.Index(user_ids).duplicated(), rated.any(axis=1))).any():
            raise InputError(
                f"{table.place(int(wrong.argmax()))}: the user id is missing or repeated, so "
                "this is no users x items matrix.",
                "Mend it.",
                _AS_LONG,
            )
        rows, places = np.nonzero(rated)
        cells = {"user": user_ids[rows], "item": item_ids[places], "rating": values[rows, places]}
        return self._labelled(cells, rows), {"user": user_ids[labelled], "item": item_ids}

    def _refuse_rows_of_items(self, labels: int) -> None:
        if names_items(name := self.table.title(labels)):
            raise InputError(
                f"{self.table.path} has a row for each {name!r}, where a matrix has its users.",
                "Transpose it, or save one rating on each line.",
                f"If its rows are users, pass `user={name!r}`.",
            )

    def _user_column(self, positions: list[int]) -> int | None:
        """The column that labels the rows, if one does."""
        if not positions:
            return None
        table, start = self.table, positions[0]
        first = Distinct.of(table.columns[start].spelled())
        if table.header and table.title(start).casefold() in ("", "id", "name"):
            return start
        n_words = sum(map(_numbers.is_word, {*first.texts} - self.words))
        if 2 * n_words > len(first.texts):
            return start
        if named := [j for j in positions if names_users(table.title(j))]:
            return named[0]
        never_repeats = len(first.texts) == len(first.codes) > _USUAL_TOP + 1  # as no scale could
        is_serial = never_repeats and all(map(str.isdecimal, first.texts))
        return start if is_serial and not names_trait(table.title(start)) else None

    def _unrated_marks(self, values: np.ndarray) -> list[float]:
        """The number, if any, that can only stand for unrated in a matrix."""
        # The first column may be a count, which would stretch the range.
        counts = pd.Series(values[:, values.shape[1] > _USUAL_TOP :].ravel()).value_counts()
        codes = find_sentinels(counts.index, counts, kind="ratings")
        if self.scale is not None:
            return [code for code in (0, -1, *codes) if code not in self.scale]
        if len(codes) == 1 and abs(codes[0]) >= 9 and codes[0] != 9:
            return [codes[0]]
        lowest = np.fmin.reduce(values, axis=None)
        if np.isnan(values).any() or lowest not in (0, -1):
            return []
        # With no empty cell, a matrix of ratings is mostly whatever stands for unrated.
        if 2 * np.count_nonzero(values == lowest) >= values.size and len(np.unique(values)) > 2:
            return [lowest]
        raise InputError(
            f"{self.table.path} looks like a users x items matrix, in which {lowest:g} could mean "
            "unrated.",
            f"Pass `unrated={lowest:g}`, or `unrated='NA'` if it is a rating.",
            _AS_LONG,
        )

    def _check_items(self, values: np.ndarray, names: list[Hashable], skipped: list[Any]) -> None:
        """Refuse columns that describe the users, as their names or their values show."""
        apart = _columns_apart(values, self.scale)
        named = (names_trait(x) or x == "All" or TOTAL.fullmatch(str(x)) for x in names)
        if suspects := list(compress(names, apart | np.array(list(map(bool, named))))):
            raise InputError(
                f"{self.table.path}: the columns {suspects} do not look like ratings of items.",
                f"If they describe the users, pass `skip_columns={[*skipped, *suspects]!r}`.",
                "If they are items, list every item in `items=`.",
                _AS_LONG,
            )


def _as_floats(cells: Any) -> np.ndarray:
    """Objects, if some are words."""
    column = pd.Series(cells, copy=False)
    if column.dtype.kind in "biuf" and column.dtype != np.float32:
        return column.to_numpy(float, na_value=np.nan)
    # By way of its text, a float32's 0.1 stays 0.1.
    distinct = Distinct.of(Column(values=column).spelled()).without(_numbers.USUAL_NA)
    values = [float(x) if re.fullmatch(r"-?\d+(\.\d+)?", x) else x for x in distinct.texts]
    return distinct.spread(np.array(values, object if str in map(type, values) else float))


def _as_integers(texts: list[str]) -> np.ndarray | None:
    """Also whole numbers that were saved as floats, if no two become one."""
    if _numbers.all_match(_numbers.PLAIN_INTEGER, texts):
        return _numbers.parse(texts, ".")
    if not _numbers.all_match(r"(0|[1-9][0-9]*)(\.0+)?|[0-9](\.[0-9]+)?[eE]\+[0-9]+", texts):
        return None
    floats = _numbers.parse(texts, ".")
    exact = ((floats < 2**53) & (floats == np.rint(floats))).all() and len({*floats}) == len(texts)
    return floats.astype(np.int64) if exact else None


def _counts_the_rest(values: np.ndarray) -> bool:
    """Whether the first column is each row's number of ratings, as in the Jester files."""
    rated = np.count_nonzero(~np.isnan(values[:, 1:]), axis=1)
    given = ~np.isnan(values[:, 0])  # a count may equal the mark for unrated
    agree = np.array_equal(values[given, 0], rated[given])
    return agree and given.sum() > max(2, len(values) / 2) and rated.max() > _USUAL_TOP


def _columns_apart(values: np.ndarray, scale: list | None) -> np.ndarray:
    """Which columns, if they are the fewer, are mostly words or lie far beyond all the others."""
    frame = pd.DataFrame(values, copy=False)
    if values.dtype == object:
        words = frame.mask(frame.apply(pd.to_numeric, errors="coerce").notna())
        # A word that several columns have is more likely to mean not rated.
        uses = pd.concat([column.drop_duplicates() for _, column in words.items()]).value_counts()
        words = words.mask(words.isin(uses.index[uses > 1]))
        wordy = (2 * words.count() > frame.count()) & (words.nunique() > 1)
        return wordy.to_numpy() & (2 * wordy.sum() <= len(wordy))
    if scale is not None:
        off = 2 * frame.isin(scale).sum() < frame.count()
        return (off & (frame.nunique() > 2)).to_numpy() & (2 * off.sum() <= len(off))
    sizes = frame.abs()
    highest = sizes.max()
    if not (highest > 1.5 * highest.quantile(0.25, interpolation="lower")).any():
        return np.zeros(len(highest), bool)
    counts = pd.Series(values.ravel(), copy=False).value_counts()
    sizes = sizes.mask(frame.isin(find_sentinels(counts.index, counts, kind="ratings")))
    # In order of their middles, the columns before the first leap are the items.
    table = pd.DataFrame({"middle": sizes.median(), "highest": sizes.max(), "n": sizes.count()})
    table = table.dropna().sort_values("middle")
    reach = (1.5 * table["highest"].cummax().shift()).clip(lower=_USUAL_TOP)
    leaps = (table["middle"] > reach) & (table["n"] > 2)
    leaps &= (table["n"].cumsum().shift() > 5) & (3 * np.arange(len(table)) >= len(table))
    return frame.columns.isin(table.index[leaps.cummax()])
