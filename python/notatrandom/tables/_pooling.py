"""Rubin's rules for combining the analyses of multiply imputed tables."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._base.checks import check_number


def pool(
    estimates: Any, variances: Any = None, *, df_complete: float | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Combine the results of one analysis of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : array of shape (n, p) or (n,), or a list of n statsmodels results
        A row of estimates for each table. Frames, and lists of series or dicts, name the parameters
        and are matched by name. Pool on a scale where estimates are about normal, such as log odds.
    variances : array of the same shape, or (n, p, p) covariance matrices
        The squares of the standard errors. Not needed with statsmodels results.
    df_complete : float, optional
        The degrees of freedom that the analysis would have with nothing missing, for Barnard and
        Rubin's small-sample correction. By default the `df_resid` of statsmodels results that use
        the t distribution, and otherwise infinite.
    level : float, default=0.95
        The coverage of the intervals.

    Returns
    -------
    DataFrame
        A row for each parameter: `estimate`, `std_error`, `df`, `lower`, `upper`, the t `statistic`
        and two-sided `pvalue` against zero, and `missing_information`, the estimated share of the
        information on the parameter that the gaps have cost.
    """
    level = check_number("level", level, high=1, strict=True)
    if variances is None:
        estimates, variances, df_results = _from_results(list(estimates))
        df_complete = df_results if df_complete is None else df_complete
    if df_complete is not None and df_complete != math.inf:
        df_complete = check_number("df_complete", df_complete, strict=True)
    points, spreads, names = _aligned(estimates, variances)

    n = len(points)
    estimate = points.mean(axis=0)
    between = (1 + 1 / n) * points.var(axis=0, ddof=1)
    total = spreads.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(total > 0, between / total, 0.0)
        inverse_df = share**2 / (n - 1)
        if df_complete is not None and df_complete != math.inf:
            inverse_df += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - share))
        df = 1 / inverse_df
        std_error = np.sqrt(total)
        statistic = estimate / std_error
    margin = np.where(df > 0, special.stdtrit(df, (1 + level) / 2), np.inf) * std_error
    return pd.DataFrame(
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
        index=names,
    )


def _from_results(results: list[Any]) -> tuple[list[Any], list[Any], float | None]:
    if not all(hasattr(result, "params") and hasattr(result, "bse") for result in results):
        raise TypeError(
            "Analyse each imputed table, and pass the estimates and their variances, or a list of "
            "statsmodels results."
        )
    dfs = [result.df_resid for result in results if getattr(result, "use_t", False)]
    return (
        [result.params for result in results],
        [result.bse**2 for result in results],
        min(dfs, default=None),
    )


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
