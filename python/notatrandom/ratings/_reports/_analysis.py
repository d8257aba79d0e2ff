"""An analyst's questions: is there selection, what would the averages be, and how sure is that?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._base.cells import WITHHELD
from ..._base.checks import Seed, check_memory, check_number, draw_seed
from ..._base.warnings import SelectionWarning, warn
from .._data import Ratings
from .._ordinal import OrdinalFactors
from .._tilt import tilted
from ._error_estimates import sample_of_pairs, warn_of_few_users
from ._folds import separate
from ._unrated import UnratedCells, anchored_moments, counts_and_totals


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
        what they would be, and the intervals cover the range that its tilt leaves open.
    level : float
        The coverage of the intervals. They treat each user's ratings as one cluster.
    random_state, verbose, n_jobs
        As for `OrdinalFactors`, if it is needed.

    Returns
    -------
    DataFrame
        A row "mean" for the mean rating, and a row for the share of each value of the scale. The
        columns are chosen and random; their difference, with its std_error, lower and upper; and
        response_probability, the chance of being rated that this implies, overall or for the value.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(300, 30, random_state=0)
    >>> for asked in (random, None):
    ...     print(nar.selection_effect(chosen, asked).loc["mean", "lower"] > 0.5)
    True
    True
    """
    z = _quantile(level)
    chosen, random = separate(ratings, random_ratings)
    summaries = np.column_stack([chosen.scale, np.eye(len(chosen.scale))])
    offsets = chosen._cells.offsets + (0 if random is None else random._cells.offsets)
    active = np.flatnonzero(np.diff(offsets))
    check_memory(
        32 * len(active) * summaries.shape[1], f"{len(active):,} users", "Use a sample of them."
    )
    first, pulls = _clustered_means(chosen._of_users(active), summaries)
    if random is None:
        model = _fitted(chosen, "auto", random_state, verbose, n_jobs)
        (second, _), *extremes = _predicted_means(model, summaries)
        own = np.sum(pulls**2, axis=0)
        ends = [(first - means, np.sqrt(own + variances)) for means, variances in extremes]
    else:
        warn_of_few_users(random._cells.users(), "random_ratings")
        second, others = _clustered_means(random._of_users(active), summaries)
        ends = [(first - second, np.sqrt(np.sum((pulls - others) ** 2, axis=0)))]
    rate = len(chosen._cells.codes) / chosen.n_users / chosen.n_items
    rated, overall = rate * first[1:], rate * first[1:] + (1 - rate) * second[1:]
    table = pd.DataFrame(
        {
            "chosen": first,
            "random": second,
            "difference": first - second,
            **_interval(ends, z),
            "response_probability": [rate, *(rated / np.where(overall > 0, overall, np.nan))],
        },
        index=pd.Index(["mean", *chosen._scale.labels.tolist()], name="rating"),
    )
    table.attrs["predicted"] = random is None
    return table


