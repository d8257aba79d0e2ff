"""Rubin's rules for combining the analyses of multiply imputed tables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._base.checks import check_number
from .._base.errors import InputError
from ._estimates import estimates_of


def pool(
    estimates: Any,
    variances: Any = None,
    *,
    df_complete: float | None = None,
    level: float = 0.95,
    exponentiate: bool = False,
) -> pd.DataFrame:
    """Combine the results of one analysis of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : array of shape (n, p) or (n,), or a list of n statsmodels results
        A row of estimates for each table. Frames, and lists of series or dicts, name the parameters
        and are matched by name. Pool on a scale where estimates are about normal, such as log odds.
        Fits of `HeckmanRegression` are taken too.
    variances : array of the same shape, or (n, p, p) covariance matrices
        The squares of the standard errors. Not needed with statsmodels results.
    df_complete : float, optional
        The degrees of freedom that the analysis would have with nothing missing, for Barnard and
        Rubin's small-sample correction. By default those of the t distribution that statsmodels
        results use, and otherwise infinite.
    level : float, default=0.95
        The coverage of the intervals.
    exponentiate : bool, default=False
        Give `estimate`, `lower` and `upper` as odds, hazard or rate ratios. The pooling, the
        `std_error` and the test stay on the scale of the logarithm.

    Returns
    -------
    DataFrame
        A row for each parameter: `estimate`, `std_error`, `df`, `lower`, `upper`, the t `statistic`
        and two-sided `pvalue` against zero, and `missing_information`, the estimated share of the
        information on the parameter that the gaps have cost.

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
    results = read_results(estimates, variances, df_complete)
    points, spreads, df_complete = results.points, results.variances, results.df_complete

    n = len(points)
    estimate = points.mean(axis=0)
    between = (1 + 1 / n) * points.var(axis=0, ddof=1)
    total = spreads.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(total > 0, between / total, 0.0)
        inverse_df = share**2 / (n - 1)
        if df_complete != math.inf:
            inverse_df += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - share))
        df = 1 / inverse_df
        std_error = np.sqrt(total)
        statistic = estimate / std_error
    margin = np.where(df > 0, special.stdtrit(df, (1 + level) / 2), np.inf) * std_error
    pooled = pd.DataFrame(
        {
            "estimate": estimate,
            "std_error": std_error,
            "df": df,
            "lower": estimate - margin,
            "upper": estimate + margin,
            "statistic": statistic,
            "pvalue": np.where(df > 0, 2 * special.stdtr(df, -abs(statistic)), 1.0),
            "missing_information": share + (1 - share) * 2 / (df + 3),
        },
        index=results.names,
    )
    if exponentiate:
        with np.errstate(over="ignore"):
            pooled[["estimate", "lower", "upper"]] = np.exp(pooled[["estimate", "lower", "upper"]])
    return pooled


@dataclass(frozen=True)
class TableResults:
    """Tables x parameters of estimates and of variances, and the variances as they were given."""

    points: np.ndarray
    variances: np.ndarray
    names: pd.Index | None
    df_complete: float
    given: Any

    def covariances(self, chosen: list[int]) -> np.ndarray:
        """Each table's covariance matrix of some parameters."""
        if len(chosen) == 1:
            return self.variances[:, chosen, None]
        matrices = self.given
        if self.names is not None and all(_is_covariance(matrix) for matrix in matrices):
            matrices = [matrix.loc[self.names, self.names] for matrix in matrices]
        is_full = np.ndim(matrices) == 3
        if (
            not is_full
            or np.isnan(result := np.array(matrices, float)[:, chosen][..., chosen]).any()
        ):
            raise InputError(
                "A test of several terms needs each table's covariance matrix, and not only the "
                "variances."
            )
        return result


def read_results(estimates: Any, variances: Any, df_complete: float | None) -> TableResults:
    if variances is None:
        fits = [estimates_of(fit) for fit in (estimates if np.iterable(estimates) else [None])]
        estimates = [fit.labelled_points for fit in fits]
        variances = [fit.labelled_covariance for fit in fits]
        if df_complete is None:
            df_complete = min((fit.df for fit in fits if fit.df is not None), default=None)
    if df_complete is not None and df_complete != math.inf:
        df_complete = check_number("df_complete", df_complete, strict=True)
    return TableResults(*_aligned(estimates, variances), df_complete or math.inf, variances)


def _aligned(estimates: Any, variances: Any) -> tuple[np.ndarray, np.ndarray, pd.Index | None]:
    """Two (n, p) matrices with their columns in one order, and the parameters' names."""
    points, names = _matrix(estimates, None)
    spreads, _ = _matrix(variances, names)
    if points.ndim == 2 and spreads.shape == (*points.shape, points.shape[1]):
        spreads = np.diagonal(spreads, axis1=1, axis2=2)
    if points.ndim != 2 or points.shape != spreads.shape:
        raise ValueError(
            f"estimates and variances must both have the shape (tables, parameters), not "
            f"{points.shape} and {spreads.shape}."
        )
    if len(points) < 2:
        raise ValueError("Pooling needs the results of at least 2 imputed tables, one in each row.")
    if (bad := np.argwhere(~np.isfinite(points + spreads) | (spreads < 0))).size:
        table, place = bad[0]
        raise ValueError(
            f"Table {table} needs a finite estimate and a variance of at least 0 for parameter "
            f"{place if names is None else names[place]}. Fit the same model to every table."
        )
    return points, spreads, names


def _is_covariance(row: Any) -> bool:
    return isinstance(row, pd.DataFrame) and row.index.equals(row.columns)


def _matrix(rows: Any, names: pd.Index | None) -> tuple[np.ndarray, pd.Index | None]:
    if isinstance(rows, list | tuple) and rows:
        if names is not None and all(_is_covariance(row) for row in rows):
            rows = [pd.Series(np.diagonal(row), row.columns) for row in rows]
        if isinstance(rows[0], pd.Series | dict):
            rows = pd.DataFrame(list(rows))
    if isinstance(rows, pd.DataFrame):
        rows = rows if names is None else rows.reindex(columns=names)
        return rows.to_numpy(float), rows.columns
    try:
        matrix = np.asarray(rows, dtype=float)
    except (TypeError, ValueError):
        raise ValueError("Give a list with equally many numbers for each imputed table.") from None
    return matrix[:, None] if matrix.ndim == 1 else matrix, None
