"""The estimator for one species."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.utils import ClassifierTags, Tags

from .._base.checks import Seed, bad_setting, check_integer, check_number, draw_seed
from .._base.errors import InputError
from .._base.loop import Callback, Run, progress_bar, run_steps
from .._base.warnings import ConvergenceWarning, warn
from .._data import as_table, content_order
from . import _explain
from ._density import FittedDensity, Replicates, as_output, normalise
from ._dual import (
    Domain,
    Dual,
    Iterate,
    candidates_of,
    cross_validate,
    folds_of_presences,
    folds_of_sites,
)
from ._features import FeatureSet, feature_classes, knot_count
from ._metrics import threshold_frame, threshold_table
from ._samples import presence_mask, prior_of


class Maxent(FittedDensity):
    """Maximum entropy density of presence-only data, from layers with missing values.

    The estimator of Huang and Salleb-Aouissi (2009): each feature's expectation, taken over the
    sites where it is known, is held close to its mean over the presences where it is known.
    Nothing is imputed and no presence is dropped. On complete data this is ordinary L1 maxent.

    Parameters
    ----------
    features : "auto" or list of str, default "auto"
        Any of "linear", "quadratic", "product", "hinge" and "threshold". "auto" is linear, with
        quadratic from 10 presences and hinge from 15. A category always gets an indicator for
        each level; ["categorical"] asks for those alone.
    regularization : float, list of float or "auto", default 1.0
        An expectation may stray by `regularization * sd / sqrt(m)`, where `sd` is the feature's
        standard deviation and `m` counts the presences at which it is known. Given a list,
        cross-validation picks one. "auto" is a list from 8 down to 1/8.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are codes. Text, booleans and pandas categoricals need no mention.
        If nothing is declared and `features` is "auto", whole numbers that are plainly classes are
        taken so. An empty list prevents that.
    missing_in : dict, optional
        Values that mean missing, by column, as ``{"rain": [-999]}``. An empty list says that a
        column's suspect values are real.
    n_knots : int or "auto", default "auto"
        How many quantiles of a layer get hinge and threshold features. "auto" is half the square
        root of the number of presences, from 10 to 50.
    clamp : bool, default True
        Treat a value beyond a layer's training range as the end of that range.
    n_folds : int, default 5
        The number of folds of presences, if there is a `regularization` to choose.
    cv : splitter or list of (train, test) positions, optional
        Folds of sites, such as `SpatialBlocks()`, in place of those random folds. It is not saved.
    n_bootstraps : int, default 0
        The number of refits to resampled presences, which `predict_std` needs. 30 is usual.
    max_iter : int, default 200
        The most Newton steps in one fit.
    tol : float, default 1e-8
        Stop once log Z is proven to be within this of its minimum.
    random_state : int, Generator, RandomState or None
        Seeds the random folds and the bootstrap. Without those a fit draws nothing.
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
    thresholds_ : DataFrame
        `presence_thresholds` of the training rows, on the cloglog scale.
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
    categorical_ : list
        The layers that are treated as classes.
    n_features_in_ : int
        The number of layers.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    MultiSpeciesMaxent : Fits a group of species, and corrects for where people looked.

    References
    ----------
    Huang and Salleb-Aouissi (2009). Maximum entropy density estimation with incomplete
    presence-only data. AISTATS.

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> X = pd.DataFrame({"rain": [9, None, 7, 1, 2, 3, None, 8], "heat": [1, 2] * 4})
    >>> model = nar.Maxent().fit(X, [1, 1, 1, 0, 0, 0, 0, 0])
    >>> dry, wet = model.predict(pd.DataFrame({"rain": [2, 8], "heat": [1, 1]}))
    >>> bool(dry < wet)
    True
    """

    def __init__(
        self,
        features: str | Iterable[str] = "auto",
        *,
        regularization: float | Iterable[float] | str = 1.0,
        categorical: Any = None,
        missing_in: Any = None,
        n_knots: int | str = "auto",
        clamp: bool = True,
        n_folds: int = 5,
        cv: Any = None,
        n_bootstraps: int = 0,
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
        self.missing_in = missing_in
        self.n_knots = n_knots
        self.clamp = clamp
        self.n_folds = n_folds
        self.cv = cv
        self.n_bootstraps = n_bootstraps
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
            The domain. Any cell may be missing, and -9999 counts as missing. Background that lacks
            layers which the presences have, as at sea, is left out with a warning.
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
        n_bootstraps = check_integer("n_bootstraps", self.n_bootstraps, minimum=0)
        if n_bootstraps == 1:
            raise bad_setting("n_bootstraps", "0, or at least 2", 1)
        with self._fitting():
            is_auto = isinstance(self.features, str) and self.features == "auto"
            labels = presence_mask(y, len(as_table(X)))
            values = self._learn_columns(X, labels, finds_classes=is_auto)
            kept = self._learn_coverage(values, labels)
            values, present = values if kept.all() else values[kept], labels[kept]
            prior = prior_of(background_weight, labels, kept)
            presences = np.flatnonzero(present)
            self.features_ = feature_classes(self.features, len(presences))
            n_knots = knot_count(self.n_knots, len(presences))

            features = FeatureSet.of(
                values, self._columns.n_levels, self.features_, n_knots, self._threads
            )
            domain = Domain(values, features, prior, self._threads)
            arranged = presences[content_order(values[presences])]
            self._choose_regularization(domain, arranged, candidates, X, labels, kept)
            dual = Dual(domain, presences)
            run = self._solve(dual, self.regularization_, is_final=True)
            run.report_to(self)
            self.gap_ = run.state.gap
            self.converged_ = self.gap_ <= self.tol
            self._keep(features, dual, run.state.weights, values, present)
            self._replicates = self._forest = None
            if n_bootstraps:
                self._bootstrap(features, domain, arranged, run.state.weights, values)
            self._quantiles = _explain.quantiles_of(values)
            self._typical = _explain.typical_site(values[present], self._columns)
            self.classes_ = np.array([0, 1])
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _for_file(self) -> Self:
        return super()._for_file().set_params(cv=None)

    def _choose_regularization(
        self,
        domain: Domain,
        presences: np.ndarray,
        candidates: list[float],
        X: Any,
        present: np.ndarray,
        kept: np.ndarray,
    ) -> None:
        self.regularization_, self.cv_results_ = candidates[0], None
        n_folds = min(check_integer("n_folds", self.n_folds, minimum=2), len(presences))
        if len(candidates) == 1:
            return
        if n_folds < 2:
            raise InputError(
                "Cross-validation needs two presences.",
                "Give one `regularization`.",
            )
        if self.cv is None:
            folds = folds_of_presences(domain, presences, n_folds, draw_seed(self.random_state))
        else:
            folds = folds_of_sites(domain, self.cv, X, present, kept)
        self.cv_results_ = cross_validate(
            folds, candidates, lambda *problem: self._solve(*problem).state, self.verbose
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
                f"{run.state.gap:.1e}, at a regularization of {regularization:g}.",
                ConvergenceWarning,
                "Raise `max_iter`, `tol` or `regularization`.",
            )
        return run

    def _keep(
        self,
        features: FeatureSet,
        dual: Dual,
        weights: np.ndarray,
        values: np.ndarray,
        present: np.ndarray,
    ) -> None:
        """Store the features in use, and normalise over the domain without its prior."""
        used = np.flatnonzero(weights)
        self._features = features.take(used)
        self._terms = dual.terms(used, weights[used], self.regularization_ * dual.leeway)
        scores = self._features.score(values, self._terms, self.clamp, self._threads)
        self._log_z, self.entropy_ = normalise(scores)
        suitability = as_output(scores - self._log_z, self.entropy_, "cloglog")
        self.thresholds_ = threshold_frame(
            threshold_table(np.sort(suitability[present]), np.sort(suitability[~present]))
        )
        self.weights_ = _explain.describe(self._features, self._columns).assign(
            weight=weights[used], n_known=dual.counts[used].astype(int)
        )

    def _bootstrap(
        self,
        features: FeatureSet,
        domain: Domain,
        presences: np.ndarray,
        start: np.ndarray,
        values: np.ndarray,
    ) -> None:
        """Refit to presences drawn with replacement, so that the choice of features varies too."""
        rng = np.random.default_rng([draw_seed(self.random_state), 1])
        slopes, offsets = np.zeros((2, self.n_bootstraps, len(start)))
        log_z, entropies = np.zeros((2, self.n_bootstraps))
        with progress_bar(self.n_bootstraps, "Maxent: bootstrap", self.verbose) as bar:
            for i in range(self.n_bootstraps):
                dual = Dual(domain, rng.choice(presences, len(presences)))
                weights = self._solve(dual, self.regularization_, start).state.weights
                used = np.flatnonzero(weights * dual.gains)
                terms = dual.terms(used, weights[used], self.regularization_ * dual.leeway)
                slopes[i, used], offsets[i, used] = terms
                scores = features.take(used).score(values, terms, self.clamp, self._threads)
                log_z[i], entropies[i] = normalise(scores)
                bar.update()
        used = np.flatnonzero(slopes.any(axis=0))
        self._replicates = Replicates(
            features.take(used),
            slopes[:, used],
            offsets[:, used],
            np.ones(len(log_z)),
            log_z,
            entropies,
        )
