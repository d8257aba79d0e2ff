"""Rubin's rules and the D1 test, which combine the analyses of multiply imputed tables."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._base.checks import check_number
from .._base.errors import InputError
from .._data import listed
from ._estimates import Estimates

# A factor of a formula, with its calls and quotes. Its level may hold any text, so that ends only
# at a bracket before the next factor.
_INNER = r"""'[^']*'|"[^"]*"|[^()'"]"""
_FACTOR = re.compile(rf"((?:[^\[(:]|\((?:{_INNER}|\((?:{_INNER})*\))*\))+)(?:\[.*?\])?(?::|$)")


def pool(
    estimates: Any,
    variances: Any = None,
    *,
    df_complete: float | None = None,
    level: float = 0.95,
    exponentiate: bool = False,
    monte_carlo: bool = False,
) -> pd.DataFrame:
    """Combine the results of one analysis of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : list of n results, or array of shape (n, p) or (n,)
        For each table, a fit of statsmodels or of `HeckmanRegression`, or the result of a fit's
        `t_test`, `t_test_pairwise`, `get_margeff` or `get_prediction`. Or a row of estimates:
        frames, and lists of series or dicts, name the parameters and are matched by name. Pool on a
        scale where estimates are about normal, such as log odds.
    variances : array of the same shape, or (n, p, p) covariance matrices
        The squares of the standard errors, if `estimates` holds bare numbers.
    df_complete : float, optional
        The degrees of freedom that the analysis would have with nothing missing, for Barnard and
        Rubin's small-sample correction. By default those of the t distribution that statsmodels
        results use, and otherwise infinite.
    level : float, default=0.95
        The coverage of the intervals.
    exponentiate : bool, default=False
        Give `estimate`, `lower` and `upper` as odds, hazard or rate ratios. The pooling, the
        errors and the test stay on the scale of the logarithm.
    monte_carlo : bool, default=False
        Add `mc_error_std_error` and `mc_error_pvalue`, the Monte Carlo errors of those two columns,
        by a jackknife over at least three tables.

    Returns
    -------
    DataFrame
        A row for each parameter: `estimate`, `std_error`, `df`, `lower`, `upper`, the t `statistic`
        and two-sided `pvalue` against zero, `missing_information`, the estimated fraction of
        missing information, and `mc_error`, the standard deviation of the estimate over repeats of
        the imputation. Draw more tables if that is over a tenth of `std_error`.

    See Also
    --------
    pooled_test : Tests several parameters at once.

    Examples
    --------
    >>> import notatrandom as nar
    >>> nar.pool([1.0, 2.0, 3.0], [1.0, 2.0, 3.0]).iloc[0, :3].round(2).tolist()
    [2.0, 1.83, 12.5]
    """
    level = check_number("level", level, high=1, strict=True)
    given = _read(estimates, variances)
    results = _Results.of(given, df_complete)
    pooled = results.pooled(level)
    if given[0].inverse_link is not None:  # so that a probability's interval lies within 0 and 1
        linear = _Results.of([each.linear or each for each in given], df_complete).pooled(level)
        pooled[["lower", "upper"]] = np.sort(
            given[0].inverse_link(linear[["lower", "upper"]].values)
        )
    if monte_carlo:
        pooled[["mc_error_std_error", "mc_error_pvalue"]] = results.jackknife()
    if exponentiate:
        with np.errstate(over="ignore"):
            pooled[["estimate", "lower", "upper"]] = np.exp(pooled[["estimate", "lower", "upper"]])
    return pooled


def _read(estimates: Any, variances: Any) -> list[Estimates]:
    if variances is None:
        return [Estimates.of_result(result) for result in _by_table(estimates)]
    points, spreads = _by_table(estimates), _by_table(variances)
    if len(points) != len(spreads):
        raise InputError(
            f"The estimates are of {len(points)} tables, and the variances of {len(spreads)}.",
            "Give both the shape (tables, parameters).",
        )
    return [Estimates.of_numbers(*pair) for pair in zip(points, spreads, strict=True)]


def _by_table(rows: Any) -> list[Any]:
    if isinstance(rows, pd.DataFrame):
        return [row for _, row in rows.iterrows()]
    return list(rows) if np.iterable(rows) and not isinstance(rows, str | dict) else [rows]


