"""Cross-validation along paths of ever more flexible fits.

Folds walk their paths in step, and stop when the held-out loss no longer falls.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.exceptions import ConvergenceWarning

from .._base.errors import InputError
from .._base.loop import progress_bar
from .._base.process import SharedSetting, serial_blas
from .._machine import unpinned
from ._paths import LOG_FLOOR, Predictor, Sample, normalised
from ._strategies import Completer, Member, Rows

Grid = Mapping[str, Sequence[Any]]

# Held-out rows that settle a few weights, and how many of their groups must lie outside the
# largest class.
_ENOUGH_HELD_OUT, _ENOUGH_EVENTS = 2800, 500
_WORTH_ANOTHER_STEP = 0.002
_WORTH_ANOTHER_SETTING = 0.01
_CELLS_WORTH_THREADS = 5000
_CONFIDENCE_RANGE = np.log([1e-3, 3.0])
_SECONDS_BETWEEN_TICKS = 0.25

# A user's learner may stop early in a fold, where it is judged on held-out rows.
_early_stops_ignored = SharedSetting(
    lambda: warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
)


@dataclass(frozen=True)
class Candidate:
    """A learner's path with a strategy, on inputs that are scaled unless `warp` is None.

    `grid` has the keyword settings of the path that are to be tuned. `shown_as` names the strategy
    if the path carries it out itself.
    """

    name: str
    path: Callable[..., Iterator[Predictor]]
    strategy: str
    warp: bool | None = True
    grid: Grid = field(default_factory=dict)
    shown_as: str = ""


@dataclass(frozen=True, eq=False)
class Trial:
    """A step of a path, its fit in each fold, and what those predicted for the held-out rows."""

    candidate: Candidate
    settings: dict[str, Any] = field(default_factory=dict)
    step: int = 0
    loss: float = np.inf
    confidence: float = 1.0
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    fits: Sequence[Member] = ()


def tempered(scores: np.ndarray, confidence: float, prior: np.ndarray) -> np.ndarray:
    """Classes' scores whose evidence against the prior is multiplied by `confidence`."""
    if len(prior) == 1:
        return scores
    return np.maximum(normalised(prior + confidence * (scores - prior)), LOG_FLOOR)


def mean_loss(scores: np.ndarray, sample: Sample) -> float:
    """The log loss or the squared error."""
    if not sample.n_classes:
        return float(sample.weights @ (scores[:, 0] - sample.y) ** 2 / sample.weights.sum())
    own = scores[np.arange(len(scores)), sample.y]
    return float(-sample.weights @ np.maximum(own, LOG_FLOOR) / sample.weights.sum())


def best_confidence(scores: np.ndarray, sample: Sample, prior: np.ndarray) -> float:
    def objective(log_confidence: float) -> float:
        loss = mean_loss(tempered(scores, np.exp(log_confidence), prior), sample)
        return len(scores) * loss + log_confidence**2

    found = minimize_scalar(objective, bounds=_CONFIDENCE_RANGE, options={"xatol": 0.05})
    return float(np.exp(found.x))


def _improves(loss: float, before: float, share: float) -> bool:
    return loss < before * (1 - share) - 0.05 * share  # a loss near 0 can shrink for ever


