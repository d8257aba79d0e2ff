"""Counts of cells by item and value, and what they say about selection."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..._base.cells import RANDOM, Cells
from ..._base.native import core
from .memory import require_room_for_margins

_LEAN = 0.5  # the standard deviation of the groups' prior means, over that of a rating


def even_levels(n_items: int, n_levels: int) -> np.ndarray:
    """The level offsets of items that share one scale."""
    return np.arange(n_items + 1, dtype=np.int64) * n_levels


def level_leans(shares: np.ndarray, n_groups: int) -> np.ndarray:
    """Factors, as (levels, groups), that tilt the items' `shares` from harsh to generous."""
    pooled, position = shares.mean(axis=0), np.arange(shares.shape[1])
    position = position - pooled @ position
    position /= np.sqrt(pooled @ position**2)
    generosity = _LEAN * ndtri((np.arange(n_groups) + 0.5) / n_groups)
    lean = np.exp(np.outer(np.clip(position, -3, 3), generosity))
    return lean / (pooled @ lean)


@dataclass(frozen=True)
class Margins:
    """A slot is one level of one item. Item d has the slots level_offsets[d]:level_offsets[d + 1].

    The methods that speak of a level across items need the items to share one scale.
    """

    n_users: int
    level_offsets: np.ndarray
    chosen: np.ndarray  # by slot
    random: np.ndarray  # by slot
    withheld: np.ndarray  # by item
    squared_activity: float  # the sum over users of (the cells that they chose) ** 2

    @classmethod
    def of(cls, cells: Cells, level_offsets: np.ndarray | None = None) -> "Margins":
        if level_offsets is None:
            require_room_for_margins(cells.n_items, cells.n_levels)
            level_offsets = even_levels(cells.n_items, cells.n_levels)
        counts = core().mixture.count_margins(cells.native(), level_offsets)
        random = np.flatnonzero(cells.codes >= RANDOM) if counts["random"].any() else np.arange(0)
        activity = np.diff(cells.offsets - np.searchsorted(random, cells.offsets)).astype(float)
        return cls(cells.n_users, level_offsets, squared_activity=np.sum(activity**2), **counts)

    def __add__(self, other: "Margins") -> "Margins":
        return Margins(
            self.n_users + other.n_users,
            self.level_offsets,
            self.chosen + other.chosen,
            self.random + other.random,
            self.withheld + other.withheld,
            self.squared_activity + other.squared_activity,
        )

    @property
    def n_items(self) -> int:
        return len(self.withheld)

    @property
    def n_levels(self) -> int:
        return int(self.level_offsets[1])

    def by_item(self, by_slot: np.ndarray) -> np.ndarray:
        return by_slot.reshape(self.n_items, -1)

    def item_responses(self) -> np.ndarray:
        """How many users chose to rate each item."""
        return self.by_item(self.chosen).sum(axis=1) + self.withheld

    def response_rate(self) -> float:
        """P(r = 1), kept off 0 and 1 by half a cell."""
        n_cells = self.n_users * self.n_items
        return float(np.clip(self.chosen.sum() + self.withheld.sum(), 0.5, n_cells - 0.5) / n_cells)

    def chosen_shares(self) -> np.ndarray:
        """P(v | r = 1)."""
        return _smoothed(self.by_item(self.chosen).sum(axis=0))

    def random_shares(self) -> np.ndarray:
        """P(v | r = 0), from the random ratings."""
        return _smoothed(self.by_item(self.random).sum(axis=0))

    def overall_shares(self) -> np.ndarray:
        """P(v), from both kinds of rating."""
        rate = self.response_rate()
        return rate * self.chosen_shares() + (1 - rate) * self.random_shares()

    def item_shares(self, *, corrected: bool) -> np.ndarray:
        """Each item's histogram of known values, shrunk to that of all items, as (items, levels).

        If `corrected`, a chosen rating counts for more the less likely it was to be given.
        """
        weight = self.overall_shares() / self.chosen_shares() if corrected else 1.0
        counts = self.by_item(self.chosen) * weight + self.by_item(self.random)
        pooled = self.overall_shares() if corrected else _smoothed(counts.sum(axis=0))
        counts += 2 * len(pooled) * pooled
        return counts / counts.sum(axis=1, keepdims=True)

    def anchored_response(self) -> np.ndarray:
        """CPT-v+: P(r = 1 | v) by Bayes' rule."""
        return self.response_rate() * self.chosen_shares() / self.overall_shares()


def _smoothed(counts: np.ndarray) -> np.ndarray:
    return (counts + 1) / (counts + 1).sum()
