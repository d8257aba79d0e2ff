"""The methods of `RatingModel` that answer with lists."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from . import _ranking
from ._criteria import Criterion, pair_scores
from ._explanation import weightiest_ratings
from ._prediction import request_of

if TYPE_CHECKING:
    from ._model import RatingModel


def recommend(
    self: "RatingModel",
    users: Any = None,
    n: int = 10,
    *,
    by: str = "rating",
    min_ratings: int = 0,
    items: Any = None,
    exclude: Any = None,
    like_threshold: Any = None,
    history: Any = None,
    history_complete: bool = False,
    history_adds: bool = False,
    user_features: Any = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """List each user's best items among those that they have not rated.

    Parameters
    ----------
    users : an id, or a sequence of ids, optional
        By default the users in `items` if it has pairs, or else those in `history`, or else all
        the training users.
    n : int
        How many items for each user, or as many as are left.
    by : {"rating", "liked", "response"}
        The score. "rating" is the predicted mean rating: what they would like best if they were
        shown it. "response" is the chance that they choose the item, and "liked" the chance that
        they both choose it and like it.
    min_ratings : int
        Leave out the items that fewer users chose to rate.
    items : optional
        The items to choose from, by default all: ids for everyone, or each user's own candidates
        as `Ratings` or as a frame with the columns user and item.
    exclude : optional
        More to leave out, in either of those forms.
    like_threshold : a rating, optional
        The lowest that counts as liked. By default the top quarter of the scale does: 4 stars of 5.
    history, history_complete, history_adds, user_features
        As in `predict_proba`. With `history_adds` a user's old items stay out of their list.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    DataFrame
        The columns user, rank (from 1), item and score.

    Examples
    --------
    >>> import notatrandom as nar
    >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
    >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
    >>> model.recommend([0, 1], n=2, by="liked")[["user", "rank"]].to_numpy().tolist()
    [[0, 1], [0, 2], [1, 1], [1, 2]]
    """
    request = request_of(self, history, history_complete, history_adds, user_features)
    criterion = Criterion.of(self, by, like_threshold)
    return _ranking.recommend(
        request,
        users,
        n,
        pick=partial(self._best_items, criterion),
        score=pair_scores(self, criterion),
        popular=_ranking.rated_enough(lambda: self._item_counts, min_ratings),
        items=items,
        exclude=exclude,
        verbose=verbose,
    )


def similar_items(
    self: "RatingModel", items: Any, n: int = 10, *, min_ratings: int = 0
) -> pd.DataFrame:
    """List the items that appeal to the same users as each of these.

    Parameters
    ----------
    items : an id, or a sequence of ids
        An unknown one has no list, with a warning.
    n : int
        How many for each item.
    min_ratings : int
        Leave out of the lists the items that fewer users chose to rate.

    Returns
    -------
    DataFrame
        The columns item, rank (from 1), similar_item, and score: the correlation, over the users,
        of their tastes for the two items.

    Examples
    --------
    >>> import notatrandom as nar
    >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
    >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
    >>> model.similar_items(7, n=3).columns.tolist()
    ['item', 'rank', 'similar_item', 'score']
    """
    return _ranking.similar_items(
        request_of(self),
        self._item_directions,
        items,
        n,
        popular=_ranking.rated_enough(lambda: self._item_counts, min_ratings),
        n_threads=self._threads,
    )


def explain(
    self: "RatingModel",
    users: Any,
    items: Any,
    n: int = 3,
    *,
    by: str = "rating",
    like_threshold: Any = None,
    history: Any = None,
    history_complete: bool = False,
    history_adds: bool = False,
) -> pd.DataFrame:
    """Say why items are recommended: list the user's own ratings that raise each score most.

    The user is folded in once without each of their ratings. For a user with more than 50,
    `OrdinalFactors` holds their noise and their prior as they are, which makes that one step.

    Parameters
    ----------
    users, items : sequences of ids
        The pairs, such as the columns of `recommend`'s result.
    n : int
        How many ratings for each pair, or as many as the user has.
    by, like_threshold, history, history_complete, history_adds
        As in `recommend`.

    Returns
    -------
    DataFrame
        The columns user, item, rank (from 1), rated_item, rating, and effect: how much lower the
        score would be if the user had not given that rating.

    Examples
    --------
    >>> import notatrandom as nar
    >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
    >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
    >>> best = model.recommend(0, n=1)
    >>> model.explain(best["user"], best["item"]).columns.tolist()
    ['user', 'item', 'rank', 'rated_item', 'rating', 'effect']
    """
    request = request_of(self, history, history_complete, history_adds)
    score = pair_scores(self, Criterion.of(self, by, like_threshold))
    return weightiest_ratings(
        request, score, self._scale.labels, users, items, n, self._states_without
    )
