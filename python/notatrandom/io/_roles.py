"""Whether a file of ratings is a long table or a matrix, and which column is which.

A column has a role if the caller says so, if its name claims the role and no other's does as well,
or in a file without names by the convention user, item, rating, time. Nothing else decides.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from .._base.errors import InputError
from .._data import listed
from ..ratings._data._clicks import FOR_CLICKS
from ..ratings._errors import NoRatingsError
from ._cells import Distinct, Row, Table
from ._numbers import all_match, is_number, is_word

Roles = dict[str, int]

_NOUNS = {
    "user": "user customer cust client reviewer rater respondent member person visitor reader "
    "viewer listener buyer shopper player participant critic judge profile account",
    "item": "item movie film product book song track album artist joke game anime show series "
    "video app business restaurant hotel place venue recipe beer wine article news course title",
    "rating": "rating ratings stars star score overall",
    "time": "timestamp time ts date datetime createdat ratedat unixreviewtime",
}
_IDS = {"user": "uid", "item": "iid mid asin isbn sku"}
# These may mean something else, so they claim a role only if no other name does.
_VAGUE = {"user": "u", "item": "i", "rating": "r rate grade vote value"}
_NOT_ONES_OWN = {"avg", "average", "mean", "total", "num", "number", "count", "n"}
_RECORDS = "row review rating order session transaction event record"  # their ids are no items
_EVENT = "(review|rating|rated|order|invoice|purchase|event|transaction)"
_ID, _EMAIL, _NOUN, _HINT = 4, 3, 2, 1  # the strengths of a claim
_TRAITS = (
    "age gender sex income education occupation zip zipcode postcode quantity qty price amount"
)
_CHECKED_ROWS = 100_000


def _letters(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).partition(":")[0].casefold())


def _claim(name: object, role: str) -> int:
    """How strongly a name claims a role. `movieId` outranks `title`, which may not be unique."""
    plain, nouns = _letters(name), _NOUNS[role].split()
    if role in _IDS:
        stem = re.sub(r"^id|(id|idx|index|no|number|key|code)$", "", plain)
        if {plain, stem} & {*_IDS[role].split()} or (stem != plain and stem in nouns):
            return _ID
        if role == "user" and plain.endswith("email") and plain[:-5] in nouns:
            return _EMAIL  # two people may share a name
        plain = re.sub(r"(?<=.)(name|title)$", "", plain)
    if role == "time" and re.fullmatch(f"{_EVENT}(date|time|timestamp)|date{_EVENT}", plain):
        return _HINT
    if role == "rating":  # as in Your Rating or bookRating
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
        is_own = not _NOT_ONES_OWN.intersection(words)
        if is_own and (
            plain.endswith("rating") or re.fullmatch(r"(review|user|my|your)(stars|score)", plain)
        ):
            return _NOUN
    return _NOUN if plain in nouns else _HINT * (plain in _VAGUE.get(role, "").split())


def names_users(name: str) -> bool:
    return _claim(name, "user") > _HINT


def names_items(name: str) -> bool:
    return _claim(name, "item") > _HINT


def names_trait(name: object) -> bool:
    """Whether it is what a survey or a shop notes beside the ratings."""
    return _letters(name) in _TRAITS.split()


def names_ratings(names: list[Hashable]) -> bool:
    """Whether the names are those of a long table of ratings, with at most a time besides."""
    roles = [*_NOUNS][: max(len(names), 3)]
    return len(roles) == len(names) and all(any(_claim(x, role) for x in names) for role in roles)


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


def given_roles(table: Table, **keys: Hashable | None) -> Roles:
    """The columns that the caller names."""
    named = {role: key for role, key in keys.items() if key is not None and key is not False}
    roles = {role: table.position(role, key) for role, key in named.items()}
    if len(set(roles.values())) < len(roles):
        raise InputError(f"Give {_arguments(roles)} different columns of {table.path}.")
    return roles


def _arguments(roles: Iterable[str]) -> str:
    *others, last = (f"`{role}=`" for role in roles)
    return f"{', '.join(others)} and {last}" if others else last


def claimants(table: Table, role: str, taken: Roles) -> list[int]:
    """The free columns whose names have the strongest claim to a role."""
    free = [j for j in range(len(table.columns)) if j not in taken.values()]
    # Among many columns, `i` and `r` are more likely items than roles.
    named = (j for j in free if len(table.title(j)) > 1 or len(_data_columns(table)) <= 3)
    claims = {j: _claim(table.title(j), role) for j in named}
    strongest = max([_HINT, *claims.values()])
    return [j for j, claim in claims.items() if claim == strongest]


def _data_columns(table: Table) -> list[int]:
    """All but empty columns, an unnamed index and times."""
    positions = range(len(table.columns))
    if table.header:
        return [j for j in positions if table.title(j) and not _claim(table.title(j), "time")]
    return [j for j in positions if any(table.top(j)) and (j < 2 or not _holds_times(table, j))]


def _holds_times(table: Table, position: int) -> bool:
    """Seconds or milliseconds since 1970, or dates that start with their year."""
    cells = list(filter(None, table.top(position)))
    return bool(cells) and all_match(r"\d{9,13}|\d{4}-\d\d-\d\d.*", cells)


def time_candidates(table: Table, roles: Roles) -> list[int]:
    if table.header:
        return claimants(table, "time", roles)
    free = [j for j in range(len(table.columns)) if j not in roles.values()]
    return [j for j in free[:1] if _holds_times(table, j)]


def find_roles(table: Table, wanted: tuple[str, ...], given: Roles, *hints: str) -> Roles:
    """A column for each `wanted` role, or an error that lists the candidates."""
    roles, data = dict(given), _data_columns(table)
    candidates: dict[str, list[int]] = {}
    for role in (role for role in wanted if role not in given):
        free = [j for j in data if j not in roles.values()]
        candidates[role] = claimants(table, role, roles) if table.header else free[:1]
        roles |= {role: candidates[role][0]} if len(candidates[role]) == 1 else {}
    if candidates.get("item") == [] and len(data) == len(wanted):  # `parkId` is then the item
        ids = [j for j in data if j not in roles.values() and _is_id(table.title(j))]
        roles |= {"item": ids[0]} if len(ids) == 1 and "user" in roles else {}
    spare = [j for j in data if j not in roles.values()]
    if table.header and roles.keys() >= {*wanted}:
        rivals = {x: _rivals(table, x, roles, spare) for x in ("item", "rating") if x in candidates}
        candidates |= {
            role: [roles.pop(role), *others] for role, others in rivals.items() if others
        }
    if not (unclear := [role for role in wanted if role not in roles]):
        return roles
    positions = sorted({j for role in unclear for j in candidates[role] or spare})
    names = listed([table.names[j] for j in positions])
    what = " or the ".join(unclear)
    problem = f"Cannot tell which column of {table.path} is the {what}. The candidates are {names}."
    has_no_ratings = "rating" in unclear and not candidates["rating"]
    raise (NoRatingsError if has_no_ratings and len(data) == 2 else InputError)(
        problem if positions else f"{table.path} has no column for the {what}.",
        f"Name {'it' if len(unclear) == 1 else 'them'} with {_arguments(unclear)}."
        * bool(positions),
        FOR_CLICKS * has_no_ratings,
        "If the first line is data, pass `header=False`." * (not roles and not table.is_typed),
        *(hints if len(roles) < 2 else ()),
    )


def _is_id(name: str) -> bool:
    stem = re.fullmatch(r"(.+?)(?:[\W_](?i:id)|(?<=[a-z])I[Dd])", name)
    return stem is not None and _letters(stem[1]) not in _RECORDS.split()


def _rivals(table: Table, role: str, roles: Roles, spare: list[int]) -> list[int]:
    """The columns that the cells prefer to the one whose name claims a role.

    A title is no id if it stands for two values of another column, as a film and its remake do, or
    if it hardly recurs, as a review's own does. A rating that all of an item's or a user's rows
    share is an average.
    """

    def codes(j: int) -> np.ndarray:
        return Distinct.of(table.columns[j].spelled(slice(_CHECKED_ROWS))).codes.astype(np.int64)

    def sizes(axis: str, j: int) -> tuple[int, int, int]:
        """The numbers of ids, of their pairs with the column's values, and of rows."""
        ids, known = codes(roles[axis]), (cells := codes(j)) >= 0
        pairs = ids[known] * len(cells) + cells[known]
        return len(np.unique(ids[known])), len(np.unique(pairs)), len(pairs)

    own, name = roles[role], table.title(roles[role])
    if role == "item":
        if not spare or _claim(name, role) == _ID or not any(map(is_word, table.top(own))):
            return []
        if _letters(name) == "title" and 2 * codes(own).max() > len(codes(own)) > 20:
            return spare
        counts = {j: sizes("item", j) for j in spare}
        return [j for j, (n, pairs, rows) in counts.items() if n < pairs <= min(1.25 * n, rows / 2)]
    numeric = [j for j in spare if any(map(is_number, table.top(j)))]
    if not numeric and not any(re.fullmatch(r"\d[.,]\d*[1-46-9]\d*", x) for x in table.top(own)):
        return []  # whole and half stars are no averages
    tallies = (sizes(axis, own) for axis in ("item", "user"))
    is_shared = any(n == pairs < rows - 20 for n, pairs, rows in tallies) and codes(own).max() > 0
    if is_shared and not numeric:
        raise InputError(
            f"{table.path}: {name!r} is the same in all rows of an item or user, like an average.",
            f"If it is each user's own rating, pass `rating={name!r}`.",
            FOR_CLICKS,
        )
    return numeric if is_shared or _claim(name, role) == _HINT else []


