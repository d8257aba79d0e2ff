"""The methods of `RatingModel` that answer for given pairs."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.checks import check_choice
from .._base.errors import InputError, InputTypeError
from ._chosen_tests import warn_if_chosen
from ._data import Ratings
from ._data._column import Column
from ._data._side_features import lookup_in
from ._data._training import as_ratings, known_only
from ._request import History, Request, UserBatch, in_blocks, paired
from ._scores import STATISTICS, log_score, summarise

if TYPE_CHECKING:
    from ._model import RatingModel

GIVEN = ("unrated", "rated", "any")


def predict_proba(
    self: "RatingModel",
    users: Any,
    items: Any,
    *,
    given: str = "unrated",
    history: Any = None,
    history_complete: bool = False,
    history_adds: bool = False,
    user_features: Any = None,
    item_features: Any = None,
) -> np.ndarray:
    """Predict the distribution of each pair's rating.

    Parameters
    ----------
    users, items : sequences of ids
        The pairs. A single id on either side goes with every id on the other. An unknown id
        with no features falls back on what is known of the other side, with a warning.
    given : {"unrated", "rated", "any"}
        Whether the user chose not to rate the item, chose to, or may have done either.
    history : Ratings or frame, optional
        Ratings of users to fold in without refitting. They replace what the model holds.
    history_complete : bool
        Whether `history` lists all that its users chose to rate, so that the unlisted items
        are evidence too.
    history_adds : bool
        Add `history` to the ratings that the model holds for a user, and do not replace them.
    user_features, item_features : frame, optional
        Side features of ids that the fit never saw, with the columns of those given to `fit`.

    Returns
    -------
    ndarray (pairs, levels)
        The columns are in the order of `scale_`.
    """
    compute = partial(self._probabilities, given=check_choice("given", given, GIVEN))
    request = request_of(
        self, history, history_complete, history_adds, user_features, item_features
    )
    shape = (len(self._scale),)
    return request.for_pairs(in_blocks(compute, self._pairs_per_block, shape), users, items, shape)


def predict(
    self: "RatingModel",
    users: Any,
    items: Any,
    *,
    statistic: str = "mean",
    given: str = "unrated",
    history: Any = None,
    history_complete: bool = False,
    history_adds: bool = False,
    user_features: Any = None,
    item_features: Any = None,
) -> np.ndarray:
    """Predict each pair's rating.

    Parameters
    ----------
    users, items, given, history, history_complete, history_adds, user_features, item_features
        As in `predict_proba`.
    statistic : {"mean", "median", "mode"}
        The mean has the least squared error, and the median the least absolute error.

    Returns
    -------
    ndarray (pairs,)
        On the numbers of `scale_`.
    """
    check_choice("statistic", statistic, STATISTICS)
    check_choice("given", given, GIVEN)

    def compute(batch: UserBatch, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if statistic == "mean":
            return self._means(batch, rows, columns, given)
        probabilities = self._probabilities(batch, rows, columns, given)
        return summarise(probabilities, self._scale.values, statistic)

    request = request_of(
        self, history, history_complete, history_adds, user_features, item_features
    )
    return request.for_pairs(in_blocks(compute, self._pairs_per_block), users, items)


def predict_response(
    self: "RatingModel",
    users: Any,
    items: Any,
    *,
    ratings: Any = None,
    history: Any = None,
    history_complete: bool = False,
    history_adds: bool = False,
    user_features: Any = None,
    item_features: Any = None,
) -> np.ndarray:
    """Predict the chance that each pair gets rated. A model that ignores selection cannot.

    Parameters
    ----------
    users, items, history, history_complete, history_adds, user_features, item_features
        As in `predict_proba`.
    ratings : a rating, or a sequence with one for each pair, optional
        The chance is then a propensity: that of being rated, given that this is the rating.

    Returns
    -------
    ndarray (pairs,)
    """
    request = request_of(
        self, history, history_complete, history_adds, user_features, item_features
    )
    require_response_model(self)
    if ratings is None:
        return request.for_pairs(in_blocks(self._responses, self._pairs_per_block), users, items)

    def propensities(
        batch: UserBatch, rows: np.ndarray, columns: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """P(rated | v) = rho p1(v) / (rho p1(v) + (1 - rho) p0(v)), by Bayes' rule."""
        rho = self._responses(batch, rows, columns)
        rated, unrated = (
            self._probabilities(batch, rows, columns, given)[np.arange(len(rows)), levels]
            for given in ("rated", "unrated")
        )
        return rho * rated / (rho * rated + (1 - rho) * unrated)

    levels = _levels(self, ratings, len(paired(users, items)[0].numbers))
    compute = in_blocks(propensities, self._pairs_per_block)
    return request.for_pairs(compute, users, items, values=[levels])


