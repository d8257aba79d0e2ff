"""New ratings in a small posterior: the users who gave them move, and then the items."""

from dataclasses import replace

import numpy as np

from ..._base.cells import Cells
from .._data._ratings import assemble
from .._data._side_features import side_of
from .._request import overlaid
from .._revision import Changes, Revision
from ._features import ResponsePattern, user_features
from ._posterior import Posterior, RowMoments


def with_new_items(pattern: ResponsePattern, revision: Revision) -> ResponsePattern:
    """A new item has no position yet, so it says nothing about who rates it."""
    projection = np.zeros((len(revision.training.items), pattern.projection.shape[1]))
    projection[revision.old_items] = pattern.projection
    return replace(pattern, projection=projection)


def updated(
    posterior: Posterior,
    users: RowMoments,
    pattern: ResponsePattern | None,
    revision: Revision,
    n_threads: int,
) -> tuple[Posterior, RowMoments]:
    training, (kept, added, replaced) = revision.training, revision.changes
    n_users, n_items = len(training.users), len(training.items)

    is_afresh = np.ones(n_items, bool)
    is_afresh[revision.old_items] = False
    is_afresh[replaced.items] = True
    side = side_of(training.item_features, training.items.values[is_afresh])
    items = _spread(posterior.items, np.append(revision.old_items, -1), n_items + 1)
    items.put(np.flatnonzero(is_afresh), posterior.new_items(side))
    is_new = np.ones(n_items + 1, bool)
    is_new[revision.old_items] = posterior.is_new[:-1]
    is_afresh |= is_new[:-1]
    posterior = replace(posterior, items=items, is_new=is_new)

    is_touched = np.ones(n_users, bool)
    is_touched[revision.old_users] = np.diff(added.offsets)[revision.old_users] > 0
    touched = np.flatnonzero(is_touched)
    side = side_of(training.user_features, training.users.values[touched])
    changes = Changes(*(part.take_users(touched) for part in revision.changes))
    users = _spread(users, revision.old_users, n_users)
    users.put(touched, revised(posterior, users.take(touched), pattern, changes, side, n_threads))

    is_touched = np.bincount(added.items, minlength=n_items) > 0
    by_item = [_transposed(cells.where(is_touched[cells.items])) for cells in (kept, added)]
    for prior, members in (
        (posterior.item_prior, ~is_afresh),
        (posterior.new_item_prior, is_afresh),
    ):
        touched = np.flatnonzero(is_touched & members)
        own = (cells.take_users(touched) for cells in by_item)
        evidence = _settled_and_fresh(*own, afresh=is_afresh[touched])
        items.put(
            touched, posterior.inferred(prior, items.take(touched), users, *evidence, n_threads)
        )
    is_new[:-1] &= ~is_touched
    return posterior, users


def revised(
    posterior: Posterior,
    users: RowMoments,
    pattern: ResponsePattern | None,
    changes: Changes,
    side: np.ndarray | None,
    n_threads: int,
) -> RowMoments:
    """The `users`, which are written to, after the changes to their cells.

    The items have taken in the old ratings, so to infer a user from those again would count them
    twice. That is still the lesser evil where most ratings are new, or one was withdrawn.
    """
    n_kept, n_added, n_replaced = (np.diff(part.offsets) for part in changes)
    is_afresh = (n_replaced > 0) | (n_added >= n_kept)
    settled, fresh = _settled_and_fresh(changes.kept, changes.added, afresh=is_afresh)
    afresh, prior = np.flatnonzero(is_afresh), posterior.user_prior
    side = side[afresh] if side is not None and side.size else None
    features = user_features(pattern, fresh.take_users(afresh), True, side, len(prior.coefficients))
    users.put(afresh, prior.rows(features))
    return posterior.inferred(prior, users, posterior.items, settled, fresh, n_threads)


def _settled_and_fresh(kept: Cells, added: Cells, *, afresh: np.ndarray) -> tuple[Cells, Cells]:
    again = afresh[kept.users()]
    return kept.where(~again), overlaid(added, kept.where(again))


def _spread(rows: RowMoments, places: np.ndarray, size: int) -> RowMoments:
    spread = RowMoments.of(np.zeros((size, rows.means.shape[1]), np.float32), 0)
    spread.put(places, rows)
    return spread


def _transposed(cells: Cells) -> Cells:
    shape = cells.n_items, cells.n_users, cells.n_levels
    return assemble(cells.items, cells.users(), cells.codes.astype(np.int32), shape)[0]
