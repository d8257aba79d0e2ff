"""Draws that are compatible with an analysis model (Bartlett, Seaman, White and Carpenter 2015).

A covariate is proposed by donors given the other covariates, and weighted by the analysis model's
likelihood of the row's outcome. That takes the columns outside the formula to be independent of the
outcome given the covariates, so what the outcome adds to them is first regressed out.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...._base.checks import check_choice
from ...._base.errors import InputError, InputTypeError
from ...._data import Columns, column_position
from ...._stats.glm import RIDGE, fit_cox, fit_glm
from ...constraints import Constraints, Rules
from ..chain import Chain
from ..formula import Formula, inputs_of
from .donors import Donors

FAMILIES = ("linear", "logistic", "poisson", "cox")
_CYCLES = 10
_MOST_WIDTH = 1000
_NEITHER = 2.0  # marks a value that is no event and no censoring


@dataclass(frozen=True, eq=False)
class Analysis:
    """For Cox, the formula's left side is the time, and `event` says if it was observed."""

    text: str
    family: str
    event: int | None

    @classmethod
    def of(cls, imputer: Any, rules: Rules, known: np.ndarray) -> "Analysis | None":
        text, family, labels = imputer.analysis, imputer.family, rules.columns.labels
        if text is None:
            if family is not None or imputer.event is not None:
                raise InputError("`family=` and `event=` describe `analysis=`, which is not given.")
            return None
        if not isinstance(text, str):
            raise InputTypeError(f"`analysis` must be a formula such as 'y ~ x * z', not {text!r}.")
        event = None if imputer.event is None else column_position("event", imputer.event, labels)
        formula = Formula(text, rules.columns)
        y = _response(formula, known)
        y = np.unique(y[~np.isnan(y)])
        if family is None:
            family = "cox" if event is not None else "logistic" if len(y) == 2 else "linear"
        if (check_choice("family", family, FAMILIES) == "cox") != (event is not None):
            raise InputError(
                "`family='cox'` and `event=` go together.",
                "Name the column that is 1 for an event and 0 for a censored time.",
            )
        analysis = cls(text, family, event)
        analysis._check(formula, rules, known, y)
        return analysis

    def _check(self, formula: Formula, rules: Rules, known: np.ndarray, y: np.ndarray) -> None:
        columns, outcomes = rules.columns, self.outcomes(formula)
        is_category = isinstance(formula.response, int)
        faults = {
            "has an outcome that does not vary": len(y) < 2,
            "has its outcome among its terms": not outcomes.isdisjoint(formula.inputs),
            "needs an outcome with two values": self.family == "logistic" and len(y) != 2,
            "needs an outcome of numbers": is_category and (self.family == "cox" or len(y) > 2),
            "needs an outcome that is never negative": self.family == "poisson" and (y < 0).any(),
            f"has over {_MOST_WIDTH:,} coefficients": _width(formula, known) > _MOST_WIDTH,
        }
        for fault in (fault for fault, holds in faults.items() if holds):
            raise InputError(f"The {self.family} model `analysis={self.text!r}` {fault}.")
        for d in sorted(outcomes | formula.inputs):
            missing, label = np.isnan(known[:, d]), columns.labels[d]
            is_empty = missing.all() and d not in rules.derived
            if is_empty or (d in rules.carry and missing.any()):
                raise InputError(f"`analysis=` uses {label!r}, which is carried or empty.")
        if self.event is not None and (_events(columns, self.event, known) == _NEITHER).any():
            raise InputError(
                f"`event=` needs 1 or True for an event, and 0 or False for a censored time, in "
                f"{columns.labels[self.event]!r}."
            )

    def outcomes(self, formula: Formula) -> set[int]:
        return inputs_of(formula.response) | ({self.event} if self.event is not None else set())


def _width(formula: Formula, known: np.ndarray) -> float:
    levels = formula.levels(known)
    return sum(
        math.prod(len(levels[f]) for f in term if isinstance(f, int)) for term in formula.terms
    )


def _response(formula: Formula, values: np.ndarray) -> np.ndarray:
    response = formula.response
    return values[:, response] if isinstance(response, int) else response(values)


def _events(columns: Columns, d: int, values: np.ndarray) -> np.ndarray:
    """1 for an event, 0 for none, and -1 if unknown."""
    if not (levels := columns.levels[d]):
        cells = values[:, d]
        return np.select([np.isnan(cells), np.isin(cells, [0, 1])], [-1, cells], _NEITHER)
    meanings = [float(level) if level in (0, 1) else _NEITHER for level in levels]
    return np.array([*meanings, -1.0])[np.fmin(values[:, d], len(levels)).astype(np.intp)]


