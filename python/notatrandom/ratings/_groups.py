"""What the two mixtures share: a user is a set of weights on groups."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._base.native import core
from .._base.warnings import SelectionWarning, warn
from .._stats.multinomial import Margins, doubt_about_selection
from ._model import RatingModel
from ._request import UserBatch
from ._topn import Criterion, Lists, Query, rescored

_WEIGHTS_PER_BLOCK = 2**22  # bounds the memory of a ranking,
_PRODUCTS_PER_BLOCK = 2**33  # and this the wait for Ctrl-C


class UnratedMoments(NamedTuple):
    """Tables of items x groups in single precision, on a scale that is shifted to start at 0."""

    mean: np.ndarray  # E[x | unrated]
    moment: np.ndarray  # E[x; unrated]
    mass: np.ndarray  # P(unrated)

    @classmethod
    def of(cls, moment: np.ndarray, mass: np.ndarray) -> "UnratedMoments":
        """From two tables of groups x items."""
        return cls(*(np.ascontiguousarray(x.T, np.float32) for x in (moment / mass, moment, mass)))


def best_by_groups(
    model: RatingModel,
    query: Query,
    weigh: Callable[[UserBatch, np.ndarray], np.ndarray],
    moments: UnratedMoments,
) -> Lists:
    """`weigh(batch, rows)` gives users' weights on the groups, or on as many as they can have."""
    n_groups = weigh(query.batch, query.rows[:0]).shape[1]
    mean, moment, mass = (table[:, :n_groups] for table in moments)
    # A complete history's weights already hold the factor P(unrated).
    linear = query.batch.complete if model._models_selection else not model._tilt.effects.any()
    above, below = (mean, None) if linear else (moment, mass)
    top, _ = query.in_parts(
        min(_WEIGHTS_PER_BLOCK, _PRODUCTS_PER_BLOCK // len(query.candidates)) // n_groups,
        lambda part: core().ranking.rank_products(
            weigh(part.batch, part.rows), above, below, *part.native, model._threads
        ),
    )
    return rescored(query, top, partial(model._scores, Criterion("rating")))


def warn_if_unsupported(
    margins: Margins, mu: np.ndarray, weights: np.ndarray, profiles: np.ndarray
) -> None:
    """For a model of selection with no anchor. `profiles` is slots x groups."""
    if doubt := doubt_about_selection(margins, mu, weights, profiles):
        warn(
            doubt,
            SelectionWarning,
            "Use `selection='auto'`, which allows for how much users rate and needs no anchor.",
            "Or pass `random_ratings`.",
        )
