"""The imputer's models: their average gives single fills, and one of them starts each chain."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from .layout import Layout, Rows
from .member import Forecast, Member, Recipe
from .search import ModelSearch

_REPORT = ["n_components", "n_factors", "warped", "prior_count", "error", "weight"]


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

    @property
    def starter(self) -> Member:
        """The member that is nearest to the model for draws."""
        alike = (member for member in self.members if member.recipe == self.for_draws)
        return next(alike, self.members[self.weights.sum(axis=1).argmax()])

    def forecast(self, rows: Rows, wanted: np.ndarray, n_threads: int) -> Forecast:
        means, probabilities = np.zeros(wanted.shape), dict[int, np.ndarray]()
        for member, weights in zip(self.members, self.weights, strict=True):
            own = member.forecast(rows, wanted, n_threads)
            means += weights * own.means
            for j, shares in own.probabilities.items():
                probabilities[j] = probabilities.get(j, 0.0) + weights[j] * shares
        return Forecast(means, probabilities)

    def fill(
        self,
        layout: Layout,
        known: np.ndarray,
        context: np.ndarray,
        n_threads: int,
        soft: Collection[int] = (),
    ) -> np.ndarray:
        """The values, with means for missing numbers and modes for missing categories.

        The `soft` columns, which have two levels, get the probability of the second.
        """
        cells, facts = layout.cells(known), layout.facts
        for piece in layout.pieces(np.flatnonzero(np.isnan(cells).any(axis=1))):
            rows = Rows(layout, cells[piece], context[piece])
            missing = np.isnan(rows.cells)
            means, probabilities = self.forecast(rows, missing, n_threads)
            fills = np.clip(facts.centres + facts.scales * means, facts.lows, facts.highs)
            for j, shares in probabilities.items():
                is_soft = layout.places[j] in soft
                fills[missing[:, j], j] = shares[:, 1] if is_soft else shares.argmax(axis=1)
            cells[piece] = np.where(missing, fills, rows.cells)
        return np.where(np.isnan(known), layout.values(cells), known)
