"""The estimates of a fitted analysis, as its own summary names and scales them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputTypeError
from ._heckman import HeckmanRegression


@dataclass(frozen=True)
class Estimates:
    """`names` is None if the fit has none, and `df` if it does not use the t distribution.

    A fit that gives only standard errors has NaN off the diagonal of its `covariance`.
    """

    points: np.ndarray
    covariance: np.ndarray
    names: pd.Index | None
    df: float | None

    @property
    def labelled_points(self) -> Any:
        return self.points if self.names is None else pd.Series(self.points, self.names)

    @property
    def labelled_covariance(self) -> Any:
        names = self.names
        return self.covariance if names is None else pd.DataFrame(self.covariance, names, names)


def is_fit(result: Any) -> bool:
    is_statsmodels = hasattr(result, "params") and hasattr(result, "bse")
    return is_statsmodels or isinstance(result, HeckmanRegression)


def estimates_of(fit: Any) -> Estimates:
    if not is_fit(fit):
        raise InputTypeError(
            "Analyse each imputed table, and pass the estimates and their variances, or a list of "
            "statsmodels results."
        )
    if isinstance(fit, HeckmanRegression):
        points = fit.summary()["estimate"]
        return Estimates(points.to_numpy(), fit.covariance_.to_numpy(), points.index, None)
    # A multinomial fit has a column for each outcome, and its covariance takes them in turn.
    points, errors = (np.asarray(x, float).ravel("F") for x in (fit.params, fit.bse))
    covariance = np.full((len(points), len(points)), np.nan)
    stated = fit.cov_params() if hasattr(fit, "cov_params") else np.nan
    if np.shape(stated) == covariance.shape:
        covariance[:] = stated
    np.fill_diagonal(covariance, errors**2)
    if hasattr(fit, "cov_re_unscaled"):
        # A mixed model's parameters give its variances as multiples of the residual variance.
        units = np.where(np.arange(len(points)) < len(fit.fe_params), 1.0, fit.scale)
        points, covariance = units * points, np.outer(units, units) * covariance
    # Clustered errors have the degrees of freedom of the clusters, and not of the rows.
    df = getattr(fit, "df_resid_inference", None) or getattr(fit, "df_resid", None)
    return Estimates(
        points, covariance, _names(fit, stated), df if getattr(fit, "use_t", False) else None
    )


def _names(fit: Any, covariance: Any) -> pd.Index | None:
    if isinstance(fit.params, pd.Series):
        return fit.params.index
    if isinstance(fit.params, pd.DataFrame):
        is_labelled = isinstance(covariance, pd.DataFrame)
        return covariance.index if is_labelled else fit.params.unstack().index
    # Cox models and robust refits return bare arrays, even from a frame.
    data = getattr(getattr(fit, "model", None), "data", None)
    if isinstance(getattr(data, "orig_exog", None), pd.DataFrame | pd.Series):
        names = fit.model.exog_names
        return pd.Index(names) if len(names) == np.size(fit.params) else None
    return None
