"""Prediction intervals: conformal quantiles of held-out errors, each over its predicted size."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from .._stats.trees import Trees, extra_trees
from ._blend import Blend
from ._search import FoldSearch
from ._strategies import Completer

_LEVELS = np.linspace(0, 1, 1001)
_DEGRADED_ROWS = 1000
_MOST_LOST = 0.6
_ROWS_PER_LEAF = 15


@dataclass(frozen=True, eq=False)
class Intervals:
    """A row's squared error is expected to be `noise^2 + variances @ sensitivities`.

    The noise is predicted from the completed row and its prediction. The variances are those of
    its missing values given the rest. `quantiles` are of errors over the root of that expectation.
    """

    noise: Trees
    sensitivities: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, search: FoldSearch, in_folds: list[Blend], sources: np.ndarray) -> "Intervals":
        """Held-out rows are predicted as they are, and again with more of their columns missing."""
        sample, completer = search.held_out, search.rows.completer
        assert completer is not None
        n_rows, rng = len(sample.y), np.random.default_rng([sample.seed, 1])
        twins = np.sort(rng.permutation(n_rows)[:_DEGRADED_ROWS])
        shares = rng.uniform(0, _MOST_LOST, (len(twins), 1))
        is_lost = (rng.random((len(twins), sources.max() + 1)) < shares)[:, sources]
        origins = np.append(np.arange(n_rows), twins)
        X = np.vstack([sample.X, np.where(is_lost, np.nan, sample.X[twins])])

        fold = np.repeat(np.arange(len(in_folds)), search.fold_sizes)[origins]
        parts = search.map(lambda k: in_folds[k].scores(X[fold == k]), range(len(in_folds)))
        predicted = np.empty(len(X))
        predicted[np.argsort(fold, kind="stable")] = np.vstack(parts)[:, 0]
        errors, weights = sample.y[origins] - predicted, sample.weights[origins]
        inputs, variances = _inputs(completer, X, predicted)

        moves = (predicted[n_rows:] - predicted[twins]) ** 2
        added = variances[n_rows:] - variances[twins]
        shape = nnls(added, moves, maxiter=50 * added.shape[1])[0]
        typical = np.abs(errors[:n_rows]).mean()
        noise_parts = np.abs(errors) * typical / _size(typical, variances, shape)

        # Each half of the rows is given its noise by trees that were grown on the other.
        half, noise, forests = sample.folds(2)[origins], np.empty(len(X)), []
        for k in range(2):
            seen = np.flatnonzero(half[:n_rows] != k)
            forest = extra_trees(
                inputs[seen],
                noise_parts[seen],
                weights=weights[seen],
                n_trees=30,
                columns_per_split=inputs.shape[1],
                min_leaf_rows=_ROWS_PER_LEAF,
                shrinkage=_ROWS_PER_LEAF,
                seed=sample.seed + k,
            )
            noise[half == k] = forest.predict(inputs[half == k])[:, 0]
            forests.append(replace(forest, values=forest.values / 2))

        sizes = [
            _size(noise, variances, factor * shape) for factor in 2.0 ** np.arange(-5, 3, 0.25)
        ]
        best = np.argmin([_interval_score(np.abs(errors), size, weights) for size in sizes])
        n_effective = sample.weights.sum() ** 2 / (sample.weights @ sample.weights)  # Kish's
        quantiles = _quantiles(errors / sizes[best], weights, _LEVELS, n_effective)
        return cls(Trees.joined(forests), 2.0 ** (best / 4 - 5) * shape, quantiles)

    def around(
        self, predicted: np.ndarray, X: np.ndarray, completer: Completer, level: float
    ) -> np.ndarray:
        inputs, variances = _inputs(completer, X, predicted)
        size = _size(self.noise.predict(inputs)[:, 0], variances, self.sensitivities)
        ends = np.interp([(1 - level) / 2, (1 + level) / 2], _LEVELS, self.quantiles)
        return predicted[:, None] + size[:, None] * ends


def _inputs(completer: Completer, X: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, ...]:
    completed, variances = completer.moments(X)
    return np.column_stack([predicted, completer.scaling(completed)]), variances


def _size(noise: np.ndarray, variances: np.ndarray, sensitivities: np.ndarray) -> np.ndarray:
    return np.sqrt(noise**2 + variances @ sensitivities + 1e-24)


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray, n: float) -> np.ndarray:
    """Weighted quantiles, moved outward so that they cover the next of `n` + 1 values."""
    order = np.argsort(values)
    ranks = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.interp(levels, 0.5 + (ranks - 0.5) * n / (n + 1), values[order])


def _interval_score(errors: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> float:
    """The pinball loss of the multiple of `sizes` that covers nine tenths of the errors."""
    excess = errors - sizes * _quantiles(errors / sizes, weights, np.array(0.9), len(errors))
    return float(weights @ np.maximum(0.9 * excess, -0.1 * excess))
