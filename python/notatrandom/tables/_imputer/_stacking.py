"""Errors on held-out cells, and the weights with which to average models for each column."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from ._layout import CategoryColumn
from ._member import Forecast
from ._rows import Rows

_COPIES = 5
_POOLED_CELLS = 100  # a column's weights lean on those of the table as if on this many cells
_RIDGE = 0.01  # of near equals, prefer the average
_LEAST_WEIGHT = 0.1


@dataclass(frozen=True)
class MaskedRows:
    """Copies of some rows, in which each known cell is hidden once."""

    rows: Rows
    hidden: np.ndarray
    answers: np.ndarray

    @classmethod
    def of(cls, rows: Rows, rng: np.random.Generator) -> "MaskedRows":
        n_copies = min(_COPIES, rows.cells.shape[1])
        turns = rng.random(rows.cells.shape).argsort(axis=1) % n_copies
        hidden = np.vstack([(turns == copy) & ~np.isnan(rows.cells) for copy in range(n_copies)])
        copies = rows.take(np.tile(np.arange(len(rows)), n_copies))
        return cls(copies.without(hidden), hidden, copies.cells)

    def naive(self) -> Forecast:
        """The forecast of each column's mean or shares."""
        return [
            np.tile(part.shares if isinstance(part, CategoryColumn) else 0.0, (count, 1))
            for part, count in zip(self.rows.layout.parts, self.hidden.sum(axis=0), strict=True)
        ]

    def errors(self, forecast: Forecast) -> Forecast:
        """Forecasts less answers, scaled so that a column's mean or shares score 1 in square."""
        result = []
        for j, part in enumerate(self.rows.layout.parts):
            answers = self.answers[self.hidden[:, j], j]
            if isinstance(part, CategoryColumn):
                misses = forecast[j].copy()
                misses[np.arange(len(answers)), answers.astype(np.intp)] -= 1
                result.append(misses / np.sqrt(1 - np.square(part.shares).sum()))
            else:
                result.append(forecast[j] - part.forward(answers, False)[:, None])
        return result


def mean_square(errors: Forecast) -> float:
    n_cells = sum(len(column) for column in errors)
    return float(sum(np.square(column).sum() for column in errors) / max(n_cells, 1))


class Stack:
    """The held-out errors of several models."""

    def __init__(self) -> None:
        self.errors: list[Forecast] = []
        self._products = np.zeros((0, 0, 0))  # columns x models x models

    def add(self, errors: Forecast) -> None:
        self.errors.append(errors)
        products = np.zeros((len(errors), len(self.errors), len(self.errors)))
        products[: len(self._products), :-1, :-1] = self._products
        for i, other in enumerate(self.errors):
            sums = [np.vdot(*pair) for pair in zip(errors, other, strict=True)]
            products[:, i, -1] = products[:, -1, i] = sums
        self._products = products

    def loss(self) -> float:
        """The mean squared error of the best average, with the same weights in every column."""
        total = self._products.sum(axis=0)
        weights = _best_average(total)
        return float(weights @ total @ weights / max(sum(map(len, self.errors[0])), 1))

    def column_errors(self) -> np.ndarray:
        """Each column's mean squared error under its best model; about 1 if it has few cells."""
        least = np.diagonal(self._products, axis1=1, axis2=2).min(axis=1)
        return (least + 1) / np.array([len(column) + 1 for column in self.errors[0]])

    def weights(self) -> np.ndarray:
        """Columns x models. A model that matters to no column gets none."""
        sizes = np.trace(self._products, axis1=1, axis2=2)
        relative = self._products / np.maximum(sizes, 1e-300)[:, None, None]
        counts = np.array([_effective_count(column) for column in self.errors[0]])
        pooled = np.average(relative, axis=0, weights=counts + 1)
        products = counts[:, None, None] * relative + _POOLED_CELLS * pooled
        weights = np.array([_best_average(column) for column in products])
        weights *= weights.max(axis=0) >= min(_LEAST_WEIGHT, weights.max(axis=1).min())
        return weights / weights.sum(axis=1, keepdims=True)


def _effective_count(errors: np.ndarray) -> float:
    """Fewer than the cells when a handful of them make up the squared error."""
    squares = np.square(errors).sum(axis=1)
    return float(squares.sum() ** 2 / max(np.square(squares).sum(), 1e-300))


def _best_average(products: np.ndarray) -> np.ndarray:
    """The w >= 0 that sums to 1 and minimises w' products w."""
    size = len(products)
    products = products / max(products.diagonal().min(), 1e-12 * products.max(), 1e-300)
    root = np.linalg.cholesky(products + np.diag(_RIDGE * np.maximum(products.diagonal(), 1))).T
    # The penalty on the sum changes the length of the solution, and not its direction.
    weights = nnls(np.vstack([root, np.ones(size)]), np.append(np.zeros(size), 1.0))[0]
    return weights / weights.sum()
