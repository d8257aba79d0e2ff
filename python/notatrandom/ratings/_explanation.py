"""Which of a user's ratings a score rests on, by leaving each out in turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._base.cells import WITHHELD, Cells
from .._base.checks import check_integer
from ._data._column import Column
from ._data._ids import checked_ids
from ._data._log import Log
from ._request import PairFunction, Request, UserBatch, paired

_CELLS_PER_BLOCK = 2**18  # bounds the memory, and the wait for Ctrl-C


@dataclass(frozen=True)
class Omissions:
    """Copies of one user, who has `cells`. Copy i lacks the cell `left_out[i]`, if there is one."""

    cells: Cells
    complete: bool
    features: np.ndarray | None  # one row
    left_out: np.ndarray
    log: Log | None = None

    @cached_property
    def copies(self) -> Cells:
        whole = self.cells.take_users(np.zeros(len(self.left_out), np.int32))
        return whole.where((np.arange(len(self.cells.items)) != self.left_out[:, None]).ravel())

    @property
    def logs(self) -> Log | None:
        """The copies' choices."""
        if self.log is None:
            return None
        omitted = np.append(self.cells.items, -1)[self.left_out]
        whole = self.log.take_users(np.zeros(len(omitted), np.int32))
        return whole.where((self.log.items != omitted[:, None]).ravel())


def weightiest_ratings(
    request: Request,
    score: PairFunction,
    labels: np.ndarray | None,
    users: Any,
    items: Any,
    n: int,
    states_of: Callable[[Omissions], Any],
) -> pd.DataFrame:
    """The frame of `Recommender.explain`. `labels` names the levels, if there are ratings."""
    n = check_integer("n", n)
    user_column, item_column = paired(users, items)
    columns = request.find_items(item_column, "were treated as typical items")
    user_ids, item_ids = (
        checked_ids(column, axis)[column.numbers]
        for column, axis in ((user_column, "user"), (item_column, "item"))
    )
    found = [(*np.empty((4, 0), np.int64), np.empty(0))]
    for cells, log, complete, pairs in _by_user(request, user_column):
        features = request.features_of(user_ids[pairs[:1]])
        user = Omissions(cells, complete, features, np.arange(0), log)
        effects = _effects(user, states_of, score, columns[pairs])
        shown = np.flatnonzero(cells.codes != WITHHELD)
        best = shown[np.argsort(-effects[:, shown], axis=1, kind="stable")[:, :n]]
        place, rank = np.indices(best.shape).reshape(2, -1)
        cell = best.ravel()
        level = cells.codes[cell] & WITHHELD
        found.append((pairs[place], rank, cells.items[cell], level, effects[place, cell]))
    request.warn()
    pair, rank, rated, level, effect = map(np.concatenate, zip(*found, strict=True))
    frame = pd.DataFrame(
        {
            "user": user_ids[pair],
            "item": item_ids[pair],
            "rank": rank + 1,
            "rated_item": request.items.values[rated],
            **({} if labels is None else {"rating": labels[level]}),
            "effect": effect,
        }
    )
    return frame.take(np.argsort(pair, kind="stable")).reset_index(drop=True)


def _by_user(
    request: Request, users: Column
) -> Iterator[tuple[Cells, Log | None, bool, np.ndarray]]:
    """For each user with any cells: those, their log, whether they are complete, and the pairs."""
    for batch, positions, rows in request.batches(users):
        order = np.argsort(rows, kind="stable")
        for places in np.split(order, 1 + np.flatnonzero(np.diff(rows[order]))):
            if len((cells := batch.cells.take_users(rows[places[:1]])).items):
                log = None if batch.log is None else batch.log.take_users(rows[places[:1]])
                yield cells, log, batch.complete, positions[places]


def _effects(
    user: Omissions, states_of: Callable[[Omissions], Any], score: PairFunction, items: np.ndarray
) -> np.ndarray:
    """How far each item's score falls without each of one user's cells, as items x cells."""
    count = len(user.cells.items)
    scores = np.empty((count + 1, len(items)))  # the last row leaves nothing out
    size = max(1, _CELLS_PER_BLOCK // (count + len(items)))
    for first in range(0, count + 1, size):
        left_out = np.arange(first, min(first + size, count + 1))
        omissions = replace(user, left_out=left_out)
        batch = UserBatch(omissions.copies, states_of(omissions), user.complete, log=omissions.logs)
        rows = np.arange(len(left_out), dtype=np.int32)
        values = score(batch, rows.repeat(len(items)), np.tile(items, len(rows)))
        scores[left_out] = values.reshape(len(rows), -1)
    return (scores[-1] - scores[:-1]).T
