"""One fitted model of a mixed table: its forecasts and draws for missing cells."""

from dataclasses import dataclass

import numpy as np

from ..._base.loop import run_steps
from ..._base.native import core
from ..._stats.factors import Chunk, FactorEM, FactorParameters, FactorPrior, start_from
from ._covariance_em import fit_by_covariance, is_cheaper
from ._layout import Layout
from ._levels import indicators
from ._rows import Rows

# For each part, a row for each wanted cell: a mean on the unit scale, or the levels' probabilities.
Forecast = list[np.ndarray]

_MANY_FACTORS = 20
_PASSES = 16


@dataclass(frozen=True)
class Recipe:
    n_components: int
    n_factors: int
    warped: bool
    prior_count: float
    spreads: tuple[float, ...] | None = None  # for each coordinate; by default 1

    @property
    def is_plain(self) -> bool:
        return self.n_components == 1 and not self.warped

    def start(self, rows: Rows, rng: np.random.Generator) -> FactorParameters:
        return start_from(rows.coordinates(self.warped), self.n_components, self.n_factors, rng)

    def search(
        self, rows: Rows, start: FactorParameters, n_threads: int, max_iter: int
    ) -> "Member":
        """As `fit`, by a shorter way where categories of many levels make the table wide."""
        coordinates, layout = rows.coordinates(self.warped), rows.layout
        is_widened = any(part.summarised for part in layout.categories.values())
        is_large = self.n_components == 1 and self.n_factors >= _MANY_FACTORS
        if not (is_widened and is_large and is_cheaper(coordinates, self.n_factors)):
            return self.fit(rows, start, n_threads, max_iter)
        prior = self.prior_count, self._floors(layout)
        mixture = fit_by_covariance(coordinates, start, *prior, _PASSES, n_threads)
        return Member(self, mixture, _log_shares(rows, mixture, coordinates, n_threads))

    def _floors(self, layout: Layout) -> np.ndarray:
        return layout.noise_floors() * (1 if self.n_components > 1 else 1e-2)

    def fit(
        self,
        rows: Rows,
        start: FactorParameters,
        n_threads: int,
        max_iter: int,
        weights: np.ndarray | None = None,
    ) -> "Member":
        coordinates = rows.coordinates(self.warped)
        prior = FactorPrior(self.prior_count, self._floors(rows.layout), spreads=self.spreads)
        problem = FactorEM(Chunk(coordinates, weights).statistics, prior, n_threads)
        steps = problem.steps(start, accelerate=True)
        mixture = run_steps(steps, max_iter=max_iter, tol=1e-4 if weights is None else 1e-6).state
        return Member(self, mixture, _log_shares(rows, mixture, coordinates, n_threads))


def _log_shares(
    rows: Rows, mixture: FactorParameters, coordinates: np.ndarray, n_threads: int
) -> dict[int, np.ndarray]:
    """How common each level is in each component, shrunk towards its share of the known cells."""
    result, chances = {}, None
    for j, part in rows.layout.categories.items():
        if part.summarised:
            chances = mixture.score(coordinates, n_threads)[1] if chances is None else chances
            counts = (indicators(rows.cells[:, j], len(part.shares)) @ chances).T
        else:
            # The mean code gives the shares. Unlike counts, it allows for which cells are missing.
            ratios = 1 + mixture.means[:, rows.layout.blocks[j]] @ part.codes.T
            sizes = len(rows) * np.exp(mixture.log_weights)[:, None]
            counts = sizes * part.shares * np.maximum(ratios, 0)
        counts += len(part.shares) / 2 * part.shares
        result[j] = np.log(counts / counts.sum(axis=1, keepdims=True))
    return result


@dataclass(frozen=True, eq=False)
class Member:
    recipe: Recipe
    mixture: FactorParameters
    log_shares: dict[int, np.ndarray]

    def forecast(self, rows: Rows, wanted: np.ndarray, n_threads: int) -> Forecast:
        """Forecasts for the missing cells that the mask `wanted` marks."""
        layout, warped = rows.layout, self.recipe.warped
        coordinates = rows.coordinates(warped)
        result = {}
        if numbers := layout.numbers:
            means, variances = self.mixture.impute(coordinates, n_threads)
        for j, part in numbers.items():
            cells = wanted[:, j], layout.blocks[j].start
            result[j] = part.expectation(means[cells], variances[cells], warped)[:, None]
        for j in self.log_shares:
            result[j] = self.level_chances(layout, j, coordinates[wanted[:, j]], n_threads)
        return [result[j] for j in range(len(result))]

    def draw(
        self, rows: Rows, keys: np.ndarray, seed: int, tilts: dict[int, np.ndarray], n_threads: int
    ) -> np.ndarray:
        """Completed cells: each category in turn, then the numbers together, given all before.

        `tilts[j]`, rows x levels, is added to the log probabilities of category j.
        """
        layout, warped = rows.layout, self.recipe.warped
        cells, coordinates = rows.cells.copy(), rows.coordinates(warped).copy()
        for j, category in layout.categories.items():
            gaps = np.flatnonzero(np.isnan(cells[:, j]))
            chances = self.level_chances(layout, j, coordinates[gaps], n_threads)
            if j in tilts:
                chances = (chances + 1e-300) * np.exp(tilts[j] - tilts[j].max(axis=1)[:, None])[
                    gaps
                ]
            cells[gaps, j] = levels = core().factors.draw_levels(chances, keys[gaps], seed + 1 + j)
            coordinates[gaps, layout.blocks[j]] = category.codes[levels]
        (coordinates,) = self.mixture.sample(coordinates, keys, seed, 1, n_threads)
        for j, number in layout.numbers.items():
            gaps = np.flatnonzero(np.isnan(cells[:, j]))
            cells[gaps, j] = number.backward(coordinates[gaps, layout.blocks[j].start], warped)
        return cells

    def level_chances(
        self, layout: Layout, j: int, coordinates: np.ndarray, n_threads: int
    ) -> np.ndarray:
        category = layout.blocks[j].start, layout.categories[j].codes, self.log_shares[j]
        model = self.mixture.native()
        return core().factors.level_probabilities(model, coordinates, *category, n_threads)
