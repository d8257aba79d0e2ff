"""Columns that an identity computes from others. Formulas need no step: each write follows them."""

from dataclasses import dataclass

import numpy as np

from ..chain import Chain


@dataclass(frozen=True, eq=False)
class Derived:
    """`columns` are the members of all identities."""

    columns: list[int]
    name = "identity"
    cycles = 0

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        """Where a result is known, the terms that were drawn are scaled to it."""
        rows = chain.lacking(*self.columns)
        values = chain.values[rows]
        chain.constraints.balance(values, chain.known[rows])
        chain.write(rows, self.columns, values[:, self.columns])
