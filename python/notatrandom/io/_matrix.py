"""Which cells of a users x items file are ratings."""

import numpy as np
import pandas as pd

from .._base.warnings import DataWarning, warn
from ._grid import Column, Grid
from ._numbers import is_word
from ._options import argument
from ._roles import names_users

_FAR_MARKS = (99, -99, 999, -999, 9999, -9999, -9)


def holds_user_ids(grid: Grid, first: Column, words: set[str]) -> bool:
    """Whether the first column labels the rows."""
    if grid.header:
        title = grid.title(0)
        if title.casefold() in ("", "id", "name") or names_users(title):
            return True
    if any(is_word(text) and text not in words for text in first.texts):
        return True
    # Ratings repeat before long.
    return len(first.cells) == len(first.codes) > 11 and all(map(str.isdecimal, first.texts))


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
    cure = (
        f"Pass {argument('unrated', int(lowest))}, or {argument('unrated', 'NA')} if it is a rating"
    )
    if counts.idxmax() != lowest or len(counts) < 3:
        raise ValueError(
            f"{grid.path} looks like a users x items matrix, in which {lowest:g} could mean "
            f"unrated. {cure}. For one rating on each line, pass {argument('layout', 'long')}."
        )
    if 2 * counts.max() < values.size:
        warn(f"In {grid.path}, {lowest:g} was taken to mean unrated. {cure}.", DataWarning)
    return [lowest]
