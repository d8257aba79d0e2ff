"""Heckman's selection model: y = x'b + sigma e is seen if z'c + u > 0, and corr(e, u) = rho.

A binary y is whether x'b + e > 0. The designs hold their own intercepts, and are on a unit scale.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, ndtr

from .._base.warnings import ConvergenceWarning, SelectionWarning, warn
from .._stats.gaussian import mills_ratio
from ._likelihoods import (
    IndexModel,
    Maximum,
    bivariate_normal_cdf,
    probit,
    selected_binary,
    selected_number,
    truncated_quantile,
    weighted_products,
)

_STARTING_RHOS = (0.0, -0.5, 0.5, -0.9, 0.9)  # the likelihood can have several maxima
_WEAK_INSTRUMENTS = 10.0
_EDGE = 0.99
_LOST = math.atanh(0.999)


@dataclass(frozen=True, eq=False)
class SelectionParameters:
    """`sigma` is None for a binary outcome."""

    outcome: np.ndarray
    response: np.ndarray
    rho: float
    sigma: float | None

    @classmethod
    def of(cls, parameters: np.ndarray, X: np.ndarray, Z: np.ndarray) -> "SelectionParameters":
        """From b, c, atanh rho and, for a number, log sigma, one after the other."""
        outcome, response, (angle, *rest) = np.split(
            parameters, np.cumsum([X.shape[1], Z.shape[1]])
        )
        rho = min(max(math.tanh(angle), -1 + 1e-9), 1 - 1e-9)
        return cls(outcome, response, rho, math.exp(rest[0]) if rest else None)

    def mean(self, X: np.ndarray, Z: np.ndarray, side: int) -> np.ndarray:
        """E[y] for rows that are seen (`side` 1), unseen (-1) or either (0)."""
        index, reach, rho = X @ self.outcome, side * Z @ self.response, side * self.rho
        if self.sigma is not None:
            return index + self.sigma * rho * mills_ratio(reach)
        reach = np.maximum(reach, -6)  # beyond which the ratio below is mostly rounding
        return np.clip(bivariate_normal_cdf(index, reach, np.array(rho)) / ndtr(reach), 0, 1)

    def draw_unseen(
        self, X: np.ndarray, Z: np.ndarray, uniforms: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        """u below -z'c, then e given u, from two rows of `uniforms`. A number keeps to `limits`."""
        u = truncated_quantile(uniforms[0], np.array(-np.inf), -Z @ self.response)
        sigma = self.sigma or 1.0
        mean, spread = X @ self.outcome + sigma * self.rho * u, sigma * math.sqrt(1 - self.rho**2)
        y = mean + spread * truncated_quantile(uniforms[1], *(limits - mean) / spread)
        return 1.0 * (y > 0) if self.sigma is None else y


@dataclass(frozen=True)
class SelectionProblem:
    """Z is X followed by the instruments. Both are dense arrays, or both sparse."""

    X: Any
    Z: Any
    y: np.ndarray
    is_binary: bool
    weights: np.ndarray
    penalty: float = 0.0

    @property
    def model(self) -> IndexModel:
        scalars = [np.ones((len(self.y), 1))] * (1 if self.is_binary else 2)
        likelihood = (selected_binary if self.is_binary else selected_number)(self.y)
        return IndexModel([self.X, self.Z, *scalars], likelihood, self.weights, self.penalty)

    def parameters(self, maximum: Maximum) -> SelectionParameters:
        return SelectionParameters.of(maximum.parameters, self.X, self.Z)

    def maximise(self) -> Maximum:
        """The best of several climbs from the separate fits of the two equations."""
        seen = ~np.isnan(self.y)
        X, y, weights = self.X[seen], self.y[seen], self.weights[seen]
        if self.is_binary:
            outcome, log_sigma = self._probit(X, y > 0, weights).parameters, []
        else:
            outcome = linalg.lstsq(_gram(X), y @ X, lapack_driver="gelsy")[0]
            log_sigma = [math.log(max(np.std(y - X @ outcome), 1e-6))]
        response = self._response.parameters
        starts = [np.r_[outcome, response, math.atanh(rho), log_sigma] for rho in _STARTING_RHOS]
        # The likelihood may rise without end towards |rho| = 1, which is no estimate.
        place = self.X.shape[1] + self.Z.shape[1]
        climbs = (self.model.maximise(start, lambda p: abs(p[place]) > _LOST) for start in starts)
        return max(climbs, key=lambda m: (self._is_inner(m), m.objective))

    def rho_with_error(self, maximum: Maximum) -> tuple[float, float]:
        rho, place = self.parameters(maximum).rho, self.X.shape[1] + self.Z.shape[1]
        return rho, (1 - rho**2) * math.sqrt(maximum.covariance[place, place])

    def instrument_strength(self) -> tuple[float, float]:
        """The instruments' likelihood-ratio statistic for who is seen, over its df; and its p."""
        ranks = [np.linalg.matrix_rank(_gram(D), hermitian=True) for D in (self.Z, self.X)]
        df = ranks[0] - ranks[1]
        if not df:
            return math.nan, math.nan
        without = self._probit(self.X, ~np.isnan(self.y), self.weights)
        statistic = max(2 * (self._response.objective - without.objective), 0.0)
        return statistic / df, float(chdtrc(df, statistic))

    def warn_of_doubts(self, maximum: Maximum, subject: str, setting: str) -> float:
        """Warn if the data cannot bear the model, and return the instruments' strength."""
        strength, pvalue = self.instrument_strength()
        hint = f"Name in `{setting}=` a column that affects only whether it is known."
        if math.isnan(strength):
            warn(
                f"The selection model of {subject} has no instrument, so its correction rests on "
                "normal errors alone.",
                SelectionWarning,
                hint,
            )
        elif strength < _WEAK_INSTRUMENTS:
            warn(
                f"The instruments for {subject} are weak: their strength is {strength:.1f} "
                f"(p = {pvalue:.2g}), and {_WEAK_INSTRUMENTS:g} is wanted. The correction rests "
                "mostly on normal errors.",
                SelectionWarning,
                hint,
            )
        if not self._is_inner(maximum):
            warn(
                f"The selection model of {subject} has no clear maximum (rho is "
                f"{self.parameters(maximum).rho:.3f}), so its estimates and standard errors cannot "
                "be trusted. Transform a skewed outcome, or drop a column that decides the outcome "
                "or whether it is known.",
                ConvergenceWarning,
            )
        return strength

    @cached_property
    def _response(self) -> Maximum:
        return self._probit(self.Z, ~np.isnan(self.y), self.weights)

    def _is_inner(self, maximum: Maximum) -> bool:
        return maximum.converged and abs(self.parameters(maximum).rho) < _EDGE

    def _probit(self, design: Any, outcomes: np.ndarray, weights: np.ndarray) -> Maximum:
        model = IndexModel([design], probit(outcomes), weights, max(self.penalty, 1e-6))
        return model.maximise(np.zeros(design.shape[1]))


def _gram(design: Any) -> np.ndarray:
    return weighted_products(design, np.ones(design.shape[0]), design)
