"""A run of the chains: when the burn-in ends, which sweeps count, and when there are enough."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._base.loop import Callback, run_steps
from .._executor import ShardLostError
from ._averaging import WINDOW, RunningAverage
from ._gibbs import Gibbs, Shape

# The error of the average falls as 1 / sweeps, so they are spent freely only while they are cheap.
_BUDGET = 70_000_000  # the ratings that the averaged sweeps of a chain may visit
_ROW_COST = 8  # a user or an item takes as long as so many ratings
# A row with few ratings stays near its prior, and more sweeps add little to its predictions.
_SWEEPS_PER_RATING = 40  # for each rating of the mean row
_SHORTEST_AVERAGE = 3 * WINDOW  # the variances are estimated from one draw of each window
_LONGEST_AVERAGE = 400
_SHORTEST_BURN_IN, _LONGEST_BURN_IN = 14, 200
_TOLERANCE = 0.0005  # the Monte Carlo variance of a score, over that of a rating's noise
_STILL_CLIMBING = 0.002  # the gain of a sweep in log-likelihood, for each rating
_PROBES = 2048
_FEWEST_CLIMBS, _MOST_CLIMBS = 3, 16


@dataclass(frozen=True)
class Schedule:
    """What is None is left to the chains."""

    n_sweeps: int | None
    burn_in: int | None
    n_chains: int
    max_samples: int | None


class Sampler:
    """Users who are lost with a worker catch up with the items. The sweeps until then count as
    burn-in, and the average starts anew and runs to its full length.
    """

    def __init__(self, gibbs: Gibbs, shape: Shape, schedule: Schedule, seed: int) -> None:
        self.trace: list[list[float]] = []
        self.burn_in: int | None = None  # until it has ended
        self._gibbs, self._shape, self._schedule = gibbs, shape, schedule
        self._rng = np.random.default_rng(seed)
        self._chains = [
            gibbs.start(shape.n_factors, number, self._rng) for number in range(schedule.n_chains)
        ]
        self._n_ratings = int(gibbs.summary.code_counts.sum())
        self._most_averaged = _affordable(self._n_ratings, gibbs.summary.n_users + shape.n_items)
        if schedule.n_sweeps:
            self._most_averaged = schedule.n_sweeps - (schedule.burn_in or 0)
        self._has_users = False

    def run(self, callback: Callback | None, verbose: bool) -> None:
        sweeps, given = self._sweeps(), self._schedule.burn_in
        most = self._most_averaged + (_LONGEST_BURN_IN if given is None else given)
        run_steps(sweeps, max_iter=most, label="OrdinalFactors", verbose=verbose, callback=callback)
        if len(self.trace) == most:
            deque(sweeps, maxlen=0)  # there are more only after a loss
        self._finish()

    def _sweeps(self) -> Iterator[tuple[float, None]]:
        given = self._schedule.burn_in
        planned = max(self._most_averaged // 4, _SHORTEST_BURN_IN) if given is None else given
        # However short the burn-in: without its shift, the biases would take in a random rating.
        n_climbing = min(max(planned * 2 // 3, _FEWEST_CLIMBS), _MOST_CLIMBS)
        while len(self.trace) < planned:
            yield self._sweep(climbing=len(self.trace) < n_climbing), None
        while given is None and len(self.trace) < _LONGEST_BURN_IN and self._is_rising():
            yield self._sweep(climbing=True), None
        self.burn_in = len(self.trace)
        while self._n_averaged < self._most_averaged and not self._has_settled():
            yield self._sweep(climbing=len(self.trace) < n_climbing), None

    def _sweep(self, climbing: bool = False) -> float:
        number, gibbs = len(self.trace), self._gibbs
        while len(self.trace) == number:
            try:
                if not self._has_users:
                    self._start_average()
                found = []
                for chain in self._chains:
                    found.append(gibbs.sweep(chain, number, self._rng, climbing))
                if self.burn_in is not None:
                    self._record(self._n_averaged + 1)
                self.trace.append(found)
            except ShardLostError:
                self._has_users = False
        return float(np.mean(self.trace[-1]))

    def _record(self, sweep: int) -> None:
        """The `max_samples` sweeps that count are evenly spaced after the burn-in."""
        usable, most = self._most_averaged, self._schedule.max_samples or 2**62
        wanted = min(usable, max(1, most // len(self._chains)))
        if ((sweep + 1) * wanted - 1) // usable > (sweep * wanted - 1) // usable:
            self._count()
        if sweep % WINDOW == 0:
            self.average.end_windows()

    def _finish(self) -> None:
        """A run that was ended early counts at least its last state."""
        try:
            if not self._probes:
                self._count()
            self.average.end_windows()
        except ShardLostError:
            self._has_users = False
            for _ in range(max(self._n_averaged, 1)):
                self._sweep()
            self._finish()

    @property
    def _n_averaged(self) -> int:
        return 0 if self.burn_in is None else len(self.trace) - self.burn_in

    def _is_rising(self) -> bool:
        gain = (np.mean(self.trace[-1]) - np.mean(self.trace[-3])) / 2
        return bool(gain > _STILL_CLIMBING * self._n_ratings)

    def _has_settled(self) -> bool:
        """Half the gap between the means of the run's two halves is as large as its error."""
        if self._schedule.n_sweeps or self._n_averaged % WINDOW:
            return False
        half = len(self._probes) // 2
        if 2 * half < _SHORTEST_AVERAGE * len(self._chains):
            return False
        gaps = np.mean(self._probes[:half], axis=0) - np.mean(self._probes[-half:], axis=0)
        return bool(np.mean(gaps**2) / 4 < _TOLERANCE)

    def _count(self) -> None:
        for chain in self._chains:
            probes = self._gibbs.users.count(chain, _PROBES // self._n_shards + 1)
            self._probes.append(np.concatenate(probes, dtype=np.float32))
            self.average.add(chain.number, chain.items.vectors, chain.parameters())

    def _start_average(self) -> None:
        gibbs = self._gibbs
        self._n_shards = gibbs.join(self._chains, self._rng, under_way=bool(self.trace))
        self._has_users = True
        if self.burn_in is not None:
            self.burn_in = len(self.trace)
        self._probes: list[np.ndarray] = []
        self.average = RunningAverage(
            gibbs.users,
            gibbs.summary.item_counts,
            self._shape.rank,
            len(gibbs.summary.gram),
            gibbs.items.side,
        )


def _affordable(n_ratings: int, n_rows: int) -> int:
    """The most sweeps to average by default, in whole windows."""
    cost = n_ratings + _ROW_COST * n_rows
    count = min(_BUDGET / cost, _SWEEPS_PER_RATING * n_ratings / n_rows, _LONGEST_AVERAGE)
    return max(int(count / WINDOW) * WINDOW, _SHORTEST_AVERAGE)