class OutcomeModel:
    """One draw of the analysis model's parameters, fitted to a bootstrap of the completed rows."""

    def __init__(
        self, chain: Chain, analysis: Analysis, formula: Formula, rng: np.random.Generator
    ) -> None:
        self.chain, self.analysis, self.formula = chain, analysis, formula
        whole = chain.concluded(slice(chain.n_fitted))
        y, family = _response(formula, whole), analysis.family
        is_fitted = ~np.isnan(y + _response(formula, chain.known[: chain.n_fitted]))
        if is_fitted.sum() <= len(formula.terms) + 2:  # as when the outcome is always derived
            is_fitted = ~np.isnan(y)
        rows, whole, y = np.flatnonzero(is_fitted), whole[is_fitted], y[is_fitted]
        weights = chain.bootstrap(rng, rows)
        weights /= weights.mean()

        # The outcome and the terms are put on a unit scale, for which the ridge is slight.
        scalings = {"linear": (y.mean(), y.std()), "logistic": (y.min(), np.ptp(y))}
        self.origin, unit = scalings.get(family, (0.0, y.mean()))
        self.unit, self.levels = unit or 1.0, formula.levels(whole)
        y = (y - self.origin) / self.unit
        seen = y if analysis.event is None else _events(formula.columns, analysis.event, whole) == 1
        self.mates = [_mates(groups, rows, seen) for groups in chain.table.groups]
        X = self._terms(rows, whole)
        self.centres = X.mean(axis=0)
        self.scales = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        X = (X - self.centres) / self.scales
        self._regress_auxiliaries(rows, X, weights)

        if family == "cox":
            order = np.argsort(y, kind="stable")
            self.times, self.intercept = y[order], 0.0
            self.slopes, self.hazards = fit_cox(X[order], y[order], seen[order], weights[order])
            return
        X = np.column_stack([np.ones(len(y)), X])
        slopes = fit_glm(X, y, weights * (self.unit if family == "poisson" else 1), family)[0]
        self.intercept, self.slopes = slopes[0], slopes[1:]
        self.variance = max(weights @ (y - X @ slopes) ** 2 / max(len(y) - len(slopes), 1), 1e-10)

    def _regress_auxiliaries(self, rows: np.ndarray, X: np.ndarray, weights: np.ndarray) -> None:
        """The slopes of the other features on the outcome's, given the analysis's terms `X`."""
        chain, outcomes = self.chain, self.analysis.outcomes(self.formula)
        own = with_sources(chain.rules, outcomes | self.formula.inputs)
        self.auxiliaries = chain.design.without(chain.constraints.following(*own))
        self.outcomes = chain.design.of(sorted(outcomes))
        X = np.column_stack([chain.features[self.outcomes][:, rows].T, X, np.ones(len(X))])
        weighted = X.T * weights
        sums = weighted @ chain.features[self.auxiliaries][:, rows].T
        slopes = np.linalg.solve(weighted @ X + RIDGE * np.eye(len(weighted)), sums)
        self.echoes = slopes[: len(self.outcomes)].T.astype(np.float32)

    def without_outcome(self, features: np.ndarray) -> np.ndarray:
        features = features.copy()
        features[self.auxiliaries] -= self.echoes @ features[self.outcomes]
        return features

    def _terms(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        mates = (each[rows] for each in self.mates)
        return np.column_stack([self.formula.matrix(values, self.levels), *mates])

    def index(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The linear predictor of some of the chain's `rows`, were they to hold these `values`."""
        slopes = self.slopes / self.scales
        return self._terms(rows, values) @ slopes + (self.intercept - self.centres @ slopes)

    def log_likelihood(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Up to a constant for each row. A row to which the outcome does not apply gets 0."""
        eta = self.index(rows, values)
        y = (_response(self.formula, values) - self.origin) / self.unit
        if self.analysis.family == "linear":
            result = -0.5 * (y - eta) ** 2 / self.variance
        elif self.analysis.family == "logistic":
            result = y * eta - np.logaddexp(0, eta)
        elif self.analysis.event is None:
            result = self.unit * (y * eta - np.exp(np.minimum(eta, 50)))
        else:
            died = _events(self.formula.columns, self.analysis.event, values) == 1
            hazards = np.r_[0, self.hazards][np.searchsorted(self.times, y, side="right")]
            result = died * eta - hazards * np.exp(np.minimum(eta, 50))
        return np.where(np.isnan(y), 0.0, result)


def with_sources(rules: Rules, columns: set[int]) -> set[int]:
    """These columns, and those from which the derived ones among them are computed."""
    return columns.union(*(rules.sources[d] for d in columns if d in rules.derived))


def _mates(groups: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The shrunken mean outcome of the other rows in each row's cluster."""
    own = np.zeros((2, len(groups)))
    own[0, rows], own[1, rows] = y - y.mean(), 1
    sums, counts = (np.bincount(groups, each)[groups] - each for each in own)
    return sums / (counts + 2)


@dataclass(frozen=True, eq=False)
class Compatible:
    """A covariate of the analysis, or with no `proposer` its outcome.

    The first cycle is by plain `donors`, so that every fill is a value that could donate.
    """

    donors: Donors
    proposer: Donors | None
    analysis: Analysis
    formula: Formula
    name = "compatible donors"
    cycles = _CYCLES

    @classmethod
    def wrapping(
        cls, donors: Donors, analysis: Analysis, formula: Formula, constraints: Constraints
    ) -> "Compatible | None":
        """None if the analysis does not use the donors' columns."""
        covariates = with_sources(constraints.rules, formula.inputs)
        outcomes = with_sources(constraints.rules, analysis.outcomes(formula)) - covariates
        if not constraints.following(*donors.columns).isdisjoint(formula.inputs):
            hidden = donors.hidden | constraints.following(*outcomes, *analysis.outcomes(formula))
            is_free = donors.anchor and hidden.isdisjoint(donors.anchor.terms)
            proposer = replace(donors, hidden=hidden, anchor=donors.anchor if is_free else None)
            return cls(donors, proposer, analysis, formula)
        return None if outcomes.isdisjoint(donors.columns) else cls(donors, None, analysis, formula)

    @property
    def columns(self) -> list[int]:
        return self.donors.columns

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        if chain.cycle == 0:
            self.donors.draw(chain, rng)
            return
        model = chain.fitted(self, lambda: OutcomeModel(chain, self.analysis, self.formula, rng))
        rows = chain.lacking(*self.columns)
        if self.proposer is not None:
            self.proposer.draw_rows(
                chain, rows, rng, model.log_likelihood, adjusted=model.without_outcome
            )
            return
        index = model.index(np.arange(len(chain.values)), chain.concluded())
        self.donors.draw_rows(
            chain, rows, rng, summary=index / (index[: chain.n_fitted].std() + 1e-9)
        )
