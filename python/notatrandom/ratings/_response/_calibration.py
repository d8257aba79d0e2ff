"""From what the other cells say about a pair to its log odds of being rated.

The log odds are the sum of three rising curves: of the pair's affinity, of its user's activity and
of its item's popularity. They are fitted by logistic regression on a weighted sample of all pairs.
The likely pairs dominate that fit, so a last curve corrects the sum, chiefly at its low end.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import expit

from ..._base.cells import Cells
from ._spectrum import EachPart, PairEvidence, ResponseSpectrum, count_log_odds

_N_RATED, _N_ANY = 30_000, 50_000  # the pairs that are sampled
# Knots are at these quantiles among the rated pairs.
_AFFINITY_KNOTS = (0.005, 0.04, 0.15, 0.35, 0.6, 0.8, 0.94, 0.99)
_COUNT_KNOTS = (0.1, 0.35, 0.65, 0.9)
_CORRECTION_KNOTS = (0.05, 0.15, 0.4, 0.8)  # among all pairs
_LEAST_RISE = 0.01  # between knots, so that each curve can break ties
_PRIOR_SD = 2.0  # of a rise
_MAX_STEPS = 30


@dataclass(frozen=True, eq=False)
class RisingCurve:
    """Straight between its knots, and level beyond them."""

    knots: np.ndarray
    values: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.knots, self.values)


@dataclass(frozen=True, eq=False)
class ResponseCalibration:
    affinity: RisingCurve
    activity: RisingCurve  # of the log odds of a user's count, out of `n_items`
    popularity: RisingCurve  # of the log odds of an item's count, out of all the users
    correction: RisingCurve  # of the sum of the three
    n_items: int
    n_rated: int  # when it was fitted

    @classmethod
    def fit(cls, each: EachPart, spectrum: ResponseSpectrum, seed: int) -> "ResponseCalibration":
        samples = each(partial(_sample, spectrum, seed))
        *columns, weights = map(np.concatenate, zip(*samples, strict=True))
        pairs = PairEvidence(*columns)
        n_users, n_items = spectrum.n_users, spectrum.n_items
        inputs = (
            pairs.affinities,
            count_log_odds(pairs.user_counts, n_items),
            count_log_odds(pairs.item_counts, n_users),
        )
        knots = (
            _affinity_knots(inputs[0][pairs.rated], inputs[0][~pairs.rated]),
            _count_knots(inputs[1][pairs.rated], n_items),
            _count_knots(inputs[2][pairs.rated], n_users),
        )
        # The prior is activity times popularity: slopes of 1, and the overall odds divided out.
        n_rated = int(spectrum.item_counts[:-1].sum())
        level = knots[1][0] + knots[2][0] - count_log_odds(n_rated, n_users * n_items)
        prior = np.r_[level, np.zeros(len(knots[0]) - 1), np.diff(knots[1]), np.diff(knots[2])]
        design = np.vstack([np.ones(len(weights)), *map(_ramps, inputs, knots)], dtype=np.float32)
        rises = _rising_logistic_fit(design, pairs.rated, weights, prior)
        first, second, third = np.split(rises, np.cumsum([len(knots[0]), len(knots[1]) - 1]))
        values = (first.cumsum(), np.r_[0, second.cumsum()], np.r_[0, third.cumsum()])
        affinity, activity, popularity = map(RisingCurve, knots, values)
        correction = _correction(rises.astype(np.float32) @ design, pairs.rated, weights)
        return cls(affinity, activity, popularity, correction, n_items, n_rated)

    def of_activity(self, counts: np.ndarray) -> np.ndarray:
        return self.activity(count_log_odds(counts, self.n_items))

    def of_popularity(self, counts: np.ndarray, n_users: int) -> np.ndarray:
        return self.popularity(count_log_odds(np.where(counts, counts, 1), n_users))


def _sample(
    spectrum: ResponseSpectrum, seed: int, cells: Cells, n_threads: int
) -> tuple[np.ndarray, ...]:
    """A part's share of the sample: the fields of `PairEvidence`, and then weights."""
    n_stored, item_counts = len(cells.items), spectrum.item_counts[:-1]
    rng = np.random.default_rng([seed, cells.n_users, n_stored])
    rate = min(1, _N_RATED / max(item_counts.sum(), 1))
    stored = np.sort(rng.choice(n_stored, round(rate * n_stored), replace=False, shuffle=False))
    owners = np.searchsorted(cells.offsets, stored, side="right") - 1
    n_any = min(round(_N_ANY * cells.n_users / spectrum.n_users), 20 * n_stored + cells.n_users)
    if cells.n_users * cells.n_items <= n_any:
        rows, items = np.divmod(np.arange(cells.n_users * cells.n_items), cells.n_items)
        weights = np.ones(len(rows))
    else:
        # Active users and popular items say most about the curves' upper ends.
        rows, of_rows = _draw(np.diff(cells.offsets), n_any, rng)
        items, of_items = _draw(item_counts, n_any, rng)
        order = rng.permutation(n_any)
        items, weights = items[order], 1 / (n_any * of_rows * of_items[order])
    of_stored = spectrum.evidence(cells, owners, cells.items[stored], True, n_threads)
    of_any = spectrum.evidence(cells, rows, items, True, n_threads)
    pairs = PairEvidence(*map(np.concatenate, zip(of_stored, of_any, strict=True)))
    # A user or an item is usually listed because of some rating. So where there is no other, the
    # pair is bound to be rated, and says nothing about those that have none.
    kept = np.r_[of_stored.rated, ~of_any.rated] & (pairs.user_counts > 0) & (pairs.item_counts > 0)
    return tuple(x[kept] for x in (*pairs, np.r_[np.ones(len(stored)), rate * weights]))


