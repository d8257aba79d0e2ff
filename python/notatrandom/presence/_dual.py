"""The dual of the missingness-aware problem, and a projected Newton method that minimises it.

Each feature f is measured in standard deviations from its mean over the presences. With its
weight's sign fixed, its term o (sign f + tolerance) is an ordinary feature of a log-linear model,
so log Z is smooth in the weights' sizes. Its slope is the slack in a constraint of the primal.
The regularisation is chosen by cross-validation, along a warm-started path.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.model_selection import check_cv

from .._base.checks import bad_setting, check_memory, check_number
from .._base.errors import InputError
from .._base.loop import progress_bar
from .._base.native import core
from ._features import LEVEL, LINEAR, FeatureSet, ratio, summary

_ROUNDING = 1e-12
_DAMPING = 0.1
_ENTERING = 48
# The Hessian comes from a sample of sites that grows at each step. The gradient is always exact.
_FIRST_BUDGET = 4096
_BUDGET_GROWTH = 1.25


class Domain:
    """The sites, their prior and their features: what all fits along a path have in common."""

    def __init__(
        self, values: np.ndarray, features: FeatureSet, prior: np.ndarray, n_threads: int
    ) -> None:
        self._values, self._features = values, features
        self.passes = features.over(values, n_threads)
        self.log_prior = np.log(np.maximum(prior, np.finfo(float).tiny))
        self.follows_neighbour = features.follows_neighbour()
        self.is_curve = ~np.isin(features.kinds, (LINEAR, LEVEL))
        self.spreads = summary(self.passes, prior)[2]

    def within(self, rows: np.ndarray) -> "Domain":
        """The same sites, of which only these have any prior."""
        part = copy.copy(self)
        part.log_prior = np.full_like(self.log_prior, -1e300)
        part.log_prior[rows] = self.log_prior[rows] - logsumexp(self.log_prior[rows])
        return part

    def summary_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return summary(self._features.over(self._values[rows], 1), np.ones(len(rows)))


@dataclass(frozen=True)
class Iterate:
    """Weights, the distribution they give, and a bound on how far log Z is above its minimum."""

    weights: np.ndarray
    log_z: float
    p: np.ndarray
    gap: float


class Dual:
    """log Z as a function of the weights, for the presences at the rows `presences`."""

    def __init__(self, domain: Domain, presences: np.ndarray) -> None:
        self.domain = domain
        self.n_presences = len(presences)
        self.counts, self.targets, spreads = domain.summary_at(presences)
        self.gains = ratio((self.counts > 0) & (domain.spreads > _ROUNDING), domain.spreads)
        # A curve's target is as uncertain as the presences are spread along it. The domain's share
        # keeps a hinge that is 0 at every presence from being taken as exact.
        blend = 0.7 * np.sqrt(0.75 * (spreads * self.gains) ** 2 + 0.25)
        # How many standard deviations an expectation may stray, at a regularisation of 1.
        self.leeway = np.where(domain.is_curve, blend, 1) / np.sqrt(np.maximum(self.counts, 1))
        self.presence_entropy = np.log(len(presences)) + domain.log_prior[presences].mean()

    def terms(
        self, chosen: np.ndarray, weights: np.ndarray, tolerances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and offsets of the chosen features, which have these weights."""
        slopes = weights * self.gains[chosen]
        return slopes, np.abs(weights) * tolerances[chosen] - slopes * self.targets[chosen]

    def descend(
        self, regularization: float, tol: float, start: np.ndarray | None = None
    ) -> Iterator[tuple[float, Iterate]]:
        """Yield (-log Z, iterate), until the gap is within `tol` or no step lowers log Z."""
        tolerances = regularization * self.leeway
        weights = np.zeros(len(tolerances)) if start is None else start
        log_z, p = self._evaluate(weights, tolerances)
        budget = float(max(_FIRST_BUDGET, 4 * self.n_presences))
        while True:
            known, sums = self.domain.passes.moments(p)
            excess = (sums - self.targets * known) * self.gains
            signs = np.where(weights != 0, np.sign(weights), -np.sign(excess))
            slack = signs * excess + tolerances * known
            violation = np.maximum(np.abs(excess) - tolerances * known, 0)
            gap = self._gap(log_z, np.abs(weights), slack, violation, tolerances)
            yield -log_z, Iterate(weights, log_z, p, gap)
            if gap <= tol:
                return

            chosen = self._working_set(weights, violation)
            terms = self.terms(chosen, signs[chosen], tolerances)
            hessian = self.domain.passes.covariance(chosen, *terms, slack[chosen], p, budget)
            budget *= _BUDGET_GROWTH
            sizes = np.abs(weights[chosen])
            # Features may be collinear. Damping that fades with the error keeps the steps sane.
            error = np.where(sizes > 0, np.abs(slack[chosen]), violation[chosen]).max(initial=0)
            hessian.flat[:: len(chosen) + 1] += _DAMPING * error + _ROUNDING
            step = core().maxent.minimise_nonnegative(hessian, slack[chosen], sizes) - sizes

            for length in 0.5 ** np.arange(40):
                trial = np.zeros_like(weights)
                trial[chosen] = signs[chosen] * (sizes + length * step)
                trial_log_z, p = self._evaluate(trial, tolerances)
                if trial_log_z <= log_z + 1e-4 * length * (slack[chosen] @ step) + _ROUNDING:
                    weights, log_z = trial, trial_log_z
                    break
            else:
                return

    def distribution_over(
        self, other: Domain, weights: np.ndarray, regularization: float
    ) -> np.ndarray:
        """p under the prior of another part of the domain."""
        active = np.flatnonzero(weights)
        terms = self.terms(active, weights[active], regularization * self.leeway)
        return other.passes.distribution(active, *terms, other.log_prior)[1]

    def _evaluate(self, weights: np.ndarray, tolerances: np.ndarray) -> tuple[float, np.ndarray]:
        active = np.flatnonzero(weights)
        terms = self.terms(active, weights[active], tolerances)
        return self.domain.passes.distribution(active, *terms, self.domain.log_prior)

    def _gap(
        self,
        log_z: float,
        sizes: np.ndarray,
        slack: np.ndarray,
        violation: np.ndarray,
        tolerances: np.ndarray,
    ) -> float:
        """A bound on log Z less the entropy of a feasible distribution.

        The presences' own distribution meets every constraint with room to spare. Mixing just
        enough of it into p makes p feasible, and entropy is concave along the way.
        """
        room = tolerances * self.counts / self.n_presences
        violation = np.where(violation > _ROUNDING, violation, 0)
        share = ratio(violation, violation + room).max(initial=0)
        entropy = log_z - (sizes * slack).sum()
        return float((sizes * np.abs(slack)).sum() + share * abs(entropy - self.presence_entropy))

    def _working_set(self, weights: np.ndarray, violation: np.ndarray) -> np.ndarray:
        """The features in use, and the worst violators, but none next to a worse one."""
        active = np.flatnonzero(weights)
        urgency = np.where(weights == 0, violation, 0)
        follows, rise = self.domain.follows_neighbour[1:], np.diff(urgency)
        urgency[1:][follows & (rise <= 0)] = 0
        urgency[:-1][follows & (rise > 0)] = 0
        entering = np.argsort(-urgency, kind="stable")[: max(_ENTERING, len(active) // 2)]
        chosen = np.concatenate([active, entering[urgency[entering] > 0]])
        check_memory(
            40 * len(chosen) ** 2,
            f"A fit that uses {len(chosen):,} features",
            "Raise `regularization`, or use fewer features.",
        )
        return chosen


Solve = Callable[[Dual, float, np.ndarray | None], Iterate]


class PresenceFold(NamedTuple):
    training: Domain
    presences: np.ndarray
    test: Domain
    held_out: np.ndarray


def candidates_of(regularization: Any) -> list[float]:
    """The values that a `regularization` setting offers, strongest first."""
    if isinstance(regularization, str):
        if regularization != "auto":
            raise bad_setting("regularization", "a number, a list or 'auto'", regularization)
        return (2.0 ** np.arange(3, -3.5, -0.5)).tolist()
    many = isinstance(regularization, Iterable)
    values = {
        check_number("regularization", v) for v in (regularization if many else [regularization])
    }
    if not values:
        raise InputError(
            "`regularization` is an empty list.",
            "Give at least one number, or 'auto'.",
        )
    return sorted(values, reverse=True)


def folds_of_presences(
    domain: Domain, presences: np.ndarray, n_folds: int, seed: int
) -> list[PresenceFold]:
    """Random folds. The held-out presences stay in the domain."""
    parts = np.array_split(np.random.default_rng(seed).permutation(presences), n_folds)
    return [
        PresenceFold(domain, np.concatenate(parts[:k] + parts[k + 1 :]), domain, part)
        for k, part in enumerate(parts)
    ]


def folds_of_sites(
    domain: Domain, cv: Any, X: Any, present: np.ndarray, kept: np.ndarray
) -> list[PresenceFold]:
    """A splitter's folds. Held-out land leaves the domain, or it would count as land with none.

    The domain is the `kept` rows of `X`.
    """
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable | Integral)):
        raise bad_setting("cv", "a splitter such as SpatialBlocks(), or a list of splits", cv)
    labels = present.astype(int)
    splits = check_cv(cv, labels, classifier=True).split(X, labels)
    rows, present = np.where(kept, np.cumsum(kept) - 1, -1), present[kept]
    folds = [
        PresenceFold(
            domain.within(train), train[present[train]], domain.within(test), test[present[test]]
        )
        for train, test in ([rows[part][kept[part]] for part in split] for split in splits)
        if present[train].any() and present[test].any()
    ]
    if sum(len(fold.held_out) for fold in folds) < 2:
        raise InputError(
            "`cv` holds out fewer than two presences while it trains on others.",
            "Use folds that divide the presences, as SpatialBlocks does.",
        )
    return folds


def cross_validate(
    folds: list[PresenceFold], candidates: list[float], solve: Solve, verbose: bool
) -> pd.DataFrame:
    """The mean log p of held-out presences at each candidate."""
    held_out: list[list[np.ndarray]] = [[] for _ in candidates]
    n_used = np.zeros((len(candidates), len(folds)))
    with progress_bar(n_used.size, "Maxent: search", verbose) as bar:
        for k, fold in enumerate(folds):
            dual = Dual(fold.training, fold.presences)
            weights = None
            for i, regularization in enumerate(candidates):
                fit = solve(dual, regularization, weights)
                weights, p = fit.weights, fit.p
                if fold.test is not fold.training:
                    p = dual.distribution_over(fold.test, weights, regularization)
                held_out[i].append(np.log(np.maximum(p[fold.held_out], np.finfo(float).tiny)))
                n_used[i, k] = np.count_nonzero(weights)
                bar.update()
    log_p = np.array([np.concatenate(parts) for parts in held_out])
    return pd.DataFrame(
        {
            "regularization": candidates,
            "score": log_p.mean(axis=1),
            "std_error": log_p.std(axis=1, ddof=1) / np.sqrt(log_p.shape[1]),
            "n_features": n_used.mean(axis=1),
        }
    )
