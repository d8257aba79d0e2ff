"""Every way to learn is a `Path`.

Given a sample, it yields predictors from the most regularised to the least.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from .._stats.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows, with classes coded from 0.

    `final_step` is set for the fit that is kept. `memo` holds what several paths would derive.
    """

    X: np.ndarray
    y: np.ndarray
    n_classes: int
    seed: int
    n_threads: int = 1
    final_step: int | None = None
    memo: dict[Any, Any] = field(default_factory=dict)

    def with_features(self, X: np.ndarray) -> "Sample":
        return replace(self, X=X, memo={})

    def rows(self, chosen: np.ndarray) -> "Sample":
        return replace(self, X=self.X[chosen], y=self.y[chosen], memo={})

    def steps(self, settings: Sequence[Any]) -> Sequence[Any]:
        """The settings that a path is to go through: all of them, or only the chosen one."""
        step = self.final_step
        return settings if step is None else settings[step : step + 1]

    @property
    def is_final(self) -> bool:
        return self.final_step is not None

    @property
    def size(self) -> tuple[int, int, int]:
        """The numbers of rows, features and classes."""
        return len(self.X), self.X.shape[1], self.n_classes

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.y, minlength=self.n_classes)

    @property
    def log_prior(self) -> np.ndarray:
        return np.log(self.counts / len(self.y))

    @property
    def one_hot(self) -> np.ndarray:
        return (self.y[:, None] == np.arange(self.n_classes)).astype(np.float64)

    @property
    def sklearn_seed(self) -> int:
        return self.seed % 2**32


Path = Callable[[Sample], Iterator[Predictor]]


@dataclass(frozen=True, eq=False)
class ClassShares(Predictor):
    """Fixed log probabilities, but for the `present` classes, whose total `inner` shares out."""

    log_shares: np.ndarray
    present: np.ndarray
    inner: Predictor | None

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        log_proba = np.tile(self.log_shares, (len(X), 1))
        if self.inner is not None:
            total = np.logaddexp.reduce(self.log_shares[self.present])
            log_proba[:, self.present] = total + self.inner.log_proba(X)
        return log_proba


def walk(path: Path, sample: Sample) -> Iterator[Predictor]:
    """The steps of `path`, which never has to deal with a class that has no rows."""
    counts = sample.counts
    if counts.all():
        return path(sample)
    present, y = np.unique(sample.y, return_inverse=True)
    log_shares = np.log((counts + 0.5) / (counts + 0.5).sum())
    if len(present) == 1:
        return repeat(ClassShares(log_shares, present, None))
    memo = sample.memo.setdefault("present classes", {})
    steps = path(replace(sample, y=y, n_classes=len(present), memo=memo))
    return (ClassShares(log_shares, present, step) for step in steps)


def together(walks: Iterable[Iterator[Predictor]], sample: Sample) -> Iterator[list[Predictor]]:
    """Several walks in step. A final fit takes them in turn, so only one holds its memory."""
    if sample.is_final:
        return iter([[next(steps) for steps in walks]])
    return map(list, zip(*walks, strict=False))
