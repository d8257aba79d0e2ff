"""The estimates of one analysis of one table, named and scaled as its own summary has them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError, InputTypeError
from ._heckman import HeckmanRegression


@dataclass(frozen=True)
class Estimates:
    """`covariance` is None if only variances are known, and `df` unless the tests use Student's t.

    A prediction through a link has its `linear` predictor, and the `inverse_link`.
    """

    points: np.ndarray
    variances: np.ndarray
    covariance: np.ndarray | None = None
    names: pd.Index | None = None
    df: float | None = None
    linear: "Estimates | None" = None
    inverse_link: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def of_result(cls, result: Any) -> "Estimates":
        """From a fit, or from a contrast, marginal effects or predictions of statsmodels."""
        reader = _reader(result)
        if reader is None:
            raise InputTypeError(
                f"Cannot pool results of the type {type(result).__name__}.",
                "Analyse each imputed table, and pass the estimates and their variances, or a list "
                "of statsmodels results.",
            )
        return reader(result)

    @classmethod
    def of_numbers(cls, points: Any, variances: Any) -> "Estimates":
        """Labelled variances are matched to labelled points by name, and others by position."""
        points, variances = (
            pd.Series(x) if isinstance(x, dict) else x for x in (points, variances)
        )
        names = points.index if isinstance(points, pd.Series) else None
        if names is not None and isinstance(variances, pd.Series | pd.DataFrame):
            for axis, labels in enumerate(variances.axes):
                variances = variances.take(_places(labels, names, "The variances lack"), axis)
        try:
            points, variances = (np.atleast_1d(np.asarray(x, float)) for x in (points, variances))
        except (TypeError, ValueError):
            raise InputError("Give a list with equally many numbers for each table.") from None
        if points.ndim != 1 or variances.shape not in (points.shape, 2 * points.shape):
            raise InputError(
                f"A table's estimates have the shape {points.shape}, and their variances "
                f"{variances.shape}.",
                "Give one variance for each estimate, or their covariance matrix.",
            )
        if variances.ndim == 1:
            return cls(points, variances, None, names)
        return cls(points, variances.diagonal(), variances, names)

    def in_order_of(self, first: "Estimates", table: int) -> "Estimates":
        """With the parameters of the first table, in its order."""
        if self.names is not None and first.names is not None:
            _places(first.names, self.names, "Table 0 lacks")
            order = _places(self.names, first.names, f"Table {table} lacks")
            covariance = None if self.covariance is None else self.covariance[np.ix_(order, order)]
            points, variances = self.points[order], self.variances[order]
            return replace(self, points=points, variances=variances, covariance=covariance)
        if len(self.points) != len(first.points):
            raise InputError(
                f"Table {table} has {len(self.points)} estimates, and table 0 has "
                f"{len(first.points)}.",
                "Fit the same model to every table.",
            )
        return self


def is_fit(result: Any) -> bool:
    """Whether `pool` can read both the estimates and their variances from this result."""
    return _reader(result) is not None


def _places(labels: pd.Index, wanted: pd.Index, subject: str) -> np.ndarray:
    if labels.equals(wanted):
        return np.arange(len(labels))
    if labels.has_duplicates:
        raise InputError(
            f"Two parameters have the name {labels[labels.duplicated()][0]!r}, so they cannot be "
            "matched between tables."
        )
    places = labels.get_indexer(wanted)
    if (places < 0).any():
        raise InputError(
            f"{subject} the parameter {wanted[places.argmin()]!r}.",
            "Fit the same model to every table, with the same levels in each category.",
        )
    return places


def _reader(result: Any) -> Callable[[Any], Estimates] | None:
    """statsmodels is no dependency, so its results are told by their attributes."""
    if isinstance(result, HeckmanRegression):
        return _heckman
    readers = {
        "bse": _coefficients,
        "c_names": _contrasts,
        "contrast_labels": _pairwise_contrasts,
        "margeff": _marginal_effects,
        "var_pred": _predictions,
        "var_pred_mean": _predictions,
    }
    if isinstance(result, pd.Series | pd.DataFrame):  # whose labels pass for attributes
        return None
    return next((reader for name, reader in readers.items() if hasattr(result, name)), None)


def _heckman(fit: HeckmanRegression) -> Estimates:
    return Estimates.of_numbers(fit.summary()["estimate"], fit.covariance_)


def _coefficients(fit: Any) -> Estimates:
    stated: Any = fit.cov_params() if hasattr(fit, "cov_params") else None
    points, errors = np.asarray(fit.params, float), np.asarray(fit.bse, float)
    covariance = np.array(stated, float) if np.shape(stated) == 2 * (points.size,) else None
    names = _names(fit)
    if points.ndim == 2:
        # A column for each outcome. Multinomial fits order their covariance by outcome, and vector
        # autoregressions by predictor.
        by_rows = covariance is not None and np.allclose(
            errors.ravel() ** 2, covariance.diagonal(), rtol=1e-9, atol=0
        )
        points, errors = (x.ravel() if by_rows else x.T.ravel() for x in (points, errors))
        if covariance is not None and isinstance(stated, pd.DataFrame):
            names = stated.index
        elif isinstance(fit.params, pd.DataFrame):
            names = pd.MultiIndex.from_product(fit.params.axes[:: 1 if by_rows else -1])
    if covariance is not None:
        np.fill_diagonal(covariance, errors**2)
    if hasattr(fit, "cov_re_unscaled"):
        # A mixed model's parameters give its variances as multiples of the residual variance.
        units = np.where(np.arange(len(points)) < len(fit.fe_params), 1.0, fit.scale)
        points, errors = units * points, units * errors
        covariance = None if covariance is None else np.outer(units, units) * covariance
    # Clustered errors have the degrees of freedom of the clusters, and not of the rows.
    df = getattr(fit, "df_resid_inference", None) or getattr(fit, "df_resid", None)
    return Estimates(
        points, errors**2, covariance, names, df if getattr(fit, "use_t", False) else None
    )


def _names(fit: Any) -> pd.Index | None:
    if isinstance(fit.params, pd.Series):
        return fit.params.index
    # Cox models and robust refits return bare arrays, even from a frame.
    data = getattr(getattr(fit, "model", None), "data", None)
    if isinstance(getattr(data, "orig_exog", None), pd.DataFrame | pd.Series):
        names = fit.model.exog_names
        return pd.Index(names) if len(names) == np.size(fit.params) else None
    return None


def _student_df(result: Any) -> float | None:
    """A result's reference distribution has an argument only if it is Student's."""
    return next(iter(getattr(result, "dist_args", ())), None)


def _contrasts(test: Any) -> Estimates:
    if test.effect is None:
        raise InputError(
            "An F or Wald test has no estimate to pool.",
            "Pool the results of t_test, or pass the fits to pooled_test.",
        )
    points, errors = np.ravel(test.effect), np.ravel(test.sd)
    return Estimates(points, errors**2, None, pd.Index(test.c_names), _student_df(test))


def _pairwise_contrasts(tests: Any) -> Estimates:
    frame = tests.result_frame
    return Estimates.of_numbers(frame["coef"], frame["std err"] ** 2)


def _marginal_effects(effects: Any) -> Estimates:
    points, variances = np.ravel(effects.margeff, "F"), np.ravel(effects.margeff_se, "F") ** 2
    if effects.margeff_options["at"] == "all":
        raise InputError(
            "Marginal effects at every row have no standard errors.", 'Use at="overall" or "mean".'
        )
    stated = effects.margeff_cov
    covariance = stated if np.allclose(np.diagonal(stated), variances, atol=0) else None
    return Estimates(points, variances, covariance, effects.summary_frame().index)


def _predictions(predictions: Any) -> Estimates:
    is_mean = hasattr(predictions, "var_pred_mean")
    points = predictions.predicted_mean if is_mean else predictions.predicted
    variances = predictions.var_pred_mean if is_mean else predictions.var_pred
    labels: Any = getattr(predictions, "row_labels", None)
    names = pd.Index(labels) if labels is not None and np.size(labels) == np.size(points) else None
    found = Estimates(np.ravel(points), np.ravel(variances), None, names, _student_df(predictions))
    if hasattr(predictions, "linpred_se"):
        linear = replace(found, points=predictions.linpred, variances=predictions.linpred_se**2)
        return replace(found, linear=linear, inverse_link=predictions.func)
    if hasattr(getattr(predictions, "linpred", None), "var_pred_mean"):
        linear = replace(_predictions(predictions.linpred), names=found.names, df=found.df)
        return replace(found, linear=linear, inverse_link=predictions.link.inverse)
    return found
