"""Whether a file of ratings is a long table or a matrix, and which column is which."""

import re
from collections.abc import Hashable

from ._columns import column_names, listing, position_of
from ._grid import Grid, Row
from ._numbers import is_number, is_word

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


def names_ratings(names: list[Hashable]) -> bool:
    """Whether the names are those of a long table of ratings, with at most a time besides."""
    roles = [*ROLES, "time"][: max(len(names), 3)]
    return len(roles) == len(names) and all(
        any(_rank(name, role) is not None for name in names) for role in roles
    )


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
    found = {role: position_of(c, names, grid.path) for role, c in chosen.items() if c is not None}
    if len(set(found.values())) < len(found):
        raise ValueError("Give three different columns to user=, item= and rating=.")
    told_long = layout == "long" or bool(found.keys() - {"user"})
    candidates = _candidates(grid, words)
    found = _with_named_roles(grid, candidates, found)
    guess = (
        "long"
        if told_long or "rating" in found or len(found) > 1
        else _guess(grid, candidates, words)
    )
    if guess == "matrix":
        return None
    rest = [j for j in candidates if j not in found.values()]
    n_open = len(ROLES) - len(found)
    # Without names the order decides. With them, only a column that nothing else could be.
    if guess == "long" and (n_open in (0, len(rest)) or (not grid.header and len(rest) > n_open)):
        return [found[role] if role in found else rest.pop(0) for role in ROLES]
    raise ValueError(
        f"Cannot tell the user, item and rating among the columns of {grid.path}: "
        f"{listing(names)}. Name them with user=, item= and rating=. If each row is a user and "
        "each column an item, remove any column of other data, and pass layout='matrix'."
    )


def _candidates(grid: Grid, words: set[str]) -> list[int]:
    """The columns that could play a role: not empty ones, an unnamed index or times."""
    if grid.header:
        return [
            j for j in range(grid.width) if grid.title(j) and _rank(grid.title(j), "time") is None
        ]
    used = (j for j in range(grid.width) if any(_cells(grid, j)))
    return [j for j in used if j < 3 or _could_be_ratings(grid, j, words)]


def _with_named_roles(grid: Grid, candidates: list[int], chosen: dict[str, int]) -> dict[str, int]:
    # Among many columns, `i` and `r` are more likely items than roles.
    named = [j for j in candidates if len(grid.title(j)) > 1 or len(candidates) == 3]
    found = dict(chosen)
    for role in ROLES:
        free = (j for j in named if j not in found.values())
        ranked = [(rank, j) for j in free if (rank := _rank(grid.title(j), role)) is not None]
        if ranked:
            found.setdefault(role, min(ranked)[1])
    return found


def _guess(grid: Grid, candidates: list[int], words: set[str]) -> str | None:
    """The layout by the cells alone, or None if they allow both or neither."""
    if not _could_be_matrix(grid, words):
        return "long" if len(candidates) == 3 else None
    if not grid.header or len(candidates) > 3:
        return "matrix"
    if all(is_number(grid.title(j)) for j in candidates if j):
        return "matrix"
    first = _cells(grid, 0)
    if not grid.title(0):
        return "matrix" if all(map(is_word, first)) else None
    return "long" if len(set(first)) < len(first) else None


def _cells(grid: Grid, position: int) -> list[str]:
    return [row[position].strip() for row in grid.sample]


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
