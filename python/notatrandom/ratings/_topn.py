"""Lists of the best items: which items may be in them, how they are found, and their frames."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from .._base.cells import RANDOM, Cells
from .._base.checks import bad_setting, check_choice, check_integer, check_memory
from .._base.errors import InputError
from .._base.loop import progress_bar
from .._base.native import core
from .._base.warnings import DataWarning, warn
from ._data import Ratings
from ._data._column import Column, read_only
from ._data._frame import has_columns
from ._data._ids import Ids, checked_ids
from ._data._scale import Scale
from ._data._training import as_pairs
from ._request import PairFunction, Request, UserBatch

_SCORES_PER_BLOCK = 2**27  # between two looks at Ctrl-C
_TABLE_BYTES = 2**24  # of scores that are written by one kernel and read by the next
_FEW_CHOICES = 10  # two items with so many have half of their cosine for a similarity
_LIKED_SHARE = 0.25  # of the scale, at its top

# Each list's items, with -1 at the end of a short one, and their scores.
Lists = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Criterion:
    """The score of a pair: its mean rating, P(chosen), or P(chosen) P(level >= `liked` | rated)."""

    by: str
    liked: int = 0

    @classmethod
    def of(cls, by: str, like_threshold: Any, scale: Scale) -> "Criterion":
        check_choice("by", by, ("liked", "response", "rating"))
        if like_threshold is None:
            low, high = scale.values[[0, -1]].tolist()
            return cls(by, int(scale.values.searchsorted(high - _LIKED_SHARE * (high - low))))
        if by != "liked":
            raise InputError(
                f"`like_threshold` has no effect with `by={by!r}`.",
                "Leave it out, or pass `by='liked'`.",
            )
        if (level := scale.lowest_from(like_threshold)) == len(scale):
            raise InputError(
                f"`like_threshold={like_threshold!r}` is above every rating on the scale {scale}.",
                "Lower `like_threshold`.",
            )
        return cls(by, level)


@dataclass(frozen=True)
class Query:
    """The task of picking the best `n` of the ascending `candidates` for some rows of a batch."""

    batch: UserBatch
    rows: np.ndarray
    candidates: np.ndarray
    barred: Cells  # what may not be picked, with a row for each of `rows`
    n: int
    repeats: bool = False  # whether what the users have may be picked

    def in_parts(self, size: int, pick: Callable[["Query"], Lists]) -> Lists:
        """`pick` on `size` rows at a time."""
        if len(self.rows) <= max(size, 1):
            return pick(self)
        parts = np.array_split(np.arange(len(self.rows)), -(-len(self.rows) // max(size, 1)))
        items, scores = zip(*(pick(self.of(part)) for part in parts), strict=True)
        return np.concatenate(items), np.concatenate(scores)

    def of(self, places: np.ndarray) -> "Query":
        return replace(self, rows=self.rows[places], barred=self.barred.take_users(places))

    @property
    def native(self) -> tuple[Any, np.ndarray, int]:
        """The arguments barred, candidates and n of a ranking kernel."""
        return self.barred.native(), self.candidates, self.n


def best_by_pairs(query: Query, score: PairFunction, n_threads: int) -> Lists:
    """By scoring every pair."""

    def pick(part: Query) -> Lists:
        pairs = np.repeat(part.rows, len(part.candidates)), np.tile(part.candidates, len(part.rows))
        scores = score(part.batch, *pairs).reshape(len(part.rows), -1)
        return core().ranking.rank_scores(scores, *part.native, n_threads)

    return query.in_parts(_TABLE_BYTES // (16 * len(query.candidates)), pick)


def best_in_tables(
    query: Query,
    table: Callable[[Query], np.ndarray],
    n_threads: int,
    rank: Callable[[Query, np.ndarray], Lists] | None = None,
) -> Lists:
    """From `table(query)`, a float32 for each row and item: by default, the scores."""

    def pick(part: Query) -> Lists:
        values = table(part)
        if rank is not None:
            return rank(part, values)
        return core().ranking.rank_table(values, *part.native, n_threads)

    return query.in_parts(max(16, _TABLE_BYTES // (4 * query.barred.n_items)), pick)


def best_under_bounds(
    query: Query, best_bounds: Callable[[Query], Lists], share: PairFunction, depth: int
) -> Lists:
    """Where a score is a bound times a `share` of at most 1 (Fagin's threshold algorithm).

    It looks at the `depth` highest bounds, and deeper where the next could still make the list.
    """

    def pick(part: Query) -> Lists:
        items, bounds = best_bounds(replace(part, n=min(depth, len(part.candidates))))
        shares = share(part.batch, np.repeat(part.rows, items.shape[1]), items.clip(0).ravel())
        top, scores = _sorted(items, bounds * shares.reshape(items.shape), part.n)
        unsure = np.flatnonzero((items[:, -1] >= 0) & (bounds[:, -1] > scores[:, -1]))
        if len(unsure) and depth < len(part.candidates):
            deeper = best_under_bounds(part.of(unsure), best_bounds, share, 4 * depth)
            top[unsure], scores[unsure] = deeper
        return top, scores

    return query.in_parts(_TABLE_BYTES // (16 * depth), pick)


def rescored(query: Query, items: np.ndarray, score: PairFunction) -> Lists:
    """Lists that were found in single precision, scored and sorted by `score`."""
    pairs = np.repeat(query.rows, query.n), np.maximum(items, 0).ravel()
    return _sorted(items, score(query.batch, *pairs).reshape(items.shape), query.n)


def _sorted(items: np.ndarray, scores: np.ndarray, n: int) -> Lists:
    scores = np.where(items < 0, -np.inf, scores)
    order = np.lexsort((items, -scores))[:, :n]
    return np.take_along_axis(items, order, axis=1), np.take_along_axis(scores, order, axis=1)


def recommend(
    request: Request,
    users: Any,
    n: int,
    *,
    pick: Callable[[Query], Lists],
    score: PairFunction,
    popular: np.ndarray | None = None,
    repeats: bool = False,
    items: Any = None,
    exclude: Any = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """The frame of each user's best `n` items, among those that the mask `popular` marks.

    `score` serves where each user has candidates of their own, and `pick` where all have the same.
    """
    n = check_integer("n", n)
    if not isinstance(repeats, bool | np.bool_):
        raise bad_setting("repeats", "True or False", repeats)
    own, excluded = (as_pairs(given) if _is_pairs(given) else None for given in (items, exclude))
    if users is None:
        users = request.default_users() if own is None else own.users
    ids = checked_ids(Column.of(users), "user")
    for pairs, source in ((own, "candidate"), (excluded, "excluded")):
        if pairs is not None:
            request.check_users_of(pairs, ids, source)
    candidates = _candidates(
        request, popular, items if own is None else own.items, exclude if excluded is None else None
    )
    width = len(candidates) if own is None else np.diff(own._cells.offsets).max(initial=0)
    n = int(min(n, width))
    check_memory(64 * len(ids) * n, f"{n:,} items for {len(ids):,} users", "Ask for fewer.")
    top, scores = np.full((len(ids), n), -1, np.int32), np.empty((len(ids), n))
    size = max(1, _SCORES_PER_BLOCK // max(width * (1 if own is None else 128), 512 * n, 1))
    for batch, block, rows in _blocks(request, ids, size, verbose):
        if not n:
            continue
        barred = request.cells_of(batch, rows, ids[block])
        if repeats:
            barred = Cells.none(len(rows), barred.n_items, 1)
        if excluded is not None:
            barred = _cells_of(excluded, ids[block], request.items, "exclude").over(barred)
        query = Query(batch, rows, candidates, barred, n, repeats)
        if own is None:
            top[block], scores[block] = pick(query)
        else:
            offered = _cells_of(own, ids[block], request.items, "items")
            offered = offered.where(np.isin(offered.items, candidates))
            top[block], scores[block] = _best_of_own(query, offered, score)
    request.warn()
    if items is not None and n and not repeats and exclude is None and popular is None:
        _warn_of_bare_lists(ids[top[:, 0] < 0], own)
    return _as_frame((top, scores), ids, request.items, "user", "item")


def _warn_of_bare_lists(users: np.ndarray, own: Ratings | None) -> None:
    if own is not None:
        users = users[own._users.find(users) >= 0]
    if len(users):
        warn(
            f"{len(users):,} user(s) got no list, as none of their candidates is new to them.",
            DataWarning,
            "To rank what they already have, pass `repeats=True`.",
        )


def similar_items(
    request: Request,
    directions: np.ndarray,
    items: Any,
    n: int,
    *,
    candidates: Any,
    popular: np.ndarray | None,
    n_threads: int,
) -> pd.DataFrame:
    """The frame of each item's `n` nearest others, by the products of their `directions`."""
    n = check_integer("n", n)
    ids = checked_ids(Column.of(items), "item")
    positions = request.find_items(Column(ids, np.arange(len(ids))), "have no similar items")
    ids, positions = ids[positions >= 0], positions[positions >= 0]
    candidates = _candidates(request, popular, candidates, None)
    n = max(1, min(n, len(candidates)))
    check_memory(64 * len(ids) * n, f"{n:,} items for {len(ids):,} items", "Ask for fewer.")
    offsets = np.arange(len(ids) + 1, dtype=np.int64)
    themselves = Cells(offsets, positions, np.zeros(len(ids), np.uint8), len(request.items), 1)
    lists = Query(request.trained, positions, candidates, themselves, n).in_parts(
        _SCORES_PER_BLOCK // len(request.items),
        lambda part: core().ranking.rank_products(
            directions[part.rows], directions, None, *part.native, n_threads
        ),
    )
    request.warn()
    cosines = lists[0], lists[1].clip(-1, 1)
    return _as_frame(cosines, ids, request.items, "item", "similar_item")


def chosen_counts(cells: Cells) -> np.ndarray:
    """How many users chose to rate each item."""
    items = cells.items[cells.codes < RANDOM] if cells.code_counts[RANDOM:].any() else cells.items
    pieces = np.array_split(items, len(items) // 2**22 + 1)  # bincount widens its input
    return np.sum([np.bincount(piece, minlength=cells.n_items) for piece in pieces], axis=0)


def rated_enough(counts: Callable[[], np.ndarray | None], min_ratings: int) -> np.ndarray | None:
    """The mask of the items whose count is at least `min_ratings`, or None for all."""
    if not check_integer("min_ratings", min_ratings, minimum=0):
        return None
    if (known := counts()) is None:
        raise InputError(
            "This model holds no user's ratings, so it cannot count those of an item.",
            "Leave out `min_ratings`.",
            "Or list the items to choose from in `items=`.",
        )
    return known >= min_ratings


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """The directions of `vectors` in single precision. A row of zeros stays one."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.maximum(lengths, 1e-20), np.float32)


def shrunk_directions(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Their products are cosines, shrunk toward 0 where an item has few choices."""
    return (
        unit_rows(vectors.astype(np.float32)) * np.sqrt(counts / (counts + _FEW_CHOICES))[:, None]
    )


def _is_pairs(given: Any) -> bool:
    return isinstance(given, Ratings) or has_columns(given)


def _candidates(
    request: Request, popular: np.ndarray | None, items: Any, exclude: Any
) -> np.ndarray:
    if popular is None and items is None and exclude is None:
        return _positions(len(request.items))
    allowed = np.full(len(request.items) + 1, items is None)  # the last place takes the unknown
    if items is not None:
        allowed[request.find_items(Column.of(items), "were not considered")] = True
    if exclude is not None:
        allowed[request.find_items(Column.of(exclude), "in exclude had no effect")] = False
    return np.flatnonzero(allowed[:-1] & (True if popular is None else popular)).astype(np.int32)


@lru_cache(maxsize=8)
def _positions(n_items: int) -> np.ndarray:
    return read_only(np.arange(n_items, dtype=np.int32))


def _blocks(
    request: Request, ids: np.ndarray, size: int, verbose: bool
) -> Iterator[tuple[UserBatch, np.ndarray, np.ndarray]]:
    """`Request.batches` in blocks of `size` users, with a progress bar."""
    with progress_bar(len(ids), "recommend", True) if verbose else nullcontext() as bar:
        for batch, positions, rows in request.batches(Column(ids, np.arange(len(ids)))):
            for first in range(0, len(rows), size):
                yield batch, positions[first : first + size], rows[first : first + size]
                if bar is not None:
                    bar.update(min(size, len(rows) - first))


def _cells_of(pairs: Ratings, users: np.ndarray, items: Ids, source: str) -> Cells:
    """The `pairs` of known items, with a row for each of `users`."""
    items.union(pairs._items, source)  # refuses ids of the wrong type
    rows = pairs._users.find(users)
    listed = pairs._cells.take_users(rows[rows >= 0]).with_items_at(
        items.find(pairs.items), len(items)
    )
    listed = replace(listed, codes=np.zeros_like(listed.codes), n_levels=1)
    return listed.with_users_at(np.flatnonzero(rows >= 0), len(users))


def _best_of_own(query: Query, offered: Cells, score: PairFunction) -> Lists:
    """The lists where each row has the candidates in its row of `offered`."""

    def keys(cells: Cells) -> np.ndarray:
        return cells.users().astype(np.int64) * cells.n_items + cells.items

    offered = offered.where(~np.isin(keys(offered), keys(query.barred), assume_unique=True))
    owners = offered.users()
    values = score(query.batch, query.rows[owners], offered.items)
    order = np.lexsort((-values, owners))
    ranks = np.arange(len(order)) - offered.offsets[owners]
    kept = ranks < query.n
    shape = len(query.rows), query.n
    top, scores = np.full(shape, -1, np.int32), np.zeros(shape)
    top[owners[kept], ranks[kept]] = offered.items[order[kept]]
    scores[owners[kept], ranks[kept]] = values[order[kept]]
    return top, scores


def _as_frame(lists: Lists, ids: np.ndarray, items: Ids, owner: str, member: str) -> pd.DataFrame:
    top, scores = lists
    is_listed = top >= 0
    row, rank = is_listed.nonzero()
    columns = [ids[row], rank + 1, items.values[top[is_listed]], scores[is_listed]]
    # The public constructor takes as long as a user's list does. Only text needs its inference.
    has_text = object in (ids.dtype, items.values.dtype)
    return pd.DataFrame._from_arrays(
        columns, _labels(owner, member).view(), pd.RangeIndex(len(row)), verify_integrity=has_text
    )


@cache
def _labels(owner: str, member: str) -> pd.Index:
    return pd.Index([owner, "rank", member, "score"])
