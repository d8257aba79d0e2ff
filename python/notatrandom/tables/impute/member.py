"""One fitted model of a mixed table: its forecasts and draws for missing cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.loop import run_steps
from ..._base.native import core
from ..._stats.factors import Chunk, FactorEM, FactorParameters, FactorPrior, start_from
from .encoding import indicators
from .layout import Layout, Rows


class Forecast(NamedTuple):
    """Rows x parts of means on the unit scale; and by category, wanted cells x levels."""

    means: np.ndarray
    probabilities: dict[int, np.ndarray]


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

    def fit(
        self,
        rows: Rows,
        start: FactorParameters,
        n_threads: int,
        max_iter: int,
        weights: np.ndarray | None = None,
    ) -> "Member":
        coordinates = rows.coordinates(self.warped)
        floors = rows.layout.noise_floors() * (1 if self.n_components > 1 else 1e-2)
        prior = FactorPrior(self.prior_count, floors, spreads=self.spreads)
        problem = FactorEM(Chunk(coordinates, weights).statistics, prior, n_threads)
        steps = problem.steps(start, accelerate=True)
        mixture = run_steps(steps, max_iter=max_iter, tol=1e-4 if weights is None else 1e-6).state
        return Member(self, mixture, _log_shares(rows, mixture, coordinates, n_threads))


def _log_shares(
    rows: Rows, mixture: FactorParameters, coordinates: np.ndarray, n_threads: int
) -> dict[int, np.ndarray]:
    """How common each level is in each component, shrunk towards its share of the known cells."""
    result, responsibilities = {}, None
    for j, part in rows.layout.categories.items():
        if part.summarised:
            if responsibilities is None:
                responsibilities = mixture.score(coordinates, n_threads)[1]
            counts = (indicators(rows.cells[:, j], len(part.shares)) @ responsibilities).T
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
        layout, facts = rows.layout, rows.layout.facts
        coordinates = rows.coordinates(self.recipe.warped)
        is_wanted, result = wanted.sum(axis=0) > 0, np.zeros(wanted.shape)
        if (is_wanted & ~facts.is_category).any():
            means, variances = self.mixture.impute(coordinates, n_threads)
            ends = (np.array([facts.lows, facts.highs]) - facts.centres) / facts.scales
            result = np.clip(means[:, facts.starts], *ends)
            for j, part in layout.skewed.items() if self.recipe.warped else ():
                if is_wanted[j]:
                    cells = wanted[:, j], facts.starts[j]
                    result[wanted[:, j], j] = part.expectation(means[cells], variances[cells])
        probabilities = {
            j: self.level_probabilities(layout, j, coordinates[wanted[:, j]], n_threads)
            for j in np.flatnonzero(is_wanted & facts.is_category).tolist()
        }
        return Forecast(result, probabilities)

    def draw(self, rows: Rows, keys: np.ndarray, seed: int, n_threads: int) -> np.ndarray:
        """Completed cells: each category in turn, then the numbers together, given all before."""
        layout, facts, warped = rows.layout, rows.layout.facts, self.recipe.warped
        cells, coordinates = rows.cells.copy(), rows.coordinates(warped).copy()
        for j, category in layout.categories.items():
            if len(open_rows := np.flatnonzero(np.isnan(cells[:, j]))):
                shares = self.level_probabilities(layout, j, coordinates[open_rows], n_threads)
                levels = core().factors.draw_levels(shares, keys[open_rows], seed + 1 + j)
                cells[open_rows, j] = levels
                coordinates[open_rows, layout.blocks[j]] = category.codes[levels]
        scores = self.mixture.sample(coordinates, keys, seed, 1, n_threads)[0][:, facts.starts]
        drawn = np.clip(facts.centres + facts.scales * scores, facts.lows, facts.highs)
        for j, part in layout.skewed.items() if warped else ():
            drawn[:, j] = part.backward(scores[:, j], True)
        return np.where(np.isnan(cells), drawn, cells)

    def level_probabilities(
        self, layout: Layout, j: int, coordinates: np.ndarray, n_threads: int
    ) -> np.ndarray:
        category = layout.blocks[j].start, layout.categories[j].codes, self.log_shares[j]
        model = self.mixture.native()
        return core().factors.level_probabilities(model, coordinates, *category, n_threads)
