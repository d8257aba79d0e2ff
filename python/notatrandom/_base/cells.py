"""The stored cells of a users x items table, as the core reads them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._persist import lasting_state
from .native import core

if TYPE_CHECKING:
    from .._core import Core, common

# A cell's code is its level if it was chosen, WITHHELD, or RANDOM + the level of a random rating.
WITHHELD = 127
RANDOM = 128


@dataclass(frozen=True, eq=False)
class Cells:
    """Compressed sparse rows, one for each user, with the items of a row in ascending order."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    codes: np.ndarray  # uint8
    n_items: int
    n_levels: int

    @classmethod
    def none(cls, n_users: int, n_items: int, n_levels: int) -> "Cells":
        offsets = np.zeros(n_users + 1, np.int64)
        return cls(offsets, np.empty(0, np.int32), np.empty(0, np.uint8), n_items, n_levels)

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    def users(self) -> np.ndarray:
        """The row of each cell."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.offsets))

    def hiding(self, hidden: np.ndarray) -> "Cells":
        """These cells, with those that the mask `hidden` marks withheld."""
        return replace(self, codes=np.where(hidden, np.uint8(WITHHELD), self.codes))

    def as_chosen(self) -> "Cells":
        """These cells, with the random ratings as ordinary ones."""
        return replace(self, codes=self.codes % RANDOM) if self.code_counts[RANDOM:].any() else self

    def where(self, keep: np.ndarray) -> "Cells":
        """The cells that the mask `keep` marks, in the same rows."""
        kept = np.flatnonzero(keep)
        offsets = np.searchsorted(kept, self.offsets).astype(np.int64)
        return Cells(offsets, self.items[kept], self.codes[kept], self.n_items, self.n_levels)

    def take_users(self, rows: np.ndarray) -> "Cells":
        if len(rows) == 1 or (
            len(rows) and (np.diff(rows) == 1).all()
        ):  # a run of rows needs no copy
            offsets = self.offsets[rows[0] : rows[-1] + 2]
            run = slice(offsets[0], offsets[-1])
            return Cells(
                offsets - offsets[0], self.items[run], self.codes[run], self.n_items, self.n_levels
            )
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        kept = np.repeat(self.offsets[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return Cells(offsets, self.items[kept], self.codes[kept], self.n_items, self.n_levels)

    def with_users_at(self, places: np.ndarray, n_users: int) -> "Cells":
        """Among more users. `places` ascend."""
        if n_users == self.n_users:
            return self
        return replace(self, offsets=spread_offsets(self.offsets, places, n_users))

    def with_items_at(self, places: np.ndarray, n_items: int) -> "Cells":
        """Among other items. `places` ascend, but for those of -1, whose cells are dropped."""
        drops = places.min(initial=0) < 0
        if n_items == self.n_items and not drops and (places == np.arange(n_items)).all():
            return self
        cells = replace(self, items=places.astype(np.int32)[self.items], n_items=n_items)
        return cells.where(cells.items >= 0) if drops else cells

    def over(self, lower: "Cells") -> "Cells":
        """The cells of both, which have the same rows. Where both have one, this one's stands.

        Only the rows that have a cell here are searched. The others are copied.
        """
        users = self.users()
        rows, ranks = np.unique(users, return_inverse=True)
        touched, width = lower.take_users(rows), np.int64(lower.n_items)
        keys, wanted = touched.users() * width + touched.items, ranks * width + self.items
        places = np.searchsorted(keys, wanted)
        is_new = np.append(keys, -1)[places] != wanted
        places += lower.offsets[users] - touched.offsets[ranks]
        codes = lower.codes.copy()
        codes[places[~is_new]] = self.codes[~is_new]
        new, places = self.where(is_new), places[is_new]
        items, codes = (
            np.insert(lower.items, places, new.items),
            np.insert(codes, places, new.codes),
        )
        return replace(lower, offsets=lower.offsets + new.offsets, items=items, codes=codes)

    def of_items(self, items: np.ndarray) -> "Cells":
        """Transposed: a row for each of the distinct `items`, with their users as its columns."""
        rows = np.full(self.n_items, -1, np.int32)
        rows[items] = np.arange(len(items))
        places = np.flatnonzero((rows >= 0)[self.items])
        rows = rows[self.items[places]]
        users = (np.searchsorted(self.offsets, places, side="right") - 1).astype(np.int32)
        order = np.argsort(rows, kind="stable")
        offsets = np.searchsorted(rows[order], np.arange(len(items) + 1))
        return Cells(offsets, users[order], self.codes[places[order]], self.n_users, self.n_levels)

    @cached_property
    def chosen(self) -> "Cells":
        """These cells, less the random ratings."""
        return self.where(self.codes < RANDOM) if self.code_counts[RANDOM:].any() else replace(self)

    @cached_property
    def code_counts(self) -> np.ndarray:
        """The number of cells with each of the 256 codes."""
        # In pieces, since bincount widens its input to 64 bits.
        pieces = np.array_split(self.codes, len(self.codes) // 2**20 + 1)
        return np.sum([np.bincount(piece, minlength=256) for piece in pieces], axis=0)

    def native(self) -> "common.Cells":
        """The core's checked view of these cells, made once for each build."""
        build = core()
        if build not in self._views:
            self._views[build] = build.common.Cells(
                offsets=self.offsets,
                items=self.items,
                codes=self.codes,
                n_items=self.n_items,
                n_levels=self.n_levels,
            )
        return self._views[build]

    @cached_property
    def _views(self) -> "dict[Core, common.Cells]":
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)


def spread_offsets(offsets: np.ndarray, places: np.ndarray, n_rows: int) -> np.ndarray:
    """The offsets of `n_rows` rows, with the given ones at the ascending `places`."""
    sizes = np.zeros(n_rows + 1, np.int64)
    sizes[places + 1] = np.diff(offsets)
    return sizes.cumsum()
