"""Which cells of a users x items file are ratings."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from .._data.gap_codes import gap_codes
from ._grid import CellColumn, Grid
from ._numbers import is_word
from ._roles import ROLE_SETTINGS, names_trait, names_users

_FAR_MARKS = (99, -99, 999, -999, 9999, -9999, -9)
_USUAL_TOP = 10  # of a scale: up to here, a high column may be an item that everybody likes


def user_column(grid: Grid, columns: dict[int, CellColumn], words: set[str]) -> int | None:
    """The position of the column that labels the rows, if one does."""
    if not columns:
        return None
    start, first = next(iter(columns.items()))
    if grid.header and grid.title(start).casefold() in ("", "id", "name"):
        return start
    if 2 * sum(is_word(text) and text not in words for text in first.texts) > len(first.texts):
        return start
    for j in columns:
        if names_users(grid.title(j)):
            return j
    # Ratings repeat before long.
    distinct = len(first.written) == len(first.codes) > 11
    return (
        start
        if distinct and not names_trait(grid.title(start)) and all(map(str.isdecimal, first.texts))
        else None
    )


def check_labels(ids: np.ndarray, rated: np.ndarray, grid: Grid) -> np.ndarray:
    """Which rows have a user. A row with ratings needs one of its own."""
    labelled = pd.notna(ids)
    wrong = np.where(labelled, pd.Index(ids).duplicated(), rated)
    if wrong.any():
        raise InputError(
            f"{grid.place(int(wrong.argmax()))}: the user id is missing or repeated, so this is no "
            "users x items matrix.",
            (f"Mend it, or if each line holds one rating, name the columns with {ROLE_SETTINGS}."),
        )
    return labelled


def counts_the_rest(values: np.ndarray) -> bool:
    """Whether the first column is each row's number of ratings, as in the Jester files."""
    rated = np.count_nonzero(~np.isnan(values[:, 1:]), axis=1)
    given = ~np.isnan(values[:, 0])  # a count may equal the mark for unrated
    agree = np.array_equal(values[given, 0], rated[given])
    return agree and given.sum() > max(2, len(values) / 2) and rated.max() > 10


def check_columns(
    values: np.ndarray,
    names: list[Hashable],
    skipped: list[Hashable],
    scale: list | None,
    grid: Grid,
) -> None:
    """Refuse columns whose values are unlike the others', as ages are, and note those so named."""
    apart = _columns_apart(values, scale)
    suspects = [name for name, odd in zip(names, apart, strict=True) if odd or names_trait(name)]
    if not suspects:
        return
    hints = (
        (f"If they describe the users, pass `skip_columns={[*skipped, *suspects]!r}`."),
        ("If they are items, list every item in `items=`."),
    )
    if apart.any():
        cause = f"{grid.path}: the columns {suspects} do not hold ratings like the others."
        raise InputError(cause, *hints, ("Or list their levels too in `scale=`."))
    warn(f"{grid.path}: the columns {suspects} were read as items.", DataWarning, *hints)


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
    sizes = sizes.mask(frame.isin(gap_codes(counts.index, counts)))
    # In order of their middles, the columns before the first leap are the items.
    table = pd.DataFrame({"middle": sizes.median(), "highest": sizes.max(), "n": sizes.count()})
    table = table.dropna().sort_values("middle")
    reach = (1.5 * table["highest"].cummax().shift()).clip(lower=_USUAL_TOP)
    leaps = (table["middle"] > reach) & (table["n"] > 2)
    leaps &= (table["n"].cumsum().shift() > 5) & (3 * np.arange(len(table)) >= len(table))
    return frame.columns.isin(table.index[leaps.cummax()])


def unrated_marks(values: np.ndarray, scale: list | None, grid: Grid) -> list[float]:
    """The number, if any, that stands for unrated in a matrix whose empty cells are NaN."""
    counts = pd.Series(values.ravel(), copy=False).value_counts()
    if scale is not None:
        return [mark for mark in (0, -1, *_FAR_MARKS) if mark in counts.index and mark not in scale]
    # Leave out the first column, which may be a count.
    inner = pd.unique(values[:, 1:].ravel())
    for mark in _FAR_MARKS:
        others = inner[(inner != mark) & ~np.isnan(inner)]
        if mark in inner and len(others) and 2 * np.abs(others).max() < abs(mark):
            return [mark]
    lowest = counts.index.min()
    if counts.sum() < values.size or lowest not in (0, -1):
        return []
    named, none = (f"`unrated={int(lowest)!r}`"), ("`unrated='NA'`")
    hint = f"Pass {named}, or {none} if it is a rating."
    if counts.idxmax() != lowest or len(counts) < 3:
        raise InputError(
            f"{grid.path} looks like a users x items matrix, in which {lowest:g} could mean "
            "unrated.",
            hint,
            ("For one rating on each line, pass `layout='long'`."),
        )
    if 2 * counts.max() < values.size:
        warn(f"In {grid.path}, {lowest:g} was taken to mean unrated.", DataWarning, hint)
    return [lowest]
