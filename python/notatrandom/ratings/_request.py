"""From the ids in a call to rows of a model: training, folded-in and cold-start users."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._base.cells import Cells
from .._base.checks import bad_setting, check_memory
from .._base.errors import InputError
from .._base.warnings import UnknownIdWarning, warn
from ._data import Ratings
from ._data._column import Column
from ._data._ids import Ids, checked_ids
from ._data._log import Log
from ._data._side_features import FeatureLookup
from ._data._training import cells_on
from ._revision import Changes

_USER_COST = 100  # of inferring a new user, in pairs, beside one for each of their ratings


@dataclass(frozen=True)
class UserBatch:
    """Users whose predictions are made together.

    `states` is what the model inferred about them from `cells`. If `complete`, an item with no
    cell is one that the user chose not to rate; otherwise it is no evidence. Users who are
    not those of the fit, `is_new`, may be inferred again in each call that names them.
    """

    cells: Cells
    states: Any
    complete: bool
    is_new: bool = True
    item_features: np.ndarray | None = None  # row k describes the unknown item at -2 - k
    log: Log | None = None  # if there is more to their choices than the cells show
    owned: Cells | None = None  # if they have more items than the cells show

    @cached_property
    def choices(self) -> Log:
        return Log.of(self.cells) if self.log is None else self.log

    def blocks(self, rows: np.ndarray, size: int) -> Sequence[slice | np.ndarray]:
        """The places in `rows`, in blocks that each cost about as much as `size` pairs."""
        if not self.is_new or is_one_user(rows):
            return [slice(first, first + size) for first in range(0, len(rows), size)]
        # A new user's pairs go together, and the first of them pays for the history.
        order = np.argsort(rows, kind="stable")
        users, offsets = rows[order], self.cells.offsets
        first_pairs = np.flatnonzero(np.diff(users, prepend=-1))
        costs = np.ones(len(rows), np.int64)
        costs[first_pairs] += (
            _USER_COST + offsets[users[first_pairs] + 1] - offsets[users[first_pairs]]
        )
        return np.split(order, 1 + np.flatnonzero(np.diff(costs.cumsum() // size)))


# Called as compute(batch, rows, items), with a result for each pair.
PairFunction = Callable[[UserBatch, np.ndarray, np.ndarray], np.ndarray]


def is_one_user(rows: np.ndarray) -> bool:
    return len(rows) == 1 or bool((rows == rows[:1]).all())


def in_blocks(
    compute: Callable[..., np.ndarray], size: int, shape: tuple[int, ...] = ()
) -> Callable[..., np.ndarray]:
    """A `PairFunction` for any number of pairs, in calls of about `size`. `shape` is a result's."""

    def blocked(batch: UserBatch, rows: np.ndarray, *others: np.ndarray) -> np.ndarray:
        results = np.empty((len(rows), *shape))
        for block in batch.blocks(rows, size):
            results[block] = compute(batch, rows[block], *(other[block] for other in others))
        return results

    return blocked


@dataclass(frozen=True)
class History:
    """Ratings that come with a call. If they `add`, a training user's own are kept as well."""

    ratings: Ratings
    complete: bool = False
    add: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.add, bool | np.bool_):
            raise bad_setting("history_adds", "True or False", self.add)


