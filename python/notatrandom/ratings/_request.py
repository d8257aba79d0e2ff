"""From the ids in a call to rows of a model: training users, folded-in users and strangers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.cells import Cells
from .._base.warnings import UnknownIdWarning, warn
from ._data import Ratings
from ._data._column import Column
from ._data._ids import Ids, checked_ids
from ._data._training import cells_on

_USER_COST = 100  # of inferring a new user, in pairs, beside one for each of their ratings


@dataclass(frozen=True)
class Audience:
    """Users whose predictions are made together.

    `states` is what the model inferred about them from `cells`. If `complete`, an item with no
    cell is one that the user chose not to rate; otherwise it is no evidence. Users who are
    not those of the fit, `is_new`, may be inferred again in each call that names them.
    """

    cells: Cells
    states: Any
    complete: bool
    is_new: bool = True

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


def is_one_user(rows: np.ndarray) -> bool:
    return bool((rows == rows[:1]).all())


class Request:
    """Looks up the ids of one call, and notes the unknown ones for a single warning."""

    def __init__(
        self,
        users: Ids,
        items: Ids,
        trained: Audience,
        fold_in: Callable[[Cells, bool], Any],
        history: Ratings | None,
        history_complete: bool,
    ) -> None:
        self._users, self._items, self._trained = users, items, trained
        self._fold_in, self._history, self._complete = fold_in, history, history_complete
        self._notes: list[str] = []

    def find_items(self, column: Column, fate: str) -> np.ndarray:
        """The position of each row's item, or -1. `fate` says what becomes of unknown ones."""
        distinct = checked_ids(column, "item")
        positions = self._items.find(distinct)
        self._note(self._items, distinct[positions < 0], fate)
        return positions[column.numbers]

    def audiences(self, column: Column) -> Iterator[tuple[Audience, np.ndarray, np.ndarray]]:
        """Each audience, the rows of `column` that are in it, and their rows in the audience."""
        distinct = checked_ids(column, "user")
        rows = self._users.find(distinct)
        folded = np.zeros(len(rows), bool)
        groups = []
        if self._history is not None:
            listed = self._history._users.find(distinct)
            if (folded := listed >= 0).any():
                groups.append((self._from_history(self._history, listed[folded]), folded))
                rows[folded] = np.arange(folded.sum())
            elif hint := self._history._users.mismatch_hint(distinct, "history's"):
                self._notes.append(f"The history was not used.{hint}")
        groups.append((self._trained, (rows >= 0) & ~folded))
        if (unknown := rows < 0).any():
            known = self._users if len(self._users) or not self._history else self._history._users
            self._note(known, distinct[unknown], "were treated as new users with no ratings")
            cells = Cells.none(1, len(self._items), self._trained.cells.n_levels)
            groups.append((Audience(cells, self._fold_in(cells, False), False), unknown))
            rows[unknown] = 0
        for audience, members in groups:
            if members.any():
                positions = np.flatnonzero(members[column.numbers])
                yield audience, positions, rows[column.numbers[positions]]

    def warn(self) -> None:
        if self._notes:
            warn(" ".join(self._notes), UnknownIdWarning)

    def _from_history(self, history: Ratings, rows: np.ndarray) -> Audience:
        cells = cells_on(history, rows, self._items)
        offsets = history._cells.offsets
        if len(cells.items) < (offsets[rows + 1] - offsets[rows]).sum():
            rated = history.items[np.unique(history._cells.take_users(rows).items)]
            self._note(self._items, rated[self._items.find(rated) < 0], "in history were skipped")
        return Audience(cells, self._fold_in(cells, self._complete), self._complete)

    def _note(self, known: Ids, unknown: np.ndarray, fate: str) -> None:
        if len(unknown):
            examples = ", ".join(map(repr, unknown[:3].tolist())) + (", ..." * (len(unknown) > 3))
            self._notes.append(
                f"{len(unknown):,} unknown {known.axis}(s) ({examples}) {fate}."
                + known.mismatch_hint(unknown)
            )
