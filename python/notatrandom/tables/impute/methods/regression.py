"""What the censored and the selection model share: their terms, and the scale of the response.

Either is fitted on the column's own scale or on its logarithm's, whichever is likelier.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...._base.native import core
from ..._likelihoods import IndexModel, Maximum
from ..chain import Chain
from ..encoding import NumberColumn
from .donors import linear_budget, product_budget

# From two rows of uniforms to a missing value for each of some rows.
Quantiles = Callable[[np.ndarray], np.ndarray]

FEWEST_ROWS = 10
_MOST_TERMS = 40
_QUANTILES = (np.arange(32) + 0.5) / 32  # that stand for a distribution, to take its mean


@dataclass(frozen=True, eq=False)
class ColumnRegression(ABC):
    """A regression of `column` on the `linear` features and on the products of the `pairs`.

    The response is (value - centre) / scale, with the value's logarithm if `logged`.
    """

    column: int
    linear: np.ndarray
    pairs: np.ndarray
    logged: bool
    centre: float
    scale: float
    lowest: float
    parameters: np.ndarray

    cycles = 1

    @property
    def columns(self) -> list[int]:
        return [self.column]

    @abstractmethod
    def likelihood(self, chain: Chain, weights: np.ndarray) -> IndexModel: ...

    @abstractmethod
    def maximise(self, chain: Chain) -> Maximum: ...

    @abstractmethod
    def quantiles(self, chain: Chain, rows: np.ndarray) -> Quantiles: ...

    @classmethod
    def forms(cls, chain: Chain, d: int, usable: np.ndarray) -> Iterator[dict[str, Any]]:
        """The fields for each scale that column d can have."""
        part, seen = chain.design.layout.part(d), ~np.isnan(chain.known[:, d])
        cells = chain.known[seen, d]
        is_number = isinstance(part, NumberColumn)
        budget = min(linear_budget(len(cells) // 2), _MOST_TERMS)
        ranked, pairs = core().donors.select_terms(
            chain.features,
            np.flatnonzero(seen),
            (part.forward(cells, True) if is_number else cells)[None],
            candidates=usable,
            is_main=chain.design.is_main,
            n_forced=0,
            n_linear=budget,
            n_products=product_budget(len(cells)),
        )
        terms = {"column": d, "linear": ranked[:budget], "pairs": pairs.T}
        terms["parameters"] = np.empty(0)
        if not isinstance(part, NumberColumn):
            yield terms | {"logged": False, "centre": cells.min(), "scale": 1.0, "lowest": -np.inf}
            return
        low, high = (end[~seen] for end in chain.rules.limits(d, chain.concluded()))
        terms["lowest"] = part.lowest if (low == -np.inf).all() and (high > 0).all() else -np.inf
        for logged in (False, True) if cells.min() > 0 and (high > 0).all() else (False,):
            y = np.log(cells) if logged else cells
            yield terms | {"logged": logged, "centre": y.mean(), "scale": y.std()}

    @classmethod
    def likeliest(cls, chain: Chain, forms: list[Self]) -> tuple[Self, Maximum]:
        weights = chain.table.weights / chain.table.weights.mean()

        def height(pair: tuple[Self, Maximum]) -> float:
            """The log-likelihood in the column's own units."""
            cells = chain.known[:, pair[0].column]
            stretch = math.log(pair[0].scale) + (np.log(cells) if pair[0].logged else 0 * cells)
            return pair[1].objective - np.nansum(weights * stretch)

        form, maximum = max(((form, form.maximise(chain)) for form in forms), key=height)
        return replace(form, parameters=maximum.parameters), maximum

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        rows = chain.lacking(self.column)
        model = chain.fitted(self, lambda: self._refitted(chain, rng))
        cells = model.quantiles(chain, rows)(chain.uniforms(rows, rng, 2))
        chain.write(rows, self.columns, cells[:, None])

    def _refitted(self, chain: Chain, rng: np.random.Generator) -> Self:
        """A fit to a bootstrap draws the parameters, if the call has the rows for one."""
        if 2 * chain.n_fitted < chain.design.n_rows:
            return self
        model = self.likelihood(chain, chain.bootstrap(rng))
        return replace(self, parameters=model.maximise(self.parameters).parameters)

    def fill(self, chain: Chain) -> None:
        """The mean, over a lattice that pairs each quantile of one uniform with a distant one."""
        rows = chain.lacking(self.column)
        lattice = np.array([_QUANTILES, np.roll(_QUANTILES, 5)[np.arange(32) * 13 % 32]])
        total = sum(map(self.quantiles(chain, rows), lattice.T[..., None]))
        chain.values[rows, self.column] = total / len(_QUANTILES)

    def fitted_rows(self, chain: Chain) -> np.ndarray:
        whole = chain.concluded(slice(chain.n_fitted))
        return np.flatnonzero(chain.rules.applicable(self.column, whole))

    def terms(self, chain: Chain, rows: np.ndarray) -> np.ndarray:
        """Rows x terms."""
        linear, first, second = (
            chain.features[np.ix_(chosen, rows)].astype(float)
            for chosen in (self.linear, *self.pairs)
        )
        mates = [self._mates(chain, groups)[rows] for groups in chain.table.groups]
        return np.vstack([np.ones(len(rows)), linear, first * second, *mates]).T

    def _mates(self, chain: Chain, groups: np.ndarray) -> np.ndarray:
        """The shrunken mean of the other known responses in each row's cluster."""
        y = self.response(chain, slice(None))
        if not isinstance(chain.design.layout.part(self.column), NumberColumn):
            y = y - 0.5
        is_counted = np.isfinite(y) & (chain.table.weights > 0)
        y = np.where(is_counted, y, 0.0)
        sums, counts = (np.bincount(groups, each)[groups] - each for each in (y, is_counted))
        return sums / (counts + 2)

    def response(self, chain: Chain, rows: np.ndarray | slice) -> np.ndarray:
        return self.forward(chain.known[rows, self.column])

    def limits(self, chain: Chain, rows: np.ndarray, lowest: float = -np.inf) -> np.ndarray:
        low, high = chain.rules.limits(self.column, chain.concluded(rows))
        return self.forward(np.array([np.minimum(np.maximum(low, lowest), high), high]))

    def forward(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            cells = np.log(np.maximum(cells, 0)) if self.logged else cells
        return (cells - self.centre) / self.scale

    def backward(self, scores: np.ndarray) -> np.ndarray:
        cells = self.centre + self.scale * scores
        return np.exp(np.minimum(cells, 700)) if self.logged else np.maximum(cells, self.lowest)
