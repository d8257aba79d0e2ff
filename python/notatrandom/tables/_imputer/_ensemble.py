"""The imputer's models: an average for single fills, and one that is refitted for draws."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from itertools import count

import numpy as np
import pandas as pd

from ._layout import CategoryColumn, Layout
from ._member import Forecast, Member, Recipe
from ._rows import Rows
from ._search import ModelSearch

_REPORT = ["n_components", "n_factors", "warped", "prior_count", "error", "weight"]
_SETTLING_ITERATIONS = 60
_REFIT_ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`weights[i, j]` is that of member i in part j. With nothing to model there are no members."""

    members: list[Member]
    weights: np.ndarray
    for_draws: Recipe

    @classmethod
    def fit(
        cls, rows: Rows, rng: np.random.Generator, n_threads: int, tick: Callable[[], object]
    ) -> tuple["Ensemble", pd.DataFrame]:
        """The ensemble, and a table of the models that were tried."""
        if not rows.layout.parts:
            nothing = Recipe(1, 0, False, 0.0)
            return cls([], np.zeros((0, 0)), nothing), pd.DataFrame(columns=_REPORT)
        search = ModelSearch(rows, rng, n_threads, tick)
        search.run()
        members, weights, report = [], [], []
        for candidate, shares in zip(search.candidates, search.stack.weights().T, strict=True):
            finished = search.finish(candidate) if shares.any() else []
            members += finished
            weights += [shares / len(finished) for _ in finished]
            report.append(
                asdict(candidate.recipe) | {"error": candidate.error, "weight": shares.mean()}
            )
        return cls(members, np.array(weights), search.for_draws()), pd.DataFrame(report)[_REPORT]

    def forecast(self, rows: Rows, wanted: np.ndarray, n_threads: int) -> Forecast:
        total: Forecast = [np.zeros(1)] * len(rows.layout.parts)
        for member, weights in zip(self.members, self.weights, strict=True):
            terms = zip(total, weights, member.forecast(rows, wanted, n_threads), strict=True)
            total = [so_far + weight * column for so_far, weight, column in terms]
        return total

    def fill(
        self, layout: Layout, known: np.ndarray, n_threads: int, soft: Collection[int] = ()
    ) -> np.ndarray:
        """The values, with means for missing numbers and modes for missing categories.

        The `soft` columns, which have two levels, get the chance of the second.
        """
        cells = layout.cells(known)
        for piece in layout.pieces(np.flatnonzero(np.isnan(cells).any(axis=1))):
            rows = Rows(layout, cells[piece], {})
            gaps = np.isnan(rows.cells)
            for j, column in enumerate(self.forecast(rows, gaps, n_threads)):
                part, places = layout.parts[j], (piece[gaps[:, j]], j)
                if not isinstance(part, CategoryColumn):
                    cells[places] = part.backward(column[:, 0], False)
                else:
                    cells[places] = (
                        column[:, 1] if layout.places[j] in soft else column.argmax(axis=1)
                    )
        return np.where(np.isnan(known), layout.values(cells), known)

    def refits(
        self, training: Rows, survey_weights: np.ndarray, seed: int, n_threads: int
    ) -> Iterator[tuple[Member, int]]:
        """Endless fits to Bayesian bootstraps (Rubin 1981), each with a seed for its draws."""
        recipe = self.for_draws
        start = next((member.mixture for member in self.members if member.recipe == recipe), None)
        start = start or recipe.start(training, np.random.default_rng(seed))
        settled = recipe.fit(training, start, n_threads, _SETTLING_ITERATIONS).mixture
        for index in count():
            rng = np.random.default_rng([seed, index])
            weights = rng.exponential(size=len(training)) * survey_weights
            member = recipe.fit(training, settled, n_threads, _REFIT_ITERATIONS, weights)
            yield member, int(rng.integers(2**62))
