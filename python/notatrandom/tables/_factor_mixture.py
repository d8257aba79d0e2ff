"""Factor analysis, probabilistic PCA and their mixtures, fitted to the known cells of a table."""

import math
from collections.abc import Hashable, Mapping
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
    check_memory,
    check_number,
    draw_seed,
)
from .._base.errors import InputError
from .._base.loop import Callback
from .._data import (
    CATEGORY,
    EMPTY,
    TEXT,
    TIME,
    ColumnMoments,
    Columns,
    as_table,
    check_sentinels,
    content_order,
    count_empty_rows,
    fill_table,
    is_dask,
    listed,
)
from .._stats.detection import curve_report
from .._stats.factors import (
    LOWEST_NOISE,
    CurveEM,
    CurveParameters,
    FactorEM,
    FactorParameters,
    FactorPrior,
    StandardisedRows,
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
    known cells, which is right when values are missing at random; `detection` adds a model of
    which are known. For tables with categories, and
    for imputation with no settings to choose, see `Imputer`.

    Parameters
    ----------
    n_components : int, default=1
        The number of clusters, cut to the number of rows. One gives plain factor analysis or PPCA.
    n_factors : int, default=5
        Factors in each component, cut to the number of columns. Zero gives diagonal Gaussians.
    noise : {"diagonal", "isotropic"}, default="diagonal"
        A noise variance for each column (factor analysis), or one for all columns (PPCA).
    detection : bool, default=False
        Take a cell y to be known with probability ``Phi(a[column] + b * y)``, as when low
        intensities go undetected, and fit that curve too. The incomplete columns must be on one
        scale, such as log intensity. Scores then cover which cells are missing.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. `fit` refuses any other
        value that looks like such a code; an empty list says that a column's values are real.
    prior_count : float, default=0.1
        Each component also sees this many pseudo-rows, whose columns are independent and have the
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
    detection_ : DataFrame or None
        With `detection`, the curve's `intercept` and `slope` in each incomplete column, and the
        `midpoint` at which half of its values are detected.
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
        detection: bool = False,
        missing_in: Mapping[Hashable, Any] | None = None,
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
        self.detection = detection
        self.missing_in = missing_in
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
            Numbers, booleans or dates, with NaN, None or another missing value.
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
                table = RemoteTable(X, columns_of, self.missing_in, self._isotropic, self.n_jobs)
                columns, moments = table.columns, table.moments
                self._check_memory(0, moments.n_rows, len(columns))
                n_empty_rows = table.n_empty_rows
            else:
                n_rows, n_columns = as_table(X).shape
                self._check_memory(n_rows, n_rows, n_columns)
                X = check_sentinels(X, self.missing_in)
                columns = _numeric_columns(X) if known is None else known
                rows = columns.encode(X, self)
                n_empty_rows = count_empty_rows(rows)
                moments = ColumnMoments.of(rows)
                table = StandardisedRows(rows, *moments.standardisation(common=self._isotropic))
                del rows
            # Under a curve, a row with nothing known is evidence too.
            columns.warn_of_empty_count(0 if self.detection is True else n_empty_rows)
            self._columns = columns
            self._bounds = _possible_values(columns, moments)
            self._fit_standardised(table, moments)
        return self

    def _shape(self, n_rows: int, n_columns: int) -> tuple[int, int, int]:
        n_components = min(check_integer("n_components", self.n_components), n_rows)
        n_factors = min(check_integer("n_factors", self.n_factors, minimum=0), n_columns)
        return n_components, n_columns, n_factors

    def _check_memory(self, n_held: int, n_rows: int, n_columns: int) -> None:
        shape = self._shape(n_rows, n_columns)
        check_memory(
            memory_to_fit(n_held, sample_size(n_rows, shape[0]), shape, self._threads),
            f"A table of {n_rows:,} rows and {n_columns:,} columns",
            "Lower `n_components` or `n_factors`, or pass a Dask frame.",
        )

    def _memory_to_predict(self, n_rows: int) -> float:
        n_components, n_columns, n_factors = shape = self.loadings_.shape
        by_row = 48 * n_columns + 16 * (n_components + n_factors)
        return n_rows * by_row + _kernel_memory(shape, self._threads)

    def _fit_standardised(
        self, table: StandardisedRows | RemoteTable, moments: ColumnMoments
    ) -> None:
        centres, scales = moments.standardisation(common=self._isotropic)
        n_components, _, n_factors = self._shape(moments.n_rows, len(scales))
        floor = max(check_number("noise_floor", self.noise_floor), LOWEST_NOISE)
        count = check_number("prior_count", self.prior_count)
        prior = FactorPrior(count, np.full(len(scales), floor), self._isotropic)
        known_shares = moments.counts / moments.n_rows
        is_on_curve = (known_shares < 1) & (moments.lowest < moments.highest)
        problem = FactorEM(table.statistics, prior, self._threads)
        if not isinstance(self.detection, bool | np.bool_):
            raise InputError(f"`detection` must be True or False, not {self.detection!r}.")
        if self.detection and is_on_curve.any():
            units = is_on_curve * scales / scales[is_on_curve].mean()
            problem = CurveEM(table.statistics, prior, self._threads, units)

        def with_curve(mixture: FactorParameters) -> FactorParameters:
            if not isinstance(problem, CurveEM):
                return mixture.at_random()
            if isinstance(mixture, CurveParameters):
                return mixture
            return CurveParameters.flat(mixture, known_shares, problem.units)

        def start(rng: np.random.Generator) -> FactorParameters:
            _, sample = table.sample(sample_size(moments.n_rows, n_components), draw_seed(rng))
            return with_curve(
                start_from(sample[content_order(sample)], n_components, n_factors, rng)
            )

        last = None
        if self._continues:
            if self.loadings_.shape != (n_components, len(scales), n_factors):
                raise InputError(
                    "`n_components` or `n_factors` has changed.", "Set `warm_start=False`."
                )
            last = with_curve(self._mixture.rescaled(-centres / scales, 1 / scales))
        run = self._best_run(
            lambda state: problem.steps(state, accelerate=self.accelerate),
            start,
            last,
            offset=-float(moments.counts @ np.log(scales)),  # the Jacobian of standardising
        )
        fitted = run.state.rescaled(centres, scales)
        self._curve = fitted.curve if isinstance(fitted, CurveParameters) else None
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
        X = self._masked(X)
        rows = self._columns.encode(X, self)
        means, variances = self._mixture.impute(rows, self._threads)
        table = self._filled(X, means, clip)
        if not return_variance:
            return table
        empty = self._columns.where(EMPTY)
        variances[:, empty] = np.where(self._columns.missing(X)[:, empty], np.nan, 0.0)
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
        X = self._masked(X)
        rows = self._columns.encode(X, self)
        n = check_table_count(n, *rows.shape, copies=2)
        seed = self._seed if random_state is None else draw_seed(random_state)
        draws = self._mixture.sample(rows, row_keys(rows), seed, n, self._threads)
        return [self._filled(X, draw, clip) for draw in draws]

    @property
    def detection_(self) -> pd.DataFrame | None:
        check_is_fitted(self)
        return None if self._curve is None else curve_report(self._curve, self._columns.labels)

    @property
    def n_parameters_(self) -> int:
        check_is_fitted(self)
        n_components, n_columns, n_factors = self.loadings_.shape
        n_columns -= len(self._columns.where(EMPTY))
        n_factors = min(n_factors, n_columns)
        n_noises = 1 if self._isotropic else n_columns
        n_loadings = n_columns * n_factors - math.comb(n_factors, 2)  # less the rotations
        n_covariances = min(n_loadings + n_noises, math.comb(n_columns + 1, 2))
        n_curve = 0 if self._curve is None else int(np.count_nonzero(self._curve[1])) + 1
        return n_components * (n_columns + n_covariances + 1) - 1 + n_curve

    @property
    def _isotropic(self) -> bool:
        return check_choice("noise", self.noise, ("diagonal", "isotropic")) == "isotropic"

    @property
    def _mixture(self) -> FactorParameters:
        logs = np.log(self.weights_), np.log(self.noise_variance_)
        mixture = FactorParameters(logs[0], self.means_, self.loadings_, logs[1])
        return mixture if self._curve is None else CurveParameters.of(mixture, self._curve)

    @property
    def _n_features_out(self) -> int:
        return self.loadings_.shape[2]

    def _posteriors(self, X: Any) -> tuple[np.ndarray, ...]:
        X = self._masked(X)
        rows = self._columns.encode(X, self)
        log_densities, responsibilities, factors = self._mixture.score(rows, self._threads)
        return responsibilities, log_densities, factors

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


def _kernel_memory(shape: tuple[int, ...], n_threads: int) -> float:
    """A triangle of factors for each component and column, and each thread's tile of 32 rows."""
    n_components, n_columns, n_factors = shape
    triangle = math.comb(n_factors + 3, 2)
    tile = 32 * (n_columns * (6 + 2 * n_components) + (n_components + 3) * triangle)
    return 8 * (n_components * n_columns * triangle + n_threads * tile)


def memory_to_fit(n_rows: int, n_sampled: int, shape: tuple[int, ...], n_threads: int) -> float:
    """In bytes: copies of the rows, k-means on a sample, and the statistics with partial sums."""
    n_components, n_columns, n_factors = shape
    statistics = 8 * n_components * (n_columns + 8) * math.comb(n_factors + 3, 2)
    partial_sums = statistics * np.clip(min(n_rows / 512, 128e6 / statistics), 2, 32)
    start = 8 * n_sampled * (4 * n_components + 6 * n_columns)
    em = 4 * statistics + partial_sums + _kernel_memory(shape, n_threads)
    return 28 * n_rows * n_columns + max(start, em)


def _numeric_columns(X: Any) -> Columns:
    """The table's columns, with booleans coded as 0 and 1. Other categories are refused."""
    columns = Columns.of(X)
    if others := [
        columns.labels[d]
        for d in columns.where(CATEGORY, TEXT)
        if {type(level) for level in columns.levels[d]} != {bool}
    ]:
        raise InputError(
            f"FactorMixture needs numbers, but the columns {listed(others)} hold categories "
            "or text.",
            "Drop them, or use Imputer or LatentClass.",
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
