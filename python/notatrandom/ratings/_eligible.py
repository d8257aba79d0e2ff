"""Which items may be recommended, and to whom."""

from typing import Any

import numpy as np

from .._base.cells import Cells
from ._data._column import Column
from ._data._ids import Ids
from ._data._ratings import Ratings, assemble
from ._request import Request


def candidate_items(known: Ids, request: Request, items: Any, exclude: Any) -> np.ndarray:
    allowed = np.full(len(known) + 1, items is None)  # the last place takes the unknown
    if items is not None:
        allowed[request.find_items(Column.of(items), "were not considered")] = True
    if exclude is not None:
        allowed[request.find_items(Column.of(exclude), "in exclude had no effect")] = False
    return np.flatnonzero(allowed[:-1]).astype(np.int32)


def barring(known: Ids, rated: Cells, pairs: Ratings, users: np.ndarray) -> Cells:
    """`rated`, which has a row for each of `users`, with their `pairs` added."""
    known.union(pairs._items, "exclude")  # refuses ids of the wrong type
    rows = pairs._users.find(users)
    extra = pairs._cells.take_users(rows[rows >= 0])
    owners = np.concatenate([rated.users(), np.flatnonzero(rows >= 0)[extra.users()]])
    items = np.concatenate([rated.items, known.find(pairs.items)[extra.items]])
    return assemble(owners, items, np.zeros_like(items), (len(users), rated.n_items, 1))[0]
