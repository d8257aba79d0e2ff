"""Factor analysis, probabilistic PCA and their mixtures, fitted to the known cells of a table."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._base.checks import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    draw_seed,
)
from .._base.loop import Callback
from .._data import (
    CATEGORY,
    EMPTY,
    TEXT,
    TIME,
    ColumnMoments,
    Columns,
    as_table,
    content_order,
    fill_table,
    is_dask,
    listed,
    require_room_for,
)
from .._stats.factors import (
    LOWEST_NOISE,
    FactorEM,
    FactorParameters,
    FactorPrior,
    StandardisedRows,
    check_fit_memory,
    row_keys,
    sample_size,
    start_from,
)
from ._density import TableDensity
from ._draws import check_table_count
from ._partitions import RemoteTable


class FactorMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableDensity):
    """A mixture of factor analysers for a numeric table with missing cells.

    Under component k a row is normal with mean ``means_[k]`` and covariance
    ``loadings_[k] @ loadings_[k].T + diag(noise_variance_[k])``. EM maximises the likelihood of the
    known cells, which is right when values are missing at random. For tables with categories, and
    for imputation with no settings to choose, see `Imputer`.

    Parameters
    ----------
    n_components : int, default=1
        The number of clusters, cut to the number of rows. One gives plain factor analysis or PPCA.
    n_factors : int, default=5
        Factors in each component, cut to the number of columns. Zero gives diagonal Gaussians.
    noise : {"diagonal", "isotropic"}, default="diagonal"
        A noise variance for each column (factor analysis), or one for all columns (PPCA).
    prior_count : float, default=0.1
        Each component also sees this many made-up rows, whose columns are independent and have the
        table's means and variances. With ``prior_count=0, noise_floor=0`` the fit is plain maximum
        likelihood.
    noise_floor : float, default=1e-6
        The least noise variance, as a share of the column's variance (of the mean variance, for
        PPCA). Values below 1e-10 act as 1e-10.
    max_iter : int, default=1000
        The most iterations of one start. Each is one pass over the table.
    tol : float, default=1e-6
        Stop when an iteration changes the objective of the standardised table by less than this
        share. Zero runs all iterations.
    n_init : int, default=1
        The number of starts. The one with the highest objective is kept.
    accelerate : bool, default=True
        Extrapolate the iterations by SQUAREM. The objective still never falls.
    warm_start : bool, default=False
        Continue from the last fit.
    callback : callable, optional
        Called as ``callback(iteration, objective)`` after each pass. A true result ends that start.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the starts and `sample_imputations`.
    verbose : bool, default=False
        Show a progress bar.
    n_jobs : int or None, default=None
        The number of threads; by default all that are allowed. It does not change the result.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        The share of rows in each component.
    means_ : ndarray of shape (K, D)
        Dates and durations are in seconds. A column with nothing known has 0.
    loadings_ : ndarray of shape (K, D, Q)
        Rotated so that the factors are in order of strength.
    noise_variance_ : ndarray of shape (K, D)
    n_parameters_ : int
        The number of free parameters, as `bic` and `aic` count them.
    objective_trace_ : ndarray of shape (iterations,)
        The log-likelihood plus the log prior after each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (D,)
        Set when all column names are text.

    See Also
    --------
    Imputer : Averages such models to fill a table of mixed columns, with nothing to choose.
    LatentClass : A mixture for columns of categories.

    References
    ----------
    Ghahramani and Hinton (1996), The EM algorithm for mixtures of factor analyzers.

    Marlin (2008), Missing Data Problems in Machine Learning.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> X = np.array([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9], [5, 10.1]] * 20)
    >>> model = nar.FactorMixture(1, n_factors=1, random_state=0).fit(X)
    >>> model.impute(np.array([[3.5, np.nan]])).round(1).tolist()
    [[3.5, 7.0]]
    """

    def __init__(
        self,
        n_components: int = 1,
        n_factors: int = 5,
        *,
        noise: str = "diagonal",
        prior_count: float = 0.1,
        noise_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: float = 1e-6,
        n_init: int = 1,
        accelerate: bool = True,
        warm_start: bool = False,
        callback: Callback | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_factors = n_factors
        self.noise = noise
        self.prior_count = prior_count
        self.noise_floor = noise_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to the known cells.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            Numbers, booleans or dates, with NaN, None or another missing value in the gaps.
            The rows of a Dask frame or array stay on the workers.
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting():
            known = self._columns if self._continues else None
            table: StandardisedRows | RemoteTable
            if is_dask(X):
                columns_of = _numeric_columns if known is None else lambda _: known
                table = RemoteTable(X, columns_of, self._isotropic, self.n_jobs)
                columns, moments = table.columns, table.moments
                columns.warn_of_empty_count(table.n_empty_rows)
            else:
                columns = _numeric_columns(X) if known is None else known
                require_room_for(as_table(X).shape, 28)
                rows = columns.encode(X, self)
                columns.warn_of_empty(rows)
                moments = ColumnMoments.of(rows)
                table = StandardisedRows(rows, *moments.standardisation(common=self._isotropic))
                del rows
            self._columns = columns
            self._bounds = _possible_values(columns, moments)
            self._fit_standardised(table, moments)
        return self

    def _fit_standardised(
        self, table: StandardisedRows | RemoteTable, moments: ColumnMoments
    ) -> None:
        centres, scales = moments.standardisation(common=self._isotropic)
        n_components = min(check_integer("n_components", self.n_components), moments.n_rows)
        n_factors = min(check_integer("n_factors", self.n_factors, minimum=0), len(scales))
        check_fit_memory(n_components, len(scales), n_factors)
        floor = max(check_number("noise_floor", self.noise_floor), LOWEST_NOISE)
        count = check_number("prior_count", self.prior_count)
        prior = FactorPrior(count, np.full(len(scales), floor), self._isotropic)
        problem = FactorEM(table.statistics, prior, self._threads)

        def start(rng: np.random.Generator) -> FactorParameters:
            _, sample = table.sample(sample_size(moments.n_rows, n_components), draw_seed(rng))
            return start_from(sample[content_order(sample)], n_components, n_factors, rng)

        last = None
        if self._continues:
            if self.loadings_.shape != (n_components, len(scales), n_factors):
                raise ValueError("n_components or n_factors has changed. Set warm_start=False.")
            last = self._mixture.rescaled(-centres / scales, 1 / scales)
        run = self._best_run(
            lambda state: problem.steps(state, accelerate=self.accelerate),
            start,
            last,
            offset=-float(moments.counts @ np.log(scales)),  # the Jacobian of standardising
        )
        fitted = run.state.rescaled(centres, scales)
        self.weights_ = np.exp(fitted.log_weights)
        self.means_ = fitted.means
        self.noise_variance_ = np.exp(fitted.log_noise)
        self.loadings_: np.ndarray = _in_order_of_strength(fitted.loadings, self.noise_variance_)

    def transform(self, X: Any) -> np.ndarray:
        """The posterior mean of the factors, under each row's most probable component.

        Parameters
        ----------
        X : frame or array of shape (N, D)

        Returns
        -------
        ndarray of shape (N, Q)
        """
        return self._posteriors(X)[2]

    def impute(self, X: Any, *, clip: bool = True, return_variance: bool = False) -> Any:
        """Fill each missing cell with its mean given the row's known cells.

        Parameters
        ----------
        X : frame or array of shape (N, D)
        clip : bool, default=True
            Keep fills possible: not below 0 in a column that was never negative at `fit`, equal to
            the value of a constant column, and within an integer dtype. False gives the means of
            the normal model as they are.
        return_variance : bool, default=False
            Also return each cell's conditional variance, which is 0 for a known cell.

        Returns
        -------
        table : frame or array, as `X` is
            Fills are rounded in columns with an integer or boolean dtype. A column in which nothing
            was known at `fit` stays empty.
        variance : ndarray of shape (N, D)
            Only with `return_variance`, and before any clipping. Its columns are in the order of
            `table`, and it is NaN where a cell stays empty.
        """
        rows = self._encode(X)
        require_room_for(rows.shape, 48)
        means, variances = self._mixture.impute(rows, self._threads)
        table = self._filled(X, means, clip)
        if not return_variance:
            return table
        empty = self._columns.where(EMPTY)
        variances[:, empty] = np.where(self._columns.gaps(X)[:, empty], np.nan, 0.0)
        return table, variances[:, self._columns.order_of(X)]

    def sample_imputations(
        self, X: Any, n: int = 20, *, clip: bool = True, random_state: Seed = None
    ) -> list[Any]:
        """Draw the missing cells from their distribution given each row's known cells.

        The parameters stay at their estimates, so for standard errors use
        `Imputer.sample_imputations`, which varies them. A row's draws depend on the seed and the
        row's contents alone: equal rows get equal draws.

        Parameters
        ----------
        X : frame or array of shape (N, D)
        n : int, default=20
            The number of completed tables.
        clip : bool, default=True
            Keep draws possible, as in `impute`. False gives those of the normal model.
        random_state : int, Generator or RandomState, optional
            Replaces the seed that was drawn at `fit`.

        Returns
        -------
        list of frames or arrays, as `impute` returns them
        """
        rows = self._encode(X)
        n = check_table_count(n, *rows.shape, copies=2)
        seed = self._seed if random_state is None else draw_seed(random_state)
        draws = self._mixture.sample(rows, row_keys(rows), seed, n, self._threads)
        return [self._filled(X, draw, clip) for draw in draws]

    @property
    def n_parameters_(self) -> int:
        check_is_fitted(self)
        n_components, n_columns, n_factors = self.loadings_.shape
        n_columns -= len(self._columns.where(EMPTY))
        n_factors = min(n_factors, n_columns)
        n_noises = 1 if self._isotropic else n_columns
        n_loadings = n_columns * n_factors - math.comb(n_factors, 2)  # less the rotations
        n_covariances = min(n_loadings + n_noises, math.comb(n_columns + 1, 2))
        return n_components * (n_columns + n_covariances + 1) - 1

    @property
    def _isotropic(self) -> bool:
        return check_choice("noise", self.noise, ("diagonal", "isotropic")) == "isotropic"

    @property
    def _mixture(self) -> FactorParameters:
        logs = np.log(self.weights_), np.log(self.noise_variance_)
        return FactorParameters(logs[0], self.means_, self.loadings_, logs[1])

    @property
    def _n_features_out(self) -> int:
        return self.loadings_.shape[2]

    def _posteriors(self, X: Any) -> tuple[np.ndarray, ...]:
        rows = self._encode(X)
        log_densities, chances, factors = self._mixture.score(rows, self._threads)
        return chances, log_densities, factors

    def _filled(self, X: Any, values: np.ndarray, clip: bool) -> Any:
        if clip:
            np.clip(values, *self._bounds, out=values)
        values[:, self._columns.where(EMPTY)] = np.nan
        flags = self._columns.where(CATEGORY)
        values[:, flags] = np.clip(np.rint(values[:, flags]), 0, 1)
        if isinstance(data := as_table(X), pd.DataFrame):
            for d, dtype in zip(self._columns.order_of(X), data.dtypes, strict=True):
                if dtype.kind in "iu":
                    whole = np.rint(values[:, d])
                    values[:, d] = whole.clip(*_limits(dtype)) if clip else whole
        return fill_table(self._columns, X, values)


def _numeric_columns(X: Any) -> Columns:
    """The table's columns, with booleans coded as 0 and 1. Other categories are refused."""
    columns, doubts = Columns.with_doubts(X)
    if others := [
        columns.labels[d]
        for d in columns.where(CATEGORY, TEXT)
        if {type(level) for level in columns.levels[d]} != {bool}
    ]:
        hint = doubts[0] if doubts else "Drop them, or use Imputer or LatentClass."
        raise ValueError(
            f"FactorMixture needs numbers, but the columns {listed(others)} hold categories or "
            f"text. {hint}"
        )
    return replace(columns, levels=[[False, True] if levels else [] for levels in columns.levels])


def _possible_values(columns: Columns, moments: ColumnMoments) -> np.ndarray:
    """The lowest and the highest fill of each column, as two rows."""
    never_negative = moments.lowest >= 0
    never_negative[columns.where(TIME)] = False  # 1970 is no bound
    bounds = np.array([np.where(never_negative, 0.0, -np.inf), np.full(len(columns), np.inf)])
    return np.where(moments.lowest == moments.highest, moments.lowest, bounds)


def _limits(integers: Any) -> tuple[float, float]:
    """The range of an integer dtype, in floats that do not round beyond it."""
    limits = np.iinfo(f"{integers.kind}{integers.itemsize}")
    return limits.min, np.floor(np.nextafter(limits.max + 1.0, 0))


def _in_order_of_strength(loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Rotate each component's loadings so that L' L / noise is diagonal and falling."""
    whitened = loadings / np.sqrt(noise)[:, :, None]
    rotations = np.linalg.eigh(np.einsum("kdi,kdj->kij", whitened, whitened))[1][:, :, ::-1]
    rotated = np.einsum("kdi,kij->kdj", loadings, rotations)
    return rotated * np.where(rotated.sum(axis=1, keepdims=True) < 0, -1, 1)