def is_matrix(table: Table, given: Roles, words: set[str]) -> bool:
    """Whether the columns are items. `words` may stand among the ratings."""
    if given.keys() - {"user"}:
        return False
    width, named = len(table.columns), {role: claimants(table, role, given) for role in _NOUNS}
    if named["rating"] or (named["item"] and (named["user"] or given)):
        return False
    others = [j for j in range(1, min(width, 50)) if not names_users(table.title(j))]
    words = words | _shared_words(table, others)
    fit = [_could_be_ratings(table.top(j), words) for j in others]
    if not table.header:
        if width == 4 and fit[-1] and not _holds_times(table, 3):
            raise InputError(
                f"{table.path} has four columns and no names for them.",
                "If they start with user, item and rating, pass `layout='long'`.",
                "If each row is a user and each column an item, pass `layout='matrix'`.",
            )
        return width > 4 and all(fit)
    if width < 3 or not all(fit):
        return False
    numbered = all(is_number(table.title(j)) for j in range(1, width))
    labelled = not table.title(0) and all(map(is_word, table.top(0)))
    return len(_data_columns(table)) > 3 or numbered or labelled


def _shared_words(table: Table, positions: list[int]) -> set[str]:
    """A few words that recur across columns of numbers, as "unknown" or ".a" may for not rated."""
    tops = [set(table.top(j)) for j in positions]
    uses = Counter(cell for top in tops for cell in top)
    shared = {cell for cell, n in uses.items() if (n > 1 or cell[:1] == ".") and is_word(cell)}
    n_numeric = sum(any(map(is_number, top)) for top in tops)
    return shared if len(shared) < 6 and n_numeric > 1 else set()


def _could_be_ratings(cells: Row, words: set[str]) -> bool:
    """Not mostly text, or long numbers such as timestamps."""
    counts = Counter(filter(None, cells))
    long = r"\d{5}|.*[eE]\+?0*([5-9]|[1-9]\d)"
    odd = (n for x, n in counts.items() if x not in words and (is_word(x) or re.match(long, x)))
    return 2 * sum(odd) <= counts.total()
