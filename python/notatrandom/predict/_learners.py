"""Learners for complete rows: scikit-learn's, exported to plain arrays, or the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from .._stats.predictor import Predictor
from ._calibration import LOG_FLOOR
from ._paths import Sample

_LOGISTIC_C = [10 ** (power / 2) for power in range(-6, 9)]
_NEURAL_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_ROWS_FOR_MINIBATCHES = 10_000


@dataclass(frozen=True, eq=False)
class Network(Predictor):
    """Sigmoid layers under a softmax. With no hidden layer it is logistic regression."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            X = expit(X @ weights + biases)
        return log_softmax(_one_for_each_class(X @ self.weights[-1] + self.biases[-1]), axis=1)


def _one_for_each_class(scores: np.ndarray) -> np.ndarray:
    """For two classes, scikit-learn gives only the second one's score."""
    scores = scores.reshape(len(scores), -1)
    return scores * [0, 1] if scores.shape[1] == 1 else scores


def logistic_path(sample: Sample) -> Iterator[Network]:
    model = LogisticRegression(warm_start=True, max_iter=200)
    takes_alpha = "alpha" in model.get_params()  # which replaces C from scikit-learn 1.10 on
    for strength in sample.steps(_LOGISTIC_C):
        model.set_params(**{"alpha": 1 / strength} if takes_alpha else {"C": strength})
        model.fit(sample.X, sample.y)
        yield Network([model.coef_.T.copy()], [model.intercept_.copy()])


def neural_path(sample: Sample) -> Iterator[Network]:
    """Each fit starts afresh, since a unit that a strong penalty switched off would stay off."""
    n_rows, n_columns = sample.X.shape
    n_hidden = int(np.clip(n_columns + 2 * sample.n_classes, 16, 48))
    for penalty in sample.steps(_NEURAL_PENALTIES):
        model = MLPClassifier(
            (n_hidden,),
            activation="logistic",
            solver="lbfgs",
            alpha=penalty,
            max_iter=150,
            random_state=sample.sklearn_seed,
        )
        if n_rows > _ROWS_FOR_MINIBATCHES:
            batch = 256  # Adam sets the penalty against one batch's loss, not the sample's
            model.set_params(
                solver="adam",
                batch_size=batch,
                alpha=penalty * batch / n_rows,
                learning_rate_init=0.01,
                max_iter=40,
            )
        model.fit(sample.X, sample.y)
        yield Network(model.coefs_, model.intercepts_)


@dataclass(frozen=True, eq=False)
class OwnProbabilities(Predictor):
    model: Any

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        proba = np.maximum(self.model.predict_proba(X), np.exp(LOG_FLOOR), dtype=np.float64)
        return log_softmax(np.log(proba), axis=1)


@dataclass(frozen=True, eq=False)
class OwnScores(Predictor):
    """A classifier's scores, brought to about the size of log odds, ready to be calibrated."""

    model: Any
    slope: float
    offsets: np.ndarray

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        return log_softmax(self.slope * _scores(self.model, X) + self.offsets, axis=1)


def _scores(model: Any, X: np.ndarray) -> np.ndarray:
    if hasattr(model, "decision_function"):
        return _one_for_each_class(model.decision_function(X))
    return (model.predict(X)[:, None] == model.classes_).astype(np.float64)


def own_path(template: Any, sample: Sample) -> Iterator[Predictor]:
    """One fit of a user's classifier, with its settings. A seed that was left open is filled in."""
    model = clone(template)
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: sample.sklearn_seed})
        elif name.endswith("decision_function_shape"):
            model.set_params(**{name: "ovr"})  # one score for each class
    model.fit(sample.X, sample.y)
    if hasattr(model, "predict_proba"):
        yield OwnProbabilities(model)
    else:
        scores = _scores(model, sample.X[:: len(sample.X) // 2000 + 1])
        slope = 2 / (scores.std(axis=0).max() or 1.0)
        yield OwnScores(model, slope, sample.log_prior - slope * scores.mean(axis=0))