class Request:
    """Looks up the ids of one call, and notes the unknown ones for a single warning.

    `fold_in(cells, complete, features)` gives the states of users who are not as they were trained.
    `extend(rows, cells, features)` stands in for it where training users have gained cells.
    """

    def __init__(
        self,
        users: Ids,
        items: Ids,
        trained: UserBatch,
        fold_in: Callable[[Cells, bool, np.ndarray | None], Any],
        history: History | None,
        user_features: FeatureLookup | None,
        item_features: FeatureLookup | None,
        extend: Callable[[np.ndarray, Cells, np.ndarray | None], Any],
    ) -> None:
        self.users, self.items, self.trained = users, items, trained
        self._fold_in, self._extend, self._history = fold_in, extend, history
        self._user_features, self._item_features = user_features, item_features
        self._notes: list[str] = []

    def for_pairs(
        self,
        compute: Callable[..., np.ndarray],
        users: Any,
        items: Any,
        shape: tuple[int, ...] = (),
        values: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        """A `PairFunction` on pairs of ids, and on their `values`. `shape` is a result's."""
        user_column, item_column = paired(users, items)
        n_pairs = len(user_column.numbers)
        n_bytes = n_pairs * (16 * math.prod(shape) + 32)
        check_memory(n_bytes, f"{n_pairs:,} pairs", "Predict in batches.")
        columns, item_features = self._describe_items(item_column)
        results = np.empty((n_pairs, *shape))
        for batch, positions, rows in self.batches(user_column):
            described = replace(batch, item_features=item_features)
            others = (array[positions] for array in (columns, *values))
            results[positions] = compute(described, rows, *others)
        self.warn()
        return results

    def find_items(self, column: Column, fate: str) -> np.ndarray:
        """The position of each row's item, or -1. `fate` says what becomes of unknown ones."""
        distinct = checked_ids(column, "item")
        positions = self.items.find(distinct)
        self._note(self.items, distinct[positions < 0], fate)
        return positions[column.numbers]

    def batches(self, column: Column) -> Iterator[tuple[UserBatch, np.ndarray, np.ndarray]]:
        """Each batch, the rows of `column` whose users are in it, and their rows in the batch."""
        distinct = checked_ids(column, "user")
        rows = self.users.find(distinct)
        if self._history is None and len(rows) and rows.min() >= 0:  # a server's usual call
            yield self.trained, np.arange(len(column.numbers)), rows[column.numbers]
            return
        folded = self._listed(distinct)
        groups = [(self.trained, (rows >= 0) & ~folded)]
        if self._history is not None:
            extended = folded & (rows >= 0) & self._history.add
            for members, known in ((extended, rows[extended]), (folded & ~extended, None)):
                if members.any():
                    batch = self._from_history(self._history, distinct[members], known)
                    groups.append((batch, members))
                    rows[members] = np.arange(members.sum())
        if (unknown := rows < 0).any():
            batch, rows[unknown] = self._cold_start(distinct[unknown])
            groups.append((batch, unknown))
        for batch, members in groups:
            if members.any():
                positions = np.flatnonzero(members[column.numbers])
                yield batch, positions, rows[column.numbers[positions]]

    def fold_in(self, cells: Cells, complete: bool, ids: np.ndarray) -> UserBatch:
        """A batch of the users `ids`, who have these cells and no others."""
        return UserBatch(cells, self._fold_in(cells, complete, self.features_of(ids)), complete)

    def cells_of(self, batch: UserBatch, rows: np.ndarray, ids: np.ndarray) -> Cells:
        """All that the users `ids`, at `rows`, are known to have: in the batch or in the fit."""
        owned = self.trained.cells if self.trained.owned is None else self.trained.owned
        if not batch.is_new:
            return owned.take_users(rows)
        cells, trained = batch.cells.take_users(rows), self.users.find(ids)
        if not len(known := np.flatnonzero(trained >= 0)):
            return cells
        return cells.over(owned.take_users(trained[known]).with_users_at(known, len(ids)))

    def default_users(self) -> np.ndarray:
        """For a call that names none."""
        if self._history is not None:
            return self._history.ratings.users
        if not len(self.users):
            raise InputError(
                "This model holds no users, so there is nobody to make lists for.",
                "Give their ratings in `history=`.",
            )
        return self.users.values

    def check_users_of(self, pairs: Ratings, ids: np.ndarray, source: str) -> None:
        """Note if the pairs cannot be about the users `ids`, whose type is another."""
        if hint := pairs._users.mismatch_hint(ids, f"{source} pairs'"):
            self._notes.append(f"The {source} pairs matched no user.{hint}")

    def warn(self) -> None:
        if self._notes:
            warn(" ".join(self._notes), UnknownIdWarning)

    def _describe_items(self, column: Column) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's position, and the features of the unknown items that have some."""
        distinct = checked_ids(column, "item")
        positions, features = self.items.find(distinct), None
        if self._item_features is not None and len(unknown := np.flatnonzero(positions < 0)):
            values, found = self._item_features(distinct[unknown])
            positions[unknown[found]], features = -2 - np.arange(found.sum()), values[found]
        self._note(self.items, distinct[positions == -1], "were treated as typical items")
        return positions[column.numbers], features

    def _listed(self, ids: np.ndarray) -> np.ndarray:
        """Which of the users are in the history."""
        if self._history is None:
            return np.zeros(len(ids), bool)
        users = self._history.ratings._users
        listed = users.find(ids) >= 0
        if not listed.any() and (hint := users.mismatch_hint(ids, "history's")):
            self._notes.append(f"The history was not used.{hint}")
        return listed

    def _from_history(
        self, history: History, ids: np.ndarray, trained_rows: np.ndarray | None
    ) -> UserBatch:
        ratings, rows = history.ratings, history.ratings._users.find(ids)
        cells, offsets = cells_on(ratings, rows, self.items), ratings._cells.offsets
        if len(cells.items) < (offsets[rows + 1] - offsets[rows]).sum():
            rated = ratings.items[np.unique(ratings._cells.take_users(rows).items)]
            self._note(self.items, rated[self.items.find(rated) < 0], "in history were skipped")
        log = ratings._log()
        if log is not None:
            columns = self.items.find(ratings.items)
            log = log.take_users(rows).with_items_at(columns, len(self.items))
        if trained_rows is None:
            return replace(self.fold_in(cells, history.complete, ids), log=log)
        if log is not None or self.trained.log is not None:
            old = self.trained.choices.take_users(trained_rows)
            log = old.followed_by(Log.of(cells) if log is None else log)
        held = self.trained.cells.take_users(trained_rows)
        cells = Changes.of(held, cells, 1).added.over(held)
        states = self._extend(trained_rows, cells, self.features_of(ids))
        return UserBatch(cells, states, True, log=log)

    def features_of(self, ids: np.ndarray) -> np.ndarray | None:
        return None if self._user_features is None else self._user_features(ids)[0]

    def _cold_start(self, ids: np.ndarray) -> tuple[UserBatch, np.ndarray]:
        """A batch of users with no ratings, and their rows. Those with no features share one."""
        described = np.zeros(len(ids), bool)
        if self._user_features is not None:
            described = self._user_features(ids)[1]
        known = self.users
        if not len(known) and self._history is not None:
            known = self._history.ratings._users
        self._note(known, ids[~described], "were treated as new users with no ratings")
        own = np.concatenate([ids[described], ids[~described][:1]])
        cells = Cells.none(len(own), len(self.items), self.trained.cells.n_levels)
        rows = np.where(described, np.cumsum(described), len(own)) - 1
        return self.fold_in(cells, False, own), rows

    def _note(self, known: Ids, unknown: np.ndarray, fate: str) -> None:
        if len(unknown):
            examples = ", ".join(map(repr, unknown[:3].tolist())) + (", ..." * (len(unknown) > 3))
            self._notes.append(
                f"{len(unknown):,} unknown {known.axis}(s) ({examples}) {fate}."
                + known.mismatch_hint(unknown)
            )


def check_matrix(history: Any, users: Any) -> None:
    """Row u of a sparse matrix is user u's, so one with a row for each of `users` is refused."""
    if history is None or users is None or not sparse.issparse(history):
        return
    ids, n_rows = checked_ids(Column.of(users), "user"), history.shape[0]
    have_rows = history.ndim == 2 and ids.dtype != object and ((ids >= 0) & (ids < n_rows)).all()
    if have_rows and (len(ids) < n_rows or (ids == np.arange(n_rows)).all()):
        return
    raise InputError(
        "Row u of a matrix in `history` is that of user u, but this one seems to have a row for "
        "each user that was asked about.",
        "Pass the whole matrix, or a frame with the columns user and item.",
    )


def paired(user_ids: Any, item_ids: Any) -> tuple[Column, Column]:
    if isinstance(user_ids, set | frozenset) or isinstance(item_ids, set | frozenset):
        raise TypeError("A set has no order to match the predictions with. Pass a list of ids.")
    users, items = Column.of(user_ids), Column.of(item_ids)
    sizes = len(users.numbers), len(items.numbers)
    if sizes[0] == sizes[1]:
        return users, items
    if 1 not in sizes:
        raise ValueError(
            f"There are {sizes[0]:,} users and {sizes[1]:,} items. Give one of each per pair, "
            "or a single id on one side. For each user's best items, use recommend."
        )
    if sizes[0] == 1:
        return Column(users.distinct, np.zeros(sizes[1], np.int32)), items
    return users, Column(items.distinct, np.zeros(sizes[0], np.int32))
