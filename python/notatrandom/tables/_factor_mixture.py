"""Factor analysis, probabilistic PCA and their mixtures, fitted to the known cells of a table."""

import math
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._base.checks import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    draw_seed,
    require_memory,
)
from .._base.codec import savable
from .._base.columns import CATEGORY, EMPTY, TEXT, Columns
from .._base.filling import fill_table
from .._base.frames import as_table, is_dask
from .._base.loop import Callback, Run, best_of_restarts, run_steps
from .._base.model import Model
from ._factor_em import LOWEST_NOISE, FactorEM, Prior, Table, pattern_order, require_room
from ._factor_start import sample_size, start_from
from ._mixture import Mixture, row_keys
from ._partitions import RemoteTable
from ._scaling import ColumnMoments


@savable("FactorMixture")
class FactorMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityMixin, Model):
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
    means_ : ndarray of shape (K, D)
    loadings_ : ndarray of shape (K, D, Q)
        Rotated so that the factors are in order of strength.
    noise_variance_ : ndarray of shape (K, D)
    objective_trace_ : ndarray of shape (n_iter_,)
        The log-likelihood plus the log prior after each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (D,)
        Set when all column names are text.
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
            table: Table | RemoteTable
            if is_dask(X):
                columns_of = _numeric_columns if known is None else lambda _: known
                table = RemoteTable(X, columns_of, self._isotropic, self.n_jobs)
                columns, moments = table.columns, table.moments
                columns.warn_of_empty_count(table.n_empty_rows)
            else:
                columns = _numeric_columns(X) if known is None else known
                rows = columns.encode(X, self)
                columns.warn_of_empty(rows)
                moments = ColumnMoments.of(rows)
                table = Table(rows, *moments.standardisation(common=self._isotropic))
                del rows
            self._fit_standardised(table, moments)
            self._columns: Columns = columns
            columns.report_to(self)
        return self

    def _fit_standardised(self, table: Table | RemoteTable, moments: ColumnMoments) -> None:
        centres, scales = moments.standardisation(common=self._isotropic)
        n_components = min(check_integer("n_components", self.n_components), moments.n_rows)
        n_factors = min(check_integer("n_factors", self.n_factors, minimum=0), len(scales))
        require_room(n_components, len(scales), n_factors)
        floor = max(check_number("noise_floor", self.noise_floor), LOWEST_NOISE)
        count = check_number("prior_count", self.prior_count)
        prior = Prior(count, np.full(len(scales), floor), self._isotropic)
        problem = FactorEM(table.statistics, prior, self._threads)
        log_jacobian = float(moments.counts @ np.log(scales))

        def report(iteration: int, objective: float) -> bool | None:
            return self.callback is not None and self.callback(iteration, objective - log_jacobian)

        def draw_start(rng: np.random.Generator) -> Mixture:
            n_rows, size = moments.n_rows, sample_size(n_components)
            drawn = rng.choice(n_rows, size, replace=False) if n_rows > size else np.arange(n_rows)
            sample = table.take(drawn)
            return start_from(sample[pattern_order(sample)], n_components, n_factors, rng)

        def run_from(start: Mixture) -> Run[Mixture]:
            return run_steps(
                problem.steps(start, accelerate=self.accelerate),
                max_iter=self.max_iter,
                tol=self.tol,
                label=type(self).__name__,
                verbose=self.verbose,
                callback=report,
            )

        self._seed = draw_seed(self.random_state)
        if not self._continues:
            run = best_of_restarts(
                lambda rng: run_from(draw_start(rng)),
                n_init=self.n_init,
                seed=self._seed,
            )
        elif self.loadings_.shape == (n_components, len(scales), n_factors):
            run = run_from(self._mixture.rescaled(-centres / scales, 1 / scales))
        else:
            raise ValueError("The size of the model has changed. Set warm_start=False.")
        fitted = run.state.rescaled(centres, scales)
        self.weights_ = np.exp(fitted.log_weights)
        self.means_ = fitted.means
        self.noise_variance_ = np.exp(fitted.log_noise)
        self.loadings_: np.ndarray = _in_order_of_strength(fitted.loadings, self.noise_variance_)
        run.report_to(self)
        self.objective_trace_ = run.trace - log_jacobian

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density of each row's known cells, of shape (N,). An empty row scores 0."""
        return self._score(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each component given a row's known cells, of shape (N, K)."""
        return self._score(X)[1]

    def predict(self, X: Any) -> np.ndarray:
        """The most probable component of each row."""
        return self.predict_proba(X).argmax(axis=1)

    def transform(self, X: Any) -> np.ndarray:
        """The posterior mean of the factors under each row's most probable component: (N, Q)."""
        return self._score(X)[2]

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        scores = self.score_samples(X)
        n_components, n_columns, n_factors = self.loadings_.shape
        n_columns -= len(self._columns.where(EMPTY))
        n_noises = 1 if self._isotropic else n_columns
        n_loadings = n_columns * n_factors - math.comb(n_factors, 2)  # less the rotations
        n_covariances = min(n_loadings + n_noises, math.comb(n_columns + 1, 2))
        n_parameters = n_components * (n_columns + n_covariances + 1) - 1
        return float(n_parameters * math.log(len(scores)) - 2 * scores.sum())

    def impute(self, X: Any, *, return_variance: bool = False) -> Any:
        """Fill each missing cell with its mean given the row's known cells.

        Parameters
        ----------
        X : frame or array of shape (N, D)
        return_variance : bool, default=False
            Also return each cell's conditional variance, which is 0 for a known cell.

        Returns
        -------
        table : frame or array, as `X` is
            Columns with an integer or boolean dtype are rounded, and one in which nothing was
            known at `fit` gets 0. Fills can leave a column's range: `Imputer` keeps to it.
        variance : ndarray of shape (N, D)
            Only with `return_variance`. Its columns are in the order of `table`.
        """
        rows = self._encode(X)
        means, variances = self._mixture.impute(rows, self._threads)
        table = self._filled(X, means)
        return (table, variances[:, self._columns.order_of(X)]) if return_variance else table

    def sample_imputations(self, X: Any, n: int = 20, *, random_state: Seed = None) -> list[Any]:
        """Draw the missing cells from their distribution given each row's known cells.

        The parameters stay at their estimates, so for standard errors use
        `Imputer.sample_imputations`, which varies them. A row's draws depend on the seed and the
        row's contents alone: equal rows get equal draws.

        Parameters
        ----------
        X : frame or array of shape (N, D)
        n : int, default=20
            The number of completed tables.
        random_state : int, Generator or RandomState, optional
            Replaces the seed that was drawn at `fit`.

        Returns
        -------
        list of frames or arrays, as `X` is
        """
        rows = self._encode(X)
        n = check_integer("n", n)
        require_memory(2 * n * rows.nbytes, f"{n:,} copies of this table", "Lower n.")
        seed = self._seed if random_state is None else draw_seed(random_state)
        draws = self._mixture.sample(rows, row_keys(rows), seed, n, self._threads)
        return [self._filled(X, draw) for draw in draws]

    @property
    def _isotropic(self) -> bool:
        return check_choice("noise", self.noise, ("diagonal", "isotropic")) == "isotropic"

    @property
    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "_columns")

    @property
    def _mixture(self) -> Mixture:
        logs = np.log(self.weights_), np.log(self.noise_variance_)
        return Mixture(logs[0], self.means_, self.loadings_, logs[1])

    @property
    def _n_features_out(self) -> int:
        return self.loadings_.shape[2]

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._columns.encode(X, self)

    def _score(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self._encode(X)
        return self._mixture.score(rows, self._threads)

    def _filled(self, X: Any, values: np.ndarray) -> Any:
        flags = self._columns.where(CATEGORY)
        values[:, flags] = np.clip(np.rint(values[:, flags]), 0, 1)
        if isinstance(data := as_table(X), pd.DataFrame):
            whole = self._columns.order_of(X)[[dtype.kind in "iu" for dtype in data.dtypes]]
            values[:, whole] = np.rint(values[:, whole])
        return fill_table(self._columns, X, values)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _numeric_columns(X: Any) -> Columns:
    """The table's columns, with booleans coded as 0 and 1. Other categories are refused."""
    columns = Columns.of(X)
    for d in columns.where(CATEGORY, TEXT):
        if {type(level) for level in columns.levels[d]} != {bool}:
            raise ValueError(
                f"FactorMixture needs numbers, but column {columns.labels[d]!r} holds categories "
                "or text. Drop it, or use Imputer or LatentClass."
            )
        columns.levels[d] = [False, True]
    return columns


def _in_order_of_strength(loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Rotate each component's loadings so that L' L / noise is diagonal and falling."""
    whitened = loadings / np.sqrt(noise)[:, :, None]
    rotations = np.linalg.eigh(np.einsum("kdi,kdj->kij", whitened, whitened))[1][:, :, ::-1]
    rotated = np.einsum("kdi,kij->kdj", loadings, rotations)
    return rotated * np.where(rotated.sum(axis=1, keepdims=True) < 0, -1, 1)
