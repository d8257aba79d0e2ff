"""Scoring anyone's top-n lists against what users went on to choose."""

from typing import Any

import numpy as np
import pandas as pd

from ..._base.checks import check_integer
from ..._base.errors import InputError
from ..._base.native import core, thread_count
from ..._base.warnings import DataWarning, warn
from ..._data import column_names
from .._data import Ratings
from .._data._column import Column
from .._data._frame import frame_columns
from .._data._ids import Ids, checked_ids
from .._data._training import as_clicks, as_ratings, known_only


def evaluate_lists(
    lists: Any,
    test: Any,
    n: int | None = None,
    *,
    like_threshold: Any = None,
    items: Any = None,
    train: Any = None,
) -> dict[str, float]:
    """Score top-n lists by the held-out items that they found in the whole catalogue.

    `evaluate`'s NDCG only orders a user's own test items, so it is far higher and says nothing
    about finding them.

    Parameters
    ----------
    lists : frame
        The columns user and item, as from `recommend`. Each user's items are in the order of a
        column rank, or else of a column score, highest first, or else of the rows.
    test : frame, Ratings or sparse matrix
        The pairs that should be found, with the columns user and item.
    n : int, optional
        How many of each list count. By default, the length of the longest.
    like_threshold : a rating, optional
        Count only the test pairs whose rating is at least this. By default all count.
    items : sequence of ids, optional
        The catalogue, for coverage. By default the items of `lists` and of `test`, which as
        `Ratings` has its whole population.
    train : frame, Ratings or sparse matrix, optional
        The pairs that show how popular each item is. By default those of `test` do.

    Returns
    -------
    dict
        The first four are means over the users with a test pair. One with no list scores 0.

        ndcg : the hits, each over log2(1 + rank), as a share of the best possible.
        recall : the share of the user's test items that are in their list.
        precision : the hits over `n`.
        hit_rate : whether the list has any hit.
        coverage : the share of the catalogue that is in some list.
        novelty : the mean over the listed items of -log2 of the share of users who chose them.
        popularity_bias : that share's mean over the listed items, over its mean for the test
        pairs. Above 1, the lists lean more to popular items than the users do.

    See Also
    --------
    evaluate : Scores predicted ratings.

    Examples
    --------
    >>> import notatrandom as nar
    >>> lists = {"user": [1, 1, 2, 2], "item": ["a", "b", "a", "c"]}
    >>> scores = nar.evaluate_lists(lists, {"user": [1, 2], "item": ["b", "d"]})
    >>> round(scores["ndcg"], 3), scores["recall"], scores["coverage"]
    (0.315, 0.5, 0.75)
    """
    wanted = _wanted(test, like_threshold)
    users, listed = map(Column.of, frame_columns(lists, user="user", item="item"))
    places = _places(lists, users, listed)
    n = int(places.max(initial=0)) + 1 if n is None else check_integer("n", n)
    catalogue = wanted._items.union(Ids.of(listed, "item"), "lists")
    wanted._users.union(Ids.of(users, "user"), "lists")  # refuses ids of the wrong type
    if items is not None:
        catalogue = Ids.of(Column.of(items), "item")
        wanted._items.union(catalogue, "items")

    rows = wanted._users.find(checked_ids(users, "user"))[users.numbers]
    item_ids = checked_ids(listed, "item")
    counted = (places < n) & (rows >= 0)
    columns = wanted._items.find(item_ids)[listed.numbers[counted]]
    found = core().ratings.locate(
        wanted._cells.native(), rows[counted], columns, thread_count(None)
    )
    owners, hit_places = rows[counted][found >= 0], places[counted][found >= 0]

    sizes = np.diff(wanted._cells.offsets)
    tested = sizes > 0
    n_unlisted = np.count_nonzero(np.bincount(rows[counted], minlength=len(sizes))[tested] == 0)
    _warn_of_mismatch(int(n_unlisted), int(tested.sum()), len(owners), isinstance(test, Ratings))
    hits = np.bincount(owners, minlength=len(sizes))[tested]
    gains = np.bincount(owners, 1 / np.log2(hit_places + 2), len(sizes))[tested]
    best = np.cumsum(1 / np.log2(np.arange(min(n, sizes.max())) + 2))
    shown = catalogue.find(item_ids[np.bincount(listed.numbers, places < n, len(item_ids)) > 0])
    return {
        "ndcg": float(np.mean(gains / best[np.minimum(sizes[tested], len(best)) - 1])),
        "recall": float(np.mean(hits / sizes[tested])),
        "precision": float(np.mean(hits) / n),
        "hit_rate": float(np.mean(hits > 0)),
        "coverage": float(np.sum(shown >= 0) / max(len(catalogue), 1)),
        **_popularity(item_ids, listed.numbers[places < n], wanted, train),
    }


