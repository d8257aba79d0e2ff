"""Imputation of mixed tables with no settings to choose, once or many times over."""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._base.checks import Seed, check_choice, draw_seed
from ..._base.errors import InputError
from ..._base.estimator import Model
from ..._base.loop import progress_bar
from ..._base.process import serial_blas
from ..._data import (
    CATEGORY,
    EMPTY,
    as_frame,
    column_mask,
    content_order,
    fill_table,
    listed,
    require_room_for,
)
from ..._persist import PathLike
from ..._stats.factors import pattern_order
from .._draws import check_table_count
from .._rules import read_rules
from ._ensemble import Ensemble
from ._layout import Layout
from ._plan import DONORS, MODEL, Plan
from ._rows import Rows
from ._sampler import Imputation, Sampler
from ._shifts import Shifts, row_labels
from ._stacking import MaskedRows, mean_square
from ._suspects import warn_of_ids_and_clusters

_MOST_TRAINING_ROWS = 200_000


class Imputer(OneToOneFeatureMixin, TransformerMixin, Model):
    """Fill the gaps in a table of numbers, booleans, categories and dates, once or many times.

    Single fills average factor models and mixtures of them, with weights that held-out cells
    choose for each column. Multiple imputations are drawn from donors within trees, and so keep
    spikes, curves, interactions and skip patterns. Exact sums and blocks of indicators stay exact.
    Known cells are never changed. Values are taken to be missing at random, unless `not_at_random`
    or `bounds` says otherwise.

    Parameters
    ----------
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that stand for categories. Text, booleans and pandas categoricals need
        not be listed.
    empty_columns : {"keep", "drop", "error"}, default="keep"
        What to do with a column in which nothing is known at `fit`. A kept one stays empty.
    draws : {"auto", "donors", "model"}, default="auto"
        Where multiple imputations come from. "auto" takes donors for each column that has enough.
        "model" draws from one factor mixture, which is faster and smooths the data's shape away.
    clusters : column name, optional
        Labels groups of like rows, such as schools or patients. Each gets a random intercept in
        every column, and a column that is constant within them stays so.
    weights : column name, optional
        Survey weights. They weight the models and donors of the draws, and predict every column.
    derived : dict, optional
        Columns that are computed from others, as in `{"bmi": "wgt / (hgt / 100) ** 2"}`.
    applies : dict, optional
        When a column has a value at all, as in `{"hours": "job == 'yes'"}`. Other gaps stay.
    bounds : dict, optional
        Where a column's missing values lie, as in `{"crp": (0, 0.5)}`. Each end is a value, an
        expression or None. If the known values lie elsewhere, as beyond a detection limit, the
        gaps come from a censored regression.
    carry : list of names, optional
        Columns, such as ids, that are passed through and are no evidence.
    not_at_random : dict, optional
        Columns to impute from Heckman's selection model, each with its instruments: the columns
        that affect only whether it is known, as in `{"wage": ["incentive"]}`.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the held-out cells, the starts and `sample_imputations`.
    verbose : bool, default=False
        Show a progress bar.
    n_jobs : int or None, default=None
        The number of threads; by default all that are allowed. It does not change the result.

    Attributes
    ----------
    draws_ : Series
        What draws each column: "donors", "model", "selection model", "censored regression",
        "derived", "identity" (an exact sum of others), "constant", "carried" or "nothing".
    selection_ : DataFrame
        For each column in `not_at_random`: the `scale` of its model, `rho` with its `std_error`,
        and the `instrument_strength`, which should be above 10.
    models_ : DataFrame
        A row for each model tried: `n_components`, `n_factors`, `warped` (skewed columns were
        turned into normal scores), `prior_count`, `error` (mean squared error on held-out cells,
        where a column's mean or shares score 1) and its mean `weight`.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Set when all column names are text.

    See Also
    --------
    pool : Combines the analyses of the imputed tables.
    tipping_point : Finds how far from missing at random a conclusion holds.
    HeckmanRegression : The selection model, as an analysis of its own.

    References
    ----------
    Rubin (1987), Multiple Imputation for Nonresponse in Surveys.

    Burgette and Reiter (2010), Multiple imputation for missing data via sequential regression
    trees, American Journal of Epidemiology 172(9).

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> table = pd.DataFrame({"job": ["yes", "yes", "no", "yes"], "hours": [40, None, None, 40]})
    >>> nar.Imputer(applies={"hours": "job == 'yes'"}).fit_transform(table)["hours"].tolist()
    [40.0, 40.0, nan, 40.0]
    """

    _ensemble: Ensemble
    _plan: Plan

    def __init__(
        self,
        *,
        categorical: Any = None,
        empty_columns: str = "keep",
        draws: str = "auto",
        clusters: Hashable | None = None,
        weights: Hashable | None = None,
        derived: Mapping[Hashable, str] | None = None,
        applies: Mapping[Hashable, str] | None = None,
        bounds: Mapping[Hashable, Any] | None = None,
        carry: Any = None,
        not_at_random: Mapping[Hashable, Any] | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.categorical = categorical
        self.empty_columns = empty_columns
        self.draws = draws
        self.clusters = clusters
        self.weights = weights
        self.derived = derived
        self.applies = applies
        self.bounds = bounds
        self.carry = carry
        self.not_at_random = not_at_random
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns predict each other.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            Columns of any type, with NaN, None or another missing value in the gaps. Of a longer
            table, a random 200,000 rows are fitted.
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting(), serial_blas():
            policy = check_choice("empty_columns", self.empty_columns, ("keep", "drop", "error"))
            draws = check_choice("draws", self.draws, ("auto", DONORS, MODEL))
            rules, known = read_rules(X, self)
            columns = rules.columns
            if policy == "error" and (empty := columns.labels_of(EMPTY)):
                raise InputError(
                    f"Nothing is known in the columns {listed(empty)}.",
                    ('Remove them, or set `empty_columns` to "keep" or "drop".'),
                )
            known = known[content_order(known)]
            columns.warn_of_empty(known)
            declared = [] if self.categorical is None else self.categorical
            warn_of_ids_and_clusters(
                rules, known, column_mask("categorical", declared, columns.labels)
            )
            self._kept = np.flatnonzero([k != EMPTY or policy == "keep" for k in columns.kinds])
            self._seed = draw_seed(self.random_state)
            rng = np.random.default_rng(self._seed)
            layout, own_codes = Layout.of(columns, known, rules.carry, rng)
            rows = Rows(layout, layout.cells(known), own_codes)
            useful = rng.permutation(np.flatnonzero(~np.isnan(rows.cells).all(axis=1)))
            chosen = useful[:_MOST_TRAINING_ROWS]
            chosen = chosen[pattern_order(rows.cells[chosen])]
            rows, known = rows.take(chosen), known[chosen]
            with progress_bar(0, "Imputer: models", self.verbose) as bar:
                self._ensemble, self.models_ = Ensemble.fit(rows, rng, self._threads, bar.update)
            dtypes = as_frame(X).dtypes if len(columns.where(CATEGORY)) else []
            ordered = [d for d, dtype in enumerate(dtypes) if getattr(dtype, "ordered", False)]
            self._plan, self.selection_ = Plan.of(
                draws, rules, layout, self._ensemble, known, ordered, self._threads
            )
            self._training: tuple[np.ndarray, dict[int, np.ndarray]] | None = known, rows.own_codes
            columns.report_to(self)
        return self

    @property
    def draws_(self) -> pd.Series:
        return self._plan.methods()

    def transform(self, X: Any) -> Any:
        """Fill each gap with the conditional mean of a number or the likeliest level.

        Parameters
        ----------
        X : frame or array
            The fitted columns, in any order if they have names. A level not seen at `fit` is left
            as it is and is no evidence.

        Returns
        -------
        frame or array, as `X` is
            With its columns in the order of `get_feature_names_out`.
        """
        known = self._known(X)
        return self._table(X, self._plan.fill(self._ensemble, known, self._threads))

    def sample_imputations(
        self,
        X: Any,
        n: int = 20,
        *,
        shift: Mapping[Hashable, Any] | None = None,
        factor: Mapping[Hashable, Any] | None = None,
        random_state: Seed = None,
    ) -> list[Any]:
        """Proper multiple imputations: analyse each table, and combine the results with `pool`.

        Each table is drawn from its own refit to a Bayesian bootstrap of the training rows, so the
        tables differ by the uncertainty of the models as well as that of the cells. Include every
        variable of the analysis in the table, the outcome too.

        Parameters
        ----------
        X : frame or array
            The training table, or new rows.
        n : int, default=20
            The number of completed tables.
        shift : mapping or Series, optional
            Supposes that missing values differ from what the known ones imply. For a numeric
            column, an amount in its own units (seconds for dates) to add to each draw. Draws keep
            to `bounds`, and a column that is never negative stays so. For a category, a mapping
            from levels to what is added to their log odds, or with two levels one amount for the
            second. An amount is a number, one for each row, or an expression such as
            `"-5 * (arm == 'drug')"`.
        factor : mapping or Series, optional
            As `shift`, but the amounts multiply the draws of numeric columns, before any shift.
        random_state : int, Generator or RandomState, optional
            Replaces the seed that was drawn at `fit`.

        Returns
        -------
        list of frames or arrays, as `transform` returns them
        """
        scenarios = Scenarios(self, X, n, random_state)
        shifts = scenarios.shifts(shift, factor)
        return [completed(shifts) for completed in scenarios]

    def score(self, X: Any, y: Any = None) -> float:
        """How well known cells of `X` are predicted when a fifth of them are hidden at a time.

        1 is perfect, and 0 is as good as the training columns' means and shares. Numbers are scored
        by squared error and categories by the Brier score.

        Parameters
        ----------
        X : frame or array
            Rows that were not fitted, for a fair score.
        y : ignored

        Returns
        -------
        float
        """
        known, layout = self._known(X), self._plan.layout
        cells = layout.cells(known)
        total, rng = np.zeros(2), np.random.default_rng(self._seed)
        for part in layout.pieces(np.flatnonzero(~np.isnan(cells).all(axis=1))):
            masked = MaskedRows.of(Rows(layout, cells[part], {}), rng)
            forecast = self._ensemble.forecast(masked.rows, masked.hidden, self._threads)
            losses = [mean_square(masked.errors(guess)) for guess in (forecast, masked.naive())]
            total += masked.hidden.sum() * np.array(losses)
        return float(1 - total[0] / total[1]) if total[1] else 0.0

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : list of str, optional
            Names for the fitted columns, if they had none.

        Returns
        -------
        ndarray of str
        """
        return super().get_feature_names_out(input_features)[self._kept]

    def save(self, path: PathLike, *, keep_rows: bool = True) -> None:
        """Write the fitted imputer to one file, which `notatrandom.load` reads.

        Parameters
        ----------
        path : str or Path
        keep_rows : bool, default=True
            Keep the training rows, which `sample_imputations` refits. Without them the saved
            imputer can only `transform` and `score`.
        """
        check_is_fitted(self)
        saved = copy.copy(self)
        saved._training = self._training if keep_rows else None
        Model.save(saved, path)

    def _known(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rules = self._plan.rules
        values = rules.encode(X, self)
        require_room_for(values.shape, 48)
        known = rules.deduce(values)
        rules.check(known)
        return known

    def _table(self, X: Any, values: np.ndarray) -> Any:
        rules = self._plan.rules
        values[:, rules.passed] = np.nan
        for d in rules.columns.where(CATEGORY):  # levels that the fit never saw have no name
            values[values[:, d] >= len(rules.columns.levels[d]), d] = np.nan
        return fill_table(rules.columns, X, values, self._kept)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Scenarios:
    """The imputations of a table, each as a function from some shifts to the completed table."""

    def __init__(self, imputer: Imputer, X: Any, n: int, random_state: Seed) -> None:
        known = imputer._known(X)
        self._imputer, self._X, self._n = imputer, X, check_table_count(n, *known.shape)
        if imputer._training is None:
            raise InputError(
                "This Imputer was saved with keep_rows=False, and multiple imputation needs the "
                "training rows.",
                "Fit it again.",
            )
        self._seed = imputer._seed if random_state is None else draw_seed(random_state)
        self._sampler = Sampler(
            imputer._plan, imputer._ensemble, imputer._training, known, imputer._threads
        )

    def shifts(self, shift: Any, factor: Any) -> Shifts:
        return Shifts.of(shift, factor, self._imputer._plan, row_labels(self._X))

    def __iter__(self) -> Iterator[Callable[[Shifts], Any]]:
        with progress_bar(self._n, "Imputer: tables", self._imputer.verbose) as bar, serial_blas():
            for draw in islice(self._sampler.draws(self._seed), self._n):
                yield partial(self._completed, draw)
                bar.update()

    def _completed(self, draw: Imputation | None, shifts: Shifts) -> Any:
        return self._imputer._table(self._X, self._sampler.values(draw, shifts))