def score(
    self: "RatingModel",
    test: Any,
    y: None = None,
    *,
    given: str | None = None,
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
        As in `predict_proba`. Pass `given="rated"` for held-out ratings that users chose. The
        default is "unrated", with a warning if the ratings look chosen.

    Returns
    -------
    float
    """
    refuse_y(y)
    ratings, probabilities = predict_ratings(
        self, test, given=given, history=history, history_complete=history_complete
    )
    return log_score(probabilities, ratings._cells.codes)


def predict_ratings(
    self: "RatingModel", test: Any, given: str | None, **options: Any
) -> tuple[Ratings, np.ndarray]:
    """`test` on the model's scale, and the probabilities for its cells."""
    self._require_fit()
    ratings = known_only(as_ratings(test, self._scale))
    if not len(ratings):
        raise ValueError("There are no ratings to score. Check the test frame.")
    users, items = ratings.users[ratings._cells.users()], ratings.items[ratings._cells.items]
    probabilities = self.predict_proba(
        users, items, given="unrated" if given is None else given, **options
    )
    if given is None:
        warn_if_chosen(self, users, items, ratings._cells.codes, options)
    return ratings, probabilities


def request_of(
    model: "RatingModel",
    history: Any = None,
    complete: bool = False,
    adds: bool = False,
    user_features: Any = None,
    item_features: Any = None,
) -> Request:
    model._require_fit()
    check_features(model, user_features, item_features)
    return Request(
        model._users,
        model._items,
        model._trained,
        model._fold_in_described,
        None if history is None else History(as_ratings(history, model._scale), complete, adds),
        lookup_in(model._user_features, user_features, "user"),
        lookup_in(model._item_features, item_features, "item"),
        model._extend_users,
    )


def check_features(model: "RatingModel", user_features: Any, item_features: Any) -> None:
    if not model._takes_features and (user_features is not None or item_features is not None):
        raise InputTypeError(
            f"{type(model).__name__} takes no side features.",
            "Leave them out, or use OrdinalFactors.",
        )


def require_response_model(model: "RatingModel") -> None:
    if not model._models_response:
        raise InputError(
            f"This {type(model).__name__} ignores selection, so it does not model which pairs "
            "get rated.",
            "Fit OrdinalFactors with its default settings, which does.",
            ("For a list of items, pass `by='rating'`."),
        )


def refuse_y(y: Any) -> None:
    if y is not None:
        raise TypeError(
            "A rating model takes no y: the ratings are in its first argument. "
            "Pass random ratings by keyword, as random_ratings=."
        )


def _levels(model: "RatingModel", ratings: Any, n_pairs: int) -> np.ndarray:
    column = Column.of(ratings)
    table = model._scale.levels_of(column)
    if (table < 0).any():
        raise ValueError(
            f"The rating in {column.first_marked(table < 0)[0]} is missing. Drop that pair, or "
            "leave ratings= out for the chance whatever the rating."
        )
    if len(column.numbers) not in (1, n_pairs):
        raise ValueError(
            f"There are {n_pairs:,} pairs and {len(column.numbers):,} ratings. Give one rating for "
            "each pair, or a single one for all."
        )
    return np.broadcast_to(table[column.numbers], n_pairs)
