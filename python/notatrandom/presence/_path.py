"""Choosing the regularisation by cross-validation, along a warm-started path."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import check_number
from .._base.loop import progress_bar
from ._dual import Domain, Dual, Iterate

Solve = Callable[[Dual, float, np.ndarray | None], Iterate]


def candidates_of(regularization: Any) -> list[float]:
    """The values that a `regularization` setting offers, strongest first."""
    if isinstance(regularization, str):
        if regularization != "auto":
            raise ValueError(
                f"regularization must be a number, a list or 'auto', not {regularization!r}."
            )
        return (2.0 ** np.arange(3, -3.5, -0.5)).tolist()
    many = isinstance(regularization, Iterable)
    values = {
        check_number("regularization", v) for v in (regularization if many else [regularization])
    }
    if not values:
        raise ValueError("regularization is an empty list. Give at least one number, or 'auto'.")
    return sorted(values, reverse=True)


def cross_validate(
    domain: Domain,
    folds: list[np.ndarray],
    candidates: list[float],
    solve: Solve,
    verbose: bool,
) -> pd.DataFrame:
    """The mean log p of held-out presences at each candidate. They stay in the domain."""
    held_out: list[list[np.ndarray]] = [[] for _ in candidates]
    n_used = np.zeros((len(candidates), len(folds)))
    with progress_bar(n_used.size, "Maxent: search", verbose) as bar:
        for k, fold in enumerate(folds):
            dual = Dual(domain, np.concatenate(folds[:k] + folds[k + 1 :]))
            weights = None
            for i, regularization in enumerate(candidates):
                fit = solve(dual, regularization, weights)
                weights = fit.weights
                held_out[i].append(np.log(np.maximum(fit.p[fold], np.finfo(float).tiny)))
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
