"""Scoring a fitted rating model."""

from typing import Any

import numpy as np

from .._data import Ratings
from .._model import RatingModel, check_model
from .._scores import score_pairs


def evaluate(
    model: RatingModel,
    test: Any,
    *,
    given: str | None = None,
    history: Any = None,
    history_complete: bool = False,
) -> dict[str, float]:
    """Score a model's predictions of the ratings in `test`.

    Parameters
    ----------
    model : a fitted rating model
    test : Ratings, or a frame with the columns user, item and rating
    given : {"unrated", "rated", "any"}, optional
        "unrated" for random ratings, and "rated" for held-out ratings that users chose to give.
        The default is "unrated", with a warning if the ratings look chosen.
    history, history_complete
        As in the model's `predict_proba`.

    Returns
    -------
    dict
        mae : the mean absolute error of the predictive median.
        mse : the mean squared error of the predictive mean.
        nmae : mae over the mean distance between two values of the scale (1.6 for 1 to 5).
        ndcg : the mean over users, with their test items ranked by predictive mean.
        log_score : the mean log probability of the true rating. Like ndcg, higher is better.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(200, 20, random_state=0)
    >>> model = nar.OrdinalFactors(4, n_sweeps=60, random_state=0).fit(chosen)
    >>> list(nar.evaluate(model, random))
    ['mae', 'mse', 'nmae', 'ndcg', 'log_score']
    """
    check_model(model, "evaluate")
    return score_ratings(
        *model._predict_ratings(
            test, given=given, history=history, history_complete=history_complete
        )
    )


def score_ratings(test: Ratings, probabilities: np.ndarray) -> dict[str, float]:
    return score_pairs(probabilities, test._cells.codes, test._cells.users(), test.scale)


def best_constant(test: Ratings) -> np.ndarray:
    """The test ratings' own histogram for every pair. No constant prediction scores better."""
    shares = test._cells.code_counts[: len(test.scale)] / len(test)
    return np.broadcast_to(shares, (len(test), len(shares)))
