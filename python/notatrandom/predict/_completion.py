"""Drawing the missing cells from mixtures of factor analysers, and averaging over the draws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from .._stats.factors import FactorParameters, FactorPrior, row_keys
from .._stats.predictor import Predictor
from ._densities import rough_mixture
from ._paths import Path, Sample, together
from ._scaling import Scaling

N_DRAWS = 24


@dataclass(frozen=True, eq=False)
class Completer:
    """Mixtures of several sizes, which take turns to draw. They work on warped columns."""

    scaling: Scaling
    mixtures: list[FactorParameters]
    seed: int

    @classmethod
    def of(cls, sample: Sample) -> "Completer":
        if "completer" not in sample.memo:
            scaling = Scaling.of(sample.X, warp=True)
            X = scaling(sample.X)
            sizes = sorted({min(size, len(X) // 50 + 1) for size in (2, 4, 8)})
            n_factors = min(X.shape[1] - 1, 8)
            prior = FactorPrior(0.5, np.full(X.shape[1], 0.005))
            mixtures = [rough_mixture(X, sample, size, n_factors, prior) for size in sizes]
            sample.memo["completer"] = cls(scaling, mixtures, sample.seed)
        return sample.memo["completer"]

    def draws(self, X: np.ndarray, gaps: np.ndarray, numbers: range) -> Iterator[np.ndarray]:
        """Copies of `X` with its `gaps` drawn. A row's draws depend on that row alone."""
        rows, keys = self.scaling(X), row_keys(X)
        for number in numbers:
            mixture = self.mixtures[number % len(self.mixtures)]
            (drawn,) = mixture.sample(rows, keys, self.seed + number, 1, 1)
            yield np.where(gaps, self.scaling.inverse(drawn), X)


@dataclass(frozen=True, eq=False)
class Completed(Predictor):
    """The mean probabilities of `inner` over draws of the gaps in the marked `columns`."""

    completer: Completer
    columns: np.ndarray
    draw_numbers: range
    inner: Predictor

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        gaps = np.isnan(X) & self.columns
        open_rows = gaps.any(axis=1)
        if not open_rows.any():
            return self.inner.log_proba(X)
        draws = self.completer.draws(X[open_rows], gaps[open_rows], self.draw_numbers)
        averages = _log_mean([self.inner.log_proba(draw) for draw in draws])
        log_proba = np.empty((len(X), averages.shape[1]))
        log_proba[open_rows] = averages
        if not open_rows.all():
            log_proba[~open_rows] = self.inner.log_proba(X[~open_rows])
        return log_proba


@dataclass(frozen=True, eq=False)
class Averaged(Predictor):
    members: list[Predictor]

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        return _log_mean([member.log_proba(X) for member in self.members])


def _log_mean(log_probas: list[np.ndarray]) -> np.ndarray:
    return logsumexp(log_probas, axis=0) - np.log(len(log_probas))


def multiply_imputed(path: Path, sample: Sample) -> Iterator[Predictor]:
    """Learn on each of several completions, and average. A complete table needs only one fit."""
    completer = Completer.of(sample)
    gaps = np.isnan(sample.X)
    n_fits = 1 if not gaps.any() else 6 if sample.is_final else 3
    walks = (path(sample.with_features(X)) for X in completer.draws(sample.X, gaps, range(n_fits)))
    everywhere = np.ones(gaps.shape[1], dtype=bool)
    each = N_DRAWS // n_fits
    numbers = [range(i * each, (i + 1) * each) for i in range(n_fits)]
    for steps in together(walks, sample):
        pairs = zip(numbers, steps, strict=True)
        yield Averaged([Completed(completer, everywhere, *pair) for pair in pairs])


def ready_for_first_gaps(predictor: Predictor, sample: Sample) -> Predictor:
    """Average over draws wherever training had too few gaps to show what a gap means."""
    unpractised = np.isnan(sample.X).sum(axis=0) < min(10, 0.03 * len(sample.X))
    if not unpractised.any():
        return predictor
    return Completed(Completer.of(sample), unpractised, range(N_DRAWS), predictor)
