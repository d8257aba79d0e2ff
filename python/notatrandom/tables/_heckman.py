"""Regression on an outcome whose own value bears on whether it is known."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag, lapack
from scipy.special import ndtr, ndtri
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._base.checks import check_choice, check_memory, check_number
from .._base.errors import InputError
from .._base.estimator import Model
from .._base.process import serial_blas
from .._data import (
    TEXT,
    Columns,
    Design,
    as_column,
    as_table,
    check_sentinels,
    column_mask,
    content_order,
    listed,
    mask_sentinels,
)
from ._likelihoods import Maximum, weighted_products
from ._selection import SelectionParameters, SelectionProblem

_SIDES = {"any": 0, "known": 1, "missing": -1}
_SPARSE = 0.1  # the share of nonzeros under which sparse products are the faster


class HeckmanRegression(Model):
    """Heckman's selection model, for an outcome that is missing not at random.

    The outcome is `y = x'b + sigma e`, or with two values whether `x'b + e > 0`. It is known if
    `z'c + u > 0`, where z holds x and the instruments, and the normal errors e and u have the
    correlation rho. With rho = 0 the outcome is missing at random. The fit is by maximum
    likelihood, from several starts.

    Parameters
    ----------
    instruments : list of names or positions, optional
        Columns of X that affect whether y is known, and not y itself. Without a strong one, rho
        rests on the normality of the errors alone, and `fit` warns.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that stand for categories. A category's first level is its reference.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. The outcome's key is its
        name, or "y". `fit` refuses any other value that looks like such a code; an empty list says
        that a column's values are real.

    Attributes
    ----------
    terms_ : list
        The names that go with `coef_`: the other columns, with `column[level]` for categories.
    coef_ : ndarray
    intercept_ : float
    rho_ : float
        Positive if, all else equal, higher outcomes are more often known.
    sigma_ : float
        The standard deviation of the outcome's errors; 1 for an outcome with two values.
    classes_ : ndarray or None
        The two values of such an outcome. The model is of the probability of the second.
    log_likelihood_ : float
    covariance_ : DataFrame
        Of all the estimates in `summary`, from the observed information.
    instrument_strength_ : float
        The instruments' likelihood-ratio statistic in a probit of whether y is known, over their
        number. Below 10 they are weak.
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray
        Set when all column names are text.

    See Also
    --------
    Imputer : Imputes from this model with `not_at_random`, and fills the missing values of X.

    References
    ----------
    Heckman (1979), Sample selection bias as a specification error, Econometrica 47(1).

    Van de Ven and Van Praag (1981), The demand for deductibles in private health insurance, Journal
    of Econometrics 17(2).

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> x, gift, e, u = np.random.default_rng(0).normal(size=(4, 2000))
    >>> y = np.where(gift + 0.8 * e + 0.6 * u > 0, 2 * x + e, np.nan)
    >>> model = nar.HeckmanRegression(["gift"]).fit(pd.DataFrame({"x": x, "gift": gift}), y)
    >>> model.coef_.round(1), round(model.rho_, 1)
    (array([2.]), 0.8)
    """

    _columns: Columns
    _design: Design
    _parameters: SelectionParameters

    def __init__(
        self,
        instruments: Any = None,
        *,
        categorical: Any = None,
        missing_in: Mapping[Hashable, Any] | None = None,
    ) -> None:
        self.instruments = instruments
        self.categorical = categorical
        self.missing_in = missing_in

    def fit(self, X: Any, y: Any) -> Self:
        """Fit both equations.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            Predictors and instruments for every row, with no missing values.
        y : array of shape (N,)
            Numbers or two labels, with NaN, None or another missing value where it is not known.

        Returns
        -------
        self
        """
        with self._fitting(), serial_blas():
            cells = _outcome_column(y, len(as_table(X)))
            self._outcome_name = cells.name
            in_X, in_y = self._sentinels()
            X = check_sentinels(X, in_X, self.categorical)
            cells = check_sentinels(cells.to_frame(), in_y).iloc[:, 0]
            self._columns = columns = Columns.of(X, self.categorical)
            values = self._encode(X)
            outcome, self.classes_ = _read_outcome(cells)
            order = content_order(values, outcome)  # a flat likelihood magnifies rounding
            values, outcome = values[order], outcome[order]
            if incomplete := [
                columns.labels[d]
                for d in np.flatnonzero(np.isnan(values).any(axis=0))
                if columns.kinds[d] != TEXT
            ]:
                raise InputError(
                    f"X has missing values in {listed(incomplete)}, and only y may have any.",
                    "Drop a column with nothing known. Otherwise fit each table from "
                    "Imputer.sample_imputations and pool the fits, or drop those rows.",
                )
            is_instrument = column_mask("instruments", self.instruments, columns.labels)
            used = np.argsort(is_instrument, kind="stable")
            self._design = design = Design.of(columns, values, used, drop_first=True)
            names = self._names()
            self.terms_ = names[: np.count_nonzero(~is_instrument[design.sources])]

            # Indicators are not centred, so that those of many levels stay sparse.
            unit = replace(design, centres=np.where(design.levels < 0, design.centres, 0))
            Z: Any = np.column_stack([np.ones(len(values)), unit.matrix(values)])
            if np.count_nonzero(Z) < _SPARSE * Z.size:
                Z = sparse.csr_array(Z)
            X_unit = Z[:, : len(self.terms_) + 1]
            _check_terms(X_unit, Z, ~np.isnan(outcome), names)
            is_binary = self.classes_ is not None
            centre, scale = (0.0, 1.0) if is_binary else (np.nanmean(outcome), np.nanstd(outcome))
            y_unit = (outcome - centre) / scale
            problem = SelectionProblem(X_unit, Z, y_unit, is_binary, np.ones(len(values)))
            maximum = problem.maximise()
            self.instrument_strength_ = problem.warn_of_doubts(maximum, "y", "instruments")
            self._report(problem, maximum, names, unit, centre, scale)
            columns.report_to(self)
        return self

    def _report(
        self,
        problem: SelectionProblem,
        maximum: Maximum,
        names: list[Hashable],
        design: Design,
        centre: float,
        scale: float,
    ) -> None:
        """Set the estimates in the data's own units, with their covariance by the delta method."""
        unit, width = problem.parameters(maximum), problem.X.shape[1]
        undo = np.diag(np.r_[1, 1 / design.scales])
        undo[0, 1:] = -design.centres / design.scales
        outcome = scale * undo[:width, :width] @ unit.outcome + centre * np.eye(width)[0]
        sigma = None if unit.sigma is None else float(scale * unit.sigma)
        self._parameters = SelectionParameters(outcome, undo @ unit.response, unit.rho, sigma)
        self.intercept_, self.coef_ = float(outcome[0]), outcome[1:]
        self.rho_, self.sigma_ = unit.rho, sigma or 1.0
        n_known = np.count_nonzero(~np.isnan(problem.y))
        self.log_likelihood_ = float(maximum.objective - n_known * np.log(scale))
        self.converged_ = maximum.converged

        scalars = {"rho": 1 - unit.rho**2} | ({} if sigma is None else {"sigma": sigma})
        slopes = block_diag(scale * undo[:width, :width], undo, *scalars.values())
        labels = ["Intercept", *self.terms_, *(f"selection: {n}" for n in ["Intercept", *names])]
        index = pd.Index([*labels, *scalars], tupleize_cols=False)
        self.covariance_ = pd.DataFrame(slopes @ maximum.covariance @ slopes.T, index, index)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimates of both equations, and of rho and sigma.

        Parameters
        ----------
        level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `lower`, `upper`, the z `statistic` and its two-sided `pvalue`.
            The rows of the selection equation begin with "selection: ". The interval and test of
            rho, which is the test of missing at random, are made on the scale of atanh rho, and the
            interval of sigma on that of its logarithm.
        """
        check_is_fitted(self)
        reach = ndtri((1 + check_number("level", level, high=1, strict=True)) / 2)
        fitted = self._parameters
        sigma = [] if fitted.sigma is None else [fitted.sigma]
        estimates = np.r_[fitted.outcome, fitted.response, fitted.rho, sigma]
        errors = np.sqrt(np.diagonal(self.covariance_))
        ends, statistics = estimates + np.outer([-reach, reach], errors), estimates / errors
        k = len(estimates) - len(sigma) - 1
        angle, error = np.arctanh(fitted.rho), errors[k] / (1 - fitted.rho**2)
        ends[:, k], statistics[k] = (
            np.tanh(angle + np.array([-reach, reach]) * error),
            angle / error,
        )
        if sigma:
            steps = np.array([-reach, reach]) * min(errors[-1] / sigma[0], 100)
            ends[:, -1], statistics[-1] = sigma[0] * np.exp(steps), np.nan
        report = {"estimate": estimates, "std_error": errors, "lower": ends[0], "upper": ends[1]}
        report |= {"statistic": statistics, "pvalue": 2 * ndtr(-abs(statistics))}
        return pd.DataFrame(report, self.covariance_.index)

    def predict(self, X: Any, *, given: str = "any") -> np.ndarray:
        """The expected outcome, or the probability of the second of `classes_`.

        Parameters
        ----------
        X : frame or array
            The fitted columns. A missing value or an unseen level counts as the training average.
        given : {"any", "known", "missing"}, default="any"
            Among all such rows, or those whose outcome is known, or those whose outcome is missing.

        Returns
        -------
        ndarray of shape (N,)
        """
        side, Z = _SIDES[check_choice("given", given, _SIDES)], self._terms(X)
        return self._parameters.mean(Z[:, : len(self.coef_) + 1], Z, side)

    def predict_response(self, X: Any) -> np.ndarray:
        """The probability that a row's outcome is known.

        Parameters
        ----------
        X : frame or array

        Returns
        -------
        ndarray of shape (N,)
        """
        return ndtr(self._terms(X) @ self._parameters.response)

    def score(self, X: Any, y: Any) -> float:
        """R squared of `predict(X, given="known")`, over the rows whose outcome is known.

        Parameters
        ----------
        X : frame or array
        y : array of shape (N,)

        Returns
        -------
        float
        """
        predictions = self.predict(X, given="known")
        cells = _outcome_column(y, len(predictions)).to_frame(self._outcome_name)
        outcome = mask_sentinels(cells, self._sentinels()[1]).iloc[:, 0]
        seen = outcome.notna().to_numpy()
        known = outcome[seen] if self.classes_ is None else outcome[seen] == self.classes_[1]
        return float(r2_score(known.to_numpy(float), predictions[seen]))

    def _names(self) -> list[Hashable]:
        """A number, or a flag of 0 and 1, keeps its column's label."""
        columns, design = self._columns, self._design
        return [
            columns.labels[d] if columns.levels[d] in ([], [0, 1]) else name
            for d, name in zip(design.sources, design.names(columns, "{}[{}]"), strict=True)
        ]

    def _sentinels(self) -> tuple[Any, Any]:
        """`missing_in` for X, and for y."""
        if not isinstance(self.missing_in, Mapping) or self._outcome_name not in self.missing_in:
            return self.missing_in, None
        others = dict(self.missing_in)
        return others, {self._outcome_name: others.pop(self._outcome_name)}

    def _encode(self, X: Any) -> np.ndarray:
        columns = self._columns
        width = int(len(columns) + columns.n_levels.sum())
        size = memory_needed(len(as_table(X)), width)
        check_memory(size, f"A regression on {width:,} terms", "Merge rare levels.")
        return columns.encode(mask_sentinels(X, self._sentinels()[0], columns.labels), self)

    def _terms(self, X: Any) -> np.ndarray:
        """An intercept, the outcome's terms and the instruments', in their own units."""
        check_is_fitted(self)
        terms = self._design.terms(self._encode(X))
        return np.column_stack(
            [np.ones(len(terms)), np.where(np.isnan(terms), self._design.centres, terms)]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def memory_needed(n_rows: int, n_terms: int) -> int:
    """In bytes: a few copies of the terms, a row's derivatives, and the information matrices."""
    return 8 * (n_rows * (5 * n_terms + 60) + 36 * n_terms**2)


def _outcome_column(y: Any, n_rows: int) -> pd.Series:
    if y is None or isinstance(y, str):
        raise InputError(f"y must hold the outcomes, with NaN for the missing ones, not {y!r}.")
    y = as_column(y)
    if np.shape(y) not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"X has {n_rows:,} rows and y has the shape {np.shape(y)}.",
            "Give one outcome for each row, with NaN where it is missing.",
        )
    cells = pd.DataFrame(y).iloc[:, 0]
    return cells if isinstance(cells.name, str) else cells.rename("y")


