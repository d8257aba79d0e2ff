"""Quick fits of factor analysers, and a classifier that has one for each class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from .._base.loop import run_steps
from .._stats.factors import (
    Chunk,
    FactorEM,
    FactorParameters,
    FactorPrior,
    pattern_order,
    start_from,
)
from .._stats.predictor import Predictor
from ._paths import Sample

NOISE_FLOORS = (0.03, 0.1, 0.3)

_MAX_ROWS = 10_000


def rough_mixture(
    X: np.ndarray, sample: Sample, n_components: int, n_factors: int, prior: FactorPrior
) -> FactorParameters:
    """A rough fit to scaled rows, which is all that a classifier needs."""
    rng = np.random.default_rng(sample.seed)
    rows = X[rng.permutation(len(X))[:_MAX_ROWS]]
    rows = rows[pattern_order(rows)]
    problem = FactorEM(Chunk(rows).statistics, prior, sample.n_threads)
    start = start_from(rows, n_components, n_factors, rng)
    return run_steps(problem.steps(start, accelerate=True), max_iter=20, tol=1e-3).state


@dataclass(frozen=True, eq=False)
class ClassDensities(Predictor):
    log_prior: np.ndarray
    densities: list[FactorParameters]

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        scores = np.column_stack([density.score(X, 1)[0] for density in self.densities])
        return log_softmax(self.log_prior + scores, axis=1)


def quadratic_path(sample: Sample, *, noise_floor: float) -> Iterator[ClassDensities]:
    """A factor analyser for each class, with ever more factors."""
    classes = [sample.X[sample.y == c] for c in range(sample.n_classes)]
    prior = FactorPrior(2.0, np.full(sample.X.shape[1], noise_floor))
    for n_factors in sample.steps(factor_counts(sample)):
        densities = [rough_mixture(rows, sample, 1, n_factors, prior) for rows in classes]
        yield ClassDensities(sample.log_prior, densities)


def factor_counts(sample: Sample) -> list[int]:
    return [count for count in (0, 2, 4, 8, 16) if count < sample.X.shape[1]]
