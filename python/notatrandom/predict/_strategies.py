"""The ways to give rows with gaps to a learner. Each wraps the learner's path in one of its own."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._stats.predictor import Predictor
from ._completion import multiply_imputed
from ._paths import Path, Sample, together, walk
from ._scaling import Scaling, filled
from ._search import Grid

_MAX_PATTERNS = 24
_MIN_PATTERN_ROWS = 20


@dataclass(frozen=True)
class Learner:
    """A path with settings to tune in `grid`, on inputs that are scaled and perhaps warped.

    `built_in` names the strategies that the path carries out itself, on rows with their gaps, and
    gives the further settings of each. `n_bytes` is the memory it needs beyond copies of the rows.
    """

    path: Callable[..., Iterator[Predictor]]
    warp: bool
    grid: Grid = field(default_factory=dict)
    built_in: Mapping[str, Grid] = field(default_factory=dict)
    n_bytes: Callable[[Sample], float] = lambda _: 0.0


@dataclass(frozen=True, eq=False)
class Scaled(Predictor):
    scaling: Scaling
    inner: Predictor

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        return self.inner.log_proba(self.scaling(X))


def scaled(path: Path, warp: bool, sample: Sample) -> Iterator[Predictor]:
    if ("scaled", warp) not in sample.memo:
        scaling = Scaling.of(sample.X, warp=warp)
        sample.memo["scaled", warp] = scaling, scaling(sample.X), {}
    scaling, X, memo = sample.memo["scaled", warp]
    for step in path(replace(sample, X=X, memo=memo)):
        yield Scaled(scaling, step)


@dataclass(frozen=True, eq=False)
class ZeroFilled(Predictor):
    """Gaps become zeros, and the columns in `flagged` each add a response indicator."""

    flagged: np.ndarray
    inner: Predictor

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        return self.inner.log_proba(_filled_and_flagged(X, self.flagged))


def _filled_and_flagged(X: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    return np.hstack([filled(X), ~np.isnan(X[:, flagged])])


def _zero_filled(path: Path, sample: Sample, *, flags: bool = False) -> Iterator[Predictor]:
    flagged = _distinct_gappy_columns(sample.X) if flags else np.arange(0)
    for step in path(sample.with_features(_filled_and_flagged(sample.X, flagged))):
        yield ZeroFilled(flagged, step)


def _distinct_gappy_columns(X: np.ndarray) -> np.ndarray:
    """One column for each set of rows that is missing somewhere, so one for a whole category."""
    gaps = np.isnan(X)
    varying = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    return np.array(list({gaps[:, d].tobytes(): d for d in varying}.values()), dtype=np.int64)


@dataclass(frozen=True, eq=False)
class ByPattern(Predictor):
    """A model for each of the `patterns` of known columns, and a `shared` one for all others."""

    patterns: np.ndarray
    models: list[Predictor]
    shared: Predictor

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        known = ~np.isnan(X)
        log_proba = self.shared.log_proba(X)
        for pattern, model in zip(self.patterns, self.models, strict=True):
            if (rows := (known == pattern).all(axis=1)).any():
                log_proba[rows] = model.log_proba(X[np.ix_(rows, pattern)])
        return log_proba


def _by_pattern(path: Path, sample: Sample) -> Iterator[Predictor]:
    known = ~np.isnan(sample.X)
    patterns = _patterns_worth_a_model(known)

    def walks() -> Iterator[Iterator[Predictor]]:
        # In a weighted sum of centred columns, a zero leaves its column out.
        yield _zero_filled(path, sample)
        for pattern in patterns:
            rows = sample.rows(known[:, pattern].all(axis=1))
            yield walk(path, rows.with_features(rows.X[:, pattern]))

    for shared, *models in together(walks(), sample):
        yield ByPattern(patterns, models, shared)


def _patterns_worth_a_model(known: np.ndarray) -> np.ndarray:
    """The commonest patterns with enough rows to learn from, unless most rows have their own."""
    _, first, counts = np.unique(
        np.packbits(known, axis=1), axis=0, return_index=True, return_counts=True
    )
    if len(first) > len(known) / 2 or known.all():
        return known[:0]
    commonest = known[first[np.argsort(-counts, kind="stable")[:_MAX_PATTERNS]]]
    n_rows = np.array([known[:, pattern].all(axis=1).sum() for pattern in commonest])
    return commonest[(n_rows >= _MIN_PATTERN_ROWS) & commonest.any(axis=1)]


def combined_path(
    learner: Learner, strategy: str, sample: Sample, **settings: object
) -> Iterator[Predictor]:
    """Zeros and draws are filled in the original units. After centring, a zero is the mean."""
    path: Path = partial(learner.path, **settings)
    on_scaled = partial(scaled, path, learner.warp)
    if strategy in learner.built_in:
        return on_scaled(sample)
    if strategy == "zero":
        return _zero_filled(on_scaled, sample)
    if strategy == "multiple":
        return multiply_imputed(on_scaled, sample)
    if strategy == "reduced":
        return scaled(partial(_by_pattern, path), learner.warp, sample)
    return scaled(partial(_zero_filled, path, flags=strategy == "augmented"), learner.warp, sample)