def _read_outcome(cells: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """Numbers, or 0 and 1 with the two labels that they stand for."""
    codes, labels = pd.factorize(cells, sort=True)
    if not cells.isna().any():
        raise InputError(
            "y has no missing values, so there is no selection to model.",
            "Keep the rows whose outcome is missing, with NaN in y.",
        )
    if len(labels) < 2:
        raise InputError(f"y has {len(labels)} different known value(s), and needs at least two.")
    if len(labels) == 2:
        return np.where(codes < 0, np.nan, codes), np.asarray(labels)
    numbers = pd.Series(np.asarray(labels)).infer_objects()
    if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
        raise InputError(f"y must hold finite numbers or two labels, not {listed(list(labels))}.")
    return np.append(numbers.to_numpy(float), np.nan)[codes], None


def _check_terms(X: Any, Z: Any, seen: np.ndarray, names: list[Hashable]) -> None:
    if seen.sum() < X.shape[1] + 2 or len(seen) <= Z.shape[1]:
        raise InputError(
            f"y is known in {seen.sum():,} of {len(seen):,} rows, too few for {len(names):,} terms."
        )
    for design, rows, where in ((Z, seen | True, ""), (X, seen, " in the rows whose y is known")):
        # Each pivot of the Cholesky factor is what the terms before it leave of a term.
        root, failed_at = lapack.dpotrf(weighted_products(design, rows / rows.sum(), design))
        is_redundant = root.diagonal() < 1e-6
        if failed_at:
            is_redundant[failed_at - 1] = True
        if is_redundant.any():
            raise InputError(
                f"{names[is_redundant.argmax() - 1]!r} is constant, or follows from the columns "
                f"before it{where}.",
                "Drop it, or merge rare levels.",
            )
