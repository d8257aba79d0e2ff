"""Missing values that lie where no known value does, as beyond a detection limit."""

import math
from dataclasses import dataclass

import numpy as np

from ...._stats.glm import RIDGE
from ..._likelihoods import IndexModel, Maximum, censored, truncated_quantile
from ...constraints import Expression, Rules
from ..chain import Chain
from .regression import FEWEST_ROWS, ColumnRegression, Quantiles


@dataclass(frozen=True, eq=False)
class Censored(ColumnRegression):
    """A normal regression whose missing values are held to the column's bounds."""

    name = "censored regression"

    @classmethod
    def fit(cls, chain: Chain, d: int, hidden: set[int]) -> "Censored":
        forms = [cls(**form) for form in cls.forms(chain, d, chain.design.without(hidden))]
        return cls.likeliest(chain, forms)[0]

    def likelihood(self, chain: Chain, weights: np.ndarray) -> IndexModel:
        rows = self.fitted_rows(chain)
        likelihood = censored(self.response(chain, rows), *self.limits(chain, rows, self.lowest))
        designs = [self.terms(chain, rows), np.ones((len(rows), 1))]
        return IndexModel(designs, likelihood, weights[rows] / weights.mean(), RIDGE)

    def maximise(self, chain: Chain) -> Maximum:
        model = self.likelihood(chain, chain.table.weights)
        return model.maximise(np.zeros(model.designs[0].shape[1] + 1))

    def quantiles(self, chain: Chain, rows: np.ndarray) -> Quantiles:
        mean, sigma = self.terms(chain, rows) @ self.parameters[:-1], math.exp(self.parameters[-1])
        ends = (self.limits(chain, rows, self.lowest) - mean) / sigma
        return lambda uniforms: self.backward(mean + sigma * truncated_quantile(uniforms[0], *ends))


def is_censored(d: int, rules: Rules, known: np.ndarray) -> bool:
    """Whether most known cells are not plainly within the bounds, which then explain the rest."""
    if d not in rules.bounds:
        return False
    rows = known[~np.isnan(known[:, d])]
    cells = rows[:, d]
    low, high = (end(rows) if isinstance(end, Expression) else end for end in rules.ends[d])
    is_outside, is_inside = (cells < low) | (cells > high), (cells >= low) & (cells <= high)
    if not (is_outside | is_inside).any():  # the bounds are given only where the value is not
        return True
    return len(rows) >= FEWEST_ROWS and is_outside.sum() > ((cells > low) & (cells < high)).sum()
