"""The estimator."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_integer, check_number, draw_seed
from .._base.loop import Callback, Run, run_steps
from .._base.model import Model
from .._base.warnings import ConvergenceWarning, warn
from .._frames import content_order
from .._saving import PathLike, savable
from . import _explain
from ._dual import Domain, Dual, Iterate
from ._features import Features, feature_classes, knot_count
from ._map import layer_names, write_map
from ._path import candidates_of, cross_validate
from ._rasters import RasterStack
from ._samples import encode, layers_of, presence_mask, prior_of, warn_of_idle_data

_OUTPUTS = ("cloglog", "logistic", "raw")


@savable("Maxent")
class Maxent(Model):
    """Maximum entropy density of presence-only data, from layers with missing values.

    The estimator of Huang and Salleb-Aouissi (2009): each feature's expectation, taken over the
    sites where it is known, is held close to its mean over the presences where it is known.
    Nothing is imputed and no site is dropped. On complete data this is ordinary L1 maxent.

    Parameters
    ----------
    features : "auto" or list of str, default "auto"
        Any of "linear", "quadratic", "product", "hinge" and "threshold". "auto" is linear, with
        quadratic from 10 presences and hinge from 15. A category always gets an indicator for
        each level; ["categorical"] asks for those alone.
    regularization : float, list of float or "auto", default 1.0
        An expectation may stray by `regularization * sd / sqrt(m)`, where `sd` is the feature's
        spread and `m` counts the presences at which it is known. Given a list, cross-validation
        picks one. "auto" is a list from 8 down to 1/8.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are codes. Text, booleans and pandas categoricals need no mention.
    n_knots : int or "auto", default "auto"
        How many quantiles of a layer get hinge and threshold features. "auto" is half the square
        root of the number of presences, from 10 to 50.
    clamp : bool, default True
        Treat a value beyond a layer's training range as the end of that range.
    n_folds : int, default 5
        The number of folds of presences, if there is a `regularization` to choose.
    max_iter : int, default 200
        The most Newton steps in one fit.
    tol : float, default 1e-8
        Stop once log Z is proven to be within this of its minimum.
    random_state : int, Generator, RandomState or None
        Seeds the folds. A fit at one `regularization` draws nothing.
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It does not change the result.
    verbose : bool, default False
        Whether to show progress bars, also for maps and permutation importance.
    callback : callable, optional
        Called as ``callback(iteration, objective)`` after each step of the fit that is kept, which
        follows any cross-validation. A true result ends that fit.

    Attributes
    ----------
    weights_ : DataFrame
        A row for each feature with a non-zero weight: its `kind`, `layer`, the `other` layer of a
        product, its `knot` or level, its `weight` per standard deviation over the domain, and
        `n_known`, the presences at which it is known.
    features_ : list of str
        The feature classes in use.
    regularization_ : float
        The value given, or the one chosen.
    cv_results_ : DataFrame or None
        For each candidate `regularization`: the mean log p of held-out presences (`score`), its
        `std_error`, and the mean number of features in use (`n_features`).
    entropy_ : float
        The entropy of p over the training rows, which scales cloglog and logistic output.
    gap_ : float
        The proven bound on how far log Z is from its minimum.
    objective_trace_ : ndarray
        The regularised gain over the prior, in nats for each presence, at each step.
    n_iter_ : int
        The number of those steps.
    converged_ : bool
        Whether `gap_` is within `tol`.
    classes_ : ndarray
        [0, 1]. scikit-learn stratifies its folds by them, and can score by "roc_auc".
    n_features_in_ : int
        The number of layers.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    Examples
    --------
    >>> rain = np.array([[9.0], [np.nan], [7.0], [1.0], [2.0], [3.0], [np.nan], [8.0]])
    >>> model = Maxent().fit(rain, [1, 1, 1, 0, 0, 0, 0, 0])
    >>> dry, wet = model.predict([[2.0], [8.0]])
    >>> bool(dry < wet)
    True
    """

    def __init__(
        self,
        features: str | Iterable[str] = "auto",
        *,
        regularization: float | Iterable[float] | str = 1.0,
        categorical: Any = None,
        n_knots: int | str = "auto",
        clamp: bool = True,
        n_folds: int = 5,
        max_iter: int = 200,
        tol: float = 1e-8,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.features = features
        self.regularization = regularization
        self.categorical = categorical
        self.n_knots = n_knots
        self.clamp = clamp
        self.n_folds = n_folds
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any, *, background_weight: Any = None) -> Self:
        """Fit a distribution over the rows of `X`, presences included.

        Parameters
        ----------
        X : table of shape (sites, layers)
            The domain. Any cell may be missing, and -9999 counts as missing.
        y : array of shape (sites,)
            1 for a presence and 0 for background.
        background_weight : array, optional
            The relative sampling effort at each row. If given for the background rows alone, the
            presences take its mean. The bias is modelled in the fit and left out of predictions.

        Returns
        -------
        self
        """
        candidates = candidates_of(self.regularization)
        with self._fitting():
            self._columns = layers_of(X, self.categorical)
            values = encode(self._columns, X, self)
            present = presence_mask(y, len(values))
            prior = prior_of(background_weight, present)
            presences = np.flatnonzero(present)
            self.features_ = feature_classes(self.features, len(presences))
            n_knots = knot_count(self.n_knots, len(presences))
            warn_of_idle_data(self._columns, values, present)

            features = Features.of(
                values, self._columns.n_levels, self.features_, n_knots, self._threads
            )
            domain = Domain(values, features, prior, self._threads)
            arranged = presences[content_order(values[presences])]
            self._choose_regularization(domain, arranged, candidates)
            dual = Dual(domain, presences)
            run = self._solve(dual, self.regularization_, is_final=True)
            run.report_to(self)
            self.gap_ = run.state.gap
            self.converged_ = self.gap_ <= self.tol
            self._keep(features, dual, run.state.weights, values)
            self._typical = _explain.typical_site(values[present], self._columns)
            self._columns.report_to(self)
            self.classes_ = np.array([0, 1])
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The logarithm of p at each site, where p sums to 1 over the training rows.

        Parameters
        ----------
        X : table of shape (sites, layers)
            A missing layer, or an unseen level, adds nothing to a site's score.

        Returns
        -------
        ndarray of shape (sites,)
        """
        check_is_fitted(self)
        return self._log_p(encode(self._columns, X, self))

    def decision_function(self, X: Any) -> np.ndarray:
        """A score that is 0 at a typical presence, and ranks sites as `predict` does.

        Parameters
        ----------
        X : table of shape (sites, layers)

        Returns
        -------
        ndarray of shape (sites,)
            log p plus `entropy_`.
        """
        return self.score_samples(X) + self.entropy_

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of log p over the presences.

        Parameters
        ----------
        X : table of shape (sites, layers)
        y : array of shape (sites,), optional
            1 for a presence and 0 for background. By default every row is a presence.

        Returns
        -------
        float
        """
        log_p = self.score_samples(X)
        return float((log_p if y is None else log_p[presence_mask(y, len(log_p))]).mean())

    def predict(self, X: Any, *, output: str = "cloglog") -> np.ndarray:
        """The suitability of each site.

        Parameters
        ----------
        X : table of shape (sites, layers)
        output : {"cloglog", "logistic", "raw"}, default "cloglog"
            "raw" is p. With r = p * exp(entropy_), "cloglog" is 1 - exp(-r) and "logistic" is
            r / (1 + r).

        Returns
        -------
        ndarray of shape (sites,)
        """
        return self._as_output(self.score_samples(X), output)

    def predict_raster(self, layers: Any, path: PathLike, *, output: str = "cloglog") -> None:
        """Write a map of suitability, block by block.

        Needs the `geo` extra. After a failure or Ctrl-C, an old file at `path` is still whole.

        Parameters
        ----------
        layers : RasterStack, or what it accepts
            A layer for each column of the training table, matched by name. Others are ignored.
        path : path
            A GeoTIFF (.tif) or an ASCII grid (.asc), on the layers' grid. A cell is NoData only
            if every layer of the model is.
        output : {"cloglog", "logistic", "raw"}, default "cloglog"
            As for `predict`.
        """
        check_is_fitted(self)
        check_choice("output", output, _OUTPUTS)
        stack = layers if isinstance(layers, RasterStack) else RasterStack(layers)
        names = layer_names(stack, self._columns)
        write_map(stack, names, partial(self.predict, output=output), path, self.verbose)

    def response_curves(
        self,
        layers: Iterable[Hashable] | None = None,
        *,
        n_points: int = 100,
        output: str = "cloglog",
    ) -> pd.DataFrame:
        """How the prediction follows each layer, with the others as at a typical presence.

        That is their mean over the presences, or the commonest level of a category.

        Parameters
        ----------
        layers : list of names, optional
            By default every layer that the model uses.
        n_points : int, default 100
            Points across a layer's training range. A category gets one for each level.
        output : {"cloglog", "logistic", "raw"}, default "cloglog"
            As for `predict`.

        Returns
        -------
        DataFrame
            The columns `layer`, `value`, `categorical` and `response`.
        """
        check_is_fitted(self)
        curves, sites = _explain.sweeps(
            self._columns,
            self._features,
            self._typical,
            layers,
            check_integer("n_points", n_points),
        )
        return curves.assign(response=self._as_output(self._log_p(sites), output))

    def permutation_importance(
        self, X: Any, y: Any, *, n_repeats: int = 5, random_state: Seed = 0
    ) -> pd.DataFrame:
        """How far AUC falls when a layer's known values are shuffled among the sites.

        Parameters
        ----------
        X : table of shape (sites, layers)
        y : array of shape (sites,)
            1 for a presence, and 0 for background or an absence.
        n_repeats : int, default 5
            The number of shuffles of each layer.
        random_state : int, Generator, RandomState or None, default 0
            Seeds the shuffles.

        Returns
        -------
        DataFrame
            A row for each layer, most important first: the mean fall (`importance`), its `std`
            over the repeats, and its `percent` of all the positive falls.
        """
        check_is_fitted(self)
        values = encode(self._columns, X, self)
        return _explain.importance(
            self._log_p,
            values,
            presence_mask(y, len(values)),
            self._columns.labels,
            check_integer("n_repeats", n_repeats),
            draw_seed(random_state),
            self.verbose,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _choose_regularization(
        self, domain: Domain, presences: np.ndarray, candidates: list[float]
    ) -> None:
        self.regularization_, self.cv_results_ = candidates[0], None
        n_folds = min(check_integer("n_folds", self.n_folds, minimum=2), len(presences))
        if len(candidates) == 1:
            return
        if n_folds < 2:
            raise ValueError("Cross-validation needs two presences. Give one regularization.")
        order = np.random.default_rng(draw_seed(self.random_state)).permutation(presences)
        self.cv_results_ = cross_validate(
            domain,
            np.array_split(order, n_folds),
            candidates,
            lambda *problem: self._solve(*problem).state,
            self.verbose,
        )
        self.regularization_ = candidates[self.cv_results_["score"].argmax()]

    def _solve(
        self,
        dual: Dual,
        regularization: float,
        start: np.ndarray | None = None,
        *,
        is_final: bool = False,
    ) -> Run[Iterate]:
        tol = check_number("tol", self.tol)
        steps = dual.descend(regularization, tol, start)
        stopped = False

        def callback(iteration: int, objective: float) -> bool:
            nonlocal stopped
            stopped = bool(is_final and self.callback and self.callback(iteration, objective))
            return stopped

        verbose = is_final and self.verbose
        run = run_steps(
            steps, max_iter=self.max_iter, label="Maxent", verbose=verbose, callback=callback
        )
        if 0 < tol < run.state.gap and not stopped:
            warn(
                f"Maxent stopped after {len(run.trace)} steps with an optimality gap of "
                f"{run.state.gap:.1e}. Raise max_iter, tol, or regularization "
                f"(now {regularization:g}).",
                ConvergenceWarning,
            )
        return run

    def _keep(
        self, features: Features, dual: Dual, weights: np.ndarray, values: np.ndarray
    ) -> None:
        """Store the features in use, and normalise over the domain without its prior."""
        used = np.flatnonzero(weights)
        self._features = features.take(used)
        self._terms = dual.terms(used, weights[used], self.regularization_ * dual.leeway)
        scores = self._features.score(values, self._terms, self.clamp, self._threads)
        self._log_z = float(logsumexp(scores))
        log_p = scores - self._log_z
        self.entropy_ = float(-(np.exp(log_p) * log_p).sum())
        self.weights_ = _explain.describe(self._features, self._columns).assign(
            weight=weights[used], n_known=dual.counts[used].astype(int)
        )

    def _log_p(self, values: np.ndarray) -> np.ndarray:
        return self._features.score(values, self._terms, self.clamp, self._threads) - self._log_z

    def _as_output(self, log_p: np.ndarray, output: str) -> np.ndarray:
        check_choice("output", output, _OUTPUTS)
        if output == "logistic":
            return expit(log_p + self.entropy_)
        with np.errstate(over="ignore"):
            return np.exp(log_p) if output == "raw" else -np.expm1(-np.exp(log_p + self.entropy_))