def item_averages(
    ratings: Any,
    random_ratings: Any = None,
    *,
    level: float = 0.95,
    tilt: str = "auto",
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate each item's average rating if every user had rated it.

    `OrdinalFactors` predicts the missing ratings. Random ratings, if there are any, settle its
    tilt, show how far it is typically off for an item, and correct each item where they disagree.

    Parameters
    ----------
    ratings : Ratings or frame
    random_ratings : Ratings or frame, optional
        Without them each interval covers both the cautious and the full estimate of the tilt.
    level : float
        The coverage of the intervals.
    tilt, random_state, verbose, n_jobs
        As for `OrdinalFactors`.

    Returns
    -------
    DataFrame
        A row for each item, with n_ratings and observed, the count and mean of its chosen ratings;
        and average, with its std_error, lower and upper.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, _ = nar.simulate_ratings(300, 30, random_state=0)
    >>> table = nar.item_averages(chosen)
    >>> bool((table["average"] < table["observed"]).all())
    True
    """
    z = _quantile(level)
    chosen, random = separate(ratings, random_ratings)
    cells = UnratedCells(_fitted(chosen, tilt, random_state, verbose, n_jobs), chosen)
    n_random, random_total = np.zeros((2, chosen.n_items))
    if random is None:
        if tilt == "off":
            _warn_of_no_tilt()
        tilts = [cells.tilt.used, *cells.tilt.extremes]
        found = cells.moments([one.effects for one in tilts])
        used, *extremes = (m.with_doubt_of(one) for m, one in zip(found, tilts, strict=True))
    else:
        n_random, random_total = counts_and_totals(random)
        used = anchored_moments(cells, random)
        extremes = [used]

    n_rated, rated_total = counts_and_totals(chosen)
    n_hidden = chosen.n_users - n_rated - n_random
    (average, _), *ends = (
        (
            (cells.rated_total + random_total + (cells.counts - n_random) * m.mean)
            / chosen.n_users,
            np.sqrt(n_hidden**2 * m.variance + n_hidden * m.spread) / chosen.n_users,
        )
        for m in (used, *extremes)
    )
    table = pd.DataFrame(
        {
            "n_ratings": n_rated,
            "observed": rated_total / np.where(n_rated > 0, n_rated, np.nan),
            "average": average,
            **_interval(ends, z),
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

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, _ = nar.simulate_ratings(200, 15, random_state=0)
    >>> table = nar.selection_sensitivity(chosen, odds_ratios=[1, 8])
    >>> table.groupby("odds_ratio")["average"].mean().is_monotonic_decreasing
    True
    """
    ratios = [check_number("odds_ratios", ratio, strict=True) for ratio in np.ravel(odds_ratios)]
    if not ratios:
        raise ValueError("odds_ratios is empty. Give at least one, such as [1, 4].")
    chosen, _ = separate(ratings, None)
    cells = UnratedCells(_fitted(chosen, "off", random_state, verbose, n_jobs), chosen)
    position = (chosen.scale - chosen.scale[0]) / np.ptp(chosen.scale)
    tables = []
    found = cells.moments([np.log(ratio) * position for ratio in ratios])
    for ratio, moments in zip(ratios, found, strict=True):
        average = pd.Series((cells.rated_total + cells.counts * moments.mean) / chosen.n_users)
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


def _predicted_means(
    model: OrdinalFactors, summaries: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Those over the unrated pairs, with variances: by the tilt that is used, then its extremes."""
    assert model._tilt is not None
    pairs = sample_of_pairs(model, model._seed)
    rated = model.predict_proba(*pairs, given="rated")
    weights = 1 - model.predict_response(*pairs)
    weights /= weights.sum()
    found = []
    for tilt in [model._tilt.used, *model._tilt.extremes]:
        unrated = tilted(rated, tilt.effects)
        shares = np.einsum("p,pv->v", weights, unrated)
        slopes = (np.einsum("p,pv,pw->vw", weights, unrated, unrated) - np.diag(shares)) @ summaries
        found.append((shares @ summaries, np.sum(slopes * (tilt.covariance @ slopes), axis=0)))
    return found


def _fitted(
    chosen: Ratings, tilt: str, random_state: Seed, verbose: bool, n_jobs: int | None
) -> OrdinalFactors:
    seed = draw_seed(random_state)
    return OrdinalFactors(tilt=tilt, random_state=seed, verbose=verbose, n_jobs=n_jobs).fit(chosen)


def _warn_of_no_tilt() -> None:
    warn(
        (
            "With `tilt='off'` these averages and intervals assume that a rating's value has "
            "no effect on whether it is given."
        ),
        SelectionWarning,
    )


def _quantile(level: float) -> float:
    return float(ndtri((1 + check_number("level", level, high=1.0, strict=True)) / 2))


def _interval(ends: list[tuple[np.ndarray, np.ndarray]], z: float) -> dict[str, np.ndarray]:
    """One that covers those of each estimate, given with its standard error."""
    lower = np.min([estimate - z * error for estimate, error in ends], axis=0)
    upper = np.max([estimate + z * error for estimate, error in ends], axis=0)
    std_error = ends[0][1] if len(ends) == 1 else (upper - lower) / (2 * z)
    return {"std_error": std_error, "lower": lower, "upper": upper}
