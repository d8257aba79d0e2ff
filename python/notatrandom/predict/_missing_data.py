"""The public classifier and regressor, which join any learner to any strategy."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._base.checks import Seed, bad_setting, check_choice, check_number
from .._base.errors import InputError, InputTypeError
from .._base.warnings import DataWarning, warn
from .._data import as_labels, as_table, centres_and_spreads, check_sentinels, column_mask, listed
from .._persist import PathLike
from ._blend import Blend, candidates, learn_blend
from ._estimator import Classifier, Supervised, is_auto
from ._intervals import Intervals
from ._kernels import CENTRES, RADIAL_ROWS, kernel_bytes
from ._learners import FOREST_ROWS, FOREST_TREES
from ._paths import Sample, normalised
from ._search import FoldSearch, searching
from ._strategies import STRATEGIES

# A column has vanished if it is missing in all of a call's rows, which are at least this many, and
# that would have had less than this probability at the rate of training.
_ROWS_TO_SEE_VANISHING, _VANISHING_P_VALUE = 20, 1e-6


class _MissingDataModel(Supervised):
    learner: Any
    strategy: str
    vanished: Any
    verbose: bool
    blend_: pd.DataFrame
    _missing_shares: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from rows with missing values.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Numbers, text, booleans, categories or dates. Any cell may be missing.
        y : array of shape (n_rows,)
            The target of each row.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts. Only the ratios matter, and 0 leaves a row out.
        groups : array of shape (n_rows,), optional
            Rows of one group, such as a patient's visits, stay together in the inner folds. The
            model is then tuned for groups that it has not seen.

        Returns
        -------
        self
        """
        with self._fitting():
            check_choice("strategy", self.strategy, ("auto", *STRATEGIES))
            is_built_in = self._check_learner()
            takes_weights = is_built_in or has_fit_parameter(self.learner, "sample_weight")
            if sample_weight is not None and not takes_weights:
                raise InputError(
                    f"{type(self.learner).__name__}.fit takes no `sample_weight`.",
                    "Use another learner, or leave the weights out.",
                )
            sample = self._read(X, y, sample_weight, groups, merge=takes_weights)
            self._missing_shares = np.isnan(sample.X).mean(axis=0)
            self._declared_vanished()
            tried = candidates(self.learner, self.strategy, sample)
            has_margins = not (is_built_in or hasattr(self.learner, "predict_proba"))
            stack = len(tried) > 1 or (has_margins and sample.n_classes > 0)
            sources = self._features.design.sources if self._completes(sample.n_classes) else None
            label, n_stages = type(self).__name__, len(tried) + 1
            with searching(
                sample, label, self.verbose, n_stages=n_stages, sources=sources
            ) as search:
                tune = stack or is_built_in or not sample.n_classes
                self._blend, in_folds, summary = learn_blend(
                    tried, search, tune=tune, stack=stack, draw=self.strategy == "auto"
                )
                self._finish(search, in_folds, summary)
        return self

    def _finish(self, search: FoldSearch, in_folds: list[Blend], summary: pd.DataFrame) -> None:
        raise NotImplementedError

    def _check_learner(self) -> bool:
        """Whether the learner is one of ours."""
        learner, classifies = self.learner, is_classifier(self)
        names = ("auto", "logistic" if classifies else "linear", "neural", "kernel")
        if isinstance(learner, str) and learner in names:
            return True
        is_estimator = hasattr(learner, "__sklearn_tags__") and not isinstance(learner, type)
        if not (is_estimator and (is_classifier if classifies else is_regressor)(learner)):
            own = "classifier such as SVC()" if classifies else "regressor such as SVR()"
            wanted = f"one of {', '.join(map(repr, names))}, or an instance of a scikit-learn {own}"
            raise bad_setting("learner", wanted, learner)
        return False

    def _learner_bytes(self, n_rows: int, n_features: int, n_outputs: int) -> tuple[float, str]:
        name = self.learner if isinstance(self.learner, str) else ""
        needed = kernel_bytes(n_rows, n_features) if name == "kernel" else 0.0
        n_searched = 3 * min(n_rows, 16_000)  # the rows of the folds, which are fitted in step
        if name == "auto":  # a row's bumps, and copies of a forest with a leaf to three rows
            needed = 20.0 * CENTRES * max(min(n_rows, RADIAL_ROWS), n_searched) + 3e7
            needed += 5 * FOREST_TREES * min(n_rows, FOREST_ROWS) / 3 * (4 * n_outputs + 20)
        if self._completes(n_outputs):  # conditional moments, and draws of 1,000 rows
            needed += 8 * 10.0 * (max(n_rows, n_searched) + 1000) * n_features
        return needed, f"Use `learner={'logistic' if n_outputs > 1 else 'linear'!r}`."

    def _completes(self, n_classes: int) -> bool:
        """Whether the fit needs a model of the features. A regression's intervals always do."""
        return n_classes < 2 or self.strategy in ("auto", "multiple", "conditional")

    def _declared_vanished(self) -> np.ndarray:
        declared = None if is_auto(self.vanished) else self.vanished
        return column_mask("vanished", declared, self._columns.labels)

    def _vanished(self, values: np.ndarray) -> np.ndarray | None:
        drawn, sources = self._blend.drawn, self._features.design.sources
        if drawn is None or (is_auto(self.vanished) and len(values) < _ROWS_TO_SEE_VANISHING):
            return None
        is_gone = self._declared_vanished()[sources]
        if is_auto(self.vanished):
            is_unlikely = self._missing_shares ** len(values) < _VANISHING_P_VALUE
            is_gone = np.isnan(values).all(axis=0)[sources] & is_unlikely & ~drawn
            if names := [self._columns.labels[d] for d in np.unique(sources[is_gone])]:
                warn(
                    f"The columns {listed(names)} have no value in any of these {len(values):,} "
                    "rows, so their being missing is not taken as evidence.",
                    DataWarning,
                    "If the rows were chosen for lacking them, set `vanished=None`.",
                )
        return np.where(is_gone, self._missing_shares, np.nan)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads.

        The file holds only arrays, so a model with a learner of your own is refused.

        Parameters
        ----------
        path : str or path
        """
        if not isinstance(self.learner, str):
            raise InputTypeError(
                f"A model file holds only arrays, so it cannot hold a "
                f"{type(self.learner).__name__}.",
                "Use pickle for this model, or a built-in learner.",
            )
        super().save(path)


class MissingDataClassifier(Classifier, _MissingDataModel):
    """Class probabilities for a table with missing values.

    Scaling, categories and the strength of regularisation are dealt with inside, by
    cross-validation on the training rows. Whatever is left at "auto" is tried in several ways, and
    those that predict held-out rows best are blended; `blend_` shows which.

    Parameters
    ----------
    learner : {"auto", "logistic", "neural", "kernel"} or a classifier, default="auto"
        Logistic regression, a network with one sigmoid layer, Gaussian kernel logistic regression,
        or any scikit-learn classifier, which is cloned and keeps its settings. If it has no
        `predict_proba`, its scores are calibrated on held-out rows. "auto" blends logistic
        regression, radial basis functions, extra trees, boosted trees and, if `strategy` is "auto"
        too, Gaussian discriminants. It keeps no training row, as "kernel" does.
    strategy : str, default="auto"
        - "zero": fill missing values with zero, in the original units.
        - "mean": fill them with the column's mean.
        - "multiple": learn on several completions drawn from mixtures of factor analysers, and
          average the predictions.
        - "reduced": a model for each common pattern of known columns, trained on the rows that
          know at least those. Other patterns share one model's weights.
        - "augmented": as "mean", and add indicators of which cells were known.
        - "conditional": as "augmented", but fill with the mean given the rest of the row.
        - "auto": blend several. A missing value in a column that had next to none in training is
          averaged over draws, so a feature may go missing only at prediction.
    class_weight : "balanced" or dict, optional
        Multiplies each class's odds, as if its rows had these weights. "balanced" makes the classes
        equally common. The probabilities then no longer match the training shares.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are categories. Text, booleans and pandas categoricals always are.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. `fit` refuses any other
        value that looks like such a code; an empty list says that a column's values are real.
    ids : "auto", None, or columns as for `categorical`, default="auto"
        Columns that are not used. "auto" finds serial numbers, many-valued codes with "id" in their
        name, and a copy of `groups`, and warns of them. It refuses serial numbers under another
        name that predict `y`, since they may be years.
    vanished : "auto", None, or columns as for `categorical`, default="auto"
        Columns that are no longer recorded, so that a missing value there is no evidence. "auto"
        takes those with no value in a call of 20 or more rows, where chance cannot explain it. It
        needs `strategy="auto"`, and may be changed after `fit`.
    random_state : int, Generator or RandomState, optional
        Seeds the folds, the learners and the draws.
    n_jobs : int, optional
        The threads of `fit`, by default all that are allowed. They do not change the result.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    blend_ : DataFrame
        A row for each combination that was tried: its `learner`, its `strategy`, its
        cross-validated `log_loss` (NaN if there was nothing to choose) and its `weight`.
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their shares of the training rows' weight.
    class_weight_ : ndarray of shape (n_classes,)
        The factor of each class's odds.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    MissingDataRegressor : The same for a number.
    FactorDiscriminant : Integrates missing values out, with parameters that can be read.
    KernelLogisticRegression : Compares rows on the cells that they share.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Examples
    --------
    >>> import notatrandom as nar
    >>> X = [[0.1, 1.0], [None, 1.2], [0.2, None], [2.1, 3.0], [None, 3.3], [1.9, None]] * 5
    >>> model = nar.MissingDataClassifier(random_state=0).fit(X, list("aaabbb") * 5)
    >>> model.predict([[None, 3.1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        learner: Any = "auto",
        strategy: str = "auto",
        *,
        class_weight: Any = None,
        categorical: Any = None,
        missing_in: Any = None,
        ids: Any = "auto",
        vanished: Any = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.learner = learner
        self.strategy = strategy
        self.class_weight = class_weight
        self.categorical = categorical
        self.missing_in = missing_in
        self.ids = ids
        self.vanished = vanished
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _code_target(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
        coded, given = super()._code_target(labels, weights), self.class_weight
        if isinstance(given, str) and given == "balanced":
            self.class_weight_ = 1 / (len(self.classes_) * self.class_prior_)
            return coded
        if not (given is None or isinstance(given, dict)):
            raise bad_setting("class_weight", "'balanced', a dict by class, or None", given)
        given, classes = given or {}, self.classes_.tolist()
        unknown = [label for label in given if label not in classes]
        if unknown and not all(label in given for label in classes):
            raise InputError(f"`class_weight` names {unknown}, but the classes are {classes}.")
        factors = [check_number("class_weight", given.get(c, 1), strict=True) for c in classes]
        self.class_weight_ = np.array(factors)
        return coded

    def _finish(self, search: FoldSearch, in_folds: list[Blend], summary: pd.DataFrame) -> None:
        self.blend_ = summary.rename(columns={"loss": "log_loss"})

    def _log_proba(self, X: Any) -> np.ndarray:
        """By Bayes' rule, weighting a class's rows multiplies its odds and changes nothing else."""
        return np.ascontiguousarray(normalised(super()._log_proba(X) + np.log(self.class_weight_)))


class MissingDataRegressor(RegressorMixin, _MissingDataModel):
    """The expected value of a number, with prediction intervals, for a table with missing values.

    It searches and blends as `MissingDataClassifier` does, by the squared error. If no training
    target is negative, no prediction or interval is.

    Parameters
    ----------
    learner : {"auto", "linear", "neural", "kernel"} or a regressor, default="auto"
        Ridge regression, a network with one sigmoid layer, Gaussian kernel ridge regression, or any
        scikit-learn regressor, which is cloned and sees a standardised target. "auto" blends ridge
        regression, radial basis functions, extra trees and boosted trees. It keeps no training row,
        as "kernel" does.
    strategy : str, default="auto"
        "zero", "mean", "multiple", "reduced", "augmented", "conditional" or "auto", as for
        `MissingDataClassifier`.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are categories. Text, booleans and pandas categoricals always are.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. `fit` refuses any other
        value that looks like such a code; an empty list says that a column's values are real. The
        target's key is "y".
    ids : "auto", None, or columns as for `categorical`, default="auto"
        Columns that are not used, as for `MissingDataClassifier`.
    vanished : "auto", None, or columns as for `categorical`, default="auto"
        Columns that are no longer recorded, as for `MissingDataClassifier`.
    random_state : int, Generator or RandomState, optional
        Seeds the folds, the learners and the draws.
    n_jobs : int, optional
        The threads of `fit`, by default all that are allowed. They do not change the result.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    blend_ : DataFrame
        A row for each combination that was tried: its `learner`, its `strategy`, its
        cross-validated `rmse` in the units of `y`, and its `weight`.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    MissingDataClassifier : The same for classes.
    HeckmanRegression : For a target that is itself missing not at random.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = 3 * X[:, 0] + X[:, 1] + rng.normal(0, 0.3, 200)
    >>> model = nar.MissingDataRegressor(random_state=0).fit(X, y)
    >>> lower, upper = model.predict_interval([[1.0, 0.0], [None, 0.0]]).T
    >>> (upper - lower < 2).tolist()
    [True, False]
    """

    _intervals: Intervals

    def __init__(
        self,
        learner: Any = "auto",
        strategy: str = "auto",
        *,
        categorical: Any = None,
        missing_in: Any = None,
        ids: Any = "auto",
        vanished: Any = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.learner = learner
        self.strategy = strategy
        self.categorical = categorical
        self.missing_in = missing_in
        self.ids = ids
        self.vanished = vanished
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _read(self, X: Any, y: Any, *rest: Any, **settings: Any) -> Sample:
        target = pd.DataFrame({"y": as_labels(y, len(as_table(X))).ravel()})
        is_declared = isinstance(self.missing_in, Mapping) and "y" in self.missing_in
        own = {"y": self.missing_in["y"]} if is_declared else None
        as_labels(check_sentinels(target, own)["y"], len(target))
        return super()._read(X, y, *rest, **settings)

    def _sentinels(self, labels: list[Any]) -> Any:
        if not isinstance(self.missing_in, Mapping) or "y" in labels:
            return self.missing_in
        return {key: codes for key, codes in self.missing_in.items() if key != "y"}

    def _code_target(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
        is_number = labels.dtype.kind in "biufO"
        y = pd.to_numeric(labels, errors="coerce").astype(float) if is_number else labels
        if not is_number or not np.isfinite(y).all():
            example = labels[np.isfinite(y).argmin() if is_number else 0]
            raise InputError(
                f"y must hold finite numbers, not {example!r}.",
                "For classes, use MissingDataClassifier.",
            )
        # The distinct values are the same whatever the rows' order, and however often they repeat.
        (self._centre,), (spread,) = centres_and_spreads(np.unique(y)[:, None])
        self._scale = spread if np.isfinite(spread) else 0.0
        self._lowest = 0.0 if y.min() >= 0 else -np.inf
        return (y - self._centre) / spread, 0

    def _finish(self, search: FoldSearch, in_folds: list[Blend], summary: pd.DataFrame) -> None:
        summary["loss"] = self._scale * np.sqrt(summary["loss"])
        self.blend_ = summary.rename(columns={"loss": "rmse"})
        self._prior = search.sample.prior
        self._intervals = Intervals.of(search, in_folds, self._features.design.sources)

    def predict(self, X: Any) -> np.ndarray:
        """The expected value of the target.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Any cell may be missing, also in a column that was complete in training. Named columns
            are matched by name, and a level that was not seen in training counts as missing.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        check_is_fitted(self)
        return self._in_units(self._scores(X, self._prior)[0][:, 0])

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """An interval that holds a new row's target with the probability `level`.

        It is wider where the target is noisier, and where features that matter are missing.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            As for `predict`.
        level : float, default=0.9

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end.
        """
        check_is_fitted(self)
        level = check_number("level", level, high=1, strict=True)
        scores, values = self._scores(X, self._prior)
        assert self._blend.completer is not None
        ends = self._intervals.around(
            scores[:, 0], self._features(values), self._blend.completer, level
        )
        return self._in_units(ends)

    def _in_units(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(self._centre + self._scale * scores, self._lowest)
