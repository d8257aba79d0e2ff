"""Multiple imputation of the rows in one call: which rows each chain has, and the chains' threads.

Rows that were fitted are drawn by a chain over all fitted rows. New rows are drawn from models of
one completion of those, so they cost little and do not depend on each other. With clusters, new
rows tell of their clusters, and all rows form one chain.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..._data import TEXT, content_order
from ..._persist import lasting_state
from .._draws import distinct_keys
from .chain import Chain, Table, cycles_for
from .ensemble import Ensemble
from .longitudinal import absent_rows
from .methods.normal import Normal, refitted
from .methods.visits import VisitModel, Visits
from .plan import Plan, screened

T = TypeVar("T")

_MOST_FITTED_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Training:
    """The fitted rows, and their own codes for categories of many levels."""

    values: np.ndarray
    own_codes: dict[int, np.ndarray]

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)

    @cached_property
    def keys(self) -> pd.Index:
        return pd.Index(distinct_keys(self.values))


def fitted_rows(known: np.ndarray, passed: list[int]) -> np.ndarray:
    """The rows that say anything, in an order that their contents decide, and not too many."""
    order = content_order(known)
    is_useful = ~np.isnan(np.delete(known, passed, axis=1)).all(axis=1)
    return known[order[is_useful[order]][:_MOST_FITTED_ROWS]]


def _random_keys(plan: Plan, rows: np.ndarray) -> np.ndarray:
    """A column that is never read does not change the draws by being there."""
    return distinct_keys(np.delete(rows, plan.rules.columns.where(TEXT), axis=1))


def table_of(plan: Plan, ensemble: Ensemble, rows: Training, n_threads: int = 1) -> Table:
    """All of these rows are fitted, and all are drawn. Absent visits get rows after them."""
    values, own_codes = rows.values, rows.own_codes
    if plan.rules.visit is not None and len(added := absent_rows(plan.rules, values)):
        values, own_codes = np.vstack([values, added]), {}
    known = plan.constraints.deduce(screened(values, plan.layout, plan.modelled))
    table = plan.table(ensemble, known, n_threads)
    return replace(table, keys=_random_keys(plan, values), own_codes=own_codes)


def with_visit_means(
    plan: Plan, ensemble: Ensemble, training: Training, seed: int, n_threads: int
) -> Plan:
    """The plan with the model of visits that gives single fills, if it needs one."""
    if not (columns := plan.numbers_by_visit):
        return plan
    chain = Chain.started(table_of(plan, ensemble, training, n_threads), ensemble.starter, seed)
    return replace(plan, visit_means=Visits(columns, plan.hidden(*columns)).means(chain))


def baseline_of(
    plan: Plan, ensemble: Ensemble, training: Training, seed: int, n_threads: int
) -> Chain:
    """One completion of the fitted rows, on which the models for new rows are fitted."""
    table = table_of(plan, ensemble, training, n_threads)
    chain = Chain.started(table, ensemble.starter, seed)
    methods = [method for method in plan.methods if method.cycles]
    n_cycles = max((method.cycles for method in methods), default=0)
    deque(chain.run(methods, n_cycles, thorough=False), 0)
    return chain


class Draw(NamedTuple):
    """One table before any shift. `trace` is cycles x (mean, standard deviation) x columns."""

    seed: int
    values: np.ndarray
    trace: np.ndarray
    visits: VisitModel | None


class Sampler:
    """Draws the missing values of the rows `given`, which are coded as by `Columns`."""

    def __init__(
        self,
        plan: Plan,
        ensemble: Ensemble,
        training: Training,
        baseline: Callable[[], Chain],
        given: np.ndarray,
        *,
        arms: Sequence[int] = (),
        n_cycles: int | None = None,
    ) -> None:
        self.plan, self.ensemble, self.n_cycles = plan, ensemble, n_cycles
        self.methods = plan.methods_given(arms) if arms else plan.methods
        self.was_missing = np.isnan(given)
        self.keys, self.known = _random_keys(plan, given), plan.constraints.deduce(given)
        self.is_open = plan.is_open(self.known)
        # Each table has some of the given rows, at some places.
        self.parts: list[tuple[Table, np.ndarray, np.ndarray]] = []
        self._stop = threading.Event()
        if plan.rules.clusters:
            self._join(training, given)
        elif self.is_open.any():
            self._separate(training, baseline, given)

    def _join(self, training: Training, given: np.ndarray) -> None:
        rules, fitted = self.plan.rules, training.values
        places = training.keys.get_indexer(distinct_keys(given))
        if rules.visit is not None and (places < 0).any():  # a new row replaces that of its visit
            slots = [
                distinct_keys(np.ascontiguousarray(rows[:, [*rules.clusters, rules.visit]]))
                for rows in (fitted, given[places < 0])
            ]
            fitted = fitted[~np.isin(slots[0], slots[1])]
            places = pd.Index(distinct_keys(fitted)).get_indexer(distinct_keys(given))
        new = np.flatnonzero(places < 0)
        new = new[content_order(given[new])]
        places[new] = len(fitted) + np.arange(len(new))
        rows = np.vstack([fitted, given[new]])
        own_codes = training.own_codes if len(rows) == len(fitted) == len(training.values) else {}
        table = table_of(self.plan, self.ensemble, Training(rows, own_codes))
        self.known = np.where(np.isnan(self.known), table.known[places], self.known)
        self.is_open = self.plan.is_open(self.known)
        if self.is_open.any():
            self.parts.append((table, np.arange(len(given)), places))

    def _separate(
        self, training: Training, baseline: Callable[[], Chain], given: np.ndarray
    ) -> None:
        plan, n_fitted = self.plan, len(training.values)
        places = training.keys.get_indexer(distinct_keys(given))
        if len(old := np.flatnonzero(self.is_open & (places >= 0))):
            table = table_of(plan, self.ensemble, training)
            self.parts.append((table, old, places[old]))
        if len(new := np.flatnonzero(self.is_open & (places < 0))):
            fitted = (chain := baseline()).table
            known = plan.constraints.deduce(screened(given[new], plan.layout, plan.modelled))
            table = replace(
                fitted,
                known=np.vstack([fitted.known, known]),
                keys=np.r_[fitted.keys, self.keys[new]],
                context=np.empty((n_fitted + len(new), 0)),
                baseline=chain,
                n_threads=1,
            )
            self.parts.append((table, new, n_fitted + np.arange(len(new))))

    def map(self, finish: Callable[[Draw], T], seed: int, n: int, n_threads: int) -> Iterator[T]:
        """Draw and `finish` n tables, several at once. Each has its own seed."""
        seeds = np.random.default_rng([seed, 1]).integers(2**62, size=n).tolist()
        for table, _, _ in self.parts:
            table.n_threads = max(n_threads // n, 1)
        if min(n, n_threads) == 1:
            yield from (finish(self._draw(seed)) for seed in seeds)
            return
        with ThreadPoolExecutor(min(n, n_threads)) as threads:
            try:
                yield from threads.map(lambda seed: finish(self._draw(seed)), seeds)
            finally:
                self._stop.set()  # after an error or Ctrl-C, the chains end with their step

    def _draw(self, seed: int) -> Draw:
        values = np.where(np.isnan(self.known), self.plan.layout.constants, self.known)
        traces, visits = [], None
        for table, rows, places in self.parts:
            chain, trace = self._chain(table, seed, places)
            known = self.known[rows]
            values[rows] = np.where(np.isnan(known), chain.values[places], known)
            traces.append(trace)
            visits = chain.memo.get(VisitModel)
        trace = traces[0] if traces else np.empty((0, 2, values.shape[1]))
        return Draw(seed, values, trace, visits)

    def _chain(self, table: Table, seed: int, places: np.ndarray) -> tuple[Chain, np.ndarray]:
        is_joint = all(isinstance(method, Normal) for method in self.methods)
        member = refitted(table, seed) if is_joint else self.ensemble.starter
        chain = Chain.started(table, member, seed)
        n_cycles = 0 if is_joint else self.n_cycles or max(cycles_for(self.methods, table), 1)
        trace = np.empty((n_cycles, 2, table.known.shape[1]))
        missing = np.isnan(table.known[places])
        for is_whole in chain.run(self.methods, n_cycles):
            if self._stop.is_set():
                raise CancelledError
            if is_whole:
                trace[chain.cycle] = _moments(chain.concluded(places), missing)
        return chain, trace


def _moments(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The mean and standard deviation of each column's imputed cells."""
    rows, columns = np.nonzero(missing)
    cells, width = values[rows, columns], values.shape[1]
    columns, cells = columns[~np.isnan(cells)], cells[~np.isnan(cells)]
    counts = np.bincount(columns, minlength=width)
    with np.errstate(invalid="ignore"):
        means = np.bincount(columns, cells, width) / counts
        variances = np.bincount(columns, (cells - means[columns]) ** 2, width) / counts
    return np.array([means, np.sqrt(variances)])
