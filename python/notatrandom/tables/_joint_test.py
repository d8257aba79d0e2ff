"""A Wald test of several terms at once, pooled over multiply imputed tables."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._base.errors import InputError
from .._data import listed
from ._pooling import read_results


@dataclass(frozen=True)
class PooledTest:
    """The result of `pooled_test`.

    Attributes
    ----------
    statistic : float
        D1, which follows an F distribution if all the terms are zero.
    df : tuple of int and float
        That distribution's degrees of freedom: the number of terms, and those of the denominator.
    pvalue : float
    variance_increase : float
        By how much the gaps raise the terms' variance on average: 0.5 is by half.
    terms : list
        The parameters that were tested.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> nar.pooled_test([[1, 2], [2, 2], [3, 2]], [0, 1], covariances=[np.eye(2)] * 3).df[0]
    2
    """

    statistic: float
    df: tuple[int, float]
    pvalue: float
    variance_increase: float
    terms: list[Hashable]


def pooled_test(
    fits: Any, terms: Any, *, covariances: Any = None, df_complete: float | None = None
) -> PooledTest:
    """Test that several parameters are all zero, such as those of one category (the D1 test).

    Parameters
    ----------
    fits : list of n statsmodels results, or estimates as `pool` takes them
        The same model, fitted to each imputed table.
    terms : name or list of names or positions
        The parameters to test. A category's name, such as "region", stands for all its levels, and
        a predictor of a multinomial model for its slopes on all outcomes.
    covariances : array of shape (n, p, p), or a list of frames, optional
        Needed if `fits` holds bare estimates.
    df_complete : float, optional
        As for `pool`.

    Returns
    -------
    PooledTest

    References
    ----------
    Li, Raghunathan and Rubin (1991), Large-sample significance levels from multiply imputed data
    using moment-based statistics and an F reference distribution, JASA 86(416).

    Reiter (2007), Small-sample degrees of freedom for multi-component significance tests with
    multiple imputation for missing data, Biometrika 94(2).

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> estimates = [{"a": 2.9, "b": 0.1}, {"a": 3.1, "b": -0.1}]
    >>> round(nar.pooled_test(estimates, ["a", "b"], covariances=[np.eye(2)] * 2).statistic, 2)
    4.37
    """
    results = read_results(fits, covariances, df_complete)
    names = pd.RangeIndex(results.points.shape[1]) if results.names is None else results.names
    chosen = _positions(terms, names)
    points, (n, k) = results.points[:, chosen], (len(results.points), len(chosen))
    within = results.covariances(chosen).mean(axis=0)
    scales = np.sqrt(within.diagonal())
    if not scales.all() or not np.linalg.eigvalsh(within / np.outer(scales, scales))[0] > 1e-12:
        raise InputError(
            f"The covariance matrix of {listed(list(names[chosen]))} is singular.",
            "Leave out a term that follows from the others.",
        )
    between, mean = np.cov(points.T).reshape(k, k), points.mean(axis=0)
    increase = float((1 + 1 / n) * np.trace(np.linalg.solve(within, between)) / k)
    statistic = float(mean @ np.linalg.solve(within, mean) / (k * (1 + increase)))
    df = _denominator_df(increase, k, n, results.df_complete)
    pvalue = special.chdtrc(k, k * statistic) if df > 1e9 else special.fdtrc(k, df, statistic)
    return PooledTest(statistic, (k, df), float(pvalue), increase, list(names[chosen]))


def _positions(terms: Any, names: pd.Index) -> list[int]:
    is_one = isinstance(terms, str) or not np.iterable(terms)
    is_one |= isinstance(terms, tuple) and terms in list(names)
    chosen = []
    for term in [terms] if is_one else terms:
        found = [i for i, name in enumerate(names) if name == term]
        found = found or [i for i, name in enumerate(names) if term in _predictor_names(name)]
        if not found and isinstance(term, int | np.integer) and 0 <= term < len(names):
            found = [int(term)]
        if not found:
            raise InputError(f"terms holds {term!r}, and the parameters are {listed(list(names))}.")
        chosen += found
    if not chosen:
        raise InputError("terms is empty.", "Name the parameters to test.")
    return list(dict.fromkeys(chosen))


def _predictor_names(parameter: Hashable) -> list[str]:
    """Such as "C(region):x" and "region:x" for the parameter "C(region)[T.north]:x"."""
    name = str(parameter[-1] if isinstance(parameter, tuple) else parameter)
    plain = re.sub(r"\[[^]]*\]", "", name)
    return [name, plain, re.sub(r"\bC\((\w+)(,[^:]*)?\)", r"\1", plain)]


def _denominator_df(r: float, k: int, n: int, df_complete: float) -> float:
    """Li, Raghunathan and Rubin's, or with finite `df_complete` Reiter's."""
    t = k * (n - 1)
    if r < 1e-100:
        large = math.inf
    elif t > 4:
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
    else:
        large = t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    if df_complete == math.inf:
        return large
    v = df_complete * (df_complete + 1) / (df_complete + 3)
    a = r * t / max(t - 2, 1)
    c1, c2 = v - 2 * (1 + a), v - 4 * (1 + a)
    if t <= 4 or c2 <= 0:  # where Reiter's moments do not exist, Barnard and Rubin's rule
        return 1 / (1 / large + (1 + r) / v)
    series = c1 / ((1 + a) ** 2 * c2) + (8 * c1 / c2 + 4) / ((1 + a) * c2)
    series += 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
    return 4 + 1 / (1 / c2 + a**2 * series / (t - 4))
