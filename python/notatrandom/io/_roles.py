"""Whether a file of ratings is a long table or a matrix, and which column is which."""

import re
from collections.abc import Hashable

from ._grid import Grid, Row
from ._numbers import is_number, is_word
from ._options import argument
from .table import column_names, position_of

ROLES = ("user", "item", "rating")
# Earlier names win, so that `movieId` is preferred to `title`.
_NAMES = {
    "user": "user u uid customer cust reviewer rater respondent member person visitor reader",
    "item": "item i iid mid movie product book song track joke film game anime business recipe "
    "article asin isbn sku title",
    "rating": "rating ratings r stars star score overall rate grade vote value",
    "time": "timestamp time ts date datetime",
}


def _rank(name: object, role: str) -> int | None:
    plain = re.sub(r"[\W_]", "", str(name).partition(":")[0].casefold())
    forms = {plain, re.sub(r"^id|(id|idx|index|name)$", "", plain)}
    if role == "rating" and plain.endswith("rating"):
        forms.add("value")
    return next((rank for rank, known in enumerate(_NAMES[role].split()) if known in forms), None)


def names_users(cell: str) -> bool:
    return len(cell) > 1 and _rank(cell, "user") is not None


def judge_header(words: set[str], first: Row) -> bool | None:
    """What the first row of ratings says by itself: a rating in third place makes it data."""
    if names_users(first[0]):
        return True
    is_long = len(first) in (3, 4) and first[0]
    return False if is_long and (is_number(first[2]) or first[2] in words) else None


def long_columns(
    grid: Grid, layout: str, chosen: dict[str, Hashable | None], words: set[str]
) -> list[int] | None:
    """The positions of user, item and rating, or None for a matrix. `words` are on the scale."""
    if layout == "matrix":
        return None
    names = column_names(grid, grid.width)
    used = [j for j in range(grid.width) if _has_content(grid, j)]
    found = {role: position_of(c, names, grid.path) for role, c in chosen.items() if c is not None}
    if len(set(found.values())) < len(found):
        raise ValueError(f"user, item and rating must be three different columns, not {chosen}.")
    is_long = layout == "long" or bool(found.keys() - {"user"})
    if grid.header:
        used = [j for j in used if grid.title(j) and _rank(names[j], "time") is None]
        for role in ROLES:
            free = (j for j in used if j not in found.values())
            ranked = [(rank, j) for j in free if (rank := _rank(names[j], role)) is not None]
            if role not in found and ranked:
                found[role] = min(ranked)[1]
    else:
        used = [j for j in used if j < 3 or _could_be_ratings(grid, j, words)]
    rest = [j for j in used if j not in found.values()]
    is_long = is_long or "rating" in found or len(found) == 2
    could_be_matrix = not is_long and _could_be_matrix(grid, words)
    if could_be_matrix and grid.header and len(used) <= 3 and not _labels_a_matrix(grid, used):
        # So narrow a table is long if users recur in its first column, and otherwise unclear.
        could_be_matrix, is_long = False, bool(grid.title(0)) and _repeats(grid, 0)
    elif len(used) == 3 and not could_be_matrix:
        is_long = True
    if len(found) == 3 or (is_long and (len(used) == 3 or (not grid.header and len(used) > 3))):
        return [found[role] if role in found else rest.pop(0) for role in ROLES]
    if could_be_matrix:
        return None
    shown = ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8)
    raise ValueError(
        f"Cannot tell the user, item and rating among the columns of {grid.path}: {shown}. Name "
        "them with user=, item= and rating= (--user, --item, --rating). If each row is a user "
        f"and each column an item, pass {argument('layout', 'matrix')}."
    )


def _cells(grid: Grid, position: int) -> list[str]:
    return [row[position].strip() for row in grid.sample]


def _has_content(grid: Grid, position: int) -> bool:
    return any(_cells(grid, position)) or bool(grid.title(position))


def _labels_a_matrix(grid: Grid, used: list[int]) -> bool:
    """Whether the columns have numbers for names, or the rows have words below an empty corner."""
    numbered = all(is_number(grid.title(j)) for j in used if j)
    return numbered or (not grid.title(0) and all(map(is_word, _cells(grid, 0))))


def _repeats(grid: Grid, position: int) -> bool:
    return len(set(_cells(grid, position))) < len(grid.sample)


def _could_be_ratings(grid: Grid, position: int, words: set[str]) -> bool:
    """Not mostly text, or long numbers such as timestamps."""
    cells = _cells(grid, position)
    return 2 * sum(
        is_word(cell) or bool(re.match(r"\d{5}|.*[eE]\+?0*([5-9]|[1-9]\d)", cell))
        for cell in cells
        if cell not in words
    ) <= sum(map(bool, cells))


def _could_be_matrix(grid: Grid, words: set[str]) -> bool:
    # Four unnamed columns may as well be a long table with one to spare.
    narrowest = 3 if grid.header else 5
    columns = [j for j in range(1, min(grid.width, 50)) if not names_users(grid.title(j))]
    return grid.width >= narrowest and all(_could_be_ratings(grid, j, words) for j in columns)
