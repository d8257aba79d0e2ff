"""A column whose own value bears on its being missing, with no instrument: tilted donors.

If the log odds of being missing rise by s with the value's score, the missing values are
distributed as the known ones of like rows, times exp(s score). Each table draws its own s.
"""

from dataclasses import dataclass

import numpy as np

from ...._base.errors import InputError
from ...._data import Design
from ...._stats.self_masking import SelfMasking
from ..chain import Chain, Table
from ..layout import Rows
from .donors import Donors

_MOST_ROWS = 50_000
_RAREST_LEVEL = 0.02
_FEWEST_DONORS = 10


@dataclass(frozen=True, eq=False)
class SelfMasked:
    """The `hidden` columns must not predict it."""

    column: int
    hidden: list[int]
    posterior: SelfMasking

    name = "tilted donors"
    cycles = 3  # each resamples a few candidates, and so goes only most of the way
    logged = False

    @classmethod
    def fit(cls, table: Table, d: int, hidden: set[int]) -> "SelfMasked":
        rules = table.constraints.rules
        if d in rules.cluster_level:
            raise InputError(
                f"`not_at_random=` names {rules.columns.labels[d]!r}, which has one value in each "
                "cluster.",
                "Impute it in a table with a row for each cluster, or use `shift=`.",
            )
        rows = table.known[rules.applicable(d, table.known)][:_MOST_ROWS]
        usable = [e for e in table.design.layout.places if e not in {d, *hidden, *rules.serials}]
        design = Design.of(rules.columns, rows, usable, drop_first=True, min_share=_RAREST_LEVEL)
        posterior = SelfMasking.fit(rows[:, d], design.matrix(rows, fill=np.nan))
        return cls(d, sorted(hidden), posterior)

    @property
    def columns(self) -> list[int]:
        return [self.column]

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        d = self.column
        if np.count_nonzero(~np.isnan(chain.known[: chain.n_fitted, d])) < _FEWEST_DONORS:
            raise InputError(
                f"This imputer was saved without its rows, and the table has too few donors for "
                f"{chain.rules.columns.labels[d]!r}.",
                "Pass more rows, or save it with `keep_rows=True`.",
            )
        strength = self.posterior.draw_strength(np.random.default_rng([chain.seed, d]))
        donors = chain.memo.setdefault(self, Donors([d], set(self.hidden)))
        donors.draw(chain, rng, lambda _, values: strength * self.posterior.score(values[:, d]))

    def fill(self, chain: Chain) -> None:
        """Moves the fills, which the chain has as if the column were missing at random."""
        d, table, layout = self.column, chain.table, chain.design.layout
        rows, j = chain.lacking(d), layout.part_of[d]
        if j in layout.numbers:
            chain.values[rows, d] = self.posterior.tilted_means(chain.values[rows, d])
            return
        levels = layout.categories[j].origin + np.arange(len(layout.categories[j].shares))
        for piece in layout.pieces(rows):
            given = Rows(layout, layout.cells(chain.known[piece]), table.context[piece])
            forecast = table.ensemble.forecast(given, np.isnan(given.cells), table.n_threads)
            shares = self.posterior.tilted_shares(forecast.probabilities[j], levels)
            chain.values[piece, d] = levels[shares.argmax(axis=1)]
