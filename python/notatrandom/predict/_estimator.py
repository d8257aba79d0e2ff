"""What the classifiers share: reading tables and labels, and answering from log probabilities."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._base.checks import Seed, draw_seed
from .._base.estimator import Model
from .._data import Columns, as_labels, as_table, content_order, warn_of_copies
from .._stats.predictor import Predictor
from ._checks import check_fit_memory, coded_classes, warn_of_codes
from ._completion import N_DRAWS
from ._features import FeatureMap, learn_features
from ._paths import Sample

# With this many blank training rows, being blank is evidence like any other pattern.
_BLANK_ROWS_TO_LEARN_FROM = 10
_CELLS_PER_BATCH = 2**22


class Classifier(ClassifierMixin, Model):
    """A subclass's `fit` calls `_read`, and sets `_predictor`."""

    categorical: Any
    random_state: Seed
    _columns: Columns
    _features: FeatureMap
    _predictor: Predictor

    def _read(self, X: Any, y: Any) -> Sample:
        n_rows, n_columns = as_table(X).shape
        labels = column_or_1d(as_labels(y, n_rows), warn=True)
        self.classes_, codes = coded_classes(labels)
        check_fit_memory(n_rows, n_columns, len(self.classes_))
        self._columns = columns = Columns.of(X, self.categorical)
        values = columns.encode(X, self)
        warn_of_copies(columns, values, labels)
        warn_of_codes(columns, values)
        order = content_order(values, codes)
        values, codes = values[order], codes[order]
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
        """The logarithm of each class's probability.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        check_is_fitted(self)
        values = self._columns.encode(X, self)
        log_proba = np.empty((len(values), len(self.classes_)))
        width = max(len(self._features.sources), N_DRAWS * len(self.classes_), 512)
        batch = max(1, _CELLS_PER_BATCH // width)
        for first in range(0, len(values), batch):
            rows = slice(first, first + batch)
            log_proba[rows] = self._predictor.log_proba(self._features(values[rows]))
        if not self._knows_blank_rows:
            log_proba[_blank(values)] = np.log(self.class_prior_)
        return log_proba

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        labels = as_labels(y, len(predicted))
        if predicted.dtype.kind in "OS" and not isinstance(predicted[0], str):
            # scikit-learn knows no labels such as dates, or the intervals of pandas.cut.
            return float(np.average(labels.ravel() == predicted, weights=sample_weight))
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _blank(values: np.ndarray) -> np.ndarray:
    return np.isnan(values).all(axis=1)
