"""One fitted model of a mixed table: its forecasts and draws for missing cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.loop import run_steps
from ..._base.native import core
from ..._stats.factors import Chunk, FactorEM, FactorParameters, FactorPrior, start_from
from ..._stats.gaussian import complete
from .encoding import indicators
from .layout import Layout, Rows

_MANY_FACTORS = 20
_MOST_COORDINATES = 500
_PASSES = 16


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

    def search(
        self, rows: Rows, start: FactorParameters, n_threads: int, max_iter: int
    ) -> "Member":
        """As `fit`, by a shorter way where categories of many levels make the table wide."""
        coordinates, layout = rows.coordinates(self.warped), rows.layout
        is_widened = any(part.summarised for part in layout.categories.values())
        is_large = self.n_components == 1 and self.n_factors >= _MANY_FACTORS
        if not (is_widened and is_large and _covariance_is_cheaper(coordinates, self.n_factors)):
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
    result, responsibilities = {}, None
    for j, part in rows.layout.categories.items():
        if part.summarised:
            responsibilities = (
                mixture.score(coordinates, n_threads)[1]
                if responsibilities is None
                else responsibilities
            )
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
        layout, facts, coordinates = (
            rows.layout,
            rows.layout.facts,
            rows.coordinates(self.recipe.warped),
        )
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


def _covariance_is_cheaper(rows: np.ndarray, n_factors: int) -> bool:
    """EM over Q factors costs a row D Q^2, and EM over its m missing cells m^3."""
    width, n_missing = rows.shape[1], np.isnan(rows).sum(axis=1)
    work = 2 * np.mean(n_missing**3) + width**2 + 20 * width**3 / len(rows)
    return bool(width <= _MOST_COORDINATES and work < 3 * width * (n_factors + 2) ** 2)


def fit_by_covariance(
    rows: np.ndarray,
    start: FactorParameters,
    prior_count: float,
    floors: np.ndarray,
    n_passes: int,
    n_threads: int,
) -> FactorParameters:
    """One factor analyser. The prior is `FactorPrior`'s: `prior_count` rows of unit noise."""
    mean, loadings, noise = start.means[0], start.loadings[0], np.exp(start.log_noise[0])
    ridge, n_factors = prior_count / len(rows), loadings.shape[1]
    for _ in range(n_passes):
        precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
        completed, spread, _ = complete(rows - mean, precision, n_threads)
        step = completed.mean(axis=0)
        covariance = (completed.T @ completed + spread) / len(rows) - np.outer(step, step)
        mean, scales = mean + step, np.sqrt(noise)

        # Given the noise, the loadings lie along the leading axes of the whitened covariance. One
        # of variance v gets the variance u that solves ridge u^2 + u = v.
        variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
        variances, axes = np.maximum(variances[-n_factors:], 1), axes[:, -n_factors:]
        kept = np.maximum(2 * variances / (1 + np.sqrt(1 + 4 * ridge * variances)), 1 + 1e-4)
        loadings = scales[:, None] * axes * np.sqrt(kept - 1)

        # Each noise is multiplied by the ratio of the two halves of its slope in the objective.
        precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
        rise = (precision @ covariance * precision).sum(axis=1)
        rise += ridge * (1 + np.square(loadings).sum(axis=1)) / noise**2
        noise = np.maximum(noise * rise / (precision.diagonal() + ridge / noise), floors)
    return FactorParameters(np.zeros(1), mean[None], loadings[None], np.log(noise)[None])
