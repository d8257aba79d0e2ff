"""The tilt from chosen ratings alone.

A user's other ratings predict a cell's value. If they bear on whether it is rated only through that
value and through g, they are a shadow variable (Wang, Shao and Kim 2014), and sigma solves the
moment conditions of cpp/tilt/moments.hpp. Here sigma is a rise and a bend, and

    g = a + b (the user's log odds of a rating) + c (the item's)
        + d . (the user's mean rise and bend) + e (the pair's affinity in the response model).

The term in d (Mundlak 1978) keeps a generous user's activity from passing for selection. The
affinity is calibrated as all that taste adds to the log odds, through the value or not, so e is
kept from 0 to 1.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._base.native import core
from ._effects import TiltEstimate

# The parameters are the rise, the bend, a, b, c, the two of d, and e. These are their priors.
_CENTRES = np.array([0, 0, 0, 1, 1, 0, 0, 1.0])
_SPREADS = np.array([3, 8, 30, 3, 3, 2, 2, 1.0])
_LONGEST_STEP = np.array([1, 3, 1, 1, 1, 1, 3, 1.0])
_SHAPE, _LEVEL, _ACTIVITY, _GENEROSITY = slice(2), 2, (3, 4), slice(5, 7)
_PINNED = 1e-4  # the spread of a parameter that is held in place
# The rise and the bend may each be nothing or slight: shares of their spreads, with their chances.
_SIZES = {1e-3: 0.4, 0.25: 0.35, 1.0: 0.25}
_IMAGINED_RATINGS = 3  # typical ones, which shrink each mean over a user's or an item's ratings
# Counts measure activity with noise: in simulations the full estimate is up to a tenth too small.
_MISFIT = 0.1
_FEWEST_CELLS = 100  # rated, and unrated, for the conditions to be about normal
# Weak instruments let the search drift to where the conditions say nothing. So an estimate counts
# in whole, and not at all, if it leaves these shares of the prior variance of sigma.
_DOUBT_LEFT = 0.15, 0.4
_MOST_STEPS, _SETTLED = 40, 0.02  # the squared length of a step, in standard errors


@dataclass(frozen=True)
class TiltEvidence:
    """A sample of cells, rated or not, and what is known of each from cells that leave it out.

    The fields are those of `Evidence` in cpp/tilt/moments.hpp. A slot is a user or an item less one
    fold of its cells, with a row of counts: of its unrated cells, and then of each level.
    """

    offsets: np.ndarray
    user_slots: np.ndarray
    item_slots: np.ndarray
    levels: np.ndarray
    weights: np.ndarray
    affinities: np.ndarray
    predicted: np.ndarray
    user_counts: np.ndarray
    item_counts: np.ndarray
    basis: np.ndarray  # the rise and the bend of each level


class _Conditions(NamedTuple):
    sums: np.ndarray
    slopes: np.ndarray
    by_cell: np.ndarray
    by_user: np.ndarray

    def weighted_slopes(self, size: int) -> np.ndarray:
        """Those of the first `size` conditions, over their covariance."""
        covariance = self.by_cell[:size, :size]
        ridge = (
            1e-4 * np.diag(covariance) + 1e-9
        )  # for instruments that repeat each other, or are 0
        weighted = np.zeros_like(self.slopes)
        weighted[:size] = np.linalg.solve(covariance + np.diag(ridge), self.slopes[:size])
        return weighted


def rise_and_bend(evidence: TiltEvidence, n_threads: int) -> tuple[TiltEstimate, TiltEstimate]:
    """The cautious estimate and the full one.

    The first counts a user's and an item's ratings as they are, so all that activity could explain
    is put down to it. The second weights each rating by exp(-sigma), which nets out the tilt.
    """
    rated = evidence.levels >= 0
    if min(rated.sum(), (~rated).sum()) < _FEWEST_CELLS:
        unknown = TiltEstimate(np.zeros(2), np.diag(_SPREADS[_SHAPE] ** 2))
        return unknown, unknown
    cautious, full = (_Equations(evidence, net, n_threads) for net in (False, True))
    start = _CENTRES.copy()
    start[_LEVEL] = np.log(evidence.weights[rated].sum() / evidence.weights[~rated].sum())
    start, _ = cautious.solve(start, np.r_[_PINNED, _PINNED, _SPREADS[_LEVEL:]])
    start, _ = cautious.solve(start, _SPREADS)
    # Generosity can pass for selection only so far as a user's count says anything.
    spreads = _SPREADS.copy()
    spreads[_GENEROSITY] *= np.clip(start[_ACTIVITY[0]] ** 2, 0.05, 1)
    first = cautious.solve(start, spreads)
    second = full.solve(first[0], spreads)
    return _shrunk(*first, full.metric), _shrunk(*second, full.metric)


class _Equations:
    def __init__(self, evidence: TiltEvidence, net: bool, n_threads: int) -> None:
        self._evidence, self._net, self._n_threads = evidence, net, n_threads
        rated = evidence.levels >= 0
        shares = np.bincount(evidence.levels[rated], minlength=len(evidence.basis)) / rated.sum()
        self._shares, self._basis = shares, evidence.basis - shares @ evidence.basis
        self.metric = self._basis.T * shares @ self._basis  # gives sigma's variance over ratings
        self._counts = evidence.user_counts, evidence.item_counts
        self._plain = [self._activity(counts, np.zeros(2))[0] for counts in self._counts]
        slots = evidence.user_slots[rated], evidence.item_slots[rated]
        self._centres = [odds[own].mean() for odds, own in zip(self._plain, slots, strict=True)]
        by_level = evidence.user_counts[:, 1:]
        self._means = by_level @ self._basis / (by_level.sum(axis=1) + _IMAGINED_RATINGS)[:, None]

    def solve(self, point: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton steps on the generalised method of moments. The point and its covariance."""
        for step_number in range(_MOST_STEPS):
            conditions = self._conditions(point)
            prior, centres = np.diag(spreads**-2.0), _CENTRES.copy()
            # If e leaves its bounds it is held there, and its own condition is dropped.
            for size in (len(point), len(point) - 1):
                weighted = conditions.weighted_slopes(size)
                information = weighted.T @ conditions.slopes + prior
                slope = weighted.T @ conditions.sums + prior @ (point - centres)
                step = -np.linalg.solve(information, slope)
                if size < len(point) or 0 <= point[-1] + step[-1] <= 1:
                    break
                centres[-1], prior[-1, -1] = np.clip(point[-1] + step[-1], 0, 1), _PINNED**-2
            # The instruments move with the point, so a long search is damped lest it circle.
            point = point + step / max(1, np.max(np.abs(step) / _LONGEST_STEP), step_number / 8)
            if step @ information @ step < _SETTLED:
                break
        inverse = np.linalg.inv(information)
        clustered = inverse @ (weighted.T @ conditions.by_user @ weighted + prior) @ inverse
        # Clusters understate the doubt where they are few, so they may only add to it.
        excess = np.max(np.diag(clustered)[_SHAPE] / np.diag(inverse)[_SHAPE])
        return point, inverse * max(1, excess)

    def _conditions(self, point: np.ndarray) -> _Conditions:
        evidence = self._evidence
        moments = core().tilt.moments(
            offsets=evidence.offsets,
            user_slots=evidence.user_slots,
            item_slots=evidence.item_slots,
            levels=evidence.levels,
            weights=evidence.weights,
            affinities=evidence.affinities,
            predicted=evidence.predicted,
            users=self._terms(point, side=0),
            items=self._terms(point, side=1),
            odds=np.exp(-self._basis @ point[_SHAPE]),
            basis=self._basis,
            affinity_weight=point[-1],
            n_threads=self._n_threads,
        )
        return _Conditions(**moments)

    def _terms(self, point: np.ndarray, side: int) -> Any:
        """The users' part of g if `side` is 0, and the items' if it is 1."""
        activity, by_shape = self._plain[side], np.zeros(2)
        if self._net:
            activity, by_shape = self._activity(self._counts[side], point[_SHAPE])
        slopes = np.zeros((len(activity), len(point)))
        slopes[:, _ACTIVITY[side]] = activity - self._centres[side]
        if side == 0:
            slopes[:, _LEVEL], slopes[:, _GENEROSITY] = 1, self._means
        log_odds = slopes @ point
        slopes[:, _SHAPE] = point[_ACTIVITY[side]] * by_shape
        return core().tilt.Terms(log_odds, slopes)

    def _activity(self, counts: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log odds of a rating, with each weighted by exp(-sigma); and their slopes by `shape`."""
        weights = np.exp(-self._basis @ shape)
        weights /= self._shares @ weights
        centred = self._basis - self._shares * weights @ self._basis
        n_rated = counts[:, 1:].sum(axis=1)
        total = counts[:, 1:] @ weights + _IMAGINED_RATINGS
        slopes = -counts[:, 1:] @ (weights[:, None] * centred) / total[:, None]
        return np.log(
            total / (n_rated + _IMAGINED_RATINGS) * (n_rated + 1) / (counts[:, 0] + 1)
        ), slopes


def _shrunk(point: np.ndarray, covariance: np.ndarray, metric: np.ndarray) -> TiltEstimate:
    """The rise and the bend under a prior that may be narrower. Weak evidence leaves nothing."""
    precision = np.linalg.inv(covariance[_SHAPE, _SHAPE])
    pull = precision @ point[_SHAPE]
    estimates, evidence = [], []
    for sizes in product(_SIZES, repeat=2):
        narrowing = (np.array(sizes) ** -2.0 - 1) / _SPREADS[_SHAPE] ** 2
        narrowed = np.linalg.inv(precision + np.diag(narrowing))
        estimates.append(TiltEstimate(narrowed @ pull, narrowed))
        volume = np.linalg.slogdet(narrowed)[1] / 2 - np.log(sizes).sum()
        chance = np.prod([_SIZES[size] for size in sizes])
        evidence.append(np.log(chance) + volume + pull @ narrowed @ pull / 2)
    shrunk = TiltEstimate.mixed(estimates, np.array(evidence)).effects
    doubt = np.sum(metric * covariance[_SHAPE, _SHAPE]) + 1e-9
    shrunk *= np.interp(
        doubt / (np.diag(metric) @ _SPREADS[_SHAPE] ** 2 + 1e-9), _DOUBT_LEFT, (1, 0)
    )
    # Shrinking is a choice of what to predict with, and is no reason to be surer.
    misfit = _MISFIT * shrunk
    return TiltEstimate(shrunk, covariance[_SHAPE, _SHAPE] + np.outer(misfit, misfit))
