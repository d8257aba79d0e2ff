"""Latent class analysis: a mixture of multinomials for surveys and other tables of categories."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_integer, check_number, draw_seed
from .._base.codec import savable
from .._base.columns import CATEGORY, Columns
from .._base.em import Parameters, em_steps
from .._base.filling import fill_table
from .._base.identification import doubt_about_selection
from .._base.loop import Callback, Run, best_of_restarts, run_steps
from .._base.mixture import Mixture, MixtureEM, Prior
from .._base.model import Model
from .._base.selection import ByValue, Selection
from .._base.warnings import SelectionWarning, warn
from ._answers import Answers, Slots, answered_cells, category_columns, reordered


@savable("LatentClass")
class LatentClass(DensityMixin, Model):
    """Classes of rows within which the columns are independent, fitted by EM despite gaps.

    Every column is a category with the levels that occur in it, whether numbers or words. Columns
    are matched by name. A level first met at prediction is left as it is and says nothing of the
    row's class.

    Parameters
    ----------
    n_components : int, default=3
        The number of classes, K. Compare `bic` to choose it.
    selection : {"ignore", "cpt-v"}, default="ignore"
        "ignore" takes the gaps to be missing at random. "cpt-v" learns a chance of being reported
        for each level, and needs columns that share one scale.
    prior_count : float, default=1.0
        Imagined rows in each class, and with each level of each column in each class. 0 is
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
    random_state : int, Generator or RandomState, optional
    verbose : bool, default=False
        Show a progress bar.
    n_jobs : int, optional
        Threads. By default all that the process may use; the result is the same for any number.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        The share of rows in each class, largest first.
    profiles_ : dict of DataFrame
        For each column, the probability of each level (columns) in each class (rows).
    response_probabilities_, scale_ : ndarray
        With "cpt-v": the chance that each level is reported, and those levels.
    n_parameters_ : int
        The number of free parameters, as `bic` and `aic` count them.
    selection_ : str
    objective_trace_ : ndarray
        The log likelihood plus the log prior after each pass of the best start.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray
        If the columns' names are all strings.

    Examples
    --------
    >>> answers = pd.DataFrame({"tea": ["yes", "no"] * 9, "milk": ["yes", "no"] * 8 + [None] * 2})
    >>> LatentClass(2, random_state=0).fit(answers).impute(answers)["milk"].tolist()[-2:]
    ['yes', 'no']
    """

    def __init__(
        self,
        n_components: int = 3,
        *,
        selection: str = "ignore",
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
            Categories, with NaN, None or another missing value in the gaps.
        y : ignored

        Returns
        -------
        self
        """
        n_components = check_integer("n_components", self.n_components)
        selects = check_choice("selection", self.selection, ("ignore", "cpt-v")) == "cpt-v"
        resume = self.warm_start and hasattr(self, "_parameters")
        if resume and (n_components, self.selection) != (len(self.weights_), self.selection_):
            raise ValueError("n_components or selection has changed. Set warm_start=False.")
        with self._fitting():
            self.selection_: str = self.selection
            if not resume:
                self._columns: Columns = category_columns(X, shared_scale=selects)
            codes, slots = self._columns.encode(X, self), Slots(self._columns)
            self._columns.warn_of_empty(codes)
            answers = Answers(slots, slots.cells(codes), n_components, selects, self._threads)
            del codes
            run = self._run(answers, resume)
            named_order = np.argsort(answers.order)
            largest_first = np.argsort(-run.state["weights"], kind="stable")
            self._parameters: Parameters = reordered(run.state, named_order)
            for name in ("weights", "profiles"):
                self._parameters[name] = self._parameters[name].take(largest_first, axis=-1)
            self._columns.report_to(self)
            run.report_to(self)
            if selects:
                tally = replace(answers.tally, chosen=answers.tally.chosen[named_order])
                fitted = map(self._fitted, ("response", "weights", "profiles"))
                if doubt := doubt_about_selection(tally, *fitted):
                    warn(f'{doubt} Compare with selection="ignore".', SelectionWarning)
        return self

    def _run(self, answers: Answers, resume: bool) -> Run[Parameters]:
        tally, count = answers.tally, check_number("prior_count", self.prior_count)
        prior = Prior.even(tally.level_offsets, self.n_components, count)
        problem = MixtureEM(answers, tally, self._selection, prior, self._threads)

        def run_from(start: Parameters) -> Run[Parameters]:
            return run_steps(
                em_steps(problem, start, accelerate=self.accelerate),
                max_iter=self.max_iter,
                tol=self.tol,
                label="LatentClass",
                verbose=self.verbose,
                callback=self.callback,
            )

        if resume:
            return run_from(reordered(self._parameters, answers.order))
        response = self._selection.start(tally)
        return best_of_restarts(
            lambda rng: run_from(answers.start(self.n_components, rng) | response),
            n_init=self.n_init,
            seed=draw_seed(self.random_state),
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class given a row's answers, of shape (N, K)."""
        return self._posteriors(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self.predict_proba(X).argmax(axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log probability of each row's known cells, and with "cpt-v" of its gaps too."""
        return self._posteriors(X)[1]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better, for one `selection`."""
        scores = self.score_samples(X)
        return float(self.n_parameters_ * math.log(len(scores)) - 2 * scores.sum())

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better, for one `selection`."""
        return float(2 * self.n_parameters_ - 2 * self.score_samples(X).sum())

    def impute(self, X: Any) -> Any:
        """Fill each gap with its most probable level, given the rest of its row.

        Parameters
        ----------
        X : frame or array of shape (N, D)

        Returns
        -------
        frame or array, as `X` is
            Known cells are untouched, and so is a column in which nothing was known at `fit`.
        """
        classes = self.predict_proba(X)
        gaps, slots = ~answered_cells(self._columns, X), Slots(self._columns)
        fills = np.full(gaps.shape, np.nan)
        unreported = 1 - self._parameters.get("response", np.zeros(1))[:, None]
        for position, d in enumerate(slots.used):
            hidden = self._parameters["profiles"][slots.of_column(position)] * unreported
            hidden /= hidden.sum(axis=0)
            rows = np.flatnonzero(gaps[:, d])
            for block in np.array_split(rows, len(rows) * len(hidden) // 2**22 + 1):
                fills[block, d] = np.einsum("nk,vk->nv", classes[block], hidden).argmax(axis=1)
        return fill_table(self._columns, X, fills)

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
        n_responses = len(self._parameters.get("response", ()))
        return n_components * (n_slots - len(self._columns.where(CATEGORY)) + 1) - 1 + n_responses

    def _fitted(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        if name not in self._parameters:
            raise AttributeError("This needs a fit with selection='cpt-v'.")
        return self._parameters[name]

    @property
    def _selection(self) -> Selection:
        return ByValue() if self.selection_ == "cpt-v" else Selection()

    def _posteriors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        profiles, slots = self._fitted("profiles"), Slots(self._columns)
        codes = self._columns.encode(X, self)
        # An unseen level was still an answer, which matters where gaps are evidence.
        answered = answered_cells(self._columns, X) if self.selection_ == "cpt-v" else None
        response = self._selection.response(self._parameters, len(slots.used))
        predictor = Mixture(slots.item_offsets, self.weights_, profiles, response).predictor(1)
        return predictor.posteriors(slots.cells(codes, answered).native(), True, self._threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        return tags
