"""The normal distribution, and EM for a multivariate one on rows with missing values."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from .._base.em import em_steps
from .._base.native import core

# Keeps the covariance of standardised columns invertible where the likelihood has no maximum.
_RIDGE = 1e-7
_FILL_PASSES = 10


def log_density(z: np.ndarray) -> np.ndarray:
    return -0.5 * (z * z + np.log(2 * np.pi))


def mills_ratio(z: np.ndarray) -> np.ndarray:
    """phi(z) / Phi(z)."""
    return np.exp(log_density(z) - special.log_ndtr(z))


class Completion(NamedTuple):
    """Rows with conditional means filled in, and two sums over them of the missing cells m.

    With the precision P, `covariance` sums inv(P_mm), and `log_det` sums log det P_mm.
    """

    rows: np.ndarray
    covariance: np.ndarray
    log_det: float


def complete(centred: np.ndarray, precision: np.ndarray, n_threads: int) -> Completion:
    """The E-step. It is fastest when rows with the same pattern are adjacent."""
    return Completion(*core().gaussian.expect(centred, precision, n_threads))


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class GaussianEM:
    """An `EMProblem` on standardised rows. `ridge` is added to each variance."""

    rows: np.ndarray
    n_threads: int = 1
    ridge: float = _RIDGE

    def start(self) -> Gaussian:
        width = self.rows.shape[1]
        return Gaussian(np.zeros(width), np.eye(width))

    def complete(self, parameters: Gaussian) -> tuple[Completion, np.ndarray, float]:
        """The centred rows' completion, the precision, and the covariance's log determinant."""
        factor = linalg.cho_factor(parameters.covariance)
        precision = linalg.cho_solve(factor, np.eye(len(parameters.mean)))
        completion = complete(self.rows - parameters.mean, precision, self.n_threads)
        return completion, precision, 2 * np.log(factor[0].diagonal()).sum()

    def e_step(self, parameters: Gaussian) -> tuple[float, Gaussian]:
        """The statistics are the expected mean and covariance of the complete rows.

        The known cells o of a row have log det S_oo = log det S + log det P_mm.
        """
        (centred, conditional, blocks), precision, log_det = self.complete(parameters)
        n_rows, width = centred.shape
        scatter = centred.T @ centred + n_rows * self.ridge * np.eye(width)
        shift = centred.mean(axis=0)
        covariance = (scatter + (conditional + conditional.T) / 2) / n_rows - np.outer(shift, shift)
        constant = np.count_nonzero(~np.isnan(self.rows)) * np.log(2 * np.pi)
        deviance = n_rows * log_det + blocks + np.sum(precision * scatter) + constant
        return -deviance / 2, Gaussian(parameters.mean + shift, covariance)

    def m_step(self, parameters: Gaussian, statistics: Gaussian) -> Gaussian:
        return statistics

    def repair(self, proposal: Gaussian, safe: Gaussian) -> Gaussian:
        return proposal if linalg.eigvalsh(proposal.covariance)[0] > self.ridge / 2 else safe


def regression_fill(rows: np.ndarray) -> np.ndarray:
    """Standardised rows with each missing value predicted, roughly, from its row's known ones."""
    if not np.isnan(rows).any():
        return rows
    problem = GaussianEM(rows, ridge=1 / len(rows))
    *_, (_, fitted) = islice(em_steps(problem, problem.start(), accelerate=True), _FILL_PASSES)
    return problem.complete(fitted)[0].rows + fitted.mean
