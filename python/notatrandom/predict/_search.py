"""Cross-validation along paths of ever more flexible fits.

Folds walk their paths in step, and stop when the held-out log loss no longer falls.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.errors import InputError
from .._base.loop import progress_bar
from .._base.process import SharedSetting, serial_blas
from .._stats.predictor import Predictor
from ._calibration import best_confidence, log_loss, tempered
from ._paths import Path, Sample, walk
from ._workers import LearnerPool

Grid = Mapping[str, Sequence[Any]]

_ENOUGH_HELD_OUT = 8000
_WORTH_ANOTHER_STEP = 0.002
_WORTH_ANOTHER_SETTING = 0.01
_CELLS_WORTH_THREADS = 5000
_CELLS_OF_A_LONG_FIT = 50_000

# Inner fits are stopped early on purpose, and are judged on held-out rows.
_early_stops_ignored = SharedSetting(
    lambda: warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
)


def _improves(loss: float, before: float, share: float) -> bool:
    return loss < before * (1 - share) - 0.05 * share  # a loss near 0 can shrink for ever


@dataclass(frozen=True, eq=False)
class Trial:
    """The best step of a path, and what it predicted for the held-out rows."""

    path: Path
    step: int = 0
    loss: float = np.inf
    confidence: float = 1.0
    log_proba: np.ndarray = field(default_factory=lambda: np.empty(0))


class FoldSearch:
    """Stratified folds of at most `max_rows` rows. A large table needs only its first few folds."""

    def __init__(self, sample: Sample, workers: LearnerPool, bar: Any, max_rows: int) -> None:
        self._bar = bar
        self._sample = sample
        self._workers = workers
        rows = np.random.default_rng(sample.seed).permutation(len(sample.y))[:max_rows]
        rows = rows[np.argsort(sample.y[rows], kind="stable")]
        n_folds = min(6 if len(rows) < 1000 else 4, len(rows))
        fold = np.arange(len(rows)) % n_folds
        used = range(min(n_folds, -(-_ENOUGH_HELD_OUT * n_folds // len(rows))))
        shared = replace(sample, n_threads=max(1, sample.n_threads // len(used)))
        self._training = [shared.rows(np.sort(rows[fold != k])) for k in used]
        self._held_out = [sample.X[rows[fold == k]] for k in used]
        self.held_out_y = np.concatenate([sample.y[rows[fold == k]] for k in used])

    def climb(
        self,
        path: Callable[..., Iterator[Predictor]],
        grid: Grid,
        name: str,
        *,
        temper: bool = False,
    ) -> Trial:
        """Tune the keyword settings of `path` in turn, from the middle of their ranges outward.

        With `temper`, a fit is judged after its confidence has been corrected. The progress bar
        shows `name`.
        """
        self._bar.set_postfix_str(f"tuning {name}")
        settings = {key: values[len(values) // 2] for key, values in grid.items()}
        best = self._best_step(partial(path, **settings), temper)
        for key, values in grid.items():
            middle, at_middle = len(values) // 2, best.loss
            for onward in (values[middle + 1 :], values[:middle][::-1]):
                for value in onward:
                    trial = self._best_step(partial(path, **{**settings, key: value}), temper)
                    goes_on = _improves(trial.loss, best.loss, _WORTH_ANOTHER_SETTING)
                    if trial.loss < best.loss:
                        best, settings[key] = trial, value
                    if not goes_on:
                        break
                if _improves(best.loss, at_middle, _WORTH_ANOTHER_SETTING):
                    break
        self._bar.update()
        return best

    def _best_step(self, path: Path, temper: bool) -> Trial:
        def predict_next(steps: Iterator[Predictor], X: np.ndarray) -> np.ndarray | None:
            step = next(steps, None)
            return None if step is None else step.log_proba(X)

        walks = [walk(path, sample) for sample in self._training]
        y, log_prior = self.held_out_y, self._sample.log_prior
        best = Trial(path)
        least_raw_loss = np.inf
        for step in count():
            parts = self._workers.map(predict_next, walks, self._held_out)
            if any(part is None for part in parts):
                break
            raw = np.concatenate(parts)
            if np.isnan(raw).any():
                raise InputError(
                    "The learner gave NaN for some held-out rows.", "Check its settings."
                )
            confidence = best_confidence(raw, y, log_prior) if temper else 1.0
            log_proba = tempered(raw, confidence, log_prior)
            raw_loss, loss = log_loss(raw, y), log_loss(log_proba, y)
            # The first steps can be alike, when all are too stiff to learn anything.
            gain = _WORTH_ANOTHER_STEP if step > 2 else 0.0
            goes_on = _improves(raw_loss, least_raw_loss, gain) or _improves(loss, best.loss, gain)
            least_raw_loss = min(least_raw_loss, raw_loss)
            if loss < best.loss:
                best = Trial(path, step, loss, confidence, log_proba)
            self._bar.refresh()  # keeps its clock going
            if not goes_on:
                break
        return best

    def fit_once(self, path: Path) -> Any:
        """The only step of a path that leaves nothing to choose, on all the rows."""
        self._bar.update()
        return self.refit([Trial(path)])[0]

    def refit(self, trials: Sequence[Trial]) -> list[Any]:
        """Each trial's chosen step, on all the rows."""

        def reach(trial: Trial) -> Predictor:
            return next(trial.path(replace(self._sample, final_step=trial.step)))

        self._bar.set_postfix_str("fitting to all rows")
        predictors = self._workers.map(reach, trials)
        self._bar.update()
        return predictors


@contextmanager
def searching(
    sample: Sample,
    label: str,
    verbose: bool,
    *,
    n_stages: int = 2,
    max_rows: int = 32_000,
    own_learner: bool = False,
) -> Iterator[FoldSearch]:
    """A search whose folds run side by side. BLAS keeps to one thread, so that bits do not vary.

    The progress bar moves on with each climb and refit, which are its `n_stages`.
    """
    n_threads = sample.n_threads if sample.X.size >= _CELLS_WORTH_THREADS else 1
    may_be_long = own_learner or sample.X.size >= _CELLS_OF_A_LONG_FIT
    with (
        progress_bar(n_stages, label, verbose) as bar,
        serial_blas(),
        _early_stops_ignored(),
        closing(LearnerPool(n_threads, bar.refresh, may_be_long=may_be_long)) as workers,
    ):
        # The stages differ too much in length for a guess at the time that is left.
        bar.bar_format = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
        yield FoldSearch(sample, workers, bar, max_rows)
