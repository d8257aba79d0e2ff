"""Choosing the regularisation by cross-validation, along a warm-started path."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from .._base.checks import bad_setting, check_number
from .._base.errors import InputError
from .._base.loop import progress_bar
from ._dual import Domain, Dual, Iterate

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
            ("`regularization` is an empty list."),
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


def folds_of_sites(domain: Domain, cv: Any, X: Any, present: np.ndarray) -> list[PresenceFold]:
    """A splitter's folds. Held-out land leaves the domain, or it would count as land with none."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable | Integral)):
        raise bad_setting("cv", "a splitter such as SpatialBlocks(), or a list of splits", cv)
    labels = present.astype(int)
    splits = check_cv(cv, labels, classifier=True).split(X, labels)
    rows = np.arange(len(present))
    folds = [
        PresenceFold(
            domain.within(train), train[present[train]], domain.within(test), test[present[test]]
        )
        for train, test in ((rows[train], rows[test]) for train, test in splits)
        if present[train].any() and present[test].any()
    ]
    if sum(len(fold.held_out) for fold in folds) < 2:
        raise InputError(
            ("`cv` holds out fewer than two presences while it trains on others."),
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
