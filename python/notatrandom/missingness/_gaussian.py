"""The mean and covariance of a table with gaps, by EM.

With the precision P, a row's gaps m have covariance inv(P_mm), and mean -inv(P_mm) P_mo x_o once
centred. So only blocks as large as the gaps are inverted, one for each pattern.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ._patterns import Patterns

# Keeps the covariance of standardised columns invertible where the likelihood has no maximum.
_RIDGE = 1e-7
_BATCH_CELLS = 2**21


@dataclass(frozen=True)
class MeanAndCovariance:
    mean: np.ndarray
    covariance: np.ndarray


class IncompleteGaussian:
    """An `EMProblem` on standardised columns."""

    n_threads = 1

    def __init__(self, values: np.ndarray, patterns: Patterns) -> None:
        self.known = ~np.isnan(values)
        self.values = np.nan_to_num(values)
        self.batches = list(_batches(patterns))

    def start(self) -> MeanAndCovariance:
        width = self.values.shape[1]
        return MeanAndCovariance(np.zeros(width), np.eye(width))

    def complete(
        self, parameters: MeanAndCovariance
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Centred rows filled with means, P, the gaps' summed covariance, and sum log det S_oo."""
        n_rows, width = self.values.shape
        factor = linalg.cho_factor(parameters.covariance)
        precision = linalg.cho_solve(factor, np.eye(width))
        centred = (self.values - parameters.mean) * self.known
        pull = centred @ precision
        spread = np.zeros(width * width)
        log_det = 2 * n_rows * np.log(np.diag(factor[0])).sum()
        for rows, gaps, of_row in self.batches:
            counts = np.bincount(of_row)
            cells = gaps[:, :, None] * width + gaps[:, None, :]
            blocks = precision.take(cells)
            inverses = np.linalg.inv(blocks)
            where = rows[:, None], gaps[of_row]
            centred[where] = -np.einsum("nij,nj->ni", inverses[of_row], pull[where])
            weighted = inverses * counts[:, None, None]
            spread += np.bincount(cells.ravel(), weighted.ravel(), len(spread))
            log_det += counts @ np.linalg.slogdet(blocks)[1]
        return centred, precision, spread.reshape(width, width), log_det

    def e_step(self, parameters: MeanAndCovariance) -> tuple[float, MeanAndCovariance]:
        """The statistics are the expected mean and covariance of the complete rows."""
        centred, precision, spread, log_det = self.complete(parameters)
        n_rows, width = centred.shape
        scatter = centred.T @ centred + n_rows * _RIDGE * np.eye(width)
        shift = centred.mean(axis=0)
        covariance = (scatter + (spread + spread.T) / 2) / n_rows - np.outer(shift, shift)
        constant = np.count_nonzero(self.known) * np.log(2 * np.pi)
        objective = -(log_det + np.sum(precision * scatter) + constant) / 2
        return objective, MeanAndCovariance(parameters.mean + shift, covariance)

    def m_step(
        self, parameters: MeanAndCovariance, statistics: MeanAndCovariance
    ) -> MeanAndCovariance:
        return statistics

    def repair(self, proposal: MeanAndCovariance, safe: MeanAndCovariance) -> MeanAndCovariance:
        return proposal if linalg.eigvalsh(proposal.covariance)[0] > _RIDGE / 2 else safe


def work_per_step(patterns: Patterns) -> float:
    """A rough count of one step's arithmetic, with a gathered cell counted as 100 operations."""
    gaps, width = patterns.missing.sum(axis=1).astype(float), patterns.missing.shape[1]
    per_row = width * (width + 100) + 10 * gaps**2
    return float((2 * gaps**3 + 100 * gaps**2).sum() + patterns.counts @ per_row + width**3)


def _batches(patterns: Patterns) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Rows with equally many gaps: the rows, their patterns' gaps, and each row's pattern."""
    sizes = patterns.missing.sum(axis=1)[patterns.of_row]
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        alike = alike[np.argsort(patterns.of_row[alike], kind="stable")]
        length = max(_BATCH_CELLS // size**2, 1)
        for start in range(0, len(alike), length):
            rows = alike[start : start + length]
            present, of_row = np.unique(patterns.of_row[rows], return_inverse=True)
            yield rows, patterns.missing[present].nonzero()[1].reshape(-1, size), of_row
