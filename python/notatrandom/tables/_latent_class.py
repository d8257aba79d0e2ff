"""Latent class analysis: a mixture of multinomials for surveys and other tables of categories."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_integer, check_memory, check_number, draw_seed
from .._base.em import em_steps
from .._base.errors import InputError
from .._base.loop import Callback, Run
from .._base.native import core
from .._base.warnings import SelectionWarning, warn
from .._data import CATEGORY, as_table, check_sentinels, fill_table
from .._stats.multinomial import (
    ByValue,
    DirichletPrior,
    MixtureEM,
    MixtureParameters,
    Selection,
    doubt_about_selection,
)
from ._answers import Answers, Slots, category_columns, reordered
from ._density import TableDensity
from ._draws import check_table_count, distinct_keys

_CELLS_AT_ONCE = 2**22


class LatentClass(TableDensity):
    """Classes of rows within which the columns are independent, fitted to the known cells.

    Every column is a category with the levels that occur in it, whether numbers or words. Columns
    are matched by name. A level first met at prediction is left as it is and says nothing of the
    row's class.

    Parameters
    ----------
    n_components : int, default=3
        The number of classes, K. Compare `bic` to choose it.
    selection : {"ignore", "cpt-v"}, default="ignore"
        "ignore" takes values to be missing at random. "cpt-v" learns a probability of being
        reported for each level, and needs columns that share one scale. Its likelihood covers the
        pattern too, so scores under the two cannot be compared.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. `fit` refuses any other
        value that looks like such a code; an empty list says that a column's values are real.
    prior_count : float, default=1.0
        Pseudo-counts for each class, and for each level of each column in each class. 0 is
        maximum likelihood.
    max_iter : int, default=1000
        The most passes over the table from one start.
    tol : float, default=1e-7
        Stop when a pass changes the objective by less than this share of it. 0 runs all passes.
    n_init : int, default=10
        Random starts, of which the best is kept.
    accelerate : bool, default=True
        Extrapolate along EM's path. The objective still never falls.
    warm_start : bool, default=False
        Go on from the last fit, with its columns and levels.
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
        The share of rows in each class, largest first.
    profiles_ : dict of DataFrame
        For each column, the probability of each level (columns) in each class (rows).
    scale_ : ndarray of shape (V,)
        With "cpt-v": the levels that the columns share.
    response_probabilities_ : ndarray of shape (V,)
        With "cpt-v": the probability that each level of `scale_` is reported.
    n_parameters_ : int
        The number of free parameters, as `bic` and `aic` count them.
    selection_ : str
        The `selection` of the fit.
    objective_trace_ : ndarray
        The log likelihood plus the log prior after each pass of the best start.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray
        If the columns' names are all strings.

    See Also
    --------
    FactorMixture : A mixture for columns of numbers.
    Imputer : Fills mixed tables, and draws imputations that give valid standard errors.

    References
    ----------
    Goodman (1974), Exploratory latent structure analysis using both identifiable and unidentifiable
    models, Biometrika 61(2).

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> answers = pd.DataFrame({"tea": ["yes", "no"] * 9, "milk": ["yes", "no"] * 8 + [None] * 2})
    >>> nar.LatentClass(2, random_state=0).fit(answers).impute(answers)["milk"].tolist()[-2:]
    ['yes', 'no']
    """

    _parameters: MixtureParameters

    def __init__(
        self,
        n_components: int = 3,
        *,
        selection: str = "ignore",
        missing_in: Mapping[Hashable, Any] | None = None,
        prior_count: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-7,
        n_init: int = 10,
        accelerate: bool = True,
        warm_start: bool = False,
        callback: Callback | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.selection = selection
        self.missing_in = missing_in
        self.prior_count = prior_count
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
        """Find the classes.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            Categories, with NaN, None or another missing value.
        y : ignored

        Returns
        -------
        self
        """
        n_components = check_integer("n_components", self.n_components)
        selects = check_choice("selection", self.selection, ("ignore", "cpt-v")) == "cpt-v"
        resume = self._continues
        if resume and (n_components, self.selection) != (len(self.weights_), self.selection_):
            raise InputError(
                "`n_components` or `selection` has changed.", "Set `warm_start=False`."
            )
        with self._fitting():
            self.selection_: str = self.selection
            n_rows, n_columns = as_table(X).shape
            task = f"A table of {n_rows:,} rows and {n_columns:,} columns"
            check_memory(memory_needed(n_rows, n_columns, n_components), task, "Pass fewer rows.")
            X = check_sentinels(X, self.missing_in)
            if not resume:
                self._columns = category_columns(X, shared_scale=selects)
            codes, slots = self._columns.encode(X, self), Slots(self._columns)
            self._columns.warn_of_empty(codes)
            answers = Answers(slots, slots.cells(codes), n_components, selects, self._threads)
            del codes
            run = self._run(answers, resume)
            named_order = np.argsort(answers.order)
            largest_first = np.argsort(-run.state.weights, kind="stable")
            found = reordered(run.state, named_order)
            self._parameters = replace(
                found,
                weights=found.weights[largest_first],
                profiles=found.profiles.take(largest_first, axis=1),
            )
            if selects:
                margins = replace(answers.margins, chosen=answers.margins.chosen[named_order])
                fitted = map(self._fitted, ("response", "weights", "profiles"))
                if doubt := doubt_about_selection(margins, *fitted):
                    warn(f'{doubt} Compare with selection="ignore".', SelectionWarning)
        return self

    def _run(self, answers: Answers, resume: bool) -> Run[MixtureParameters]:
        margins, count = answers.margins, check_number("prior_count", self.prior_count)
        prior = DirichletPrior.even(margins.level_offsets, self.n_components, count)
        problem = MixtureEM(answers.source, margins, self._selection, prior, self._threads)
        return self._best_run(
            lambda state: em_steps(problem, state, accelerate=self.accelerate),
            lambda rng: self._selection.start(answers.start(self.n_components, rng), margins),
            reordered(self._parameters, answers.order) if resume else None,
        )

    def impute(self, X: Any) -> Any:
        """Fill each missing cell with its most probable level, given the rest of its row.

        Parameters
        ----------
        X : frame or array of shape (N, D)

        Returns
        -------
        frame or array, as `X` is
            Known cells are untouched, and so is a column in which nothing was known at `fit`.
        """
        X = self._masked(X)
        classes = self._classes(X)[0]
        missing = self._columns.missing(X)
        fills = np.full(missing.shape, np.nan)
        for rows, d, hidden in self._hidden_levels(missing):
            fills[rows, d] = np.einsum("nk,vk->nv", classes[rows], hidden).argmax(axis=1)
        return fill_table(self._columns, X, fills)

    def sample_imputations(self, X: Any, n: int = 20, *, random_state: Seed = None) -> list[Any]:
        """Draw each row's class given its answers, and then its missing ones given that class.

        The parameters stay at their estimates, so for standard errors use
        `Imputer.sample_imputations`, which varies them. A row's draws depend on the seed and the
        row's contents, and repeats of a row get draws of their own.

        Parameters
        ----------
        X : frame or array of shape (N, D)
        n : int, default=20
            The number of completed tables.
        random_state : int, Generator or RandomState, optional
            Replaces the seed that was drawn at `fit`.

        Returns
        -------
        list of frames or arrays, as `impute` returns them
        """
        X = self._masked(X)
        probabilities, missing = self._classes(X)[0], self._columns.missing(X)
        n = check_table_count(n, *missing.shape)
        seed = self._seed if random_state is None else draw_seed(random_state)
        keys, draw = distinct_keys(self._columns.encode(X, self)), core().factors.draw_levels
        tables = []
        for index in range(n):
            key = int(np.random.default_rng([seed, index]).integers(2**62))
            classes, fills = draw(probabilities, keys, key), np.full(missing.shape, np.nan)
            for rows, d, hidden in self._hidden_levels(missing):
                fills[rows, d] = draw(hidden.T[classes[rows]], keys[rows], key + 1 + d)
            tables.append(fill_table(self._columns, X, fills))
        return tables

    def _hidden_levels(self, missing: np.ndarray) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
        """Runs of rows that lack a column, that column, and P(level | class, not reported)."""
        slots = Slots(self._columns)
        response = self._parameters.response
        unreported = 1.0 if response is None else 1 - response[:, None]
        for position, d in enumerate(slots.used.tolist()):
            hidden = self._parameters.profiles[slots.of_column(position)] * unreported
            hidden /= hidden.sum(axis=0)
            rows = np.flatnonzero(missing[:, d])
            for run in np.array_split(rows, len(rows) * len(hidden) // _CELLS_AT_ONCE + 1):
                yield run, d, hidden

    @property
    def weights_(self) -> np.ndarray:
        return self._fitted("weights")

    @property
    def profiles_(self) -> dict[Hashable, pd.DataFrame]:
        profiles, labels = self._fitted("profiles"), self._columns.labels
        slots = Slots(self._columns)
        return {
            labels[d]: pd.DataFrame(
                profiles[slots.of_column(position)].T,
                columns=self._columns.levels[d],
                copy=True,
            ).rename_axis("class")
            for position, d in enumerate(slots.used)
        }

    @property
    def response_probabilities_(self) -> np.ndarray:
        return self._fitted("response")

    @property
    def scale_(self) -> np.ndarray:
        self._fitted("response")
        return pd.Index(max(self._columns.levels, key=len)).to_numpy()

    @property
    def n_parameters_(self) -> int:
        n_slots, n_components = self._fitted("profiles").shape
        n_responses = len(self._fitted("response")) if self.selection_ == "cpt-v" else 0
        return n_components * (n_slots - len(self._columns.where(CATEGORY)) + 1) - 1 + n_responses

    def _fitted(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        if (array := getattr(self._parameters, name)) is None:
            raise AttributeError("This needs a fit with selection='cpt-v'.")
        return array

    @property
    def _selection(self) -> Selection:
        return ByValue() if self.selection_ == "cpt-v" else Selection()

    def _posteriors(self, X: Any) -> tuple[np.ndarray, ...]:
        return self._classes(self._masked(X))

    def _memory_to_predict(self, n_rows: int) -> float:
        return memory_needed(n_rows, len(self._columns), len(self.weights_))

    def _classes(self, X: Any) -> tuple[np.ndarray, ...]:
        codes, slots = self._columns.encode(X, self), Slots(self._columns)
        # An unseen level was still an answer, which matters where being missing is evidence.
        answered = ~self._columns.missing(X) if self.selection_ == "cpt-v" else None
        predictor = self._parameters.predictor(slots.item_offsets)
        return predictor.posteriors(slots.cells(codes, answered).native(), True, self._threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


def memory_needed(n_rows: int, n_columns: int, n_components: int) -> int:
    """In bytes: the cells as they are coded and indexed, and each row's classes."""
    return n_rows * (48 * n_columns + 16 * n_components)
