"""What the classifiers share: reading tables and labels, and answering from log probabilities."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from .._base.checks import Seed, draw_seed
from .._base.columns import Columns
from .._base.model import Model
from ._features import learn_features
from ._paths import Predictor, Sample

# With this many blank training rows, being blank is evidence like any other pattern.
_BLANK_ROWS_TO_LEARN_FROM = 10
_CELLS_PER_BATCH = 2**22


class Classifier(ClassifierMixin, Model):
    """A subclass's `fit` calls `_read`, and sets `_predictor`."""

    categorical: Any
    random_state: Seed
    _predictor: Predictor

    def _read(self, X: Any, y: Any) -> Sample:
        columns = Columns.of(X, self.categorical)
        values = columns.encode(X, self)
        self.classes_, codes = _coded_labels(y, len(values))
        self._columns = columns
        seed = draw_seed(self.random_state)
        self._features, features = learn_features(columns, values, codes, seed)
        columns.report_to(self)
        self.class_prior_ = np.bincount(codes) / len(codes)
        self._knows_blank_rows = bool(_blank(values).sum() >= _BLANK_ROWS_TO_LEARN_FROM)
        columns.warn_of_empty(values[:0] if self._knows_blank_rows else values)
        return Sample(features, codes, len(self.classes_), seed, self._threads)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Any cell may be missing, also in a column that was complete in training. Named columns
            are matched by name, and a level that was not seen in training counts as missing.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        return softmax(self.predict_log_proba(X), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        check_is_fitted(self)
        values = self._columns.encode(X, self)
        log_proba = np.empty((len(values), len(self.classes_)))
        batch = max(1, _CELLS_PER_BATCH // max(len(self._features.sources), 512))
        for first in range(0, len(values), batch):
            rows = slice(first, first + batch)
            log_proba[rows] = self._predictor.log_proba(self._features(values[rows]))
        if not self._knows_blank_rows:
            log_proba[_blank(values)] = np.log(self.class_prior_)
        return log_proba

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of `X`, which is as for `predict_proba`."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _blank(values: np.ndarray) -> np.ndarray:
    return np.isnan(values).all(axis=1)


def _coded_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    masked = np.ma.getmaskarray(y).sum() if np.ma.isMaskedArray(y) else 0
    if unknown := masked or np.sum(pd.isna(np.asarray(y, dtype=object))):
        raise ValueError(f"y contains NaN or another gap in {unknown} row(s). Drop those rows.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows and y has {len(labels)}. Give one label per row.")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y holds only one class. A classifier needs rows of at least two.")
    return classes, codes
