"""Every way to learn is a `Path`: it yields predictors from the most regularised to the least.

A predictor's scores are a column for each class's log probability, or in a regression the one
column of the standardised target. So the width of the scores says which loss applies.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from threading import Event
from typing import Any

import numpy as np

# One confident mistake should not decide between two fits, or overrule a blend.
LOG_FLOOR = float(np.log(1e-6))


class Predictor:
    def scores(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def normalised(scores: np.ndarray) -> np.ndarray:
    """The log softmax of classes' scores. A regression's stay as they are."""
    if scores.shape[1] == 1:
        return scores
    by_class = np.ascontiguousarray(scores.T)  # NumPy reduces short rows slowly
    by_class = by_class - by_class.max(axis=0)
    return (by_class - np.log(np.exp(by_class).sum(axis=0))).T


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows. `y` is classes coded from 0, or with no classes a standardised number.

    The rows are in a random order. Their weights average 1, and those of one group share a fold.
    `final_step` is set for the fit that is kept.
    """

    X: np.ndarray
    y: np.ndarray
    n_classes: int
    weights: np.ndarray
    groups: np.ndarray
    seed: int
    n_threads: int = 1
    final_step: int | None = None
    cancelled: Event = field(default_factory=Event)

    def with_features(self, X: np.ndarray) -> "Sample":
        return replace(self, X=X)

    def rows(self, chosen: np.ndarray) -> "Sample":
        if chosen.dtype == bool and chosen.all():
            return self
        parts = {name: getattr(self, name)[chosen] for name in ("X", "y", "weights", "groups")}
        return replace(self, **parts)

    def folds(self, n_folds: int) -> np.ndarray:
        """Each row's fold. The groups are shuffled, sorted by class, and dealt out in turn."""
        _, last, group = np.unique(self.groups, return_index=True, return_inverse=True)
        order = np.random.default_rng([self.seed, n_folds]).permutation(len(last))
        if self.n_classes:  # a group counts as its rarest class
            ranks = np.argsort(np.argsort(self.counts, kind="stable"))
            rarest = ranks[self.y[last]]
            np.minimum.at(rarest, group, ranks[self.y])
            order = order[np.argsort(rarest[order], kind="stable")]
        return (np.argsort(order) % n_folds)[group]

    def steps(self, settings: Sequence[Any]) -> Sequence[Any]:
        """The settings that a path is to go through: all of them, or only the chosen one."""
        step = self.final_step
        return settings if step is None else settings[step : step + 1]

    def heed_cancellation(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    def loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted sum of log losses, or of half the squared errors, and its gradient."""
        scores = normalised(scores)
        errors = (np.exp(scores) if self.n_classes else scores) - self.targets
        terms = -scores * self.targets if self.n_classes else errors**2 / 2
        return float((self.weights @ terms).sum()), errors * self.weights[:, None]

    @property
    def is_final(self) -> bool:
        return self.final_step is not None

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.y, self.weights, minlength=self.n_classes)

    @cached_property
    def targets(self) -> np.ndarray:
        """Indicators of the classes, or `y` as a column."""
        column = self.y[:, None]
        return (
            (column == np.arange(self.n_classes)).T.astype(float, "C").T
            if self.n_classes
            else column
        )

    @property
    def prior(self) -> np.ndarray:
        """The best scores for a row of which nothing is known."""
        means = self.weights @ self.targets / self.weights.sum()
        return np.log(means) if self.n_classes else means


Path = Callable[[Sample], Iterator[Predictor]]


@dataclass(frozen=True, eq=False)
class ClassShares(Predictor):
    """Fixed log probabilities, but for the `present` classes, whose total `inner` shares out."""

    log_shares: np.ndarray
    present: np.ndarray
    inner: Predictor | None

    def scores(self, X: np.ndarray) -> np.ndarray:
        log_proba = np.tile(self.log_shares, (len(X), 1))
        if self.inner is not None:
            total = np.logaddexp.reduce(self.log_shares[self.present])
            log_proba[:, self.present] = total + self.inner.scores(X)
        return log_proba


def walk(path: Path, sample: Sample) -> Iterator[Predictor]:
    """The steps of `path`, which never has to deal with a class that has no rows."""
    if not sample.n_classes or sample.counts.all():
        return path(sample)
    present, y = np.unique(sample.y, return_inverse=True)
    log_shares = np.log((sample.counts + 0.5) / (sample.counts + 0.5).sum())
    if len(present) <= 1:
        return repeat(ClassShares(log_shares, present, None))
    steps = path(replace(sample, y=y, n_classes=len(present)))
    return (ClassShares(log_shares, present, step) for step in steps)
