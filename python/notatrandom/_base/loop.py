"""The one fitting loop: restarts, convergence, progress and callbacks.

Each step is one call into the core, so Ctrl-C takes effect between steps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
from tqdm.auto import tqdm

from .checks import check_integer, check_number
from .warnings import ConvergenceWarning, warn

State = TypeVar("State")

# Called as callback(iteration, objective) after each step. A true result ends the run.
Callback = Callable[[int, float], bool | None]

# Convergence is judged over a few steps, as an accelerated fit gains unevenly.
_WINDOW = 5


@dataclass(frozen=True)
class Run(Generic[State]):
    """Where a run ended. `cut_short` says that a positive `tol` was not met within `max_iter`."""

    state: State
    trace: np.ndarray
    converged: bool
    cut_short: bool

    def report_to(self, model: Any) -> None:
        """Set the attributes that every iterative model keeps, and warn if it had not settled."""
        model.objective_trace_ = self.trace
        model.n_iter_ = len(self.trace)
        model.converged_ = self.converged
        if self.cut_short:
            warn(
                f"{type(model).__name__} did not converge in {len(self.trace)} iterations.",
                ConvergenceWarning,
                "Raise `max_iter` or `tol`." if hasattr(model, "tol") else "Raise `max_iter`.",
            )


def progress_bar(total: int, label: str, verbose: bool | int) -> Any:
    """A context manager with `update()`, which shows nothing unless `verbose`."""
    return tqdm(total=total, desc=label, disable=not verbose)


def run_steps(
    steps: Iterator[tuple[float, State]],
    *,
    max_iter: int,
    tol: float = 0.0,
    label: str = "",
    verbose: bool | int = False,
    callback: Callback | None = None,
) -> Run[State]:
    """Take (objective, state) pairs from `steps`, which must yield at least one.

    The run ends after `max_iter` steps, when `steps` does, or when the objective changes by less
    than `tol` of its size per step. Samplers leave `tol` at 0.
    """
    max_iter = check_integer("max_iter", max_iter)
    tol = check_number("tol", tol)
    trace: list[float] = []
    converged = False
    with progress_bar(max_iter, label, verbose) as bar:
        for objective, state in islice(steps, max_iter):  # noqa: B007  (the last state is kept)
            trace.append(float(objective))
            bar.set_postfix_str(f"objective={objective:.8g}", refresh=False)
            bar.update()
            if len(trace) > _WINDOW:
                converged = abs(objective - trace[-1 - _WINDOW]) < _WINDOW * tol * max(
                    abs(objective), 1.0
                )
            if (callback is not None and callback(len(trace), trace[-1])) or converged:
                break
        bar.total = len(trace)  # `max_iter` was only a bound
    cut_short = tol > 0 and not converged and len(trace) == max_iter
    return Run(state, np.array(trace), converged, cut_short)


def best_of_starts(
    run_from: Callable[[State], Run[State]],
    start: Callable[[np.random.Generator], State],
    n_init: int,
    seed: int,
) -> Run[State]:
    """The run with the highest final objective, and of equals the first."""
    best: list[Run[State]] = []
    for number in range(check_integer("n_init", n_init)):
        best.append(run_from(start(np.random.default_rng([seed, number]))))
        best = [max(best, key=lambda run: np.nan_to_num(run.trace[-1], nan=-np.inf))]
    return best[0]
