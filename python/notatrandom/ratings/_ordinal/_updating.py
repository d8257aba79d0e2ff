"""New ratings in a small posterior: the users who gave them move, and then the items."""

from dataclasses import replace

import numpy as np

from ..._base.cells import Cells
from .._data._ratings import assemble
from .._request import overlaid
from .._revision import Revision
from ._features import ResponsePattern, user_features
from ._posterior import Posterior, RowPrior, Rows


def with_new_items(pattern: ResponsePattern, revision: Revision) -> ResponsePattern:
    """A new item has no position yet, so it says nothing about who rates it."""
    projection = np.zeros((len(revision.training.items), pattern.projection.shape[1]))
    projection[revision.old_items] = pattern.projection
    return replace(pattern, projection=projection)


def updated(
    posterior: Posterior,
    users: Rows,
    pattern: ResponsePattern | None,
    revision: Revision,
    n_threads: int,
) -> tuple[Posterior, Rows]:
    training = revision.training
    cells, parts = training.cells, (revision.kept, revision.added, revision.replaced)

    # A user whose ratings are mostly new is better inferred afresh, with their noise and pattern.
    n_kept, n_added, n_replaced = (np.diff(part.offsets) for part in parts)
    is_afresh = (n_replaced > 0) | ((n_added > 0) & (n_added >= n_kept))
    is_afresh[np.setdiff1d(np.arange(cells.n_users), revision.old_users, assume_unique=True)] = True
    afresh = np.flatnonzero(is_afresh)
    described = training.user_features
    side = described.find(training.users.values[afresh])[0] if described else None
    width = len(posterior.user_prior.coefficients)
    users = _spread(users, revision.old_users, cells.n_users)
    features = user_features(pattern, cells.take_users(afresh), True, side, width)
    users.put(afresh, posterior.user_prior.rows(features))

    # The last item is the unknown one.
    item_afresh = np.ones(cells.n_items, bool)
    item_afresh[revision.old_items] = False
    item_afresh[revision.replaced.items] = True
    new = np.flatnonzero(item_afresh)
    items = _spread(posterior.items, np.append(revision.old_items, -1), cells.n_items + 1)
    described = training.item_features
    item_side = (
        described.find(training.items.values[new])[0] if described else np.empty((len(new), 0))
    )
    items.put(new, posterior.new_items(item_side))

    def revise(
        prior: RowPrior, rows: Rows, partners: Rows, kept: Cells, added: Cells, restart: np.ndarray
    ) -> None:
        touched = np.flatnonzero(np.diff(added.offsets))
        kept, added = kept.take_users(touched), added.take_users(touched)
        again = restart[touched][kept.users()]
        settled, fresh = kept.where(~again), overlaid(added, kept.where(again))
        start = rows.take(touched)
        rows.put(touched, posterior.inferred(prior, start, partners, settled, fresh, n_threads))

    revise(posterior.user_prior, users, items, revision.kept, revision.added, is_afresh)
    is_touched = np.bincount(revision.added.items, minlength=cells.n_items) > 0
    by_item = _transposed(revision.kept.where(is_touched[revision.kept.items]))
    revise(posterior.item_prior, items, users, by_item, _transposed(revision.added), item_afresh)
    return replace(posterior, items=items), users


def _spread(rows: Rows, places: np.ndarray, size: int) -> Rows:
    spread = Rows.of(np.zeros((size, rows.means.shape[1]), np.float32), 0)
    spread.put(places, rows)
    return spread


def _transposed(cells: Cells) -> Cells:
    shape = cells.n_items, cells.n_users, cells.n_levels
    return assemble(cells.items, cells.users(), cells.codes.astype(np.int32), shape)[0]
