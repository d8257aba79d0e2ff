"""What a rating model's lists can be ranked by, and the ways to rank that suit any model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.checks import check_choice, check_memory
from .._base.errors import InputError
from ._data._scale import Scale
from ._prediction import require_response_model
from ._ranking import Lists, Query, best_by_pairs, best_in_tables, best_under_bounds
from ._request import PairFunction, UserBatch, in_blocks
from ._response import ResponseFactors

if TYPE_CHECKING:
    from ._model import RatingModel

_LIKED_SHARE = 0.25  # of the scale, at its top
_SAMPLED_USERS = 128


@dataclass(frozen=True)
class Criterion:
    """The score of a pair: its mean rating, P(rated), or P(rated) P(level >= `liked` | rated)."""

    by: str
    liked: int

    @classmethod
    def of(cls, model: "RatingModel", by: str, like_threshold: Any) -> "Criterion":
        if check_choice("by", by, ("rating", "liked", "response")) != "rating":
            require_response_model(model)
        if like_threshold is not None and by != "liked":
            raise InputError(
                (f"`like_threshold` has no effect with `by={by!r}`."),
                ("Leave it out, or pass `by='liked'`."),
            )
        return cls(by, _lowest_liked(model._scale, like_threshold))


def pair_scores(model: "RatingModel", criterion: Criterion) -> PairFunction:
    def score(batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if criterion.by == "rating":
            return model._means(batch, rows, items, "unrated")
        responses = model._responses(batch, rows, items)
        if criterion.by == "response":
            return responses
        return responses * _liking(model, criterion.liked, batch, rows, items)

    return in_blocks(score, model._pairs_per_block)


def best_items(model: "RatingModel", criterion: Criterion, query: Query) -> Lists:
    n_threads = model._threads_for(query.rows)
    if criterion.by == "liked":
        likeliest = partial(model._best_items, replace(criterion, by="response"))
        liking = in_blocks(partial(_liking, model, criterion.liked), model._pairs_per_block)
        return best_under_bounds(query, likeliest, liking, depth=32 + 4 * query.n)
    if criterion.by == "response" and isinstance(model._response_model, ResponseFactors):
        return best_in_tables(query, partial(chances, model._response_model, n_threads), n_threads)
    return best_by_pairs(query, pair_scores(model, criterion), n_threads)


def sampled_tastes(model: "RatingModel") -> np.ndarray:
    """Items x some training users: predicted ratings, less each user's mean and each item's."""
    n_users, n_items = len(model._users), len(model._items)
    if not n_users:
        raise InputError(
            "This model holds no users, whose tastes would show which items are alike.",
            "Ask the model that it was saved from, or fit OrdinalFactors.",
        )
    rows = np.linspace(0, n_users - 1, min(n_users, _SAMPLED_USERS)).astype(np.int32)
    check_memory(32 * len(rows) * n_items, f"The tastes for {n_items:,} items", "Use fewer.")
    pairs = rows.repeat(n_items), np.tile(np.arange(n_items, dtype=np.int32), len(rows))
    means = pair_scores(model, Criterion("rating", 0))(model._trained, *pairs).reshape(-1, n_items)
    means -= means.mean(axis=0)
    return (means - means.mean(axis=1, keepdims=True)).T


def chances(
    responses: ResponseFactors, n_threads: int, batch: UserBatch, rows: np.ndarray
) -> np.ndarray:
    """P(rated) for each of `rows` and every item."""
    users = responses.of_users(batch.cells, rows, complete=batch.complete, n_threads=n_threads)
    return responses.chances(users, n_threads)


def _liking(
    model: "RatingModel", level: int, batch: UserBatch, rows: np.ndarray, items: np.ndarray
) -> np.ndarray:
    return model._probabilities(batch, rows, items, "rated")[:, level:].sum(axis=1)


def _lowest_liked(scale: Scale, threshold: Any) -> int:
    values = scale.values.astype(float)
    if threshold is None:
        threshold = values[-1] - _LIKED_SHARE * (values[-1] - values[0])
    if (level := scale.lowest_from(threshold)) == len(scale):
        raise InputError(
            (f"`like_threshold={threshold!r}` is above every rating on the scale {scale}."),
            ("Lower `like_threshold`."),
        )
    return level
