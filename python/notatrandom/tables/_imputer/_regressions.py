"""Columns whose gaps are unlike their known cells, so that no donor will do.

Under `not_at_random` they come from a selection model, and beyond a detection limit from a censored
regression. Either is fitted on the column's own scale or on its logarithm's, whichever is likelier.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from .._likelihoods import IndexModel, Maximum, censored, truncated_quantile
from .._rules import Rules
from .._selection import SelectionParameters, SelectionProblem
from ._chain import ChainedRows, keyed_uniforms
from ._design import Design
from ._layout import CategoryColumn
from ._levels import indicators
from ._numbers import NumberColumn
from ._smooth import by_relevance, choose_products, linear_budget

_RIDGE = 0.1
_MOST_TERMS = 40
_QUANTILES = (np.arange(32) + 0.5) / 32  # that stand for a distribution, to take its mean


@dataclass(frozen=True)
class Evidence:
    """Rows with their `features`, as they stand filled, and as far as they are `known`."""

    rules: Rules
    features: np.ndarray
    values: np.ndarray
    known: np.ndarray


@dataclass(frozen=True, eq=False)
class ColumnRegression:
    """A regression of `column` on the `linear` features and on the products of the `pairs`.

    `instruments` are features too, or None for a censored regression. The response is
    (value - centre) / scale, with the value's logarithm if `logged`. `by_cluster` has the sum and
    the count of the known responses in each fitted cluster, and then zeros.
    """

    column: int
    linear: np.ndarray
    pairs: np.ndarray
    instruments: np.ndarray | None
    is_binary: bool
    logged: bool
    centre: float
    scale: float
    lowest: float
    by_cluster: np.ndarray = field(default_factory=lambda: np.zeros((2, 1)))
    parameters: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(
        cls, d: int, design: Design, usable: np.ndarray, evidence: Evidence, weights: np.ndarray
    ) -> tuple["ColumnRegression", Maximum]:
        rules, part = evidence.rules, design.layout.parts[design.part_of[d]]
        seen = ~np.isnan(evidence.known[:, d])
        cells = evidence.known[seen, d]
        instruments = None
        if d in rules.instruments:
            runs = [np.r_[design.runs[e]] for e in rules.instruments[d] if e in design.runs]
            instruments = np.concatenate([np.empty(0, int), *runs])
            instruments = instruments[design.is_main[instruments]]
        target = part.forward(
            cells if isinstance(part, NumberColumn) else part.screened(cells), True
        ).reshape(1, -1)
        ranked = usable[by_relevance(evidence.features[usable][:, seen], target)]
        linear = ranked[: min(linear_budget(len(cells) // 2), _MOST_TERMS)]
        factors = np.flatnonzero(design.is_main[linear])
        pairs = linear[choose_products(evidence.features[linear][:, seen], factors, target)]
        plain = cls(d, linear, pairs, instruments, True, False, cells.min(), 1.0, -np.inf)
        if isinstance(part, CategoryColumn):
            return plain._fitted(evidence, weights)[:2]
        fits, lowest = [], -np.inf if d in rules.bounds else part.lowest
        has_logarithm = cells.min() > 0 and (rules.limits(d, evidence.values)[1][~seen] > 0).all()
        for logged in (False, True) if has_logarithm else (False,):
            y = np.log(cells) if logged else cells
            form = replace(plain, is_binary=False, logged=logged, centre=y.mean(), scale=y.std())
            fits.append(replace(form, lowest=lowest)._fitted(evidence, weights))
        return max(fits, key=lambda fit: fit[2])[:2]

    def _fitted(
        self, evidence: Evidence, weights: np.ndarray
    ) -> tuple["ColumnRegression", Maximum, float]:
        """With the log-likelihood in the column's own units."""
        form = self
        if (d := evidence.rules.clusters) is not None:
            codes, n_clusters = evidence.known[:, d], evidence.rules.columns.n_levels[d]
            form = replace(
                self, by_cluster=(indicators(codes, n_clusters + 1) @ self._own(evidence).T).T
            )
        if self.instruments is None:
            model = form._censored(evidence, weights)
            maximum = model.maximise(np.zeros(model.designs[0].shape[1] + 1))
        else:
            maximum = form.selection(evidence, weights).maximise()
        cells = evidence.known[:, self.column]
        stretch = math.log(self.scale) + (np.log(cells) if self.logged else 0 * cells)
        likelihood = maximum.objective - np.nansum(weights / weights.mean() * stretch)
        return replace(form, parameters=maximum.parameters), maximum, likelihood

    @property
    def columns(self) -> list[int]:
        return [self.column]

    def selection(self, evidence: Evidence, weights: np.ndarray) -> SelectionProblem:
        rows = self._fitted_rows(evidence, weights)
        X, Z = self._designs(evidence, rows)
        y = self._forward(evidence.known[rows, self.column])
        return SelectionProblem(X, Z, y, self.is_binary, weights[rows] / weights.mean(), _RIDGE)

    def _censored(self, evidence: Evidence, weights: np.ndarray) -> IndexModel:
        rows = self._fitted_rows(evidence, weights)
        y = self._forward(evidence.known[rows, self.column])
        likelihood = censored(y, *self._limits(evidence, rows))
        designs = [self._designs(evidence, rows)[0], np.ones((len(rows), 1))]
        return IndexModel(designs, likelihood, weights[rows] / weights.mean(), _RIDGE)

    def draw(self, chain: ChainedRows, rng: np.random.Generator, is_last: bool) -> None:
        """Refit to the bootstrap's weights, which draws the parameters, and then draw cells."""
        evidence = Evidence(chain.rules, chain.features, chain.concluded(), chain.known)
        weights = chain.bootstrap(rng)
        if self.instruments is None:
            model = self._censored(evidence, weights)
        else:
            model = self.selection(evidence, weights).model
        refit = replace(self, parameters=model.maximise(self.parameters).parameters)
        rows = np.flatnonzero(np.isnan(chain.known[:, self.column]))
        uniforms = np.array([keyed_uniforms(chain.keys[rows], rng) for _ in range(2)])
        chain.values[rows, self.column] = refit._quantiles(evidence, rows, uniforms)

    def fill(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        """The mean of a number, or the likelier of two levels, given that it is missing."""
        if self.instruments is not None and not self.logged:
            X, Z = self._designs(evidence, rows)
            means = SelectionParameters.of(self.parameters, X, Z).mean(X, Z, -1)
            return self._backward(np.rint(means) if self.is_binary else means)
        # A lattice: each quantile of the first uniform is paired with a distant one of the second.
        pairs = np.array([_QUANTILES, np.roll(_QUANTILES, 5)[np.arange(32) * 13 % 32]]).T
        return np.mean([self._quantiles(evidence, rows, pair[:, None]) for pair in pairs], axis=0)

    def _quantiles(self, evidence: Evidence, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        X, Z = self._designs(evidence, rows)
        limits = self._limits(evidence, rows)
        if self.instruments is not None:
            parameters = SelectionParameters.of(self.parameters, X, Z)
            return self._backward(parameters.draw_unseen(X, Z, uniforms, limits))
        mean, sigma = X @ self.parameters[:-1], math.exp(self.parameters[-1])
        return self._backward(
            mean + sigma * truncated_quantile(uniforms[0], *(limits - mean) / sigma)
        )

    def _fitted_rows(self, evidence: Evidence, weights: np.ndarray) -> np.ndarray:
        return np.flatnonzero(
            evidence.rules.applicable(self.column, evidence.values)[: len(weights)]
        )

    def _designs(self, evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def take(features: np.ndarray) -> np.ndarray:
            return evidence.features[np.ix_(features, rows)]

        terms = [np.ones(len(rows)), take(self.linear), take(self.pairs[0]) * take(self.pairs[1])]
        if evidence.rules.clusters is not None:
            terms.append(self._mates(evidence, rows))
        X = np.vstack(terms).T
        return X, X if self.instruments is None else np.hstack([X, take(self.instruments).T])

    def _mates(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        """The shrunken mean of the other fitted cells in each row's cluster, or 0 in a new one."""
        codes = evidence.known[rows, evidence.rules.clusters]
        places = np.where(codes < self.by_cluster.shape[1] - 1, codes, -1).astype(np.intp)
        sums, counts = self.by_cluster[:, places] - self._own(evidence)[:, rows] * (places >= 0)
        return sums / (counts + 2)

    def _own(self, evidence: Evidence) -> np.ndarray:
        """What each row adds to the sum and to the count of its cluster."""
        y = self._forward(evidence.known[:, self.column]) - 0.5 * self.is_binary
        return np.array([np.where(np.isfinite(y), y, 0.0), np.isfinite(y)])

    def _limits(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        limits = np.array(evidence.rules.limits(self.column, evidence.values[rows]))
        return self._forward(np.array([limits.min(axis=0), limits[1]]))

    def _forward(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return (
                (np.log(np.maximum(cells, 0)) if self.logged else cells) - self.centre
            ) / self.scale

    def _backward(self, scores: np.ndarray) -> np.ndarray:
        cells = self.centre + self.scale * scores
        if self.logged:
            return np.exp(np.minimum(cells, 700))
        return np.maximum(cells, self.lowest)
