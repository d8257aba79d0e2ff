"""Who chose what, when and how often: what a list needs to know beyond the set of pairs."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.cells import RANDOM, Cells, spread_offsets
from ..._base.errors import InputError


@dataclass(frozen=True, eq=False)
class Log:
    """Compressed sparse rows of choices, one for each user, in ascending order of item.

    With `times` an entry is an event, and a pair's events stand together, oldest first. Without
    them an entry is a pair.
    """

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    n_items: int
    times: np.ndarray | None = None  # float64, and -inf where unknown
    counts: np.ndarray | None = None  # float32: the choices in each entry, if any has several
    dated: bool = False  # whether the times were dates, and are now seconds

    @classmethod
    def of(cls, cells: Cells) -> "Log":
        """The chosen cells, each chosen once and at no known time."""
        if cells.codes.max(initial=0) >= RANDOM:
            cells = cells.where(cells.codes < RANDOM)
        return cls(cells.offsets, cells.items, cells.n_items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self), np.float32) if self.counts is None else self.counts

    def users(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.offsets))

    def keys(self) -> np.ndarray:
        """A number for each entry's pair. They ascend."""
        return self.users() * np.int64(self.n_items) + self.items

    def find(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The newest entry of each pair, or -1. So is that of an item below 0."""
        keys, wanted = np.append(-1, self.keys()), rows * np.int64(self.n_items) + items
        places = np.searchsorted(keys, wanted, side="right") - 1
        return np.where((keys[places] == wanted) & (items >= 0), places - 1, -1)

    def is_newest(self) -> np.ndarray:
        """Which entries are the last of their pair."""
        marks = np.append(self.items[1:] != self.items[:-1], True)[: len(self)]
        marks[self.offsets[1:][self.offsets[1:] > 0] - 1] = True
        return marks

    def pairs(self) -> "Log":
        """Each pair once, at its newest time."""
        return self if self.times is None else self.where(self.is_newest())

    def as_cells(self) -> Cells:
        pairs = self.pairs()
        return Cells(pairs.offsets, pairs.items, np.zeros(len(pairs), np.uint8), self.n_items, 1)

    def where(self, keep: np.ndarray) -> "Log":
        kept = np.flatnonzero(keep)
        return self._taking(kept, np.searchsorted(kept, self.offsets))

    def take_users(self, rows: np.ndarray) -> "Log":
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.append(0, np.cumsum(sizes))
        kept = np.repeat(self.offsets[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return self._taking(kept, offsets)

    def with_users_at(self, places: np.ndarray, n_users: int) -> "Log":
        """Among more users. `places` ascend."""
        return replace(self, offsets=spread_offsets(self.offsets, places, n_users))

    def with_items_at(self, places: np.ndarray, n_items: int) -> "Log":
        """Among other items. `places` ascend, but for those of -1, whose entries are dropped."""
        log = replace(self, items=places[self.items].astype(np.int32, copy=False), n_items=n_items)
        return log.where(log.items >= 0) if places.min(initial=0) < 0 else log

    def followed_by(self, later: "Log") -> "Log":
        """The choices of both, which have the same rows. Undated `later` ones are the newest."""
        keys = np.append(self.keys(), later.keys())
        offsets, items = self.offsets + later.offsets, np.append(self.items, later.items)
        order = np.argsort(keys, kind="stable")  # a merge of two runs
        if self.times is None and later.times is None:
            both = Log(offsets, items[order], self.n_items)
            is_last = both.is_newest()
            if self.counts is None and later.counts is None and is_last.all():
                return both
            weights = np.append(self.weights, later.weights)[order]
            counts = np.diff(np.cumsum(weights, dtype=float)[is_last], prepend=0)
            return replace(both.where(is_last), counts=counts.astype(np.float32))
        first = np.full(len(self), -np.inf) if self.times is None else self.times
        times = np.append(first, self.times_of(later))
        order = in_time_order(order, keys, times)
        has_counts = self.counts is not None or later.counts is not None
        sizes = np.append(self.weights, later.weights)[order] if has_counts else None
        dated = later.dated if self.times is None else self.dated
        return Log(offsets, items[order], self.n_items, times[order], sizes, dated)

    def filled_from(self, other: "Log") -> "Log":
        """With the entries of `other`, which has the same rows, for the pairs that this one lacks.

        They keep their times if those compare with these, and otherwise count as the oldest.
        """
        extra = other.where(self.find(other.users(), other.items) < 0)
        if not len(extra):
            return self
        if self.times is None or extra.dated != self.dated:
            extra = replace(extra.pairs(), times=None)
        return extra.followed_by(self)

    def times_of(self, later: "Log") -> np.ndarray:
        """Its own, if they can be compared with these. Or else the moment after the newest."""
        if later.times is None:
            newest = -np.inf if self.times is None else self.times.max(initial=-np.inf)
            return np.full(len(later), np.nextafter(newest, np.inf) if newest > -np.inf else 0.0)
        if self.times is not None and self.dated != later.dated and np.isfinite(later.times).any():
            old, new = ("dates", "numbers") if self.dated else ("numbers", "dates")
            raise InputError(
                f"The model's times are {old}, and the new ones are {new}.",
                f"Convert them to {old}.",
            )
        return later.times

    def _taking(self, kept: np.ndarray, offsets: np.ndarray) -> "Log":
        times, counts = (None if x is None else x[kept] for x in (self.times, self.counts))
        offsets = offsets.astype(np.int64, copy=False)
        return Log(offsets, self.items[kept], self.n_items, times, counts, self.dated)


def in_time_order(order: np.ndarray, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`order` sorts the `keys`. Each run of equal ones is then sorted by time, in place."""
    is_same = np.diff(keys[order]) == 0
    places = np.flatnonzero(np.append(is_same, False) | np.append(False, is_same))
    repeated = order[places]
    order[places] = repeated[np.lexsort((times[repeated], keys[repeated]))]
    return order
