"""The names of a table's columns, and finding the one that a user means."""

from collections.abc import Hashable
from difflib import get_close_matches

from .._base.errors import InputError
from .._persist import PathLike
from ._grid import Grid


def column_names(grid: Grid, width: int) -> list[Hashable]:
    """Distinct names: an empty one becomes `column_3`, and a second `age` becomes `age_2`."""
    if grid.header is None:
        return list(range(width))
    titles = [grid.title(j) for j in range(width)]
    written = set(titles)
    names: dict[Hashable, None] = {}
    for j, title in enumerate(titles):
        name = stem = title or f"column_{j}"
        copy = 1
        while name in names or (name != title and name in written):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


def position_of(column: Hashable, names: list[Hashable], path: PathLike) -> int:
    """Find a column by its name, in any letter case, or by its position from 0."""
    if column in names:
        return names.index(column)
    folded = [str(name).casefold() for name in names]
    if (text := str(column).strip().casefold()) in folded:
        return folded.index(text)
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    close = get_close_matches(text, folded, n=1, cutoff=0.75)
    hint = f"Did you mean {names[folded.index(close[0])]!r}?" if close else ""
    raise InputError(
        f"{path} has no column {column!r}.", (hint or f"Its columns are {listing(names)}.")
    )


def listing(names: list[Hashable]) -> str:
    return ", ".join(map(repr, names[:12])) + f" and {len(names) - 12:,} more" * (len(names) > 12)
