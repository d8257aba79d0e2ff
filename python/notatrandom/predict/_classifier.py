"""The public classifier that joins any learner to any strategy for missing features."""

from typing import Any, Self

from sklearn.base import is_classifier

from .._base.checks import Seed, bad_setting, check_choice
from .._base.errors import InputTypeError
from .._persist import PathLike
from ._blend import STRATEGIES, alone, blend, candidates
from ._checks import check_fit_memory
from ._completion import ready_for_first_gaps
from ._estimator import Classifier
from ._search import searching

_LEARNER_NAMES = ("auto", "logistic", "neural", "kernel")


class MissingDataClassifier(Classifier):
    """Class probabilities for a table with missing cells.

    Scaling, categories and the strength of regularisation are dealt with inside, by
    cross-validation on the training rows. Whatever is left at "auto" is tried in several ways, and
    those that predict held-out rows best are blended; `blend_` shows which.

    Parameters
    ----------
    learner : {"auto", "logistic", "neural", "kernel"} or a classifier, default="auto"
        Logistic regression, a network with one sigmoid layer, Gaussian kernel logistic regression,
        or any scikit-learn classifier, which is cloned and keeps its settings. If it has no
        `predict_proba`, its scores are calibrated on held-out rows. "auto" also tries a random
        forest, boosted trees and, if `strategy` is "auto" too, two Gaussian discriminants.
    strategy : {"auto", "zero", "mean", "multiple", "reduced", "augmented"}, default="auto"
        - "zero": fill the gaps with zero, in the original units.
        - "mean": fill them with the column's mean.
        - "multiple": learn on several completions drawn from mixtures of factor analysers, and
          average the probabilities.
        - "reduced": a model for each common pattern of known columns, trained on the rows that
          know at least those. Other patterns share one model's weights.
        - "augmented": as "mean", and add indicators of which cells were known.
        - "auto": blend several. A gap in a column that had next to none in training is averaged
          over draws, so a feature may go missing only at prediction.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are categories. Text, booleans and pandas categoricals always are.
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
        The labels, and their shares of the training rows.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    FactorDiscriminant : Integrates the gaps out, with parameters that can be read.
    KernelLogisticRegression : Compares rows on the cells that they share.
    Imputer : Fills the gaps, for any other learner.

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
        categorical: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.learner = learner
        self.strategy = strategy
        self.categorical = categorical
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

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
        with self._fitting():
            check_choice("strategy", self.strategy, ("auto", *STRATEGIES))
            built_in = _is_built_in(self.learner)
            sample = self._read(X, y)
            tried = candidates(self.learner, self.strategy, sample)
            needed = max(each.learner.n_bytes(sample) for each in tried)
            check_fit_memory(
                *sample.size,
                needed,
                ("Use `learner='logistic'`, or a sample of the rows."),
            )
            gives_probabilities = built_in or hasattr(self.learner, "predict_proba")
            label = type(self).__name__
            with searching(
                sample, label, self.verbose, n_stages=len(tried) + 1, own_learner=not built_in
            ) as search:
                if len(tried) == 1 and gives_probabilities:
                    self._predictor, self.blend_ = alone(tried[0], search, tune=built_in)
                else:
                    self._predictor, self.blend_ = blend(tried, search, sample)
                if self.strategy == "auto":
                    self._predictor = ready_for_first_gaps(self._predictor, sample)
        return self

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


def _is_built_in(learner: Any) -> bool:
    if isinstance(learner, str) and learner in _LEARNER_NAMES:
        return True
    is_estimator = hasattr(learner, "__sklearn_tags__") and not isinstance(learner, type)
    if not (is_estimator and is_classifier(learner)):
        names = ", ".join(map(repr, _LEARNER_NAMES))
        wanted = f"one of {names}, or an instance of a scikit-learn classifier such as SVC()"
        raise bad_setting("learner", wanted, learner)
    return False
