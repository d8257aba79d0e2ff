"""The ways to give rows with missing values to a learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._base.loop import run_steps
from .._base.native import core
from .._stats.factors import (
    Chunk,
    FactorEM,
    FactorParameters,
    FactorPrior,
    pattern_order,
    row_keys,
    start_from,
)
from ._features import Scaling, filled
from ._paths import Path, Predictor, Sample, walk

STRATEGIES = ("zero", "mean", "multiple", "reduced", "augmented", "conditional")
N_DRAWS = 24
# No mean of fewer rows is kept, since it would give them away.
FEWEST_ROWS = 4

_MIXTURE_ROWS = 5000
_ROWS_PER_COMPONENT = 50
_QUANTILES = 129
_MAX_PATTERNS = 24
_MIN_PATTERN_ROWS = 20


def rough_mixture(
    sample: Sample, n_components: int, n_factors: int, prior: FactorPrior
) -> FactorParameters:
    """A rough fit of factor analysers to scaled rows, which is all that prediction needs."""
    sample.heed_cancellation()
    some = sample.rows(pattern_order(sample.X[:_MIXTURE_ROWS]))
    problem = FactorEM(Chunk(some.X, some.weights).statistics, prior, sample.n_threads)
    start = start_from(some.X, n_components, n_factors, np.random.default_rng(sample.seed))
    fit = run_steps(problem.steps(start, accelerate=True), max_iter=20, tol=1e-3).state
    kept = fit.log_weights >= min(np.log(FEWEST_ROWS / len(some.y)), fit.log_weights.max())
    log_weights = fit.log_weights[kept] - logsumexp(fit.log_weights[kept])
    return FactorParameters(log_weights, fit.means[kept], fit.loadings[kept], fit.log_noise[kept])


@dataclass(frozen=True, eq=False)
class Completer:
    """Mixtures of factor analysers of several sizes, on warped columns.

    A draw is mapped from the mixtures' `drawn_quantiles` to the column's own `quantiles`. So draws
    keep a column's distribution, though it be skewed or an indicator.
    """

    scaling: Scaling
    mixtures: list[FactorParameters]
    drawn_quantiles: np.ndarray
    quantiles: np.ndarray
    seed: int

    @classmethod
    def of(cls, sample: Sample, scaling: Scaling, sources: np.ndarray) -> "Completer":
        X = scaling(sample.X)
        mixtures = _best_mixtures(sample.with_features(X), sources)

        def drawn(rows: np.ndarray) -> np.ndarray:
            keys = np.arange(len(rows), dtype=np.uint64)
            return np.vstack([m.sample(rows, keys, sample.seed, 1, 1)[0] for m in mixtures])

        def quantiles(rows: np.ndarray) -> np.ndarray:
            places = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(rows)
            return np.sort(rows.T)[:, places.astype(int)].copy()

        n_draws = np.clip(10**6 // X.shape[1], 100, 1000)
        unknown, some = np.full((n_draws, X.shape[1]), np.nan), X[:n_draws]
        completed = scaling.unwarped(quantiles(drawn(some)).T).T.copy()
        return cls(scaling, mixtures, quantiles(drawn(unknown)), completed, sample.seed)

    def moments(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`X` with the missing values' conditional means, and their variances once scaled."""
        scaled = self.scaling(X)
        means, variances = np.mean([mixture.impute(scaled, 1) for mixture in self.mixtures], axis=0)
        return filled(X, self.scaling.unwarped(means)), variances

    def draws(self, X: np.ndarray, numbers: range) -> Iterator[np.ndarray]:
        """Completed copies of `X`. A row's draws depend on that row alone."""
        scaled, keys = self.scaling(X), row_keys(X)
        for number in numbers:
            mixture = self.mixtures[number % len(self.mixtures)]
            (drawn,) = mixture.sample(scaled, keys, self.seed + number, 1, 1)
            yield filled(
                X, core().piecewise.interpolate(drawn, self.drawn_quantiles, self.quantiles)
            )