def _popularity(
    ids: np.ndarray, listed: np.ndarray, wanted: Ratings, train: Any
) -> dict[str, float]:
    """`listed` indexes `ids`. Each count gains half a user, so that no novelty is infinite."""
    known = wanted if train is None else as_clicks(train)
    known._items.union(wanted._items, "test")  # refuses ids of the wrong type
    counts = np.bincount(known._cells.items, minlength=known.n_items + 1)  # the last is for -1
    shares = (counts + 0.5) / (np.count_nonzero(np.diff(known._cells.offsets)) + 1)
    of_lists = shares[known._items.find(ids)][listed]
    of_test = shares[known._items.find(wanted.items)][wanted._cells.items]
    if not len(listed):
        return {"novelty": np.nan, "popularity_bias": np.nan}
    return {
        "novelty": float(-np.log2(of_lists).mean()),
        "popularity_bias": float(of_lists.mean() / of_test.mean()),
    }


def _wanted(test: Any, like_threshold: Any) -> Ratings:
    if like_threshold is None:
        wanted = as_clicks(test)
    else:
        ratings = known_only(as_ratings(test))
        wanted = ratings._where(ratings._cells.codes >= ratings._scale.lowest_from(like_threshold))
    if not len(wanted):
        which = "" if like_threshold is None else f" with a rating of {like_threshold!r} or more"
        raise InputError(f"There are no test pairs{which} to find.", "Check the test frame.")
    return wanted


def _places(lists: Any, users: Column, items: Column) -> np.ndarray:
    """Each row's place in its user's list, from 0."""
    rows = pd.DataFrame({"user": users.numbers, "item": items.numbers})
    if (repeated := rows.duplicated().to_numpy()).any():
        raise InputError(
            f"A list has the same item twice, in {users.row_name(int(repeated.argmax()))}.",
            "Drop the repeats, which would count a hit twice.",
        )
    for name, sign in (("rank", 1), ("score", -1)):
        if name in column_names(lists):
            column = Column.of(*frame_columns(lists, order=name))
            keys = pd.to_numeric(column.distinct, errors="coerce").astype(float)
            if np.isnan(keys).any():
                raise InputError(
                    f"The column {name} must hold a number in every row.", "Or drop it."
                )
            rows = rows.take(np.argsort(sign * keys[column.numbers], kind="stable"))
            break
    return rows.groupby("user").cumcount().sort_index().to_numpy()


def _warn_of_mismatch(n_unlisted: int, n_tested: int, n_hits: int, may_be_split: bool) -> None:
    if n_unlisted:
        warn(
            f"{n_unlisted:,} of the {n_tested:,} test users have no list, and score 0.",
            DataWarning,
            "Make lists for them, or drop their test rows.",
        )
    elif not n_hits and may_be_split:
        warn(
            "No list has any test item. A model never recommends withheld pairs or exposures.",
            DataWarning,
            "Use split(withhold=False) or split(by='time'), and leave test pairs out of the fit.",
        )
