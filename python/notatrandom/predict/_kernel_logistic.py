"""The public estimator for kernel logistic regression."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from .._base.checks import Seed, check_choice, check_integer, check_number
from ._blend import Blend
from ._estimator import Classifier, is_auto
from ._kernels import REPAIRS, RESPONSE_WEIGHTS, WIDTHS, Kernel, kernel_bytes, kernel_path
from ._paths import Sample
from ._search import Candidate, Grid, Trial, searching

_ROWS_FOR_TUNING = 6000


class KernelLogisticRegression(Classifier):
    """Multiclass logistic regression with a kernel that compares rows on the cells they share.

    It minimises the summed log loss plus ``regularization * sum_c alpha_c' K alpha_c``, where
    ``K`` is `missing_kernel` with its spectrum repaired. Settings left at "auto" are chosen by
    cross-validation on the training rows (6,000 of them at most).

    Parameters
    ----------
    kernel : {"gaussian", "linear", "polynomial"}, default="gaussian"
        As in `missing_kernel`.
    gamma : float or "auto", default="auto"
        The weight of the response indicators. 0 gives the basic kernels.
    sigma : float or "auto", default="auto"
        The width of the Gaussian kernel.
    degree : int, default=2
        The power of the polynomial kernel.
    kappa : float, default=1.0
        The constant of the polynomial kernel.
    regularization : float or "auto", default="auto"
        The weight of the penalty.
    repair : {"auto", "clip", "flip"}, default="auto"
        Whether the kernel's negative eigenvalues are dropped or change sign.
    n_landmarks : int or "auto", default="auto"
        The kernel is expanded on this many random training rows (Nystroem's method), and is exact
        if there are no more. "auto" takes 40 for each column, from 400 to 2,000, and fewer if the
        matrix would pass 800 MB. The fitted model, and its file, hold these rows.
    standardize : bool, default=True
        Whether to centre and scale the columns first. The Gaussian kernel's are also warped
        against skew. `gamma`, `sigma` and `kappa` refer to the scaled columns.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are categories. Text, booleans and pandas categoricals always are.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. `fit` refuses any other
        value that looks like such a code; an empty list says that a column's values are real.
    ids : "auto", None, or columns as for `categorical`, default="auto"
        Columns that are not used, as for `MissingDataClassifier`.
    random_state : int, Generator or RandomState, optional
        Seeds the folds and the landmarks.
    n_jobs : int, optional
        The threads of `fit`, by default all that are allowed. They do not change the result.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their shares of the training rows.
    gamma_, sigma_, regularization_ : float
        The settings in use.
    repair_ : str
        The repair in use.
    n_landmarks_ : int
        The number of training rows that the model holds.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    missing_kernel : The kernel matrix itself.
    MissingDataClassifier : Blends this with other learners.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Williams, C. K. I. and Seeger, M. (2001). Using the Nystroem method to speed up kernel machines.
    Advances in Neural Information Processing Systems 13.

    Examples
    --------
    >>> import notatrandom as nar
    >>> X = [[0.1, 1.0], [None, 1.2], [0.2, None], [2.1, 3.0], [None, 3.3], [1.9, None]] * 5
    >>> model = nar.KernelLogisticRegression(random_state=0).fit(X, list("aaabbb") * 5)
    >>> model.predict([[None, 3.1], [0.0, None]]).tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        kernel: str = "gaussian",
        *,
        gamma: float | str = "auto",
        sigma: float | str = "auto",
        degree: int = 2,
        kappa: float = 1.0,
        regularization: float | str = "auto",
        repair: str = "auto",
        n_landmarks: int | str = "auto",
        standardize: bool = True,
        categorical: Any = None,
        missing_in: Any = None,
        ids: Any = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.sigma = sigma
        self.degree = degree
        self.kappa = kappa
        self.regularization = regularization
        self.repair = repair
        self.n_landmarks = n_landmarks
        self.standardize = standardize
        self.categorical = categorical
        self.missing_in = missing_in
        self.ids = ids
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
            sample = self._read(X, y)
            fixed, grid = self._settings(sample)
            warp = self.kernel == "gaussian" if self.standardize else None
            only = Candidate("kernel", partial(kernel_path, **fixed), "marginal", warp, grid)
            label = type(self).__name__
            with searching(sample, label, self.verbose, max_rows=_ROWS_FOR_TUNING) as search:
                is_open = grid or "penalty" not in fixed
                self._blend = Blend(search.refit(search.tune([only]) if is_open else [Trial(only)]))
            expansion: Any = self._blend.members[0].models[0]
            self.gamma_, self.sigma_ = expansion.kernel.gamma, expansion.kernel.sigma
            self.regularization_, self.repair_ = expansion.penalty, expansion.repair
            self.n_landmarks_ = len(expansion.landmarks)
        return self

    def _learner_bytes(self, n_rows: int, n_features: int, n_outputs: int) -> tuple[float, str]:
        wanted = (
            None if is_auto(self.n_landmarks) else check_integer("n_landmarks", self.n_landmarks)
        )
        return kernel_bytes(n_rows, n_features, wanted), "Lower `n_landmarks`."

    def _settings(self, sample: Sample) -> tuple[dict[str, Any], Grid]:
        """The arguments of `kernel_path` that the user has fixed, and the ranges of the others."""
        gamma = 0.0 if is_auto(self.gamma) else check_number("gamma", self.gamma)
        sigma = 1.0 if is_auto(self.sigma) else check_number("sigma", self.sigma, strict=True)
        kernel = Kernel(self.kernel, gamma, sigma, self.degree, self.kappa)
        fixed: dict[str, Any] = {"kernel": kernel}
        if not is_auto(self.regularization):
            fixed["penalty"] = check_number("regularization", self.regularization, strict=True)
        if not is_auto(self.n_landmarks):
            fixed["n_landmarks"] = check_integer("n_landmarks", self.n_landmarks)

        grid: dict[str, Sequence[Any]] = {}
        is_gaussian, has_missing = self.kernel == "gaussian", np.isnan(sample.X).any()
        if is_gaussian and is_auto(self.sigma):
            grid["width"] = WIDTHS
        if check_choice("repair", self.repair, ("auto", *REPAIRS)) != "auto":
            fixed["repair"] = self.repair
        elif is_gaussian and has_missing:
            grid["repair"] = REPAIRS
        if has_missing and is_auto(self.gamma):
            grid["response_weight"] = RESPONSE_WEIGHTS
        return fixed, grid