def _best_mixtures(sample: Sample, sources: np.ndarray) -> list[FactorParameters]:
    """Double the components until hidden cells are filled no better, and fit a few of that order.

    Each size's prior expects the noise that the one before it found.
    """
    X, rng = sample.X[:_MIXTURE_ROWS], np.random.default_rng(sample.seed)
    masked = np.where((rng.random((len(X), sources.max() + 1)) < 0.1)[:, sources], np.nan, X)
    training = sample.with_features(masked)
    # Rounding to a column's typical step is noise that no component can be without.
    values = [np.unique(column[~np.isnan(column)]) for column in X.T]
    steps = np.array([np.ptp(v) / (len(v) - 1) if len(v) > 1 else 1.0 for v in values])
    priors = [FactorPrior(1.0, np.clip(steps**2 / 12, 1e-4, 0.5))]
    n_factors = min(X.shape[1] - 1, int(np.clip(len(set(sources)) // 2, 8, 12)))
    most, errors = len(X) // _ROWS_PER_COMPONENT + 1, []
    for size in (2**power for power in range(most.bit_length())):
        mixture = rough_mixture(training, size, n_factors, priors[-1])
        errors.append(np.nansum(np.abs(mixture.impute(masked, 1)[0] - X)))
        noise = np.exp(np.exp(mixture.log_weights) @ mixture.log_noise)
        priors.append(replace(priors[-1], spreads=noise.tolist()))
        if len(errors) > 2 and min(errors[-2:]) > 0.99 * min(errors[:-2]):
            break
    best = int(np.argmax(errors <= 1.01 * np.min(errors)))
    # The errors of local maxima average out, and a narrow table can afford more of them.
    multiples = np.repeat([1, 1.5, 2], 2 if X.shape[1] <= 32 else 1)
    sizes = np.minimum(2 ** max(best, 1) * multiples, most).astype(int)
    return [
        rough_mixture(replace(sample, seed=sample.seed + i), size, n_factors, priors[best])
        for i, size in enumerate(sizes, 1)
    ]


def averaged(scores: Any) -> np.ndarray:
    """The mean of several sets of scores: for classes, that of their probabilities."""
    if np.shape(scores)[2] == 1:
        return np.mean(scores, axis=0)
    return logsumexp(scores, axis=0) - np.log(len(scores))


@dataclass(eq=False)
class Rows:
    """Features with missing values, and what several members would each derive from them."""

    X: np.ndarray
    completer: Completer | None = None
    _memo: dict[Any, Any] = field(default_factory=dict)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def scaling(self, warp: bool | None) -> Scaling:
        if warp is None:
            return Scaling(None, np.zeros(self.X.shape[1]), np.ones(self.X.shape[1]))
        return self.once(("scaling", warp), lambda: Scaling.of(self.X, warp=warp))

    def filled(self) -> np.ndarray:
        if self.completer is None or not np.isnan(self.X).any():
            return self.X
        return self.once("moments", partial(self.completer.moments, self.X))[0]

    def draws(self, numbers: range) -> Iterator[np.ndarray]:
        assert self.completer is not None
        return self.completer.draws(self.X, numbers)


@dataclass(frozen=True, eq=False)
class Member:
    """A learner's fitted `models` behind a strategy. "marginal" hands on the missing values.

    "multiple" has a scaling and a model for each completion. "reduced" has a shared model and then
    one for each of the `patterns` of known columns. The `flagged` columns add response indicators.
    """

    strategy: str
    scalings: list[Scaling]
    flagged: np.ndarray
    patterns: np.ndarray
    models: list[Predictor]

    @classmethod
    def unfitted(cls, strategy: str, rows: Rows, *, warp: bool | None) -> "Member":
        """All that does not depend on the target, and so may be shared by the folds."""
        known = ~np.isnan(rows.X)
        if strategy == "zero":  # zeros and draws are filled in the original units
            scalings = [Scaling.of(filled(rows.X), warp=bool(warp))]
        elif strategy == "multiple":
            scalings = [
                Scaling.of(X, warp=bool(warp)) for X in rows.draws(range(1 if known.all() else 6))
            ]
        else:
            scalings = [rows.scaling(warp)]
        has_flags = strategy in ("augmented", "conditional")
        flagged = _distinct_incomplete_columns(known) if has_flags else np.arange(0)
        patterns = _patterns_worth_a_model(known) if strategy == "reduced" else known[:0].copy()
        return cls(strategy, scalings, flagged, patterns, [])

    def inputs(self, rows: Rows) -> np.ndarray:
        """What the first model sees, as do other members with this strategy and scaling."""
        return rows.once((self.strategy, id(self.scalings[0].centres)), partial(self._inputs, rows))

    def _inputs(self, rows: Rows) -> np.ndarray:
        """After centring, a zero is the mean."""
        scaling = self.scalings[0]
        if self.strategy == "marginal":
            return scaling(rows.X)
        if self.strategy == "zero":
            return scaling(filled(rows.X))
        scaled = scaling(rows.filled() if self.strategy == "conditional" else rows.X)
        return np.hstack([filled(scaled), ~np.isnan(rows.X[:, self.flagged])])

    def samples(self, rows: Rows, sample: Sample, chosen: np.ndarray) -> Iterator[Sample]:
        """What each model learns from, of the `chosen` rows. A search makes do with three draws."""
        if self.strategy == "multiple":
            draws = rows.draws(range(len(self.scalings) if sample.is_final else 3))
            for scaling, X in zip(self.scalings, draws, strict=False):
                yield sample.with_features(scaling(X)).rows(chosen)
            return
        inputs = self.inputs(rows)
        yield sample.with_features(inputs).rows(chosen)
        for pattern in self.patterns:
            knowing = chosen & ~np.isnan(rows.X[:, pattern]).any(axis=1)
            yield sample.with_features(inputs[:, pattern]).rows(
                knowing if knowing.any() else chosen
            )

    def steps(
        self, path: Path, rows: Rows, sample: Sample, chosen: np.ndarray
    ) -> Iterator["Member"]:
        """The models' walks in step. A final fit takes them in turn, to save memory."""
        walks = (walk(path, each) for each in self.samples(rows, sample, chosen))
        for models in [map(next, walks)] if sample.is_final else zip(*walks, strict=False):
            yield replace(self, models=list(models))

    def scores(self, rows: Rows) -> np.ndarray:
        if self.strategy == "multiple":
            each = N_DRAWS // len(self.models)
            draws = enumerate(rows.draws(range(N_DRAWS)))
            return averaged(
                [self.models[i // each].scores(self.scalings[i // each](X)) for i, X in draws]
            )
        inputs = self.inputs(rows)
        scores = self.models[0].scores(inputs)
        for pattern, model in zip(self.patterns, self.models[1:], strict=True):
            if (matches := (np.isnan(rows.X) != pattern).all(axis=1)).any():
                scores[matches] = model.scores(inputs[np.ix_(matches, pattern)])
        return scores


def _distinct_incomplete_columns(known: np.ndarray) -> np.ndarray:
    """One column for each set of rows that is missing somewhere, so one for a whole category."""
    varying = np.flatnonzero(known.any(axis=0) & ~known.all(axis=0))
    return np.array(list({known[:, d].tobytes(): d for d in varying}.values()), dtype=np.int64)


def _patterns_worth_a_model(known: np.ndarray) -> np.ndarray:
    """The commonest patterns with enough rows to learn from, unless most rows have their own."""
    _, first, counts = np.unique(
        np.packbits(known, axis=1), axis=0, return_index=True, return_counts=True
    )
    if len(first) > len(known) / 2 or known.all():
        return known[:0].copy()
    commonest = known[first[np.argsort(-counts, kind="stable")[:_MAX_PATTERNS]]]
    n_rows = np.array([known[:, pattern].all(axis=1).sum() for pattern in commonest])
    return commonest[(n_rows >= _MIN_PATTERN_ROWS) & commonest.any(axis=1)]
