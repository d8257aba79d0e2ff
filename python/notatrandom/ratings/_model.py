"""The public methods of every rating model."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .._base.checks import check_choice, check_integer, require_memory
from .._base.model import Model
from .._saving import PathLike
from ._data import Ratings
from ._data._column import Column, read_only
from ._data._ids import checked_ids
from ._data._training import as_pairs, as_ratings, known_only
from ._eligible import barring, candidate_items
from ._family import Family, PairFunction
from ._request import Request
from ._scores import STATISTICS, log_score

GIVEN = ("unrated", "rated", "any")


class RatingModel(Family):
    """Takes the user's own ids and frames, and hands a family rows and positions."""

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

        Returns
        -------
        self
        """
        refuse_y(y)
        with self._fitting():
            self._fit(train, random_ratings, withheld)
        return self

    @property
    def users_(self) -> np.ndarray:
        """The training users' ids, sorted."""
        self._require_fit()
        return read_only(self._users.values)

    @property
    def items_(self) -> np.ndarray:
        """The training items' ids, sorted."""
        self._require_fit()
        return read_only(self._items.values)

    @property
    def scale_(self) -> np.ndarray:
        """The rating that each column of `predict_proba` stands for. Words count as 1..V."""
        self._require_fit()
        return read_only(self._scale.values)

    @property
    def scale_labels_(self) -> np.ndarray:
        """The scale as it was given: the words, or the same numbers as `scale_`."""
        self._require_fit()
        return read_only(self._scale.labels)

    def predict_proba(
        self,
        users: Any,
        items: Any,
        *,
        given: str = "unrated",
        history: Any = None,
        history_complete: bool = False,
    ) -> np.ndarray:
        """Predict the distribution of each pair's rating.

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

        Returns
        -------
        ndarray (pairs, levels)
            The columns are in the order of `scale_`.
        """
        compute = partial(self._probabilities, given=check_choice("given", given, GIVEN))
        request = self._request(history, history_complete)
        return self._for_pairs(compute, users, items, request, (len(self._scale),))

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
        """Predict each pair's rating.

        Parameters
        ----------
        users, items, given, history, history_complete
            As in `predict_proba`.
        statistic : {"mean", "median", "mode"}
            The mean has the least squared error, and the median the least absolute error.

        Returns
        -------
        ndarray (pairs,)
            On the numbers of `scale_`.
        """
        compute = partial(
            self._statistic,
            statistic=check_choice("statistic", statistic, STATISTICS),
            given=check_choice("given", given, GIVEN),
        )
        return self._for_pairs(compute, users, items, self._request(history, history_complete))

    def predict_response(
        self, users: Any, items: Any, *, history: Any = None, history_complete: bool = False
    ) -> np.ndarray:
        """Predict the chance that each pair gets rated. A model that ignores selection cannot.

        Parameters
        ----------
        users, items, history, history_complete
            As in `predict_proba`.

        Returns
        -------
        ndarray (pairs,)
        """
        request = self._request(history, history_complete)
        if not self._models_response:
            raise ValueError(
                f"This {type(self).__name__} ignores selection, so it does not model which pairs "
                'get rated. Fit it with random_ratings, and with no selection="ignore".'
            )
        return self._for_pairs(self._responses, users, items, request)

    def score(
        self,
        test: Any,
        y: None = None,
        *,
        given: str = "unrated",
        history: Any = None,
        history_complete: bool = False,
    ) -> float:
        """Score the model by the mean log probability of some ratings. Higher is better.

        Parameters
        ----------
        test : Ratings, or a frame with the columns user, item and rating
        y : None
            The ratings are in `test`, so a `y` is refused.
        given, history, history_complete
            As in `predict_proba`. Pass `given="rated"` for held-out ratings that users chose.

        Returns
        -------
        float
        """
        refuse_y(y)
        ratings, probabilities = self._predict_ratings(
            test, given=given, history=history, history_complete=history_complete
        )
        return log_score(probabilities, ratings._cells.codes)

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
        """List each user's best items among those that they have not rated.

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
        by_pair = isinstance(exclude, Ratings | dict) or hasattr(type(exclude), "columns")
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

        Parameters
        ----------
        path : str or path
        keep_users : bool
            If false the file holds no user's id, ratings or tastes, and the loaded model predicts
            through `history=`. A `callback` is never saved.
        """
        self._require_fit()
        Model.save(self if keep_users else self._without_users(), path)

    def _request(self, history: Any, complete: bool) -> Request:
        self._require_fit()
        ratings = None if history is None else as_ratings(history, self._scale)
        return Request(self._users, self._items, self._trained, self._fold_in, ratings, complete)

    def _for_pairs(
        self,
        compute: PairFunction,
        users: Any,
        items: Any,
        request: Request,
        shape: tuple[int, ...] = (),
    ) -> np.ndarray:
        user_column, item_column = _paired(users, items)
        n_pairs = len(user_column.numbers)
        n_bytes = n_pairs * (16 * math.prod(shape) + 32)
        require_memory(n_bytes, f"{n_pairs:,} pairs", "Predict in batches.")
        columns = request.find_items(item_column, "were treated as typical items")
        results = np.empty((n_pairs, *shape))
        for audience, positions, rows in request.audiences(user_column):
            results[positions] = self._in_blocks(compute, audience, rows, columns[positions], shape)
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


def _paired(user_ids: Any, item_ids: Any) -> tuple[Column, Column]:
    if isinstance(user_ids, set | frozenset) or isinstance(item_ids, set | frozenset):
        raise TypeError("A set has no order to match the predictions with. Pass a list of ids.")
    users, items = Column.of(user_ids), Column.of(item_ids)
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
