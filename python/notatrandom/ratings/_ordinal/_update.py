"""New ratings in the posterior: the users and items that they touch move, and no others."""

from dataclasses import replace

import numpy as np

from ..._base.cells import Cells
from .._data._side_features import side_of
from .._revision import Changes, Revision
from ._posterior import Posterior, RowMoments
from ._priors import ResponsePattern, sums_over, typical_choices, user_features


def with_new_items(pattern: ResponsePattern, revision: Revision) -> ResponsePattern:
    """A new item has no position yet, so it says nothing about who rates it."""
    if len(revision.training.items) == len(pattern.projection):
        return pattern
    projection = np.zeros((len(revision.training.items), pattern.projection.shape[1]), "f")
    projection[revision.old_items] = pattern.projection
    return replace(pattern, projection=projection)


class Update:
    """The rows of all the users and items, on their way from before a revision to after it."""

    def __init__(
        self,
        posterior: Posterior,
        users: RowMoments,
        pattern: ResponsePattern | None,
        revision: Revision,
        n_threads: int,
    ) -> None:
        self._training, self._changes = revision.training, revision.changes
        self._pattern, self._n_threads = pattern, n_threads
        n_users, n_items = len(self._training.users), len(self._training.items)
        old_items = np.append(revision.old_items, n_items)
        is_new = np.ones(n_items + 1, bool)
        is_new[old_items] = posterior.is_new
        items = posterior.items.spread(old_items, n_items + 1)
        self._posterior = replace(posterior, items=items, is_new=is_new)
        unseen = _others(old_items, n_items + 1)
        items.put(unseen, self._unrated(unseen))
        self._users = users.spread(revision.old_users, n_users)
        moves = np.diff(self._changes.added.offsets) > 0
        moves[_others(revision.old_users, n_users)] = True
        self._moving = np.flatnonzero(moves)

    def run(self) -> tuple[Posterior, RowMoments]:
        """New items go first: how far they are from typical would otherwise count against users."""
        posterior, (_, added, replaced) = self._posterior, self._changes
        is_rated = np.bincount(added.items, minlength=added.n_items) > 0
        is_new = posterior.is_new[:-1].copy()
        if (first_rated := np.flatnonzero(is_rated & is_new)).size:
            self._place_new_items(first_rated, is_new)
        self._users.put(self._moving, self._revised_users(self._moving, self._changes))

        is_afresh = np.bincount(replaced.items, minlength=added.n_items) > 0
        afresh, others = (np.flatnonzero(is_rated & ~is_new & x) for x in (is_afresh, ~is_afresh))
        posterior.items.put(afresh, self._unrated(afresh))
        self._revise_items(afresh, afresh=True)
        self._revise_items(others, afresh=False)
        return posterior, self._users

    def _place_new_items(self, items: np.ndarray, is_new: np.ndarray) -> None:
        """From their raters, as those are without them, and from what else the raters chose."""
        added, posterior = self._changes.added, self._posterior
        raters = np.unique(added.users()[is_new[added.items]])
        without = self._changes._replace(added=added.hiding(is_new[added.items]))
        before = self._users.take(raters)
        self._users.put(raters, self._revised_users(raters, without))

        cells = self._training.cells.take_users(raters)
        known = cells.where(~is_new[cells.items])
        others, columns = np.unique(known.items, return_inverse=True)
        residuals = posterior.items.means[others] - self._unrated(others).means
        choices = typical_choices(replace(known, items=columns), residuals)
        by_item = cells.of_items(items)
        posterior.items.means[items] += (
            sums_over(by_item, choices) / np.maximum(np.diff(by_item.offsets), 1)[:, None]
        )
        self._revise_items(items, afresh=True)
        posterior.is_new[items] = False
        self._users.put(raters, before)

    def _unrated(self, items: np.ndarray) -> RowMoments:
        """The items as they would be with no ratings."""
        side = side_of(self._training.item_features, self._training.items.values[items])
        return self._posterior.new_items(side)

    def _revised_users(self, rows: np.ndarray, changes: Changes) -> RowMoments:
        side = side_of(self._training.user_features, self._training.users.values[rows])
        own = Changes(*(cells.take_users(rows) for cells in changes))
        start = self._users.take(rows)
        return revised(self._posterior, start, self._pattern, own, side, self._n_threads)

    def _revise_items(self, items: np.ndarray, *, afresh: bool) -> None:
        if not len(items):
            return
        posterior = self._posterior
        kept, added = (cells.of_items(items) for cells in self._changes[:2])
        evidence = _settled_and_fresh(kept, added, afresh=np.full(len(items), afresh))
        prior = posterior.new_item_prior if afresh else posterior.item_prior
        start = posterior.items.take(items)
        posterior.items.put(
            items, posterior.inferred(prior, start, self._users, *evidence, self._n_threads)
        )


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
    if not afresh.any():
        return kept, added
    again = afresh[kept.users()]
    return kept.where(~again), added.over(kept.where(again))


def _others(places: np.ndarray, size: int) -> np.ndarray:
    is_other = np.ones(size, bool)
    is_other[places] = False
    return np.flatnonzero(is_other)
