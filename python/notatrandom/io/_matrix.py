"""Which cells of a users x items file are ratings."""

import numpy as np
import pandas as pd

from .._base.warnings import DataWarning, warn
from ._grid import Column, Grid
from ._numbers import is_word
from ._roles import names_users

_FAR_MARKS = (99, -99, 999, -999, 9999, -9999, -9)


def user_column(grid: Grid, columns: list[Column], words: set[str]) -> int | None:
    """The position of the column that labels the rows, if one does."""
    if grid.header and grid.title(0).casefold() in ("", "id", "name"):
        return 0
    first = columns[0]
    if 2 * sum(is_word(text) and text not in words for text in first.texts) > len(first.texts):
        return 0
    for j in range(len(columns)):
        if names_users(grid.title(j)):
            return j
    # Ratings repeat before long.
    distinct = len(first.cells) == len(first.codes) > 11
    return 0 if distinct and all(map(str.isdecimal, first.texts)) else None


def check_labels(ids: np.ndarray, rated: np.ndarray, grid: Grid) -> np.ndarray:
    """Which rows have a user. A row with ratings needs one of its own."""
    labelled = pd.notna(ids)
    wrong = np.where(labelled, pd.Index(ids).duplicated(), rated)
    if wrong.any():
        raise ValueError(
            f"{grid.place(int(wrong.argmax()))}: the user id is missing or repeated, so this is no "
            "users x items matrix. Mend it, or if each line holds one rating, name the columns "
            "with user=, item= and rating=."
        )
    return labelled


def counts_the_rest(values: np.ndarray) -> bool:
    """Whether the first column is each row's number of ratings, as in the Jester files."""
    rated = np.count_nonzero(~np.isnan(values[:, 1:]), axis=1)
    given = ~np.isnan(values[:, 0])  # a count may equal the mark for unrated
    agree = np.array_equal(values[given, 0], rated[given])
    return agree and given.sum() > max(2, len(values) / 2) and rated.max() > 10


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
    cure = f"Pass unrated={int(lowest)!r}, or unrated='NA' if it is a rating"
    if counts.idxmax() != lowest or len(counts) < 3:
        raise ValueError(
            f"{grid.path} looks like a users x items matrix, in which {lowest:g} could mean "
            f"unrated. {cure}. For one rating on each line, pass layout='long'."
        )
    if 2 * counts.max() < values.size:
        warn(f"In {grid.path}, {lowest:g} was taken to mean unrated. {cure}.", DataWarning)
    return [lowest]
