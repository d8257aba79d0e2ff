"""Whether a file of ratings is a long table or a matrix, and which column is which."""

import re
from collections import Counter
from collections.abc import Hashable

from .._base.errors import InputError
from ..ratings._data._clicks import FOR_CLICKS
from ..ratings._errors import NoRatingsError
from ._columns import column_names, listing, position_of
from ._grid import Grid, Row
from ._numbers import all_match, is_number, is_word

ROLES = ("user", "item", "rating")
# Earlier names win, so that `movieId` is preferred to `title`.
_NAMES = {
    "user": "user u uid customer cust reviewer rater respondent member person visitor reader",
    "item": "item i iid mid movie product book song track joke film game anime business recipe "
    "article asin isbn sku title",
    "rating": "rating ratings r stars star score overall rate grade vote value",
    "time": "timestamp time ts date datetime createdat ratedat unixreviewtime",
}
# What a survey asks about its users, beside their ratings.
_TRAITS = {
    "age",
    "gender",
    "sex",
    "income",
    "education",
    "occupation",
    "zip",
    "zipcode",
    "postcode",
}
ROLE_SETTINGS = "`user=`, `item=` and `rating=`"


def _rank(name: object, role: str) -> int | None:
    plain = re.sub(r"[\W_]", "", str(name).partition(":")[0].casefold())
    forms = {plain, re.sub(r"^id|(id|idx|index|name)$", "", plain)}
    if role == "rating" and plain.endswith("rating"):
        forms.add("value")
    return next((rank for rank, known in enumerate(_NAMES[role].split()) if known in forms), None)


def names_users(cell: str) -> bool:
    return len(cell) > 1 and _rank(cell, "user") is not None


def names_trait(name: object) -> bool:
    return re.sub(r"[\W_]", "", str(name).casefold()) in _TRAITS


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


def judge_click_header(first: Row) -> bool | None:
    if names_users(first[0]):
        return True
    return False if first[0] and any(map(is_number, first[:4])) else None


def click_columns(grid: Grid, chosen: dict[str, Hashable | None]) -> dict[str, int]:
    """The positions of user and item."""
    names = column_names(grid, grid.width)
    candidates = _candidates(grid, set())
    found = _with_named_roles(grid, candidates, _chosen_positions(chosen, names, grid))
    rest = [j for j in candidates if j not in found.values()]
    n_open = len(chosen.keys() - found.keys())
    if n_open in (0, len(rest)) or (not grid.header and len(rest) > n_open):
        return {axis: found[axis] if axis in found else rest.pop(0) for axis in chosen}
    raise InputError(
        f"Cannot tell the user and the item among the columns of {grid.path}: {listing(names)}.",
        ("Name them with `user=` and `item=`."),
    )


def time_column(grid: Grid, chosen: Hashable | None, roles: dict[str, int]) -> dict[str, int]:
    """The column that is asked for, or else one with the name or the look of a time, if any."""
    if chosen is False:
        return {}
    if chosen is not None:
        position = position_of(chosen, column_names(grid, grid.width), grid.path)
        if position in roles.values():
            raise InputError("Give `time=` a column of its own.")
        return {"time": position}
    free = [j for j in range(grid.width) if j not in roles.values()]
    if not grid.header:
        return {"time": free[0]} if free and _holds_times(grid, free[0]) else {}
    ranked = [(rank, j) for j in free if (rank := _rank(grid.title(j), "time")) is not None]
    return {"time": min(ranked)[1]} if ranked else {}


def _holds_times(grid: Grid, position: int) -> bool:
    """Seconds or milliseconds since 1970, or dates that start with their year."""
    cells = list(filter(None, grid.top(position)))
    return bool(cells) and all_match(r"\d{9,13}|\d{4}-\d\d-\d\d.*", cells)


def _chosen_positions(
    chosen: dict[str, Hashable | None], names: list[Hashable], grid: Grid
) -> dict[str, int]:
    found = {role: position_of(c, names, grid.path) for role, c in chosen.items() if c is not None}
    if len(set(found.values())) < len(found):
        raise InputError(f"Give three different columns to {ROLE_SETTINGS}.")
    return found


def long_columns(
    grid: Grid,
    layout: str,
    chosen: dict[str, Hashable | None],
    words: set[str],
    time: Hashable | None,
) -> dict[str, int] | None:
    """The positions of user, item and rating, or None for a matrix. `words` are on the scale."""
    if layout == "matrix":
        return None
    names = column_names(grid, grid.width)
    found = _chosen_positions(chosen, names, grid)
    timed = [] if time is None or time is False else [position_of(time, names, grid.path)]
    told_long = layout == "long" or bool(found.keys() - {"user"}) or bool(timed)
    candidates = [j for j in _candidates(grid, words) if j not in timed]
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
        return {role: found[role] if role in found else rest.pop(0) for role in ROLES}
    cause = f"Cannot tell the user, item and rating among the columns of {grid.path}: "
    cause += f"{listing(names)}."
    name_them = f"Name them with {ROLE_SETTINGS}."
    if len(candidates) == 2 or found.keys() == {"user", "item"}:
        raise (NoRatingsError if len(candidates) == 2 else InputError)(cause, name_them, FOR_CLICKS)
    raise InputError(
        cause,
        name_them,
        ("If each row is a user and each column an item, pass `layout='matrix'`."),
        ("Name any column of other data in `skip_columns=`."),
    )


def _candidates(grid: Grid, words: set[str]) -> list[int]:
    """The columns that could play a role: not empty ones, an unnamed index or times."""
    if grid.header:
        return [
            j for j in range(grid.width) if grid.title(j) and _rank(grid.title(j), "time") is None
        ]
    used = (j for j in range(grid.width) if any(grid.top(j)))
    return [
        j
        for j in used
        if j < 2 or (not _holds_times(grid, j) if j == 2 else _could_be_ratings(grid, j, words))
    ]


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
    if not _could_be_matrix(grid, words | _shared_words(grid)):
        return "long" if len(candidates) == 3 else None
    if not grid.header or len(candidates) > 3:
        return "matrix"
    if all(is_number(grid.title(j)) for j in candidates if j):
        return "matrix"
    first = grid.top(0)
    if not grid.title(0):
        return "matrix" if all(map(is_word, first)) else None
    return "long" if len(set(first)) < len(first) else None


def _shared_words(grid: Grid) -> set[str]:
    """A few words that recur across columns of numbers, as "unknown" or ".a" may for not rated."""
    tops = [set(grid.top(j)) for j in range(1, min(grid.width, 50))]
    uses = Counter(cell for top in tops for cell in top)
    shared = {cell for cell, n in uses.items() if (n > 1 or cell[:1] == ".") and is_word(cell)}
    n_numeric = sum(any(map(is_number, top)) for top in tops)
    return shared if len(shared) < 6 and n_numeric > 1 else set()


def _could_be_ratings(grid: Grid, position: int, words: set[str]) -> bool:
    """Not mostly text, or long numbers such as timestamps."""
    cells = grid.top(position)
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
