"""A model's ratings with newer ones merged in, and what changed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._base.cells import WITHHELD, Cells
from .._base.native import core
from ._data import Ratings
from ._data._side_features import extended
from ._data._training import Training


class Changes(NamedTuple):
    """How newer cells change older ones. All three have the same rows."""

    kept: Cells  # the old cells that still stand
    added: Cells  # the cells that are new, or have a new code
    replaced: Cells  # the old cells that those overrule

    @classmethod
    def of(cls, old: Cells, new: Cells, n_threads: int) -> "Changes":
        """A withheld cell overrules nothing."""
        places = core().ratings.locate(old.native(), new.users(), new.items, n_threads)
        is_news = places < 0
        found = np.flatnonzero(~is_news)
        codes = new.codes[found]
        is_news[found] = (codes != old.codes[places[found]]) & (codes != WITHHELD)
        is_replaced = np.zeros(len(old.codes), bool)
        is_replaced[places[found[is_news[found]]]] = True
        kept = old.where(~is_replaced) if is_replaced.any() else old
        return cls(kept, new.where(is_news), old.where(is_replaced))


@dataclass(frozen=True)
class Revision:
    """`training` has all the ratings. The positions and the changes are on its population."""

    training: Training
    old_users: np.ndarray  # where the model's users now are
    old_items: np.ndarray
    changes: Changes

    @classmethod
    def of(
        cls, old: Training, new: Ratings, user_features: Any, item_features: Any, n_threads: int
    ) -> "Revision":
        users, old_users = old.users.extended(new._users, "the update")
        items, old_items = old.items.extended(new._items, "the update")
        before = old.cells.with_users_at(old_users, len(users)).with_items_at(old_items, len(items))
        after = new._cells.with_users_at(users.find(new.users), len(users))
        after = after.with_items_at(items.find(new.items), len(items))
        changes = Changes.of(before, after, n_threads)
        training = Training(
            users,
            items,
            old.scale,
            changes.added.over(changes.kept),
            extended(old.user_features, user_features, "user"),
            extended(old.item_features, item_features, "item"),
        )
        return cls(training, old_users, old_items, changes)