def _draw(counts: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Ascending positions, drawn systematically and mostly by their counts; and P(drawn)."""
    shares = counts + 0.5 * counts.mean() + 1e-9
    shares /= shares.sum()
    drawn = np.searchsorted(shares.cumsum()[:-1], (np.arange(size) + rng.random()) / size)
    return drawn, shares[drawn]


def _affinity_knots(rated: np.ndarray, unrated: np.ndarray) -> np.ndarray:
    if not len(rated):
        return np.zeros(1)
    knots = np.r_[np.quantile(rated, _AFFINITY_KNOTS), 2 * rated.max() - np.median(rated)]
    if len(unrated):  # where tastes are sharp, these lie below all the rated pairs
        knots = np.r_[min(np.median(unrated), knots[0]), knots]
    return _apart(knots, 1e-3 * np.abs(knots[:-1]).max() + 1e-6)


def _count_knots(log_odds: np.ndarray, total: int) -> np.ndarray:
    """The end pieces reach to counts of none and of all."""
    inner = np.quantile(log_odds, _COUNT_KNOTS) if len(log_odds) else log_odds
    return _apart(np.r_[count_log_odds(0, total), inner, count_log_odds(total, total)], 0.2)


def _correction(sums: np.ndarray, rated: np.ndarray, weights: np.ndarray) -> RisingCurve:
    ends = np.array([sums.min(initial=0) - 10.0, sums.max(initial=0) + 10.0])
    if not len(sums):
        return RisingCurve(ends, ends)
    order = np.argsort(sums, kind="stable")
    inner = np.interp(_CORRECTION_KNOTS, weights[order].cumsum() / weights.sum(), sums[order])
    knots = _apart(np.r_[ends[0], inner, ends[1]], 0.5)
    design = np.vstack([np.ones(len(sums)), _ramps(sums, knots)], dtype=np.float32)
    rises = _rising_logistic_fit(design, rated, weights, np.diff(knots, prepend=0))
    return RisingCurve(knots, rises.cumsum())


def _apart(knots: np.ndarray, least_gap: float) -> np.ndarray:
    kept = [knots[0]]
    for knot in knots[1:]:
        if knot - kept[-1] >= least_gap:
            kept.append(knot)
    return np.array(kept)


def _ramps(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A row for each piece of a curve: how far along it each x is, from 0 to 1."""
    x, knots = x.astype(np.float32), knots.astype(np.float32)
    return ((x - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0, 1)


def _rising_logistic_fit(
    design: np.ndarray, rated: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Newton's method for a level, and rises that are positive, with a normal prior on each."""
    floor = np.r_[prior[0] - 100, np.full(len(prior) - 1, _LEAST_RISE)]
    precision = np.r_[0.01, np.full(len(prior) - 1, _PRIOR_SD**-2)]
    signs = np.where(rated, -1.0, 1.0)

    def loss_at(point: np.ndarray) -> tuple[float, np.ndarray]:
        misses = expit(signs * (point.astype(np.float32) @ design))  # of what did not happen
        penalty = precision @ (point - prior) ** 2 / 2
        return penalty - weights @ np.log((1 - misses).clip(1e-300)), misses

    point = np.maximum(prior, floor)
    loss, misses = loss_at(point)
    for _ in range(_MAX_STEPS):
        slope = design @ (weights * signs * misses).astype(np.float32) + precision * (point - prior)
        scaled = design * np.sqrt(weights * misses * (1 - misses)).astype(np.float32)
        curvature = (scaled @ scaled.T) * (1 + 1e-5 * np.eye(len(prior)))  # outweighs rounding
        root = np.linalg.cholesky(curvature + np.diag(precision))
        target = root.T @ (point - floor) - solve_triangular(root, slope, lower=True)
        step = floor + nnls(root.T, target, maxiter=1000)[0] - point
        if -slope @ step < 0.1:
            break
        while (trial := loss_at(point + step))[0] > loss:
            step /= 2
        point, (loss, misses) = point + step, trial
    return point
