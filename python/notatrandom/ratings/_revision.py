"""A model's ratings with newer ones merged in, and what changed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.cells import WITHHELD, Cells
from .._base.errors import InputError
from .._base.native import core
from ._data import Ratings
from ._data._ids import Ids
from ._data._side_features import extended
from ._data._training import Training, as_ratings
from ._request import overlaid

if TYPE_CHECKING:
    from ._model import RatingModel


class Changes(NamedTuple):
    """How newer cells change older ones. All three have the same rows."""

    kept: Cells  # the old cells that still stand
    added: Cells  # the cells that are new, or have a new code
    replaced: Cells  # the old cells that those overrule

    @classmethod
    def of(cls, old: Cells, new: Cells, n_threads: int) -> "Changes":
        """A withheld cell overrules nothing."""
        places = core().ratings.locate(old.native(), new.users(), new.items, n_threads)
        codes = np.append(old.codes, np.uint8(WITHHELD))[places]
        is_news = (places < 0) | ((new.codes != codes) & (new.codes != WITHHELD))
        is_replaced = np.zeros(len(old.codes), bool)
        is_replaced[places[is_news & (places >= 0)]] = True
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
        cls, model: "RatingModel", data: Any, user_features: Any, item_features: Any
    ) -> "Revision":
        if not len(model._users):
            raise InputError(
                "This model holds no user's ratings, so it has none to add the new ones to.",
                "Update the model that it was saved from, or fit it again.",
            )
        new = as_ratings(data, model._scale)
        users = model._users.union(new._users, "the update")
        items = model._items.union(new._items, "the update")
        old = Ratings._of(model._users, model._items, model._scale, model._cells)
        before, after = _cells_among(old, users, items), _cells_among(new, users, items)
        changes = Changes.of(before, after, model._threads)
        training = Training(
            users,
            items,
            model._scale,
            overlaid(changes.added, changes.kept),
            extended(model._user_features, user_features, "user"),
            extended(model._item_features, item_features, "item"),
        )
        return cls(training, users.find(old.users), items.find(old.items), changes)


def _cells_among(ratings: Ratings, users: Ids, items: Ids) -> Cells:
    """The cells, with a row for each of `users`. Both sets of ids are sorted, so order is kept."""
    cells = ratings._cells
    sizes = np.zeros(len(users) + 1, np.int64)
    sizes[users.find(ratings.users) + 1] = np.diff(cells.offsets)
    columns = items.find(ratings.items)[cells.items]
    return Cells(sizes.cumsum(), columns, cells.codes, len(items), cells.n_levels)
