"""The learners' paths: linear models, a network, trees, and the user's own estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone

from .._stats.trees import Trees, boosted_trees, extra_trees
from ._paths import LOG_FLOOR, Predictor, Sample, normalised

_LINEAR_PENALTIES = [10 ** (power / 2) / 2 for power in range(7, -9, -1)]
_NEURAL_PENALTIES = (1.5, 0.5, 0.15, 0.05, 0.015, 0.005)
_BOOSTING_ROUNDS = (20, 30, 45, 70, 100, 150, 220, 330, 500, 750, 1100)
FOREST_TREES = 100
FOREST_ROWS = 8000


@dataclass(frozen=True, eq=False)
class Network(Predictor):
    """Sigmoid layers under a linear one. With no hidden layer it is a linear model."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def scores(self, X: np.ndarray) -> np.ndarray:
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            X = expit(X @ weights + biases)
        return normalised(X @ self.weights[-1] + self.biases[-1])


def linear_path(sample: Sample) -> Iterator[Network]:
    penalties = sample.steps(_LINEAR_PENALTIES[2 * bool(sample.n_classes) :])
    for slopes, intercepts in ridge_fits(sample.X.copy(), sample, penalties):
        yield Network([slopes], [intercepts])


def ridge_fits(
    features: np.ndarray, sample: Sample, penalties: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The slopes and intercepts that minimise the loss plus each penalty times |slopes|^2.

    `features` is overwritten, and its products are taken in its own precision.
    """
    centres = (sample.weights / sample.weights.sum()).astype(features.dtype) @ features
    features -= centres
    solve = _softmax_fits if sample.n_classes else _least_squares_fits
    for slopes, intercepts in solve(features, sample, penalties):
        yield slopes, intercepts - centres @ slopes


def _least_squares_fits(
    features: np.ndarray, sample: Sample, penalties: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """By the spectrum of the smaller Gram matrix."""
    roots = np.sqrt(sample.weights)[:, None]
    A, b = features * roots, (sample.targets - sample.prior) * roots
    is_wide = A.shape[1] > len(A)
    values, vectors = np.linalg.eigh(A @ A.T if is_wide else A.T @ A)
    rotated = vectors.T @ (b if is_wide else A.T @ b)
    for penalty in penalties:
        solution = vectors @ (rotated / (np.abs(values) + 2 * penalty)[:, None])
        yield A.T @ solution if is_wide else solution, sample.prior


def linear_objective(
    weights: np.ndarray, features: np.ndarray, sample: Sample, penalty: float
) -> tuple[float, np.ndarray]:
    """The loss plus penalty * |slopes|^2, and its gradient. The intercepts are the last row."""
    slopes = weights[:-1]
    if sample.n_classes == 2:  # only the difference matters, and a product with a vector is quicker
        halves = features @ ((slopes[:, 1] - slopes[:, 0]) / 2).astype(features.dtype)
        loss, errors = sample.loss(np.array([-halves, halves]).T + weights[-1])
        pulls = np.outer(errors[:, 1].astype(features.dtype) @ features, [-1, 1])
    else:
        loss, errors = sample.loss(features @ slopes.astype(features.dtype) + weights[-1])
        pulls = (errors.T.astype(features.dtype) @ features).T
    gradient = np.vstack([pulls + 2 * penalty * slopes, errors.sum(axis=0)])
    return loss + penalty * (slopes**2).sum(), gradient


def _softmax_fits(
    features: np.ndarray, sample: Sample, penalties: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """L-BFGS from the last fit, in units of the Hessian's diagonal."""
    squares = np.append(np.einsum("nj,nj->j", features, features), len(features))
    weights = np.vstack([np.zeros((features.shape[1], sample.n_classes)), sample.prior])
    is_exact = sample.is_final and features.dtype == np.float64
    options = {"ftol": 1e-8 if is_exact else 1e-5 if sample.is_final else 1e-4, "maxiter": 500}

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        sample.heed_cancellation()
        value, gradient = linear_objective(
            point.reshape(weights.shape) * units, features, sample, penalty
        )
        return value, (gradient * units).ravel()

    for penalty in penalties:
        proba = np.exp(normalised(features @ weights[:-1].astype(features.dtype) + weights[-1]))
        curvature = (proba * (1 - proba)).mean() + 1e-6
        units = 1 / np.sqrt(curvature * squares + 2 * penalty)[:, None]
        start = (weights / units).ravel()
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        weights = found.x.reshape(weights.shape) * units
        yield weights[:-1], weights[-1]


def network_objective(
    point: np.ndarray, n_hidden: int, sample: Sample, penalty: float
) -> tuple[float, np.ndarray]:
    """As `linear_objective`, for the two layers that `point` holds."""
    sample.heed_cancellation()
    first, second = _layers(point, n_hidden, sample)
    hidden = expit(sample.X @ first[:-1] + first[-1])
    value, by_second = linear_objective(second, hidden, sample, penalty)
    errors = sample.loss(hidden @ second[:-1] + second[-1])[1]
    back = errors @ second[:-1].T * hidden * (1 - hidden)
    by_first = np.vstack([sample.X.T @ back + 2 * penalty * first[:-1], back.sum(axis=0)])
    return value + penalty * (first[:-1] ** 2).sum(), np.append(by_first, by_second)


def _layers(point: np.ndarray, n_hidden: int, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    size = (sample.X.shape[1] + 1) * n_hidden
    return point[:size].reshape(-1, n_hidden), point[size:].reshape(n_hidden + 1, -1)


def neural_path(sample: Sample) -> Iterator[Network]:
    """Each fit starts afresh, since a unit that a strong penalty switched off would stay off."""
    n_columns, n_outputs = sample.X.shape[1], len(sample.prior)
    n_hidden = int(np.clip(n_columns + 2 * n_outputs, 16, 48))
    size = (n_columns + 1) * n_hidden + (n_hidden + 1) * n_outputs
    start = np.random.default_rng(sample.seed).normal(0, (n_columns + n_hidden) ** -0.5, size)
    for penalty in sample.steps(_NEURAL_PENALTIES):
        arguments, options = (n_hidden, sample, penalty), {"maxiter": 150, "ftol": 1e-6}
        found = minimize(network_objective, start, arguments, "L-BFGS-B", True, options=options)
        first, second = _layers(found.x, n_hidden, sample)
        yield Network([first[:-1], second[:-1]], [first[-1], second[-1]])


@dataclass(frozen=True, eq=False)
class Forest(Predictor):
    trees: Trees

    def scores(self, X: np.ndarray) -> np.ndarray:
        means = self.trees.predict(X)
        return means if means.shape[1] == 1 else np.log(np.maximum(means, 1e-12))


def forest_path(sample: Sample) -> Iterator[Forest]:
    """Extra trees. A regression tries more columns at each split, as is usual."""
    n_columns = sample.X.shape[1]
    trees = extra_trees(
        sample.X,
        sample.y,
        sample.n_classes,
        weights=sample.weights,
        n_trees=FOREST_TREES if sample.is_final else FOREST_TREES // 3,
        columns_per_split=int(np.ceil((1.5 if sample.n_classes else 2) * np.sqrt(n_columns))),
        min_leaf_rows=2,
        max_rows=FOREST_ROWS,
        seed=sample.seed,
        poll=sample.heed_cancellation,
    )
    yield Forest(trees)


@dataclass(frozen=True, eq=False)
class Boosted(Predictor):
    """The trees add to the scores `start`: of two classes, they may leave the first alone."""

    trees: Trees
    start: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        scores = np.tile(self.start, (len(X), 1))
        scores[:, -self.trees.values.shape[1] :] += self.trees.predict(X)
        return normalised(scores)


def boosting_path(sample: Sample) -> Iterator[Boosted]:
    """Ever more rounds of gradient boosting. One tree serves all the classes."""
    n_rows, n_columns = sample.X.shape
    first = int(sample.n_classes == 2)
    start = sample.prior - first * sample.prior[0]
    n_tried = min(n_columns / 2, 2 * np.sqrt(n_columns))
    if sample.n_classes:  # the more classes there are, the less one tree can do for each
        depth = np.clip(np.log2(n_rows * sample.n_classes) - 7, 2, 8)
        rate, row_share = np.clip(0.04 * (sample.n_classes - 1), 0.08, 0.25), 0.7
    else:
        depth, rate, row_share, n_tried = np.clip(np.log2(n_rows) - 4, 2, 6), 0.04, 0.5, n_tried / 2
    ensembles = boosted_trees(
        sample.X,
        sample.targets[:, first:],
        sample.weights,
        start[first:],
        sample.steps(_BOOSTING_ROUNDS),
        are_classes=sample.n_classes > 0,
        poll=sample.heed_cancellation,
        max_depth=int(depth),
        columns_per_split=int(np.ceil(n_tried)),
        min_leaf_rows=5,
        row_share=row_share,
        prior_weight=2.0,
        leaf_factor=rate,
        seed=sample.seed,
    )
    return (Boosted(trees, start) for trees in ensembles)


@dataclass(frozen=True, eq=False)
class OwnModel(Predictor):
    """A user's estimator. Its margins are brought to about the size of log odds."""

    model: Any
    n_classes: int
    slope: float = 1.0
    offsets: np.ndarray | float = 0.0

    def margins(self, X: np.ndarray) -> np.ndarray:
        if not self.n_classes:
            return np.reshape(self.model.predict(X), (-1, 1)).astype(np.float64)
        if hasattr(self.model, "predict_proba"):
            return np.log(np.maximum(self.model.predict_proba(X), np.exp(LOG_FLOOR), dtype=float))
        if not hasattr(self.model, "decision_function"):
            return (self.model.predict(X)[:, None] == self.model.classes_).astype(np.float64)
        margins = self.model.decision_function(X).reshape(len(X), -1)
        return margins * [0, 1] if margins.shape[1] == 1 else margins

    def scores(self, X: np.ndarray) -> np.ndarray:
        return normalised(self.slope * self.margins(X) + self.offsets)


def own_path(template: Any, sample: Sample) -> Iterator[OwnModel]:
    """One fit of a user's estimator, with its settings. A seed that was left open is filled in."""
    model = clone(template)
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: sample.seed % 2**32})
        elif name.endswith("decision_function_shape"):
            model.set_params(**{name: "ovr"})  # one score for each class
    weights = {"sample_weight": sample.weights} if np.ptp(sample.weights) else {}
    model.fit(sample.X, sample.y, **weights)
    fitted = OwnModel(model, sample.n_classes)
    if sample.n_classes and not hasattr(model, "predict_proba"):
        margins = fitted.margins(sample.X[:: len(sample.X) // 2000 + 1])
        slope = 2 / (margins.std(axis=0).max() or 1.0)
        fitted = OwnModel(model, sample.n_classes, slope, sample.prior - slope * margins.mean(0))
    yield fitted
