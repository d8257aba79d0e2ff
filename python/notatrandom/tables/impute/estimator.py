"""Imputation of mixed tables with no settings to choose, once or many times over."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._base.checks import Seed, check_choice, check_integer, check_memory, draw_seed
from ..._base.errors import InputError
from ..._base.estimator import Model
from ..._base.loop import progress_bar
from ..._base.process import serial_blas
from ..._base.warnings import DataWarning, warn
from ..._data import (
    CATEGORY,
    EMPTY,
    as_frame,
    as_table,
    check_sentinels,
    count_empty_rows,
    fill_table,
    is_polars,
    listed,
    mask_sentinels,
    require_room_for,
)
from ..._persist import PathLike
from ..._stats.factors import pattern_order
from .._draws import distinct_keys
from ..constraints import read_rules
from .chain import Chain, Table
from .ensemble import Ensemble
from .layout import Layout, Rows
from .longitudinal import check_visits, warn_of_absent_visits, with_absent_visits
from .methods.compatible import Analysis
from .methods.detection import fit_detection, surplus
from .methods.self_masked import SelfMasked
from .plan import DRAWS, Plan
from .report import Imputations
from .sampler import Sampler, Training, baseline_of, fitted_rows, with_visit_means
from .scenarios import Scenarios
from .search import MaskedRows, mean_square
from .sensitivity import Dropout

_FEW_COLUMNS = 30  # with more, a fit that only fills would notice the cost of preparing for draws
# Working memory, in bytes for each cell of a table.
_FIT_BYTES = 128
_FILL_BYTES = 96
_CHAIN_BYTES = 88
_COLUMN_BYTES = 1000  # pandas' own cost, which outweighs the cells of a short table
# If a detection curve fills all missing values, the other models only stand by for new rows.
_STANDBY_ROWS = 1000


class Imputer(OneToOneFeatureMixin, TransformerMixin, Model):
    """Fill the missing values in a table of numbers, categories and dates, once or many times.

    Single fills average factor models and mixtures of them, with weights that held-out cells
    choose for each column. Multiple imputations come from chained equations, mostly with donors
    within trees, and so keep point masses, curves, interactions and skip patterns. Exact sums and
    blocks of indicators stay exact. Ids are passed through, and are no evidence.
    Known cells are never changed. Values are taken to be missing at random, unless many columns
    agree on a `detection` curve, or `not_at_random` or `bounds` says otherwise.

    Parameters
    ----------
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that stand for categories. Text, booleans and pandas categoricals need
        not be listed.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. An empty list says that a
        column's suspicious values are real.
    empty_columns : {"keep", "drop", "error"}, default="keep"
        What to do with a column in which nothing is known at `fit`. A kept one stays empty.
    draws : {"auto", "donors", "model"}, default="auto"
        Where multiple imputations come from. "auto" takes donors for each column that has enough.
        "model" draws from one factor mixture, which is faster and smooths the data's shape away.
    clusters : column name or list of names, optional
        Labels groups of like rows, such as schools. Each gets a random intercept in every column,
        and a column that never varies within them stays so. A list is nested, outermost first.
    subject, visit : column name, optional
        The table is in long form, with a row for each subject and visit, and a subject's visits
        are imputed jointly. A table that is plainly so is treated so without them.
    analysis : str, optional
        The formula of the planned analysis, such as `"y ~ x * z + I(x ** 2)"`. Draws of its
        covariates are made compatible with it.
    family : {"linear", "logistic", "poisson", "cox"}, optional
        That of `analysis`. By default it is "cox" with an `event`, "logistic" for an outcome with
        two values, and else "linear".
    event : column name, optional
        For "cox": 1 or True for an event, and 0 or False for a censored time.
    weights : column name, optional
        Survey weights. They weight the models and donors of the draws, and predict every column.
    derived : dict, optional
        Columns that are computed from others, as in `{"bmi": "wgt / (hgt / 100) ** 2"}`.
    applies : dict, optional
        When a column has a value at all, as in `{"hours": "job == 'yes'"}`. Other rows stay empty.
    bounds : dict, optional
        Where a column's missing values lie, as in `{"crp": (0, 0.5)}`. Each end is a value, an
        expression or None. If the known values lie elsewhere, as beyond a detection limit, the
        missing ones come from a censored regression.
    carry : list of names, optional
        Columns, such as ids, that are passed through and are no evidence.
    detection : "auto", bool or list of names, default="auto"
        Columns on one scale, such as intensities, whose low values go undetected: a value y is
        known with probability `Phi(a[column] + b * y)`. The features may be rows or columns, and
        raw or logged. "auto" uses the curve only if many columns agree on it decisively, and there
        are no `clusters` or visits. True uses it for the columns that share a scale.
    not_at_random : list of names or dict, optional
        Columns whose own values bear on their being missing. For a list, that effect is estimated
        from the other columns, on the assumption that few of those act on it directly. A dict
        gives each column's instruments, which affect only whether it is known, as in
        `{"wage": ["incentive"]}`, and uses Heckman's selection model.
    add_indicator : bool, default=False
        Append a column `missingindicator_NAME` for each one that had missing values at `fit`.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the held-out cells, the starts and `sample_imputations`.
    verbose : bool, default=False
        Show a progress bar.
    n_jobs : int or None, default=None
        The number of threads; by default all that are allowed. It does not change the result.

    Attributes
    ----------
    draws_ : Series
        What draws each column: "donors", "multilevel donors", "compatible donors", "donors by
        visit", "visits", "model", "detection curve", "tilted donors", "selection model", "censored
        regression", "derived", "identity" (an exact sum of others), "constant", "carried" or
        "nothing".
    detection_ : DataFrame or None
        For each column on the detection curve: its `intercept` and `slope`, which apply to the
        value's base-2 logarithm if `log2`, and the `midpoint`, where half of values are known.
    self_masking_ : DataFrame
        For each column in `not_at_random` with no instruments: the `probability` that its value
        matters; the `strength`, in log odds of being missing for each standard deviation; and the
        `mean_shift` from missing at random. The last two have a 95% interval.
    selection_ : DataFrame
        For each column with instruments: the `scale` of its model, `rho` with its `std_error`,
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

    _plan: Plan
    _ensemble: Ensemble
    _training: Training | None

    def __init__(
        self,
        *,
        categorical: Any = None,
        missing_in: Mapping[Hashable, Any] | None = None,
        empty_columns: str = "keep",
        draws: str = "auto",
        clusters: Any = None,
        subject: Hashable | None = None,
        visit: Hashable | None = None,
        analysis: str | None = None,
        family: str | None = None,
        event: Hashable | None = None,
        weights: Hashable | None = None,
        derived: Mapping[Hashable, str] | None = None,
        applies: Mapping[Hashable, str] | None = None,
        bounds: Mapping[Hashable, Any] | None = None,
        carry: Any = None,
        detection: Any = "auto",
        not_at_random: Any = None,
        add_indicator: bool = False,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.categorical = categorical
        self.missing_in = missing_in
        self.empty_columns = empty_columns
        self.draws = draws
        self.clusters = clusters
        self.subject = subject
        self.visit = visit
        self.analysis = analysis
        self.family = family
        self.event = event
        self.weights = weights
        self.derived = derived
        self.applies = applies
        self.bounds = bounds
        self.carry = carry
        self.detection = detection
        self.not_at_random = not_at_random
        self.add_indicator = add_indicator
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns predict each other.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            Columns of any type, with NaN, None or another mark in the missing cells. Of a longer
            table, a random 200,000 rows are fitted.
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting(), serial_blas():
            policy = check_choice("empty_columns", self.empty_columns, ("keep", "drop", "error"))
            draws = check_choice("draws", self.draws, DRAWS)
            require_room_for(as_table(X).shape, _FIT_BYTES)
            X = check_sentinels(X, self.missing_in, self.categorical)
            rules, known = read_rules(X, self)
            columns = rules.columns
            if policy == "error" and (empty := columns.labels_of(EMPTY)):
                raise InputError(
                    f"Nothing is known in the columns {listed(empty)}.",
                    'Remove them, or set `empty_columns` to "keep" or "drop".',
                )
            if rules.visit is not None:
                check_visits(rules, known)
            analysis = Analysis.of(self, rules, known)
            if draws == "model" and (analysis or self.visit is not None):
                raise InputError("`analysis=` and `visit=` cannot be used with `draws='model'`.")
            self._kept = np.flatnonzero([k != EMPTY or policy == "keep" for k in columns.kinds])
            self._indicated = np.flatnonzero(
                columns.missing(X).any(axis=0) if self.add_indicator else []
            )
            self._seed = draw_seed(self.random_state)
            n_empty_rows = count_empty_rows(known)
            known, rng = fitted_rows(known, rules.passed), np.random.default_rng(self._seed)
            detection = fit_detection(self.detection, rules, known, self._seed, self._threads)
            columns.warn_of_empty_count(0 if detection else n_empty_rows)
            block = [] if detection is None else detection.scale.columns.tolist()
            layout, own_codes = Layout.of(rules, known, rng, surplus(block, known))
            layout = layout.in_clusters(known, groups := rules.groups(known))
            context = layout.context(known, groups, np.ones(len(known), bool))
            rows = Rows(layout, layout.cells(known), context, own_codes)
            rows = rows.take(rng.permutation(len(rows)))
            with progress_bar(0, "Imputer: models", self.verbose) as bar:
                if block and not np.isnan(np.delete(known, block + rules.passed, axis=1)).any():
                    rows = rows.take(slice(_STANDBY_ROWS))
                rows = rows.take(pattern_order(rows.cells))
                self._ensemble, self.models_ = Ensemble.fit(rows, rng, self._threads, bar.update)
            dtypes = as_frame(X).dtypes if len(columns.where(CATEGORY)) else []
            ordered = [d for d, dtype in enumerate(dtypes) if getattr(dtype, "ordered", False)]
            ensemble, n_threads = self._ensemble, self._threads
            plan, self.selection_ = Plan.of(
                draws, rules, layout, ensemble, known, ordered, analysis, detection, n_threads
            )
            self._training = Training(known, own_codes)
            self._plan = with_visit_means(plan, ensemble, self._training, self._seed, n_threads)
            columns.report_to(self)
            is_prepared = 0 < len(self._plan.from_donors) <= _FEW_COLUMNS and not rules.clusters
            baseline = self._baseline if is_prepared else None
        if baseline is not None:  # so that the first call for a new row is as quick as the next
            self._baseline = baseline
        return self

    @cached_property
    def _baseline(self) -> Chain:
        assert self._training is not None
        return baseline_of(self._plan, self._ensemble, self._training, self._seed, self._threads)

    @property
    def draws_(self) -> pd.Series:
        return self._plan.names.copy()

    @property
    def detection_(self) -> pd.DataFrame | None:
        model = self._plan.detection
        return None if model is None else model.report(self._plan.rules.columns.labels)

    @property
    def self_masking_(self) -> pd.DataFrame:
        models = [model for model in self._plan.models if isinstance(model, SelfMasked)]
        labels = [self._plan.rules.columns.labels[model.column] for model in models]
        index = pd.Index(labels, tupleize_cols=False)
        return pd.DataFrame([model.posterior.summary() for model in models], index)

    def transform(self, X: Any) -> Any:
        """Fill each missing value with the conditional mean of a number or the likeliest level.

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
        X, known = self._read(X)
        return self._decode(X, self._plan.fill(self._among_mates(known))[: len(known)])

    def sample_imputations(
        self,
        X: Any,
        n: int = 20,
        *,
        shift: Mapping[Hashable, Any] | None = None,
        factor: Mapping[Hashable, Any] | None = None,
        mean: Mapping[Hashable, Any] | None = None,
        total: Mapping[Hashable, Any] | None = None,
        after_dropout: str | None = None,
        reference: Mapping[Hashable, Any] | None = None,
        carry_shift: bool = False,
        n_cycles: int | None = None,
        random_state: Seed = None,
    ) -> Imputations:
        """Proper multiple imputations: analyse each table, and combine the results with `pool`.

        Each table comes from its own chain, whose steps draw their parameters too, so the tables
        differ by the uncertainty of the models as well as that of the cells. Include every variable
        of the analysis in the table, the outcome too.

        Parameters
        ----------
        X : frame or array
            The training table, or new rows. With `subject` and `visit`, or `after_dropout`, a row
            is appended for each visit that other subjects have and a subject lacks.
        n : int, default=20
            The number of completed tables.
        shift : mapping or Series, optional
            Supposes that missing values differ from what the known ones imply. For a numeric
            column, an amount in its own units (seconds for dates) to add to each draw. Only
            `bounds` cut a shift short. For a category, a mapping from levels to what is added to
            their log odds, or with two levels one amount for the second.
            An amount is a number, one for each row, or an expression such as
            `"-5 * (arm == 'drug')"`.
        factor : mapping or Series, optional
            As `shift`, but the amounts multiply the draws of numeric columns, before any shift.
        mean, total : mapping or Series, optional
            A column's known mean or total in the population, as in `{"income": 603}`. Each table
            gets the shift that meets it, with the survey `weights`; a skewed amount gets a factor.
            For a category, give shares or counts by level, or with two levels that of the second.
        after_dropout : str, optional
            In long form, the mean of the numbers after a subject's last known visit. With
            "jump_to_reference" it is the reference arm's; with "copy_reference" that of a subject
            who had always been in that arm; and with "copy_increments" the subject's own at the
            last visit, plus the reference arm's changes since. These and "at_random" all use the
            normal model of visits. By default, dropout is at random and each column keeps its
            method in `draws_`.
        reference : dict, optional
            The reference arm, as in `{"arm": "placebo"}`.
        carry_shift : bool, default=False
            After dropout, a shift at one visit also moves the later ones, through their regression
            on it. By default each visit moves by its own amount alone.
        n_cycles : int, optional
            Passes over the columns. By default 5; 10 with visits or an analysis; and 1 where a
            single column has missing values, as that is exact.
        random_state : int, Generator or RandomState, optional
            Replaces the seed that was drawn at `fit`.

        Returns
        -------
        Imputations
            A list of tables as `transform` returns them, with the chains' `trace`, and with
            `describe()` for a methods section.
        """
        check_is_fitted(self)
        dropout = Dropout.of(after_dropout, reference, carry_shift, self._plan)
        return self._scenarios(X, n, dropout, n_cycles, random_state).imputations(
            shift, factor, mean, total
        )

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
        known = self._read(X)[1]
        layout, context = self._plan.layout, self._among_mates(known).context
        cells = layout.cells(known)
        total, rng = np.zeros(2), np.random.default_rng(self._seed)
        for part in layout.pieces(np.flatnonzero(~np.isnan(cells).all(axis=1))):
            masked = MaskedRows.of(Rows(layout, cells[part], context[part]), rng)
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
        names = super().get_feature_names_out(input_features)
        return np.concatenate([names[self._kept], _indicator_names(names[self._indicated])])

    def save(self, path: PathLike, *, keep_rows: bool = False) -> None:
        """Write the fitted imputer to one file, which `notatrandom.load` reads.

        Parameters
        ----------
        path : str or Path
        keep_rows : bool, default=False
            Keep the training rows and the labels of clusters. Without them, the loaded imputer
            takes its donors, and what it knows of each cluster, from the table in the call.
        """
        check_is_fitted(self)
        Model.save(self if keep_rows else self._without_rows(), path)

    def _without_rows(self) -> Self:
        slim, constraints = copy.copy(self), self._plan.constraints
        constraints = replace(constraints, rules=constraints.rules.without_ids())
        slim._training, slim._plan = None, replace(self._plan, constraints=constraints)
        return slim

    def _read(self, X: Any) -> tuple[Any, np.ndarray]:
        """The table with its sentinels masked, and the cells that are settled."""
        check_is_fitted(self)
        rules = self._plan.rules
        X = mask_sentinels(X, self.missing_in, rules.columns.labels)
        values = rules.encode(X, self)
        require_room_for(values.shape, _FILL_BYTES)
        known = rules.deduce(values)
        rules.check(known, self._plan.layout.scales)
        return X, known

    def _among_mates(self, known: np.ndarray) -> Table:
        """The rows, followed by the fitted rows of their clusters, which then speak for them."""
        plan, rules, counted = self._plan, self._plan.rules, np.ones(len(known), bool)
        if rules.clusters and self._training is not None:
            fitted, d = self._training.values, rules.clusters[0]
            mates = fitted[np.isin(fitted[:, d], known[:, d])]
            rows = np.vstack([known, mates])
            groups = rules.groups(rows)[-1]
            # A row that was fitted counts once, as itself. Others count only in a new cluster.
            keys, own_keys = distinct_keys(known), distinct_keys(mates)
            counted = np.isin(keys, own_keys) | ~np.isin(groups[: len(known)], groups[len(known) :])
            mates = mates[~np.isin(own_keys, keys)]
            known, counted = np.vstack([known, mates]), np.r_[counted, np.ones(len(mates), bool)]
        return plan.table(self._ensemble, plan.constraints.deduce(known), self._threads, counted)

    def _scenarios(
        self, X: Any, n: int, dropout: Dropout, n_cycles: int | None, random_state: Seed
    ) -> Scenarios:
        n, n_threads = check_integer("n", n), self._threads
        n_cycles = None if n_cycles is None else check_integer("n_cycles", n_cycles)
        (X, known), plan, training = self._read(X), self._plan, self._training
        if plan.rules.visit is not None:
            check_visits(plan.rules, known)
            if self.visit is None and dropout == Dropout():
                warn_of_absent_visits(plan.rules, known)
            elif (longer := with_absent_visits(plan.rules, X, known)) is not X:
                X, known = self._read(longer)
        n_rows = len(known) + (0 if training is None else len(training.values))
        size = n * (8 * len(known) + _COLUMN_BYTES) + min(n, n_threads) * _CHAIN_BYTES * n_rows
        task = f"{n:,} tables of {len(known):,} x {known.shape[1]:,} cells"
        check_memory(size * known.shape[1], task, "Lower n.", "Or pass fewer rows at a time.")
        baseline = lambda: self._baseline  # noqa: E731
        if training is None:
            training = Training(fitted_rows(known, plan.rules.passed), {})
            plan = self._with_donors_from(training.values, known)
            baseline = partial(baseline_of, plan, self._ensemble, training, self._seed, n_threads)
        plan, arms = dropout.applied_to(plan, known), list(dropout.reference)
        sampler = Sampler(
            plan, self._ensemble, training, baseline, known, arms=arms, n_cycles=n_cycles
        )
        seed = self._seed if random_state is None else draw_seed(random_state)
        return Scenarios(
            X, sampler, dropout, partial(self._decode, X), seed, n, n_threads, self.verbose
        )

    def _with_donors_from(self, rows: np.ndarray, known: np.ndarray) -> Plan:
        plan = self._plan.for_rows(
            self._plan.constraints.deduce(rows), always=self.draws == "donors"
        )
        scarce = set(self._plan.from_donors) - set(plan.from_donors)
        lacking = (d for d in sorted(scarce) if np.isnan(known[:, d]).any())
        if labels := [plan.rules.columns.labels[d] for d in lacking]:
            warn(
                f"This imputer was saved without its rows, and the table has too few donors for "
                f"the columns {listed(labels)}, so they are drawn from the model.",
                DataWarning,
                "Pass more rows, or save it with `keep_rows=True`.",
            )
        return plan

    def _decode(self, X: Any, values: np.ndarray) -> Any:
        rules, columns = self._plan.rules, self._plan.rules.columns
        hint = "No fill of its inputs meets it. Widen their `bounds`, or blank those cells."
        rules.check_formulas(values, self._plan.layout.scales, hint)
        values[:, rules.passed] = np.nan
        n_levels = self._plan.n_levels  # levels that the fit never saw have no name
        values[values >= n_levels] = np.nan
        filled = fill_table(columns, X, values, self._kept)
        if not len(self._indicated):
            return filled
        flags = columns.missing(X)[:, self._indicated]
        if isinstance(filled, np.ndarray):
            return np.hstack([filled, flags.astype(filled.dtype)])
        names = _indicator_names([columns.labels[d] for d in self._indicated])
        if is_polars(filled):
            return filled.hstack(type(filled)(dict(zip(names, flags.T, strict=True))))
        return pd.concat([filled, pd.DataFrame(flags, filled.index, names)], axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _indicator_names(labels: Any) -> np.ndarray:
    return np.array([f"missingindicator_{label}" for label in labels], object)
