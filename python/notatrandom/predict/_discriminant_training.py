"""Gaussian classes with factor covariances: one for all, or one for each class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from .._base.em import em_steps
from .._base.loop import Callback, Run, run_steps
from .._base.native import core
from .._data import column_means
from .._stats.factors import Chunk, FactorParameters, FactorPrior, pattern_order, start_from
from ._paths import Predictor, Sample, normalised
from ._strategies import FEWEST_ROWS, rough_mixture

if TYPE_CHECKING:
    from .._core import discriminant

PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1)
NOISE_FLOORS = (0.03, 0.1, 0.3)

_PRIOR_ROWS = 1.0
_LOG_NOISE_RANGE = np.log([1e-6, 1e6])


@dataclass(frozen=True, eq=False)
class Discriminant(Predictor):
    log_weights: np.ndarray  # (C,)
    means: np.ndarray  # (C, D)
    loadings: np.ndarray  # (D, Q)
    log_noise: np.ndarray  # (D,)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.log_weights, self.means, self.loadings, self.log_noise

    def native(self) -> "discriminant.Model":
        return core().discriminant.Model(
            log_weights=self.log_weights,
            means=self.means,
            loadings=self.loadings,
            log_noise=self.log_noise,
        )

    def scores(self, X: np.ndarray) -> np.ndarray:
        return core().discriminant.classify(self.native(), X, n_threads=1)

    def of_class(self, c: int) -> FactorParameters:
        return FactorParameters(
            np.zeros(1), self.means[[c]], self.loadings[None], self.log_noise[None]
        )

    def tempered(self, confidence: float) -> "Discriminant":
        """Dividing the covariance by `confidence` multiplies the evidence by it."""
        loadings = self.loadings / np.sqrt(confidence)
        return replace(self, loadings=loadings, log_noise=self.log_noise - np.log(confidence))

    def flattened(self) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self.arrays])

    def unflattened(self, flat: np.ndarray) -> "Discriminant":
        parts = np.split(flat, np.cumsum([array.size for array in self.arrays[:-1]]))
        return Discriminant(*(p.reshape(a.shape) for p, a in zip(parts, self.arrays, strict=True)))


class GenerativeEM:
    """The factor mixture's E-step on each class's rows, and an M-step that ties the covariances.

    Each class also sees one pseudo-observation of independent standard normals, so the columns
    should be standardised.
    """

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.n_threads = sample.n_threads
        self._prior = FactorPrior(_PRIOR_ROWS, np.zeros(sample.X.shape[1]))
        order = pattern_order(sample.X)
        classes = (order[sample.y[order] == c] for c in range(sample.n_classes))
        self._chunks = [Chunk(sample.X[rows], sample.weights[rows]) for rows in classes]

    def start(self, n_factors: int, rng: np.random.Generator) -> Discriminant:
        sample = self._sample
        means = np.array([column_means(chunk.rows) for chunk in self._chunks])
        shared = start_from(sample.X - means[sample.y], 1, n_factors, rng)
        return Discriminant(sample.prior, means, shared.loadings[0], shared.log_noise[0])

    def steps(self, start: Discriminant) -> Iterator[tuple[float, Discriminant]]:
        return em_steps(self, start, accelerate=True)

    def e_step(self, parameters: Discriminant) -> tuple[float, np.ndarray]:
        self._sample.heed_cancellation()
        objective = self._sample.counts @ parameters.log_weights
        moments = []
        for c, chunk in enumerate(self._chunks):
            density = parameters.of_class(c)
            statistics = chunk.statistics(density, self.n_threads)
            objective += statistics.log_likelihood
            objective += self._prior.log_density(density)
            moments.append(statistics.moments[0, :, : len(parameters.loadings)])
        return objective, np.array(moments)

    def m_step(self, parameters: Discriminant, statistics: np.ndarray) -> Discriminant:
        means, loadings, log_noise = _tied_maximum(statistics, parameters.loadings.shape[1])
        return Discriminant(self._sample.prior, means, loadings, log_noise)

    def repair(self, proposal: Discriminant, safe: Discriminant) -> Discriminant:
        return replace(proposal, log_noise=np.clip(proposal.log_noise, *_LOG_NOISE_RANGE))


def _tied_maximum(moments: np.ndarray, n_factors: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress each column on the factors, with an intercept for each class.

    `moments` is classes x sums x columns, with the sums of cpp/factors/mixture.hpp. Centring them
    within each class eliminates the intercepts.
    """
    sizes = [n_factors * (n_factors + 1) // 2, n_factors, 1, n_factors, 1]
    tt, t, n, xt, x, xx = np.split(moments, np.cumsum(sizes), axis=1)
    n = n + _PRIOR_ROWS
    n_prior = _PRIOR_ROWS * len(moments)

    gram = np.empty((moments.shape[2], n_factors, n_factors))
    i, j = np.tril_indices(n_factors)
    gram[:, i, j] = gram[:, j, i] = tt.sum(axis=0).T
    gram += n_prior * np.eye(n_factors) - (t / n).T @ t.transpose(2, 0, 1)
    cross = (xt - t * x / n).sum(axis=0).T
    loadings = np.linalg.solve(gram, cross[:, :, None])[:, :, 0]
    means = (x[:, 0] - np.einsum("cqd,dq->cd", t, loadings)) / n[:, 0]
    squares = (xx - x**2 / n).sum(axis=(0, 1)) + n_prior - (loadings * cross).sum(axis=1)
    log_noise = np.log(np.maximum(squares, 1e-300) / n.sum(axis=(0, 1)))
    return means, loadings, np.clip(log_noise, *_LOG_NOISE_RANGE)


def maximise_conditional(
    model: Discriminant,
    sample: Sample,
    penalty: float,
    *,
    max_iter: int,
    tol: float,
    callback: Callback | None = None,
) -> Run[Discriminant]:
    """L-BFGS on the labels' log-likelihood less penalty / 2 times the squared move from `model`."""
    anchor = model.flattened()
    labels = sample.y.astype(np.int32)
    trace: list[float] = []
    stopped = False

    def objective(move: np.ndarray) -> tuple[float, np.ndarray]:
        sample.heed_cancellation()
        value, gradient = core().discriminant.conditional_likelihood(
            model.unflattened(anchor + move).native(), sample.X, labels, sample.n_threads
        )
        return penalty / 2 * (move @ move) - value, penalty * move - gradient

    def record(intermediate_result: OptimizeResult) -> None:
        nonlocal stopped
        trace.append(-float(intermediate_result.fun))
        if callback is not None and callback(len(trace), trace[-1]):
            stopped = True
            raise StopIteration

    found = minimize(
        objective,
        np.zeros_like(anchor),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        options={"maxiter": max_iter, "ftol": tol, "gtol": tol},
    )
    cut_short = tol > 0 and len(trace) == max_iter
    converged = tol > 0 and not (cut_short or stopped)
    fitted = model.unflattened(anchor + found.x)
    return Run(fitted, np.array(trace or [-found.fun]), converged, cut_short)


def generative_path(n_factors: int, sample: Sample) -> Iterator[Discriminant]:
    """One rough fit."""
    problem = GenerativeEM(sample)
    start = problem.start(n_factors, np.random.default_rng(sample.seed))
    yield run_steps(problem.steps(start), max_iter=20, tol=1e-4).state


def discriminative_path(
    n_factors: int, confidence: float, sample: Sample
) -> Iterator[Discriminant]:
    """Ever further from the generative fit."""
    generative = next(generative_path(n_factors, sample)).tempered(confidence)
    for penalty in sample.steps(PENALTIES):
        yield maximise_conditional(generative, sample, penalty, max_iter=100, tol=1e-4).state


@dataclass(frozen=True, eq=False)
class ClassDensities(Predictor):
    log_prior: np.ndarray
    densities: list[FactorParameters]

    def scores(self, X: np.ndarray) -> np.ndarray:
        scores = np.column_stack([density.score(X, 1)[0] for density in self.densities])
        return normalised(self.log_prior + scores)


def quadratic_path(sample: Sample, noise_floor: float) -> Iterator[ClassDensities]:
    """A factor analyser for each class, with ever more factors."""
    classes = [sample.rows(sample.y == c) for c in range(sample.n_classes)]
    classes = [rows if len(rows.y) >= FEWEST_ROWS else sample for rows in classes]
    prior = FactorPrior(2.0, np.full(sample.X.shape[1], noise_floor))
    for n_factors in sample.steps([n for n in (0, 2, 4, 8, 16, 32) if n < sample.X.shape[1]]):
        yield ClassDensities(sample.prior, [rough_mixture(c, 1, n_factors, prior) for c in classes])
