"""Which learners and strategies are tried, and how the good ones are stacked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from ._discriminant_training import NOISE_FLOORS, quadratic_path
from ._kernels import REPAIRS, WIDTHS, kernel_path, radial_path
from ._learners import boosting_path, forest_path, linear_path, neural_path, own_path
from ._paths import Sample, normalised
from ._search import Candidate, FoldSearch, Trial, tempered
from ._strategies import N_DRAWS, STRATEGIES, Completer, Member, Rows, averaged

_LEAST_WEIGHT = 0.03
# The precisions of Gaussian priors: on each weight's distance from their mean, on their sum's
# distance from 1, and on each offset.
_EVENNESS, _UNIT_SUM, _NO_OFFSET = 40.0, 50.0, 50.0


def candidates(learner: Any, strategy: str, sample: Sample) -> list[Candidate]:
    """What the settings leave open. On a complete table, all strategies learn the same."""
    is_complete = not np.isnan(sample.X).any()
    if isinstance(learner, str) and learner == "auto":
        chosen = "conditional" if strategy == "auto" else strategy
        linear = "logistic" if sample.n_classes else "linear"
        found = [_candidate(name, chosen) for name in ("boosting", "radial", "forest", linear)]
        if strategy == "auto" and sample.n_classes:
            found.append(
                Candidate(
                    "quadratic", quadratic_path, "marginal", grid={"noise_floor": NOISE_FLOORS}
                )
            )
            if not is_complete:  # each split then learns where missing values go
                found.append(Candidate("boosting", boosting_path, "marginal", shown_as="augmented"))
        return found
    strategies = [strategy] if strategy != "auto" else ["mean"] if is_complete else STRATEGIES
    return [_candidate(learner, each) for each in strategies]


def _candidate(learner: Any, strategy: str) -> Candidate:
    if not isinstance(learner, str):
        return Candidate(type(learner).__name__, partial(own_path, learner), strategy, warp=False)
    if learner == "kernel" and strategy in ("reduced", "augmented"):
        weights = {"response_weight": [0.25]} if strategy == "augmented" else {}
        grid: Any = {"width": WIDTHS, "repair": REPAIRS, **weights}
        return Candidate(learner, kernel_path, "marginal", grid=grid, shown_as=strategy)
    if learner == "kernel":
        return Candidate(learner, kernel_path, strategy, grid={"width": WIDTHS})
    if learner in ("logistic", "linear"):
        return Candidate(learner, linear_path, strategy, warp=False)
    paths: dict[str, Any] = {
        "neural": neural_path,
        "radial": radial_path,
        "forest": forest_path,
        "boosting": boosting_path,
    }
    return Candidate(learner, paths[learner], strategy)


@dataclass(frozen=True, eq=False)
class Stack:
    """A weighted sum of members' scores, each tempered about the `prior`."""

    confidences: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    prior: np.ndarray

    def __call__(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        parts = zip(scores, self.confidences, self.weights, strict=True)
        total = sum(weight * tempered(each, trust, self.prior) for each, trust, weight in parts)
        return normalised(total + self.offsets)


@dataclass(frozen=True, eq=False)
class Blend:
    """Stacked members, or a single one as it is.

    A missing value in a feature marked `drawn` is averaged over draws from the `completer`, since
    training had too few to show what one means.
    """

    members: list[Member]
    stack: Stack | None = None
    completer: Completer | None = None
    drawn: np.ndarray | None = None

    def scores(self, X: np.ndarray, vanished: np.ndarray | None = None) -> np.ndarray:
        """`vanished` is NaN but for features that are missing for a reason new since training.

        Those are drawn too, and left missing in the share of draws that `vanished` gives.
        """
        if self.drawn is None or self.completer is None:
            return self._stacked(X)
        shares = np.where(self.drawn, 0.0, np.nan if vanished is None else vanished)
        is_open = (np.isnan(X) & ~np.isnan(shares)).any(axis=1)
        if not is_open.any():
            return self._stacked(X)
        is_drawn = ((np.arange(N_DRAWS)[:, None] + 0.5) / N_DRAWS > shares)[:, None]
        parts = [] if is_open.all() else [self._stacked(X[~is_open])]
        for rows in np.array_split(X[is_open], is_open.sum() // max(len(X) // N_DRAWS, 64) + 1):
            draws = np.where(is_drawn, list(self.completer.draws(rows, range(N_DRAWS))), rows)
            scores = self._stacked(draws.reshape(-1, X.shape[1]))
            parts.append(averaged(scores.reshape(N_DRAWS, len(rows), -1)))
        return np.vstack(parts)[np.argsort(np.argsort(is_open, kind="stable"))]

    def _stacked(self, X: np.ndarray) -> np.ndarray:
        rows = Rows(X, self.completer)
        scores = [member.scores(rows) for member in self.members]
        return scores[0] if self.stack is None else self.stack(scores)


def stacking_objective(
    point: np.ndarray, scores: np.ndarray, sample: Sample, variance: float
) -> tuple[float, np.ndarray]:
    """The penalised loss of a weighted sum of scores, in units of `variance`, and its gradient.

    `scores` is members x rows x outputs; `point` holds the weights, then the outputs' offsets.
    """
    weights, offsets = np.split(point, [len(scores)])
    loss, errors = sample.loss(np.tensordot(weights, scores, 1) + offsets)
    errors /= variance
    uneven, excess = weights - weights.mean(), weights.sum() - 1
    penalty = _EVENNESS * uneven @ uneven + _UNIT_SUM * excess**2 + _NO_OFFSET * offsets @ offsets
    by_weights = np.tensordot(scores, errors, 2) + _EVENNESS * uneven + _UNIT_SUM * excess
    gradient = np.concatenate([by_weights, errors.sum(axis=0) + _NO_OFFSET * offsets])
    return penalty / 2 + loss / variance, gradient


def stacking_weights(trials: Sequence[Trial], held_out: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Weights of at least 0, and offsets. Few rows leave the weights nearly even."""
    scores = np.array([trial.scores for trial in trials])
    n_members, _, n_outputs = scores.shape
    variance = 1.0 if held_out.n_classes else max(min(trial.loss for trial in trials), 1e-8)
    found = minimize(
        stacking_objective,
        np.concatenate([np.full(n_members, 1 / n_members), np.zeros(n_outputs)]),
        args=(scores, held_out, variance),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * n_members + [(None, None)] * n_outputs,
    )
    return found.x[:n_members], found.x[n_members:]


def learn_blend(
    tried: list[Candidate], search: FoldSearch, *, tune: bool, stack: bool, draw: bool
) -> tuple[Blend, list[Blend], pd.DataFrame]:
    """The blend, its like in each fold, and a summary. `draw` prepares for new missing values."""
    trials = search.tune(tried, temper=stack) if tune else [Trial(tried[0])]
    X, weights = search.sample.X, np.ones(len(trials))
    drawn = np.isnan(X).sum(axis=0) < min(10, 0.03 * len(X)) if draw else None
    blend, kept = Blend([], None, search.rows.completer, drawn), trials
    if stack:
        weights, _ = stacking_weights(trials, search.held_out)
        is_kept = weights >= _LEAST_WEIGHT * weights.sum()
        kept = [trial for trial, keep in zip(trials, is_kept, strict=True) if keep]
        weights[~is_kept] = 0
        weights[is_kept], offsets = stacking_weights(kept, search.held_out)
        confidences = np.array([trial.confidence for trial in kept])
        blend = replace(
            blend, stack=Stack(confidences, weights[is_kept], offsets, search.sample.prior)
        )
    summary = pd.DataFrame(
        {
            "learner": [each.name for each in tried],
            "strategy": [each.shown_as or each.strategy for each in tried],
            "loss": [trial.loss if tune else np.nan for trial in trials],
            "weight": weights / (weights.sum() or 1.0),
        }
    ).sort_values(["weight", "loss"], ascending=[False, True], ignore_index=True)
    by_fold = zip(*(trial.fits for trial in kept), strict=True)
    in_folds = [replace(blend, members=list(fits)) for fits in by_fold]
    return replace(blend, members=search.refit(kept)), in_folds, summary
