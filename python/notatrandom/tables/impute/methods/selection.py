"""Missing values that depend on themselves, given instruments: Heckman's selection model."""

from dataclasses import dataclass

import numpy as np

from ...._base.errors import InputError
from ...._stats.glm import RIDGE
from ..._likelihoods import IndexModel, Maximum
from ..._selection import SelectionParameters, SelectionProblem
from ...constraints import Rules
from ..chain import Chain
from ..encoding import CategoryColumn
from ..layout import Layout
from .regression import FEWEST_ROWS, ColumnRegression, Quantiles


@dataclass(frozen=True, eq=False)
class Selection(ColumnRegression):
    """The `instruments` are features that enter only the equation of being known."""

    instruments: np.ndarray
    is_binary: bool

    name = "selection model"

    @classmethod
    def fit(
        cls, chain: Chain, d: int, hidden: set[int]
    ) -> tuple["Selection", tuple[str, float, float, float]]:
        """With its scale, rho, rho's standard error and the instruments' strength."""
        design, excluded = chain.design, chain.rules.instruments[d]
        instruments = design.of(excluded)
        instruments = instruments[design.is_main[instruments]]
        is_binary = isinstance(design.layout.part(d), CategoryColumn)
        forms = [
            cls(**form, instruments=instruments, is_binary=is_binary)
            for form in cls.forms(chain, d, design.without({*hidden, *excluded}))
        ]
        model, maximum = cls.likeliest(chain, forms)
        problem = model._problem(chain, chain.table.weights)
        label = repr(chain.rules.columns.labels[d])
        strength = problem.warn_of_doubts(maximum, label, "not_at_random")
        scale = "probit" if is_binary else "log" if model.logged else "linear"
        return model, (scale, *problem.rho_with_error(maximum), strength)

    def likelihood(self, chain: Chain, weights: np.ndarray) -> IndexModel:
        return self._problem(chain, weights).model

    def maximise(self, chain: Chain) -> Maximum:
        return self._problem(chain, chain.table.weights).maximise()

    def quantiles(self, chain: Chain, rows: np.ndarray) -> Quantiles:
        X, Z = self._designs(chain, rows)
        parameters = SelectionParameters.of(self.parameters, X, Z)
        limits = self.limits(chain, rows)
        return lambda uniforms: self.backward(parameters.draw_unseen(X, Z, uniforms, limits))

    def fill(self, chain: Chain) -> None:
        """The mean of a number, or the likelier of two levels, given that it is missing."""
        if self.logged:
            super().fill(chain)
            return
        X, Z = self._designs(chain, rows := chain.lacking(self.column))
        means = SelectionParameters.of(self.parameters, X, Z).mean(X, Z, -1)
        chain.values[rows, self.column] = self.backward(np.rint(means) if self.is_binary else means)

    def _problem(self, chain: Chain, weights: np.ndarray) -> SelectionProblem:
        rows = self.fitted_rows(chain)
        X, Z = self._designs(chain, rows)
        y = self.response(chain, rows)
        return SelectionProblem(X, Z, y, self.is_binary, weights[rows] / weights.mean(), RIDGE)

    def _designs(self, chain: Chain, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X = self.terms(chain, rows)
        return X, np.hstack([X, chain.features[np.ix_(self.instruments, rows)].T])


def check_selected(
    d: int, rules: Rules, layout: Layout, known: np.ndarray, ordered: list[int]
) -> None:
    start = f"`not_at_random=` names {rules.columns.labels[d]!r}, "
    part = layout.part(d) if d in layout.part_of else None
    is_ranked = d in ordered and not rules.instruments[d]
    has_many_levels = isinstance(part, CategoryColumn) and len(part.shares) > 2
    if part is None or (has_many_levels and not is_ranked):
        raise InputError(
            f"{start}but a selection model needs a column of numbers or of two levels, or with no "
            "instruments an ordered categorical.",
            "For another category, use `shift=`.",
        )
    n_known = np.count_nonzero(~np.isnan(known[:, d]))
    n_missing = np.count_nonzero(np.isnan(known[:, d]) & rules.applicable(d, known))
    if n_known < FEWEST_ROWS or (rules.instruments[d] and n_missing < FEWEST_ROWS):
        raise InputError(
            f"{start}which has {n_known:,} known cells and {n_missing:,} missing.",
            f"A selection model needs at least {FEWEST_ROWS} of each.",
        )
