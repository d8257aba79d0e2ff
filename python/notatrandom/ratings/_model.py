"""What every rating model shares: the public methods, on a few that each family supplies."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from .._base.atomic import PathLike
from .._base.cells import Cells
from .._base.checks import check_choice, check_integer, require_memory
from .._base.model import Model
from .._base.native import core
from .._base.warnings import SelectionWarning, warn
from ._data import Ratings
from ._data._column import Column
from ._data._ids import Ids, checked_ids
from ._data._scale import Scale
from ._data._training import Training, as_pairs, as_ratings, known_only
from ._eligible import barring, candidate_items
from ._request import Audience, Request
from ._scores import STATISTICS, summarise

GIVEN = ("unrated", "rated", "any")
_PAIRS_PER_BLOCK = 2**18  # bounds the memory of a call, and the wait for Ctrl-C


class RatingModel(Model, ABC):
    """A family supplies `_learn`, `_fold_in` and `_probabilities`.

    Rows and items reach it as int32 positions, and an item of -1 is one that it has never seen.
    """

    selection_: str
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

    def _responses(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """P(rated) for each pair, in a family that models it."""
        raise ValueError(
            f"This {type(self).__name__} does not model which pairs get rated "
            f"(selection_={self.selection_!r}). Fit one that does, such as a MultinomialMixture "
            "with random_ratings."
        )

    def _top_items(
        self, audience: Audience, rows: np.ndarray, candidates: np.ndarray, barred: Cells, n: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best n of the ascending `candidates` for each row, and their mean ratings.

        `barred` has a row for each of `rows`. A short list ends in items of -1.
        """
        size = max(1, _PAIRS_PER_BLOCK // len(candidates))
        lists = []
        for first in range(0, len(rows), size):
            block = np.arange(first, min(first + size, len(rows)))
            means = self._means(audience, rows[block], np.tile(candidates, (len(block), 1)))
            lists.append(
                core().ratings.rank_scores(
                    means, barred.native(), block, candidates, n, self._threads
                )
            )
        return np.concatenate([top for top, _ in lists]), np.concatenate(
            [mean for _, mean in lists]
        )

    def _means(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Predicted means for a table of unrated items, with one line for each of `rows`."""
        pairs = np.repeat(rows, items.shape[1]), items.ravel()
        probabilities = self._probabilities(audience, *pairs, "unrated")
        return summarise(probabilities, self.scale_, "mean").reshape(items.shape)

    def _rescored(
        self, audience: Audience, rows: np.ndarray, top: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Short lists that were ranked in single precision, scored and sorted as by `predict`."""
        means = np.where(top < 0, -np.inf, self._means(audience, rows, np.maximum(top, 0)))
        order = np.argsort(-means, axis=1, kind="stable")
        return np.take_along_axis(top, order, axis=1), np.take_along_axis(means, order, axis=1)

    def _forget_users(self) -> None:
        """Drop all data on users from this shallow copy. Extend it if a family keeps more."""
        self._users = Ids(self._users.values[:0].copy(), "user")
        self._cells = Cells.none(0, len(self._items), len(self._scale))
        self._user_states = self._fold_in(self._cells, True)

    def fit(
        self, train: Any, y: None = None, *, random_ratings: Any = None, withheld: Any = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        train : Ratings, or a frame with the columns user, item and rating
            The ratings that users chose to give. `MultinomialMixture` also takes a Dask frame or
            `DaskRatings`; it then keeps nothing about users, and predicts through `history=`.
        y : None
            The ratings are in `train`, so a `y` is refused.
        random_ratings : Ratings or frame, optional
            Ratings of items that users were asked about at random. They take the training scale.
            A pair that the user also chose counts as chosen.
        withheld : Ratings, or a frame with the columns user and item, optional
            Pairs that were rated, whose values are hidden. `Ratings.split` marks its own.
        """
        refuse_y(y)
        with self._fitting():
            self._fit(train, random_ratings, withheld)
        return self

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

    @property
    def users_(self) -> np.ndarray:
        """The training users' ids, sorted."""
        self._require_fit()
        return self._users.values

    @property
    def items_(self) -> np.ndarray:
        """The training items' ids, sorted."""
        self._require_fit()
        return self._items.values

    @property
    def scale_(self) -> np.ndarray:
        """The rating that each column of `predict_proba` stands for. Words count as 1..V."""
        self._require_fit()
        return self._scale.values

    @property
    def scale_labels_(self) -> np.ndarray:
        """The scale as it was given: the words, or the same numbers as `scale_`."""
        self._require_fit()
        return self._scale.labels

    def predict_proba(
        self,
        users: Any,
        items: Any,
        *,
        given: str = "unrated",
        history: Any = None,
        history_complete: bool = False,
    ) -> np.ndarray:
        """The distribution of each pair's rating, as (pairs, levels) in the order of `scale_`.

        Parameters
        ----------
        users, items : sequences of ids
            The pairs. A single id on either side goes with every id on the other. An unknown id
            falls back on what is known of the other side, with a warning.
        given : {"unrated", "rated", "any"}
            Whether the user chose not to rate the item, chose to, or may have done either.
        history : Ratings or frame, optional
            Ratings of users to fold in without refitting. They replace what the model holds.
        history_complete : bool
            Whether `history` lists all that its users chose to rate, so that the unlisted items
            are evidence too.
        """
        check_choice("given", given, GIVEN)
        return self._for_pairs(
            lambda group, rows, columns: self._probabilities(group, rows, columns, given),
            (len(self.scale_),),
            users,
            items,
            self._request(history, history_complete),
        )

    def predict(
        self,
        users: Any,
        items: Any,
        *,
        statistic: str = "mean",
        given: str = "unrated",
        history: Any = None,
        history_complete: bool = False,
    ) -> np.ndarray:
        """The "mean", "median" or "mode" of each pair's rating. See `predict_proba`."""
        check_choice("given", given, GIVEN)
        check_choice("statistic", statistic, STATISTICS)
        return self._for_pairs(
            lambda group, rows, columns: summarise(
                self._probabilities(group, rows, columns, given), self.scale_, statistic
            ),
            (),
            users,
            items,
            self._request(history, history_complete),
        )

    def predict_response(
        self, users: Any, items: Any, *, history: Any = None, history_complete: bool = False
    ) -> np.ndarray:
        """The chance that each pair gets rated, where that is modelled. See `predict_proba`."""
        request = self._request(history, history_complete)
        return self._for_pairs(self._responses, (), users, items, request)

    def score(self, test: Any, y: None = None, *, given: str = "unrated") -> float:
        """The mean log probability of the ratings in `test`. Higher is better."""
        refuse_y(y)
        ratings, probabilities = self._predict_ratings(test, given=given)
        return float(np.log(probabilities[np.arange(len(ratings)), ratings._cells.codes]).mean())

    def _predict_ratings(self, test: Any, **options: Any) -> tuple[Ratings, np.ndarray]:
        """`test` on this model's scale, and the probabilities for its cells."""
        self._require_fit()
        ratings = known_only(as_ratings(test, self._scale))
        if not len(ratings):
            raise ValueError("There are no ratings to score. Check the test frame.")
        users, items = ratings.users[ratings._cells.users()], ratings.items[ratings._cells.items]
        return ratings, self.predict_proba(users, items, **options)

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        items: Any = None,
        exclude: Any = None,
        history: Any = None,
        history_complete: bool = False,
    ) -> pd.DataFrame:
        """Each user's best items among those that they have not rated.

        Parameters
        ----------
        users : an id, or a sequence of ids
        n : int
            How many items for each user, or as many as are left.
        items : sequence of ids, optional
            The items to choose from. By default, all the training items.
        exclude : optional
            More to leave out: item ids for everyone, or pairs as `Ratings` or as a frame with the
            columns user and item.
        history, history_complete
            As in `predict_proba`.

        Returns
        -------
        DataFrame
            The columns user, rank (from 1), item, and score: the predicted mean rating.
        """
        request = self._request(history, history_complete)
        n = check_integer("n", n)
        column = Column.of(users)
        ids = checked_ids(column, "user")
        column = Column(ids, np.arange(len(ids)))  # each user once
        by_pair = isinstance(exclude, Ratings | dict) or hasattr(exclude, "columns")
        candidates = candidate_items(self._items, request, items, None if by_pair else exclude)
        n = min(n, len(candidates))
        require_memory(64 * len(ids) * n, f"{n:,} items for {len(ids):,} users", "Ask for fewer.")
        top, scores = np.full((len(ids), n), -1, np.int32), np.empty((len(ids), n))
        pairs = as_pairs(exclude) if by_pair else None
        size = max(1, 2**27 // max(len(candidates), 512 * n, 1))
        for audience, positions, rows in request.audiences(column):
            for first in range(0, len(rows) if n else 0, size):
                block, members = positions[first : first + size], rows[first : first + size]
                barred = audience.cells.take_users(members)
                if pairs is not None:
                    barred = barring(self._items, barred, pairs, ids[block])
                top[block], scores[block] = self._top_items(
                    audience, members, candidates, barred, n
                )
        request.warn()
        user, rank = np.nonzero(top >= 0)
        return pd.DataFrame(
            {
                "user": ids[user],
                "rank": rank + 1,
                "item": self.items_[top[user, rank]],
                "score": scores[user, rank],
            },
            copy=False,
        )

    def save(self, path: PathLike, *, keep_users: bool = True) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads.

        With `keep_users=False` the file holds no user's id, ratings or tastes, and the loaded
        model predicts through `history=`. A `callback` is not saved.
        """
        self._require_fit()
        Model.save(self if keep_users else self._without_users(), path)

    def _without_users(self) -> Self:
        anonymous = copy.copy(self)
        anonymous._forget_users()
        return anonymous

    @cached_property
    def _trained(self) -> Audience:
        return Audience(self._cells, self._user_states, complete=True)

    def _request(self, history: Any, complete: bool) -> Request:
        self._require_fit()
        ratings = None if history is None else as_ratings(history, self._scale)
        return Request(self._users, self._items, self._trained, self._fold_in, ratings, complete)

    def _for_pairs(
        self,
        compute: Callable[[Audience, np.ndarray, np.ndarray], np.ndarray],
        shape: tuple[int, ...],
        users: Any,
        items: Any,
        request: Request,
    ) -> np.ndarray:
        user_column, item_column = _paired(Column.of(users), Column.of(items))
        n_pairs = len(user_column.numbers)
        require_memory(8 * n_pairs * math.prod(shape), f"{n_pairs:,} pairs", "Predict in batches.")
        columns = request.find_items(item_column, "were treated as typical items")
        results = np.empty((n_pairs, *shape))
        for audience, positions, rows in request.audiences(user_column):
            for first in range(0, len(rows), _PAIRS_PER_BLOCK):
                block = slice(first, first + _PAIRS_PER_BLOCK)
                results[positions[block]] = compute(
                    audience, rows[block], columns[positions[block]]
                )
        request.warn()
        return results


def check_model(model: Any, caller: str) -> None:
    if not isinstance(model, RatingModel):
        raise TypeError(
            f"{caller} takes a rating model and then ratings, not {type(model).__name__}."
        )


def check_models(models: Any) -> None:
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(isinstance(model, RatingModel) for model in models.values())
    ):
        raise TypeError('models must map names to rating models: {"mine": OrdinalFactors()}.')


def refuse_y(y: Any) -> None:
    if y is not None:
        raise TypeError(
            "A rating model takes no y: the ratings are in its first argument. "
            "Pass random ratings by keyword, as random_ratings=."
        )


def _paired(users: Column, items: Column) -> tuple[Column, Column]:
    sizes = len(users.numbers), len(items.numbers)
    if sizes[0] == sizes[1]:
        return users, items
    if 1 not in sizes:
        raise ValueError(
            f"There are {sizes[0]:,} users and {sizes[1]:,} items. Give one of each per pair, "
            "or a single id on one side. For each user's best items, use recommend."
        )
    if sizes[0] == 1:
        return Column(users.distinct, np.zeros(sizes[1], np.int32)), items
    return users, Column(items.distinct, np.zeros(sizes[0], np.int32))
