"""Choosing the imputer's models: ever larger ones, for as long as held-out cells gain by them."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ._member import Member, Recipe
from ._rows import Rows
from ._stacking import MaskedRows, Stack, mean_square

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
        if self.rows.layout.can_warp:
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
        return tuple(np.repeat(errors**2 / n_components ** (2 / self.width), widths).tolist())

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
            members.append(member := recipe.search(train, start, self.n_threads, n_iterations))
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
        return [
            recipe.search(
                self.rows,
                member.mixture,
                self.n_threads,
                self._iterations(recipe, _FINAL_ITERATIONS),
            )
            for member in candidate.members[: 1 if recipe.n_components == 1 else None]
        ]
