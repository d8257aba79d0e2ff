"""Choosing the imputer's models: ever larger ones, for as long as held-out cells gain by them."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from .encoding import CategoryColumn
from .layout import Rows
from .member import Forecast, Member, Recipe

# For each part, a row for each held-out cell.
Errors = list[np.ndarray]

_FACTORS = (2, 5, 12, 24, 48)
_COMPONENTS = (3, 8, 20, 50)
_ROWS_PER_COMPONENT = 15
_LINEAR_PRIOR_COUNT = 0.1
_MIXTURE_PRIOR_COUNT = 3.0
_LEAST_GAIN = 0.005
_CLEAR_GAIN = 0.05
_FAR_BEHIND = 1.1
_MOST_WORK = 2e9  # multiply-adds in one pass
_MOST_ROWS = 10_000
_MOST_COORDINATES = 1_000_000
_MOST_ERRORS = 2_000_000  # numbers kept for each model
_FOLDS = 5
_HELD_OUT_ROWS = 1500
_MANY_CODES = 24
_ENOUGH_CELLS = 10_000  # to tell models apart
_ITERATIONS = 25
_FEW_ITERATIONS = 3
_FINAL_ITERATIONS = 8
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
        counts, parts = self.hidden.sum(axis=0), self.rows.layout.categories
        shares = {j: np.tile(part.shares, (counts[j], 1)) for j, part in parts.items()}
        return Forecast(np.zeros(self.hidden.shape), shares)

    def errors(self, forecast: Forecast) -> Errors:
        """Forecasts less answers, scaled so that a column's mean or shares score 1 in square."""
        result = []
        for j, part in enumerate(self.rows.layout.parts):
            answers = self.answers[self.hidden[:, j], j]
            if isinstance(part, CategoryColumn):
                misses = forecast.probabilities.get(j, np.empty((0, len(part.shares)))).copy()
                misses[np.arange(len(answers)), answers.astype(np.intp)] -= 1
                result.append(misses / np.sqrt(1 - np.square(part.shares).sum()))
            else:
                means = forecast.means[self.hidden[:, j], j]
                result.append((means - part.forward(answers, False))[:, None])
        return result


def mean_square(errors: Errors) -> float:
    n_cells = sum(len(column) for column in errors)
    return float(sum(np.square(column).sum() for column in errors) / max(n_cells, 1))


class Stack:
    """The held-out errors of several models."""

    def __init__(self) -> None:
        self.errors: list[Errors] = []
        self._products = np.zeros((0, 0, 0))  # columns x models x models

    def add(self, errors: Errors) -> None:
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


@dataclass(frozen=True)
class TriedRecipe:
    """A recipe, its fit to each fold, and its mean squared error on the held-out cells."""

    recipe: Recipe
    members: list[Member]
    error: float
    typical_error: float  # the geometric mean over columns, which is closer to a likelihood


