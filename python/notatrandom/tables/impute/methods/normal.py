"""Columns with too few donors come from the factor mixture: normal within each component."""

from dataclasses import dataclass

import numpy as np

from ...._stats.factors import FactorParameters, pattern_order
from ..chain import Chain, Table
from ..layout import Rows
from ..member import Member

_SETTLING_ITERATIONS = 60
_REFIT_ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class Normal:
    columns: list[int]
    name = "model"
    cycles = 0  # alone, the chain's start is the draw

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        if Normal not in chain.memo:
            chain.memo[Normal] = refitted(chain.table, chain.seed)
        rows = chain.lacking(*self.columns)
        opened, known = chain.concluded(rows), chain.known[rows]
        hidden = list(chain.constraints.following(*self.columns))
        opened[:, hidden] = known[:, hidden]
        drawn = chain.from_mixture(chain.memo[Normal], rows, opened, int(rng.integers(2**62)))
        values = chain.values[rows]
        for d in self.columns:
            before, values[:, d] = values[:, d].copy(), drawn[:, d]
            if chain.constraints.restricts([d]):
                is_refused = ~chain.constraints.admits([d], values, known)
                values[is_refused, d] = before[is_refused]
        chain.write(rows, self.columns, values[:, self.columns])


def refitted(table: Table, seed: int) -> Member:
    """The model for draws, fitted to a Bayesian bootstrap of the rows.

    An imputer that was saved without its rows may be given too few for that, and keeps its fit.
    """
    recipe, n_rows = table.ensemble.for_draws, len(table.weights)
    if 2 * n_rows < table.design.n_rows:
        return table.ensemble.starter
    order, rows, start = table.shared(Normal, lambda: _settled(table))
    weights = np.random.default_rng([seed, 0]).exponential(size=n_rows) * table.weights
    return recipe.fit(rows, start, table.n_threads, _REFIT_ITERATIONS, weights[order])


def _settled(table: Table) -> tuple[np.ndarray, Rows, FactorParameters]:
    layout, recipe, starter = table.design.layout, table.ensemble.for_draws, table.ensemble.starter
    cells = layout.cells(table.known[: len(table.weights)])
    order = pattern_order(cells)
    rows = Rows(layout, cells, table.context, table.own_codes).take(order)
    is_ready = starter.recipe == recipe
    start = starter.mixture if is_ready else recipe.start(rows, np.random.default_rng(0))
    return order, rows, recipe.fit(rows, start, table.n_threads, _SETTLING_ITERATIONS).mixture
