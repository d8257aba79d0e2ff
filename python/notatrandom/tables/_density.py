"""What `FactorMixture` and `LatentClass` share: EM with restarts, and scores of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_memory, draw_seed
from .._base.estimator import Model
from .._base.loop import Callback, Run, best_of_starts, run_steps
from .._data import Columns, as_table, mask_sentinels

State = TypeVar("State")


class TableDensity(DensityMixin, Model, ABC):
    """A mixture over the rows of a table. A subclass supplies `_posteriors` and `n_parameters_`."""

    missing_in: Mapping[Hashable, Any] | None
    max_iter: int
    tol: float
    n_init: int
    warm_start: bool
    callback: Callback | None
    random_state: Seed
    verbose: bool
    _columns: Columns

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each component given a row's known cells.

        Parameters
        ----------
        X : frame or array of shape (N, D)

        Returns
        -------
        ndarray of shape (N, K)
        """
        return self._posteriors(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """The most probable component of each row.

        Parameters
        ----------
        X : frame or array of shape (N, D)

        Returns
        -------
        ndarray of shape (N,)
        """
        return self.predict_proba(X).argmax(axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row's known cells, and of its pattern if that is modelled.

        Parameters
        ----------
        X : frame or array of shape (N, D)

        Returns
        -------
        ndarray of shape (N,)
        """
        return self._posteriors(X)[1]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. Higher is better.

        Parameters
        ----------
        X : frame or array of shape (N, D)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion. Lower is better.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            The training table.

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        return float(self.n_parameters_ * math.log(len(scores)) - 2 * scores.sum())

    def aic(self, X: Any) -> float:
        """Akaike's information criterion. Lower is better.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            The training table.

        Returns
        -------
        float
        """
        return float(-2 * self.score_samples(X).sum() + 2 * self.n_parameters_)

    @abstractmethod
    def _posteriors(self, X: Any) -> tuple[np.ndarray, ...]:
        """The components' probabilities and the rows' log-likelihoods come first."""

    @property
    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "_seed")

    def _best_run(
        self,
        steps_from: Callable[[State], Iterator[tuple[float, State]]],
        start: Callable[[np.random.Generator], State],
        last: State | None,
        offset: float = 0.0,
    ) -> Run[State]:
        """EM from the `last` fit, or the best of `n_init` starts, reported to the model.

        `offset` is added to the objective that users see, and not to the one that `tol` judges.
        """

        def report(iteration: int, objective: float) -> bool | None:
            return self.callback is not None and self.callback(iteration, objective + offset)

        def run_from(state: State) -> Run[State]:
            return run_steps(
                steps_from(state),
                max_iter=self.max_iter,
                tol=self.tol,
                label=type(self).__name__,
                verbose=self.verbose,
                callback=report,
            )

        self._seed = seed = draw_seed(self.random_state)
        run = best_of_starts(run_from, start, self.n_init, seed) if last is None else run_from(last)
        run.report_to(self)
        self.objective_trace_ = run.trace + offset
        self._columns.report_to(self)
        return run

    @abstractmethod
    def _memory_to_predict(self, n_rows: int) -> float:
        """In bytes."""

    def _masked(self, X: Any) -> Any:
        """A table that fits in memory, with the values that `missing_in` names as missing."""
        check_is_fitted(self)
        n_rows = len(as_table(X))
        task = f"A table of {n_rows:,} rows and {len(self._columns):,} columns"
        check_memory(self._memory_to_predict(n_rows), task, "Pass the rows in parts.")
        return mask_sentinels(X, self.missing_in, self._columns.labels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
