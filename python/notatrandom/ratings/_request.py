"""From the ids in a call to rows of a model: training users, folded-in users and strangers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.cells import Cells
from .._base.warnings import UnknownIdWarning, warn
from ._data import Ratings
from ._data._column import Column
from ._data._ids import Ids, checked_ids
from ._data._training import cells_on


@dataclass(frozen=True)
class Audience:
    """Users whose predictions are made together.

    `states` is what the model inferred about them from `cells`. If `complete`, an item with no
    cell is one that the user chose not to rate; otherwise it is no evidence.
    """

    cells: Cells
    states: Any
    complete: bool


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
