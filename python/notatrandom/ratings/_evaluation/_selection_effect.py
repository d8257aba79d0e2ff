"""`selection_effect`: how the ratings that users chose to give differ from the others."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._base.cells import WITHHELD
from ..._base.checks import Seed, check_memory, check_number
from ..._base.errors import InputError
from .._data import Ratings
from .._ordinal import OrdinalFactors
from .._selection import Tilt, tilted
from ._error_estimates import warn_of_few_users
from ._protocols import separate


def selection_effect(
    ratings: Any,
    random_ratings: Any = None,
    *,
    level: float = 0.95,
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare the ratings that users chose to give with those that they did not.

    Parameters
    ----------
    ratings : Ratings or frame
    random_ratings : Ratings or frame, optional
        Those of pairs that were also chosen are left out. Without any, `OrdinalFactors` predicts
        what they would be, and the intervals count the doubt about its tilt.
    level : float
        The coverage of the intervals. They treat each user's ratings as one cluster.
    random_state, verbose, n_jobs
        As for `OrdinalFactors`, if it is needed.

    Returns
    -------
    DataFrame
        A row "mean" for the mean rating, and a row for the share of each value of the scale. The
        columns are chosen and random; their difference, with its std_error, lower and upper; and
        response_probability, that of being rated which this implies, overall or for the value.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(300, 30, random_state=0)
    >>> for asked in (random, None):
    ...     print(nar.selection_effect(chosen, asked).loc["mean", "lower"] > 0.5)
    True
    True
    """
    z = normal_quantile(level)
    chosen, random = separate(ratings, random_ratings)
    summaries = np.column_stack([chosen.scale, np.eye(len(chosen.scale))])
    offsets = chosen._cells.offsets + (0 if random is None else random._cells.offsets)
    active = np.flatnonzero(np.diff(offsets))
    check_memory(
        32 * len(active) * summaries.shape[1], f"{len(active):,} users", "Use a sample of them."
    )
    first, pulls = _clustered_means(chosen._of_users(active), summaries)
    if random is None:
        model = OrdinalFactors(random_state=random_state, verbose=verbose, n_jobs=n_jobs)
        second, variances = _predicted_means(model.fit(chosen)._tilt, summaries)
        error = np.sqrt(np.sum(pulls**2, axis=0) + variances)
    else:
        warn_of_few_users(random._cells.users(), "random_ratings")
        second, others = _clustered_means(random._of_users(active), summaries)
        error = np.sqrt(np.sum((pulls - others) ** 2, axis=0))
    rate = len(chosen._cells.codes) / chosen.n_users / chosen.n_items
    rated, overall = rate * first[1:], rate * first[1:] + (1 - rate) * second[1:]
    table = pd.DataFrame(
        {
            "chosen": first,
            "random": second,
            "difference": first - second,
            "std_error": error,
            "lower": first - second - z * error,
            "upper": first - second + z * error,
            "response_probability": [rate, *(rated / np.where(overall > 0, overall, np.nan))],
        },
        index=pd.Index(["mean", *chosen._scale.labels.tolist()], name="rating"),
    )
    table.attrs["predicted"] = random is None
    return table


def _clustered_means(ratings: Ratings, summaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of `summaries[level]` over the ratings, and each user's pull on them."""
    cells = ratings._cells.where(ratings._cells.codes != WITHHELD)
    slots = cells.users().astype(np.int64) * cells.n_levels + cells.codes
    counts = np.bincount(slots, minlength=cells.n_users * cells.n_levels).reshape(cells.n_users, -1)
    means = counts.sum(axis=0) @ summaries / len(slots)
    return means, counts @ (summaries - means) / len(slots)


def _predicted_means(tilt: Tilt, summaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those over the unrated pairs, and their posterior variances."""
    if not len(tilt.typical):
        raise InputError("Every pair has a rating, so there are no others to compare them with.")
    drawn = [tilted(tilt.typical, sigma).mean(axis=0) @ summaries for sigma in tilt.draws]
    return tilted(tilt.typical, tilt.effects).mean(axis=0) @ summaries, np.var(drawn, axis=0)


def normal_quantile(level: float) -> float:
    return float(ndtri((1 + check_number("level", level, high=1.0, strict=True)) / 2))
