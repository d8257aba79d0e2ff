"""The public estimator for linear discriminant analysis with a factor covariance."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_integer, check_number
from .._base.errors import InputError
from .._base.loop import Callback, Run, best_of_starts, progress_bar, run_steps
from .._base.process import serial_blas
from ._blend import Blend
from ._discriminant_training import (
    PENALTIES,
    Discriminant,
    GenerativeEM,
    discriminative_path,
    generative_path,
    maximise_conditional,
)
from ._estimator import Classifier, is_auto
from ._paths import Sample
from ._search import Candidate, searching
from ._strategies import Member, Rows


class FactorDiscriminant(Classifier):
    """Gaussian classes with one covariance, ``L @ L.T + diag(noise)``, for incomplete rows.

    Nothing is filled in: a row is classified by the density of its known cells, so any pattern of
    missing values is handled exactly, whether or not training had it.

    Parameters
    ----------
    training : {"discriminative", "generative"}, default="discriminative"
        "generative" maximises the likelihood of the known cells by EM. "discriminative" goes on
        from there to maximise the likelihood of the labels given those cells, which is better
        when the classes are not Gaussian.
    n_factors : int, default=5
        The number of columns of ``L``, cut to one fewer than the features. 0 makes the features
        independent within a class.
    regularization : float or "auto", default="auto"
        Discriminative training pays this, times half its squared distance from the generative
        fit, on scaled columns. "auto" chooses by cross-validation on the training rows, and first
        rescales the generative covariance to correct its confidence.
    max_iter : int, default=1000
        The most iterations of EM, and then of L-BFGS.
    tol : float, default=1e-6
        Stop when an iteration changes the objective by less than this share.
    n_init : int, default=1
        The number of starts of EM, of which the best is kept.
    warm_start : bool, default=False
        Start EM from the last fit, whose features, classes and size must not have changed.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are categories. Text, booleans and pandas categoricals always are.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. `fit` refuses any other
        value that looks like such a code; an empty list says that a column's values are real.
    ids : "auto", None, or columns as for `categorical`, default="auto"
        Columns that are not used, as for `MissingDataClassifier`.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and the folds.
    n_jobs : int, optional
        The threads of `fit`, by default all that are allowed. They do not change the result.
    verbose : bool, default=False
        Whether to show progress bars.
    callback : callable, optional
        Called as ``callback(iteration, objective)`` after each iteration of the last stage of
        training, which is L-BFGS or else EM. A true result ends that run.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (C,)
        The labels, and their shares of the training rows.
    weights_ : ndarray of shape (C,)
        The fitted class probabilities, which discriminative training moves away from the shares.
    means_ : ndarray of shape (C, D)
        The mean of each class, in the original units.
    loadings_ : ndarray of shape (D, Q)
        ``L``, in the original units.
    noise_variance_ : ndarray of shape (D,)
        The variance of each feature that the factors leave.
    encoded_features_ : list of str
        The names of the D features. A category with over two levels becomes several, such as
        "ward=east", and a column with nothing known becomes none.
    regularization_ : float
        The penalty in use; infinite for generative training.
    objective_trace_ : ndarray of shape (iterations,)
        The objective of the last stage of training, after each iteration.
    n_iter_ : int
        The number of those iterations.
    converged_ : bool
        Whether that stage met `tol`.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    MissingDataClassifier : Blends this with other learners.
    FactorMixture : Factor analysers without labels.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Examples
    --------
    >>> import notatrandom as nar
    >>> X = [[0.1, 1.0], [None, 1.2], [0.2, None], [2.1, 3.0], [None, 3.3], [1.9, None]] * 5
    >>> model = nar.FactorDiscriminant("generative", random_state=0).fit(X, list("aaabbb") * 5)
    >>> model.predict([[None, 3.1], [0.0, None]]).tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        training: str = "discriminative",
        *,
        n_factors: int = 5,
        regularization: float | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        n_init: int = 1,
        warm_start: bool = False,
        categorical: Any = None,
        missing_in: Any = None,
        ids: Any = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.training = training
        self.n_factors = n_factors
        self.regularization = regularization
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.categorical = categorical
        self.missing_in = missing_in
        self.ids = ids
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from labelled rows with missing cells.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Numbers, text, booleans, categories or dates. Any cell may be missing.
        y : array of shape (n_rows,)
            The class of each row.

        Returns
        -------
        self
        """
        with self._fitting(), serial_blas():
            check_choice("training", self.training, ("discriminative", "generative"))
            if not is_auto(self.regularization):
                check_number("regularization", self.regularization)
            sample = self._read(X, y)
            n_factors = min(int(self.n_factors), sample.X.shape[1] - 1)
            member = Member.unfitted("marginal", Rows(sample.X), warp=False)
            (scaling,) = member.scalings
            standard = sample.with_features(scaling(sample.X))
            # A constant column is scaled to zeros, and so says nothing whatever its unit.
            units = np.nan_to_num(scaling.scales, posinf=1.0)

            run = self._generative(standard, n_factors, scaling.centres, units)
            self.regularization_ = np.inf
            if self.training == "discriminative":
                confidence, self.regularization_ = self._tuned(sample, n_factors)
                run = self._discriminative(run.state.tempered(confidence), standard)
            fitted = run.state
            self._blend = Blend([replace(member, models=[fitted])])
            self.weights_ = np.exp(fitted.log_weights - np.logaddexp.reduce(fitted.log_weights))
            self.means_: np.ndarray = scaling.centres + units * fitted.means
            self.loadings_: np.ndarray = units[:, None] * fitted.loadings
            self.noise_variance_: np.ndarray = units**2 * np.exp(fitted.log_noise)
            run.report_to(self)
        return self

    def _learner_bytes(self, n_rows: int, n_features: int, n_outputs: int) -> tuple[float, str]:
        """An M-step holds a few copies of each class's sums over pairs of factors."""
        n_factors = min(check_integer("n_factors", self.n_factors, minimum=0), n_features - 1)
        return 8.0 * (n_outputs + 2) * n_features * (n_factors + 2) ** 2, "Lower `n_factors`."

    @property
    def encoded_features_(self) -> list[str]:
        check_is_fitted(self)
        return self._features.names(self._columns, self.classes_)

    def _generative(
        self, sample: Sample, n_factors: int, centres: np.ndarray, units: np.ndarray
    ) -> Run[Discriminant]:
        problem = GenerativeEM(sample)

        def run_from(start: Discriminant) -> Run[Discriminant]:
            return run_steps(
                problem.steps(start),
                max_iter=self.max_iter,
                tol=self.tol,
                label="FactorDiscriminant: EM",
                verbose=self.verbose,
                callback=self.callback if self.training == "generative" else None,
            )

        if not (self.warm_start and hasattr(self, "means_")):
            start = partial(problem.start, n_factors)
            return best_of_starts(run_from, start, self.n_init, sample.seed)
        if (len(self.means_), *self.loadings_.shape) != (sample.n_classes, len(units), n_factors):
            raise InputError("The size of the model has changed.", "Set `warm_start=False`.")
        means, loadings = (self.means_ - centres) / units, self.loadings_ / units[:, None]
        log_noise = np.log(self.noise_variance_ / units**2)
        return run_from(Discriminant(sample.prior, means, loadings, log_noise))

    def _tuned(self, sample: Sample, n_factors: int) -> tuple[float, float]:
        """How far to trust the generative fit, which wide tables overstate, and the penalty."""
        if not is_auto(self.regularization):
            return 1.0, float(self.regularization)
        with searching(sample, "FactorDiscriminant: search", self.verbose) as search:
            path: Any = partial(generative_path, n_factors)
            (trial,) = search.tune([Candidate("confidence", path, "marginal", False)], temper=True)
            path = partial(discriminative_path, n_factors, trial.confidence)
            (best,) = search.tune([Candidate("penalty", path, "marginal", False)])
            return trial.confidence, PENALTIES[best.step]

    def _discriminative(self, start: Discriminant, sample: Sample) -> Run[Discriminant]:
        def after_step(iteration: int, objective: float) -> bool | None:
            bar.update()
            return self.callback is not None and self.callback(iteration, objective)

        with progress_bar(self.max_iter, "FactorDiscriminant: L-BFGS", self.verbose) as bar:
            return maximise_conditional(
                start,
                sample,
                self.regularization_,
                max_iter=self.max_iter,
                tol=self.tol,
                callback=after_step,
            )