@dataclass(frozen=True)
class _Results:
    """Each table's estimates, with the parameters in one order."""

    tables: list[Estimates]
    points: np.ndarray  # tables x parameters
    variances: np.ndarray
    names: pd.Index
    df_complete: float

    @classmethod
    def of(cls, given: list[Estimates], df_complete: float | None) -> "_Results":
        if len(given) < 2:
            raise InputError(
                "Pooling needs the results of at least 2 imputed tables, one in each row."
            )
        tables = [each.in_order_of(given[0], table) for table, each in enumerate(given)]
        points = np.array([each.points for each in tables])
        variances = np.array([each.variances for each in tables])
        names = pd.RangeIndex(points.shape[1]) if given[0].names is None else given[0].names
        if (bad := np.argwhere(~np.isfinite(points + variances) | (variances < 0))).size:
            table, place = bad[0]
            raise InputError(
                f"Table {table} needs a finite estimate and a variance of at least 0 for parameter "
                f"{names[place]}.",
                "Fit the same model to every table.",
            )
        if df_complete is None:
            df_complete = min((each.df for each in tables if each.df), default=math.inf)
        elif df_complete != math.inf:
            df_complete = check_number("df_complete", df_complete, strict=True)
        return cls(tables, points, variances, names, df_complete)

    def pooled(self, level: float) -> pd.DataFrame:
        found = _rubin(self.points, self.variances, self.df_complete)
        df, estimate = found["df"], found["estimate"]
        margin = np.where(df > 0, special.stdtrit(df, (1 + level) / 2), np.inf) * found["std_error"]
        frame = pd.DataFrame(found, self.names)
        frame.insert(3, "lower", estimate - margin)
        frame.insert(4, "upper", estimate + margin)
        return frame

    def jackknife(self) -> np.ndarray:
        """Parameters x (std_error, pvalue), as in Royston, Carlin and White (2009)."""
        n = len(self.tables)
        if n < 3:
            raise InputError(f"`monte_carlo=True` needs at least 3 imputed tables, not {n}.")
        found = (
            _rubin(self.points[kept], self.variances[kept], self.df_complete)
            for kept in ~np.eye(n, dtype=bool)
        )
        return np.std([[x["std_error"], x["pvalue"]] for x in found], axis=0).T * math.sqrt(n - 1)

    def within(self, chosen: list[int]) -> np.ndarray:
        """The mean covariance matrix of some parameters."""
        if len(chosen) == 1:
            return self.variances[:, chosen, None].mean(axis=0)
        block = np.ix_(chosen, chosen)
        matrices = [each.covariance[block] for each in self.tables if each.covariance is not None]
        if len(matrices) < len(self.tables) or np.isnan(matrices).any():
            raise InputError(
                "A test of several terms needs each table's covariance matrix, and not only the "
                "variances."
            )
        return np.mean(matrices, axis=0)


def _rubin(points: np.ndarray, variances: np.ndarray, df_complete: float) -> dict[str, np.ndarray]:
    """With the degrees of freedom of Barnard and Rubin (1999)."""
    n = len(points)
    estimate, between = points.mean(axis=0), points.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + (1 + 1 / n) * between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(total > 0, (1 + 1 / n) * between / total, 0.0)
        inverse_df = share**2 / (n - 1)
        if df_complete != math.inf:
            inverse_df += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - share))
        df = 1 / inverse_df
        statistic = estimate / np.sqrt(total)
    return {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "df": df,
        "statistic": statistic,
        "pvalue": np.where(df > 0, 2 * special.stdtr(df, -abs(statistic)), 1.0),
        "missing_information": share + (1 - share) * 2 / (df + 3),
        "mc_error": np.sqrt(between / n),
    }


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
        By how much the missing values raise the terms' variance on average: 0.5 is by half.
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
    results = _Results.of(_read(fits, covariances), df_complete)
    names = results.names
    chosen = _positions(terms, names)
    points, (n, k) = results.points[:, chosen], (len(results.points), len(chosen))
    within = results.within(chosen)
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
    factors = _FACTOR.findall(name)
    bare = [re.sub(r"^C\((\w+|Q\(.*?\))(,.*)?\)$", r"\1", factor) for factor in factors]
    unquoted = [re.sub(r"""^Q\((["'])(.*)\1\)$""", r"\2", factor) for factor in bare]
    return [name, *map(":".join, (factors, bare, unquoted))]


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
