"""An analyst's questions: is there selection, what would the averages be, and how sure is that?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._base.cells import WITHHELD
from ..._base.checks import Seed, check_number, require_memory
from ..._base.warnings import SelectionWarning, warn
from .._data import Ratings
from ._folds import separate
from ._gaps import Gaps, anchored_moments, counts_and_totals


def selection_effect(ratings: Any, random_ratings: Any, *, level: float = 0.95) -> pd.DataFrame:
    """Compare the ratings that users chose to give with those that they were asked for.

    Parameters
    ----------
    ratings, random_ratings : Ratings or frames
        Random ratings of pairs that were also chosen are left out.
    level : float
        The coverage of the intervals. They treat each user's ratings as one cluster.

    Returns
    -------
    DataFrame
        A row "mean" for the mean rating, and a row for the share of each value of the scale. The
        columns are chosen and random; their difference, with its std_error, lower and upper; and
        response_probability, the chance of being rated that this implies, overall or for the value.
    """
    chosen, asked = separate(ratings, random_ratings)
    if asked is None:
        raise ValueError(
            "selection_effect needs random ratings of pairs that users did not choose. "
            "Without any, see selection_sensitivity."
        )
    summaries = np.column_stack([chosen.scale, np.eye(len(chosen.scale))])
    active = np.flatnonzero(np.diff(chosen._cells.offsets + asked._cells.offsets))
    require_memory(
        32 * len(active) * summaries.shape[1], f"{len(active):,} users", "Use a sample of them."
    )
    (first, first_pull), (second, second_pull) = (
        _clustered_means(part._of_users(active), summaries) for part in (chosen, asked)
    )
    std_error = np.sqrt(np.sum((first_pull - second_pull) ** 2, axis=0))
    rate = len(chosen._cells.codes) / chosen.n_users / chosen.n_items
    rated, overall = rate * first[1:], rate * first[1:] + (1 - rate) * second[1:]
    return pd.DataFrame(
        {
            "chosen": first,
            "random": second,
            "difference": first - second,
            **_interval(first - second, std_error, level),
            "response_probability": [rate, *(rated / np.where(overall > 0, overall, np.nan))],
        },
        index=pd.Index(["mean", *chosen._scale.labels.tolist()], name="rating"),
    )


def item_averages(
    ratings: Any,
    random_ratings: Any = None,
    *,
    level: float = 0.95,
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate each item's average rating if every user had rated it.

    `OrdinalFactors` predicts the missing ratings. The random ratings tilt those predictions, show
    how far the model is typically off for an item, and correct each item where they disagree.

    Parameters
    ----------
    ratings : Ratings or frame
    random_ratings : Ratings or frame, optional
        Without them the result assumes that a rating's value has no effect on whether it is given,
        and there is a warning: see `selection_sensitivity`.
    level : float
        The coverage of the intervals.
    random_state, verbose, n_jobs
        As for `OrdinalFactors`.

    Returns
    -------
    DataFrame
        A row for each item, with n_ratings and observed, the count and mean of its chosen ratings;
        and average, with its std_error, lower and upper.
    """
    check_number("level", level, high=1.0, strict=True)
    chosen, asked = separate(ratings, random_ratings)
    gaps = Gaps.fit(chosen, random_state, verbose, n_jobs)
    n_asked, asked_total = np.zeros((2, chosen.n_items))
    if asked is None:
        warn(
            "With no random_ratings these averages and intervals assume that a rating's value has "
            "no effect on whether it is given. selection_sensitivity shows what follows if it has.",
            SelectionWarning,
        )
        mean, variance, spread = gaps.moments(np.zeros(len(chosen.scale)))
    else:
        n_asked, asked_total = counts_and_totals(asked)
        mean, variance, spread = anchored_moments(gaps, asked)

    n_rated, rated_total = counts_and_totals(chosen)
    n_unknown = gaps.n_unrated - n_asked
    average = (gaps.rated_total + asked_total + n_unknown * mean) / chosen.n_users
    n_hidden = chosen.n_users - n_rated - n_asked
    std_error = np.sqrt(n_hidden**2 * variance + n_hidden * spread) / chosen.n_users
    table = pd.DataFrame(
        {
            "n_ratings": n_rated,
            "observed": rated_total / np.where(n_rated > 0, n_rated, np.nan),
            "average": average,
            **_interval(average, std_error, level),
        },
        index=pd.Index(chosen.items, name="item"),
    )
    bounded = ["average", "lower", "upper"]
    table[bounded] = table[bounded].clip(chosen.scale[0], chosen.scale[-1])
    return table


def selection_sensitivity(
    ratings: Any,
    *,
    odds_ratios: Sequence[float] = (1, 2, 4, 8, 16, 32),
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Show how the items' averages and ranks move as the assumed selection effect grows.

    Parameters
    ----------
    ratings : Ratings or frame
    odds_ratios : sequence of floats
        Each assumes that the odds of giving the top rating are this many times those of giving the
        bottom one, for the same user and item. The log odds rise evenly in between. 1 is no effect.
    random_state, verbose, n_jobs
        As for `OrdinalFactors`.

    Returns
    -------
    DataFrame
        The columns odds_ratio, item, average (if every user had rated it) and rank (1 is best).
    """
    ratios = [check_number("odds_ratios", ratio, strict=True) for ratio in np.ravel(odds_ratios)]
    if not ratios:
        raise ValueError("odds_ratios is empty. Give at least one, such as [1, 4].")
    chosen, _ = separate(ratings, None)
    gaps = Gaps.fit(chosen, random_state, verbose, n_jobs)
    position = (chosen.scale - chosen.scale[0]) / np.ptp(chosen.scale)
    tables = []
    for ratio in ratios:
        mean = gaps.moments(np.log(ratio) * position)[0]
        average = pd.Series((gaps.rated_total + gaps.n_unrated * mean) / chosen.n_users)
        rank = average.rank(method="min", ascending=False).astype(int)
        tables.append(
            pd.DataFrame(
                {"odds_ratio": ratio, "item": chosen.items, "average": average, "rank": rank}
            )
        )
    return pd.concat(tables, ignore_index=True)


def _clustered_means(ratings: Ratings, summaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of `summaries[level]` over the ratings, and each user's pull on them."""
    cells = ratings._cells.where(ratings._cells.codes != WITHHELD)
    slots = cells.users().astype(np.int64) * cells.n_levels + cells.codes
    counts = np.bincount(slots, minlength=cells.n_users * cells.n_levels).reshape(cells.n_users, -1)
    means = counts.sum(axis=0) @ summaries / len(slots)
    return means, counts @ (summaries - means) / len(slots)


def _interval(estimate: np.ndarray, std_error: np.ndarray, level: float) -> dict[str, np.ndarray]:
    margin = std_error * ndtri((1 + check_number("level", level, high=1.0, strict=True)) / 2)
    return {"std_error": std_error, "lower": estimate - margin, "upper": estimate + margin}