class FoldSearch:
    """Stratified folds of about `max_rows` rows at most. A large table needs only its first few.

    Learners never run in the caller's thread, where a user's might swallow a KeyboardInterrupt, or
    hang in a forked child if it uses OpenMP.
    """

    def __init__(
        self,
        sample: Sample,
        pool: ThreadPoolExecutor,
        bar: Any,
        max_rows: int,
        sources: np.ndarray | None,
    ) -> None:
        self.sample, self._pool, self._bar = sample, pool, bar
        self.rows = Rows(sample.X)
        if sources is not None:
            self.rows.completer = Completer.of(sample, self.rows.scaling(True), sources)
        self._unfitted: dict[tuple[str, bool | None], Member] = {}
        n_folds = min(6 if len(sample.y) < 1000 else 4, sample.groups.max() + 1)
        fold = sample.folds(n_folds)
        fold[max_rows:] = -1  # the rows are in a random order
        is_event = sample.y != (sample.counts.argmax() if sample.n_classes else np.nan)
        self._training, self._held_out, places = [], [], []
        for k in range(n_folds):
            held = np.flatnonzero(fold == k)
            if len(held) and len(held) < np.count_nonzero(fold >= 0):
                self._training.append((fold >= 0) & (fold != k))
                self._held_out.append(Rows(sample.X[held], self.rows.completer))
                places += held.tolist()
            n_events = len(np.unique(sample.groups[places][is_event[places]]))
            if len(places) >= _ENOUGH_HELD_OUT and n_events >= _ENOUGH_EVENTS:
                break
        self.held_out = sample.rows(np.array(places, dtype=np.intp))
        self.fold_sizes = [len(rows.X) for rows in self._held_out]

    def map(self, task: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        with unpinned():  # the threads start here
            futures = [self._pool.submit(task, *call) for call in zip(*arguments, strict=True)]
        while True:
            done, pending = wait(futures, _SECONDS_BETWEEN_TICKS, FIRST_EXCEPTION)
            results = [future.result() for future in futures if future in done]
            if not pending:
                return results
            self._bar.refresh()

    def tune(self, candidates: Sequence[Candidate], *, temper: bool = False) -> list[Trial]:
        """Several candidates run side by side, and so do the folds of a single one.

        With `temper`, a fit is judged after its confidence has been corrected.
        """
        if not self._held_out:
            raise InputError(
                "Cross-validation needs more than 1 sample, in two or more `groups`.", "Add rows."
            )
        self._prepare(candidates)
        if len(candidates) == 1:
            return [self._climb(candidates[0], temper, self.map)]
        return self.map(lambda each: self._climb(each, temper, map), candidates)

    def _prepare(self, candidates: Iterable[Candidate]) -> None:
        for each in candidates:
            if (key := (each.strategy, each.warp)) not in self._unfitted:
                self._unfitted[key] = Member.unfitted(each.strategy, self.rows, warp=each.warp)
            if each.strategy == "conditional":
                self.rows.filled()

    def _steps(self, trial: Trial, sample: Sample, chosen: np.ndarray) -> Iterator[Member]:
        candidate = trial.candidate
        path = partial(candidate.path, **trial.settings)
        member = self._unfitted[candidate.strategy, candidate.warp]
        return member.steps(path, self.rows, sample, chosen)

    def _climb(self, candidate: Candidate, temper: bool, each_fold: Callable[..., Any]) -> Trial:
        """Tune the settings in turn, from the middle of their ranges outward."""
        self._bar.set_postfix_str(
            f"tuning {candidate.name}, {candidate.shown_as or candidate.strategy}"
        )
        middles = {key: values[len(values) // 2] for key, values in candidate.grid.items()}
        best = self._best_step(Trial(candidate, middles), temper, each_fold)
        for key, values in candidate.grid.items():
            middle, at_middle = len(values) // 2, best.loss
            for onward in (values[middle + 1 :], values[:middle][::-1]):
                for value in onward:
                    start = Trial(candidate, {**best.settings, key: value})
                    trial = self._best_step(start, temper, each_fold)
                    goes_on = _improves(trial.loss, best.loss, _WORTH_ANOTHER_SETTING)
                    best = trial if trial.loss < best.loss else best
                    if not goes_on:
                        break
                if _improves(best.loss, at_middle, _WORTH_ANOTHER_SETTING):
                    break
        self._bar.update()
        return best

    def _best_step(self, best: Trial, temper: bool, each_fold: Callable[..., Any]) -> Trial:
        def predict_next(steps: Iterator[Member], rows: Rows) -> tuple[Member, np.ndarray] | None:
            self.sample.heed_cancellation()
            fit = next(steps, None)
            return None if fit is None else (fit, fit.scores(rows))

        serial = replace(self.sample, n_threads=1)
        walks = [self._steps(best, serial, chosen) for chosen in self._training]
        held_out, prior = self.held_out, self.sample.prior
        step, least_raw_loss = 0, np.inf
        while None not in (parts := list(each_fold(predict_next, walks, self._held_out))):
            raw = np.concatenate([scores for _, scores in parts])
            if np.isnan(raw).any():
                raise InputError(
                    "The learner gave NaN for some held-out rows.", "Check its settings."
                )
            is_tempered = temper and held_out.n_classes
            confidence = best_confidence(raw, held_out, prior) if is_tempered else 1.0
            scores = tempered(raw, confidence, prior)
            raw_loss, loss = mean_loss(raw, held_out), mean_loss(scores, held_out)
            # The first steps can be alike, when all are too stiff to learn anything.
            gain = _WORTH_ANOTHER_STEP if step > 2 else 0.0
            goes_on = _improves(raw_loss, least_raw_loss, gain) or _improves(loss, best.loss, gain)
            if loss < best.loss:
                fits = [fit for fit, _ in parts]
                best = Trial(best.candidate, best.settings, step, loss, confidence, scores, fits)
            if not goes_on:
                break
            step, least_raw_loss = step + 1, min(least_raw_loss, raw_loss)
        return best

    def refit(self, trials: Sequence[Trial]) -> list[Member]:
        """Each trial's chosen step, on all the rows."""

        def reach(trial: Trial) -> Member:
            sample = replace(self.sample, final_step=trial.step)
            return next(self._steps(trial, sample, np.ones(len(sample.y), dtype=bool)))

        self._bar.set_postfix_str("fitting to all rows")
        self._prepare(trial.candidate for trial in trials)
        members = self.map(reach, trials)
        self._bar.update(self._bar.total - self._bar.n)
        return members


@contextmanager
def searching(
    sample: Sample,
    label: str,
    verbose: bool,
    *,
    n_stages: int = 2,
    max_rows: int = 32_000,
    sources: np.ndarray | None = None,
) -> Iterator[FoldSearch]:
    """A search on a pool of threads. BLAS keeps to one, so that the bits do not vary.

    The progress bar moves on with each candidate and the refit, which are its `n_stages`. The
    search has a `Completer` if it is given the column that each feature comes from, in `sources`.
    """
    n_threads = sample.n_threads if sample.X.size >= _CELLS_WORTH_THREADS else 1
    pool = ThreadPoolExecutor(n_threads, "notatrandom")
    with progress_bar(n_stages, label, verbose) as bar, serial_blas(), _early_stops_ignored():
        # The stages differ too much in length for a guess at the time that is left.
        bar.bar_format = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
        try:
            yield FoldSearch(sample, pool, bar, max_rows, sources)
        except BaseException:
            sample.cancelled.set()
            raise
        finally:
            pool.shutdown(wait=not sample.cancelled.is_set(), cancel_futures=True)
