"""Which combinations of learner and strategy are tried, and how the good ones are pooled."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from .._stats.predictor import Predictor
from ._calibration import pooling_weights, tempered
from ._densities import NOISE_FLOORS, quadratic_path
from ._discriminant_training import generative_path
from ._kernel_path import WIDTHS, kernel_bytes, kernel_path
from ._kernels import REPAIRS
from ._learners import logistic_path, neural_path, own_path
from ._paths import Sample
from ._search import FoldSearch, Grid
from ._strategies import Learner, combined_path
from ._trees import boosting_path, forest_bytes, forest_path

STRATEGIES = ("zero", "mean", "multiple", "reduced", "augmented")

_LEARNERS = {
    "logistic": Learner(logistic_path, warp=False),
    "neural": Learner(neural_path, warp=True),
    "kernel": Learner(
        kernel_path,
        warp=True,
        grid={"width": WIDTHS},
        built_in={
            "reduced": {"repair": REPAIRS},
            "augmented": {"repair": REPAIRS, "response_weight": [0.25]},
        },
        n_bytes=kernel_bytes,
    ),
    # The forest works in single precision, where one outlier could squeeze the rest together.
    "forest": Learner(forest_path, warp=True, built_in={"augmented": {}}, n_bytes=forest_bytes),
    "boosting": Learner(boosting_path, warp=False, built_in={"augmented": {}}),
    "discriminant": Learner(generative_path, warp=True, built_in={"marginal": {}}),
    "quadratic": Learner(
        quadratic_path, warp=True, grid={"noise_floor": NOISE_FLOORS}, built_in={"marginal": {}}
    ),
}
# With fewer rows for each column, a network adds nothing to the kernels, and takes longer.
_ROWS_PER_COLUMN_FOR_NETWORK = 100
_LEAST_WEIGHT = 0.03


@dataclass(frozen=True)
class BlendCandidate:
    name: str
    learner: Learner
    strategy: str

    def __str__(self) -> str:
        return f"{self.name}, {self.strategy}"

    @property
    def path(self) -> Any:
        return partial(combined_path, self.learner, self.strategy)

    @property
    def grid(self) -> Grid:
        return {**self.learner.grid, **self.learner.built_in.get(self.strategy, {})}


def candidates(learner: Any, strategy: str, sample: Sample) -> list[BlendCandidate]:
    """What the settings leave open. On a complete table, all strategies learn the same."""
    has_gaps = np.isnan(sample.X).any()
    strategies = [strategy] if strategy != "auto" else STRATEGIES if has_gaps else ["mean"]
    if not isinstance(learner, str):
        own = Learner(partial(own_path, learner), warp=False)
        return [BlendCandidate(type(learner).__name__, own, each) for each in strategies]
    if learner != "auto":
        pairs = [(learner, each) for each in strategies]
    else:
        names = ["logistic", "kernel", "forest", "boosting"]
        if len(sample.X) >= _ROWS_PER_COLUMN_FOR_NETWORK * max(sample.X.shape[1], 10):
            names.append("neural")
        pairs = [(name, strategies[-1]) for name in names]  # "augmented", given the choice
        if strategy == "auto":
            pairs += [("discriminant", "marginal"), ("quadratic", "marginal")]
            pairs += [("kernel", "mean")] if has_gaps else []
    return [BlendCandidate(name, _LEARNERS[name], each) for name, each in pairs]


@dataclass(frozen=True, eq=False)
class Blend(Predictor):
    """A weighted sum of the members' tempered log probabilities."""

    members: list[Predictor]
    confidences: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    log_prior: np.ndarray

    def log_proba(self, X: np.ndarray) -> np.ndarray:
        parts = zip(self.members, self.confidences, self.weights, strict=True)
        scores = sum(
            weight * tempered(member.log_proba(X), confidence, self.log_prior)
            for member, confidence, weight in parts
        )
        return log_softmax(scores + self.offsets, axis=1)


def blend(
    tried: list[BlendCandidate], search: FoldSearch, sample: Sample
) -> tuple[Blend, pd.DataFrame]:
    trials = [search.climb(each.path, each.grid, str(each), temper=True) for each in tried]
    held_out = np.array([trial.log_proba for trial in trials])
    weights, _ = pooling_weights(held_out, search.held_out_y)
    kept = np.flatnonzero(weights >= _LEAST_WEIGHT * weights.sum())
    weights = np.zeros(len(tried))
    weights[kept], offsets = pooling_weights(held_out[kept], search.held_out_y)
    members = search.refit([trials[i] for i in kept])
    confidences = np.array([trials[i].confidence for i in kept])
    pooled = Blend(members, confidences, weights[kept], offsets, sample.log_prior)
    shares = weights / (weights.sum() or 1.0)
    return pooled, _summary(tried, [trial.loss for trial in trials], shares)


def alone(
    only: BlendCandidate, search: FoldSearch, *, tune: bool
) -> tuple[Predictor, pd.DataFrame]:
    """One combination as it is, with no correction of its confidence."""
    if not tune:
        return search.fit_once(only.path), _summary([only], [np.nan], [1.0])
    trial = search.climb(only.path, only.grid, str(only))
    return search.refit([trial])[0], _summary([only], [trial.loss], [1.0])


def _summary(tried: list[BlendCandidate], losses: Any, weights: Any) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            "learner": [each.name for each in tried],
            "strategy": [each.strategy for each in tried],
            "log_loss": losses,
            "weight": weights,
        }
    )
    return frame.sort_values(["weight", "log_loss"], ascending=[False, True], ignore_index=True)
