"""What a family of rating models supplies, and the defaults that are built on it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from .._base.cells import Cells
from .._base.checks import check_choice
from .._base.model import Model
from .._base.native import core
from .._base.warnings import SelectionWarning, warn
from ._data._ids import Ids
from ._data._scale import Scale
from ._data._training import Training
from ._request import Audience, is_one_user
from ._scores import summarise

_PROBABILITIES_PER_BLOCK = 2**18  # for each thread: bounds the memory, and the wait for Ctrl-C

# Called as compute(audience, rows, items), with a result for each pair.
PairFunction = Callable[[Audience, np.ndarray, np.ndarray], np.ndarray]


class Family(Model, ABC):
    """A family supplies `_learn`, `_fold_in`, `_probabilities` and `_responses`.

    Rows and items reach it as int32 positions, and an item of -1 is one that it has never seen.
    """

    selection_: str
    anchored_: bool
    _users: Ids
    _items: Ids
    _scale: Scale
    _cells: Cells
    _user_states: Any

    @abstractmethod
    def _learn(self, training: Training) -> Any:
        """Set the fitted attributes, `selection_` too, and return the training users' states."""

    @abstractmethod
    def _fold_in(self, cells: Cells, complete: bool) -> Any:
        """The states of users with these cells. Each depends on that user's own cells alone."""

    @abstractmethod
    def _probabilities(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        """P(level) for each pair, as (pairs, levels)."""

    @abstractmethod
    def _responses(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """P(rated) for each pair. Called only if `_models_response`."""

    @property
    def _models_response(self) -> bool:
        return self.selection_ != "ignore"

    def _fit(self, train: Any, random_ratings: Any, withheld: Any) -> None:
        self._fit_training(Training.gather(train, random_ratings, withheld))

    def _fit_training(self, training: Training) -> None:
        self._user_states = self._learn(training)
        self._users, self._items, self._scale = training.users, training.items, training.scale
        self._cells = training.cells

    def _seeded_copy(self, seed: int, n_jobs: int | None) -> Self:
        """An unfitted copy, with these in place of its own settings where those are None."""
        model = clone(self)
        for setting, value in (("random_state", seed), ("n_jobs", n_jobs)):
            if getattr(model, setting) is None:
                setattr(model, setting, value)
        return model

    def _choose_selection(self, setting: str, models: Collection[str], anchored: bool) -> str:
        """Resolve "auto" to the first of `models` if there are random ratings, or else warn."""
        if check_choice("selection", setting, ["auto", "ignore", *models]) != "auto":
            return setting
        if anchored:
            return next(iter(models))
        warn(
            "With no random_ratings to anchor a model of selection, it was ignored: predictions "
            "for unrated items will be as favourable as the ratings that users chose to give. "
            'Pass random_ratings, or selection="ignore" to accept this.',
            SelectionWarning,
        )
        return "ignore"

    def __sklearn_is_fitted__(self) -> bool:
        return "_cells" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @cached_property
    def _trained(self) -> Audience:
        return Audience(self._cells, self._user_states, complete=True, is_new=False)

    def _threads_for(self, rows: np.ndarray) -> int:
        """A call for one user starts no threads, so that a server can make many at once."""
        return 1 if is_one_user(rows) else self._threads

    @property
    def _pairs_per_block(self) -> int:
        return _PROBABILITIES_PER_BLOCK * min(self._threads, 32) // len(self._scale)

    def _statistic(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, statistic: str, given: str
    ) -> np.ndarray:
        probabilities = self._probabilities(audience, rows, items, given)
        return summarise(probabilities, self._scale.values, statistic)

    def _in_blocks(
        self,
        compute: PairFunction,
        audience: Audience,
        rows: np.ndarray,
        items: np.ndarray,
        shape: tuple[int, ...] = (),
    ) -> np.ndarray:
        """`compute` for any number of pairs, in short calls. `shape` is that of one result."""
        results = np.empty((len(rows), *shape))
        for block in audience.blocks(rows, self._pairs_per_block):
            results[block] = compute(audience, rows[block], items[block])
        return results

    def _means(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Predicted means for a table of unrated items, with one line for each of `rows`."""
        compute = partial(self._statistic, statistic="mean", given="unrated")
        pairs = np.repeat(rows, items.shape[1]), items.ravel()
        return self._in_blocks(compute, audience, *pairs).reshape(items.shape)

    def _top_items(
        self, audience: Audience, rows: np.ndarray, candidates: np.ndarray, barred: Cells, n: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best n of the ascending `candidates` for each row, and their mean ratings.

        `barred` has a row for each of `rows`. A short list ends in items of -1.
        """
        top, scores = np.empty((len(rows), n), np.int32), np.empty((len(rows), n))
        size = max(1, self._pairs_per_block // len(candidates))
        for first in range(0, len(rows), size):
            block = np.arange(first, min(first + size, len(rows)))
            means = self._means(audience, rows[block], np.tile(candidates, (len(block), 1)))
            top[block], scores[block] = core().ratings.rank_scores(
                means, barred.native(), block, candidates, n, self._threads
            )
        return top, scores

    def _without_users(self) -> Self:
        anonymous = copy.copy(self)
        anonymous._forget_users()
        return anonymous

    def _forget_users(self) -> None:
        """Drop all data on users from this shallow copy. Extend it if a family keeps more."""
        self._users = Ids(self._users.values[:0].copy(), "user")
        self._cells = Cells.none(0, len(self._items), len(self._scale))
        self._user_states = self._fold_in(self._cells, True)
