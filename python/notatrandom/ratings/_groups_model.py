"""What the two mixtures share: a user is a set of weights on groups."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from .._base.cells import Cells
from .._base.native import core
from .._base.warnings import SelectionWarning, warn
from .._multinomial import Margins, doubt_about_selection
from ._model import RatingModel
from ._request import Audience

_WEIGHTS_PER_BLOCK = 2**22  # bounds the memory of a ranking,
_PRODUCTS_PER_BLOCK = 2**33  # and this the wait for Ctrl-C


class UnratedMoments(NamedTuple):
    """Tables of groups x items in single precision, on a scale that is shifted to start at 0."""

    mean: np.ndarray  # E[x | unrated]
    moment: np.ndarray  # E[x; unrated]
    mass: np.ndarray  # P(unrated)

    @classmethod
    def of(cls, moment: np.ndarray, mass: np.ndarray) -> "UnratedMoments":
        return cls(*(np.ascontiguousarray(x, np.float32) for x in (moment / mass, moment, mass)))


class GroupsModel(RatingModel):
    """A rating model whose top items come from a product of users' weights and groups' tables."""

    @abstractmethod
    def _predict(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, given: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """P(level) and P(rated) for each pair."""

    @abstractmethod
    def _group_weights(self, audience: Audience, rows: np.ndarray) -> np.ndarray:
        """Each user's weights on the groups, or on as many of the first as they can have."""

    @property
    @abstractmethod
    def _unrated_moments(self) -> UnratedMoments: ...

    def _probabilities(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        return self._predict(audience, rows, items, given)[0]

    def _responses(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._predict(audience, rows, items, "any")[1]

    def _top_items(
        self, audience: Audience, rows: np.ndarray, candidates: np.ndarray, barred: Cells, n: int
    ) -> tuple[np.ndarray, np.ndarray]:
        n_groups = self._group_weights(audience, rows[:0]).shape[1]
        mean, moment, mass = (table[:n_groups] for table in self._unrated_moments)
        columns = candidates if len(candidates) < len(self._items) else slice(None)
        # A complete history's weights already hold the factor P(unrated).
        linear = audience.complete or self.selection_ == "ignore"
        tables = (mean[:, columns], None) if linear else (moment[:, columns], mass[:, columns])
        size = min(_WEIGHTS_PER_BLOCK, _PRODUCTS_PER_BLOCK // len(candidates)) // n_groups + 1
        top = np.empty((len(rows), n), np.int32)
        for first in range(0, len(rows), size):
            block = np.arange(first, min(first + size, len(rows)))
            weights = self._group_weights(audience, rows[block])
            top[block], _ = core().ratings.rank_products(
                weights, *tables, barred.native(), block, candidates, n, self._threads
            )
        # The lists were ranked in single precision. Score and sort them as `predict` would.
        means = np.where(top < 0, -np.inf, self._means(audience, rows, np.maximum(top, 0)))
        order = np.argsort(-means, axis=1, kind="stable")
        return np.take_along_axis(top, order, axis=1), np.take_along_axis(means, order, axis=1)


def warn_if_unsupported(
    margins: Margins, mu: np.ndarray, weights: np.ndarray, profiles: np.ndarray
) -> None:
    """For a model of selection with no anchor. `profiles` is slots x groups."""
    if doubt := doubt_about_selection(margins, mu, weights, profiles):
        warn(f'{doubt} Pass random_ratings, or use selection="ignore".', SelectionWarning)
