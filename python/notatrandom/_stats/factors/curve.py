"""A mixture of factor analysers whose cells are known with probability Phi(a[column] + b y).

cpp/factors/detection.hpp has the E-step. The columns share the slope b, which is what lets the
known cells of a row tell how much lower its missing ones are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .em import FactorEM, FactorStatistics
from .parameters import FactorParameters

# A normal prior on a and b for standardised columns. It only keeps them finite at a sharp limit.
_PRIOR_PRECISION = 0.01
# At a sharp limit the sums have only the known cells' half of the complete-data curvature, and
# whole steps oscillate.
_DAMPING = 0.5
_FIRST_SLOPE = 1e-3  # a slope of 0 would take the column off the curve


@dataclass(frozen=True, eq=False)
class CurveParameters(FactorParameters):
    """`curve` holds each column's intercept, and under it its slope: 0 if it is off the curve."""

    curve: np.ndarray  # (2, D)

    @classmethod
    def flat(
        cls, mixture: FactorParameters, known_shares: np.ndarray, units: np.ndarray
    ) -> "CurveParameters":
        """A start for EM, at which cells are missing all but at random."""
        intercepts = np.where(units > 0, special.ndtri(np.clip(known_shares, 1e-4, 1 - 1e-4)), 0)
        return cls.of(mixture, np.array([intercepts, _FIRST_SLOPE * units]))

    @classmethod
    def of(cls, mixture: FactorParameters, curve: np.ndarray) -> "CurveParameters":
        return cls(mixture.log_weights, mixture.means, mixture.loadings, mixture.log_noise, curve)

    def rescaled(self, offsets: np.ndarray, scales: np.ndarray) -> "CurveParameters":
        intercepts, slopes = self.curve
        curve = np.array([intercepts - slopes * offsets / scales, slopes / scales])
        return self.of(super().rescaled(offsets, scales), curve)


@dataclass
class CurveEM(FactorEM):
    """EM for `CurveParameters`. Column d has the slope `b * units[d]`, or with a unit of 0 none."""

    units: np.ndarray

    def e_step(self, parameters: FactorParameters) -> tuple[float, FactorStatistics]:
        objective, statistics = super().e_step(parameters)
        intercepts, slope = self._curve(parameters)
        return objective - _PRIOR_PRECISION / 2 * (intercepts @ intercepts + slope**2), statistics

    def m_step(self, parameters: FactorParameters, statistics: FactorStatistics) -> CurveParameters:
        """The mixture's update, and a Newton step for the curve (Lange's EM gradient algorithm).

        The curvature is diagonal but for the slope's row, so the intercepts are eliminated first.
        """
        intercepts, slope = self._curve(parameters)
        by_a, by_b, aa, ab, bb = statistics.curve_sums.T
        by_a, aa, ab = by_a - _PRIOR_PRECISION * intercepts, aa + _PRIOR_PRECISION, ab * self.units
        gradient = by_b @ self.units - _PRIOR_PRECISION * slope - (ab / aa) @ by_a
        curvature = bb @ self.units**2 + _PRIOR_PRECISION - (ab / aa) @ ab
        step = _DAMPING * gradient / curvature
        curve = [
            intercepts + (_DAMPING * by_a - ab * step) / aa,
            (slope + step or _FIRST_SLOPE) * self.units,
        ]
        return CurveParameters.of(super().m_step(parameters, statistics), np.array(curve))

    def _curve(self, parameters: FactorParameters) -> tuple[np.ndarray, float]:
        assert isinstance(parameters, CurveParameters)
        intercepts, slopes = parameters.curve
        return intercepts, float(slopes @ self.units / (self.units @ self.units))