class ModelSearch:
    def __init__(
        self, rows: Rows, rng: np.random.Generator, n_threads: int, tick: Callable[[], object]
    ) -> None:
        self.rows, self.rng, self.n_threads, self.tick = rows, rng, n_threads, tick
        self.width = rows.layout.width
        self.n_rows = min(len(rows), _MOST_ROWS, max(_MOST_COORDINATES // self.width, 2000))
        sample = rng.permutation(len(rows))[: self.n_rows]
        n_levels = sum(len(part.shares) for part in rows.layout.categories.values())
        n_held_out = min(self.n_rows, _HELD_OUT_ROWS, _MOST_ERRORS // (self.width + n_levels) + 50)
        size = min(math.ceil(self.n_rows / _FOLDS), n_held_out)
        # Each fold costs a fit, and many-levelled categories widen a table without adding cells.
        n_parts = len(rows.layout.parts)
        self.is_widened = (
            self.width - n_parts > _MANY_CODES and self.n_rows * n_parts > _ENOUGH_CELLS
        )
        if self.is_widened:
            enough = math.ceil(_ENOUGH_CELLS / (size * n_parts))
            n_folds = max(round(_FOLDS * n_parts / self.width), enough, 3)
            n_held_out = min(n_held_out, n_folds * size)
        # Sorted positions keep the rows in pattern order.
        self.folds = [
            (rows.take(np.setdiff1d(sample, held)), MaskedRows.of(rows.take(held), rng))
            for first in range(0, n_held_out, size)
            for held in [sample[first : first + size]]
        ]
        self.candidates: list[TriedRecipe] = []
        self.stack = Stack()

    def run(self) -> None:
        """Grow the factors of one Gaussian, then try a firmer prior, warping and mixtures."""
        full = self.width - 1
        sizes = [full] if full <= 5 else sorted({min(size, full) for size in _FACTORS})
        self._try(Recipe(1, sizes[0], False, _LINEAR_PRIOR_COUNT))
        for n_factors in sizes[1:]:
            before = self._best().error
            if self._try(Recipe(1, n_factors, False, _LINEAR_PRIOR_COUNT)) is None:
                break
            if self._best().error > before * (1 - _LEAST_GAIN):
                break
        if self.n_rows < 50 * self.width:
            self._try(replace(self.candidates[-1].recipe, prior_count=self.width / 2))
        linear = self._best().recipe
        warps = [False]
        if self.rows.layout.skewed:
            self._try(replace(linear, warped=True))
            warps.append(True)
        n_factors = min(linear.n_factors, max(self.width // 2, 6), 12)
        for n_components in _COMPONENTS:
            if n_components * _ROWS_PER_COMPONENT > self.n_rows:
                break
            prior = _MIXTURE_PRIOR_COUNT, self._spreads(n_components)
            gains = [self._try(Recipe(n_components, n_factors, warped, *prior)) for warped in warps]
            if sum(gain or 0 for gain in gains) < _LEAST_GAIN:
                break
            rivals = self.candidates[-len(warps) :]
            least = min(rival.error for rival in rivals)
            warps = [rival.recipe.warped for rival in rivals if rival.error <= least * _FAR_BEHIND]

    def for_draws(self) -> Recipe:
        """The model to draw from. Its errors become bias in an analysis, so it is little shrunk.

        By default that is one Gaussian with all the factors it can bear. Skewed columns need
        warping for their shape, and a mixture to undo the bend that it gives to straight relations.
        """
        best = min(self.candidates, key=lambda candidate: candidate.typical_error)
        warped = [c for c in self.candidates if c.recipe.warped and c.recipe.n_components > 1]
        plain = [c for c in self.candidates if c.recipe.is_plain]
        default = min(warped or plain, key=lambda candidate: candidate.typical_error)
        is_clear = best.typical_error < default.typical_error * (1 - _CLEAR_GAIN)
        recipe = (best if is_clear else default).recipe
        if recipe.is_plain and self.width <= min(_FACTORS[-2], len(self.rows) / 5):
            return Recipe(1, self.width - 1, False, _LINEAR_PRIOR_COUNT)
        return recipe

    def _spreads(self, n_components: int) -> tuple[float, ...]:
        """The noise to expect in each coordinate, from the least held-out error of its column.

        It is squared, as the columns that are easiest to predict gain most from more components.
        Those also divide the volume among them (Fraley and Raftery 2007).
        """
        errors = np.clip(self.stack.column_errors(), 1e-4, 1)
        widths = [block.stop - block.start for block in self.rows.layout.blocks]
        errors = np.r_[np.repeat(errors, widths), np.ones(self.width - sum(widths))]
        return tuple((errors**2 / n_components ** (2 / self.width)).tolist())

    def _iterations(self, recipe: Recipe, usual: int) -> int:
        """Many codes part the components at once, and further passes only fit their noise."""
        return _FEW_ITERATIONS if self.is_widened and recipe.n_components > 1 else usual

    def _best(self) -> TriedRecipe:
        return min(self.candidates, key=lambda candidate: candidate.error)

    def _try(self, recipe: Recipe) -> float | None:
        """Fit a recipe to every fold, and return the share by which the average's error falls."""
        work = self.n_rows * recipe.n_components * self.width * (recipe.n_factors + 2) ** 2
        if self.candidates and work > _MOST_WORK:
            return None
        members, errors = [], []
        for train, masked in self.folds:
            start = recipe.start(train, self.rng)
            n_iterations = self._iterations(recipe, _ITERATIONS)
            members.append(member := recipe.fit(train, start, self.n_threads, n_iterations))
            errors.append(
                masked.errors(member.forecast(masked.rows, masked.hidden, self.n_threads))
            )
        joined = [np.vstack(column) for column in zip(*errors, strict=True)]
        typical = statistics.geometric_mean(mean_square([column]) + 0.01 for column in joined)
        before = self.stack.loss() if self.candidates else math.inf
        self.candidates.append(TriedRecipe(recipe, members, mean_square(joined), typical))
        self.stack.add(joined)
        self.tick()
        return 1 - self.stack.loss() / max(before, 1e-300)

    def finish(self, candidate: TriedRecipe) -> list[Member]:
        """Carry a candidate's fits on to all rows. Those of one Gaussian would all end alike."""
        recipe = candidate.recipe
        starts = candidate.members[: 1 if recipe.n_components == 1 else None]
        n_passes = self._iterations(recipe, _FINAL_ITERATIONS)
        return [recipe.fit(self.rows, start.mixture, self.n_threads, n_passes) for start in starts]
