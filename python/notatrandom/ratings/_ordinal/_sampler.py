"""A run of the chains: when the burn-in ends, which sweeps count, and when there are enough."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.loop import Callback, run_steps
from .._executor import ShardLostError
from ._averaging import WINDOW, RunningAverage
from ._gibbs import CLIMBING_SWEEPS, Gibbs, Shape

# The error of the average falls as 1 / sweeps, so they are spent freely only while they are cheap.
_BUDGET = 70_000_000  # the ratings that the averaged sweeps of a chain may visit
_ROW_COST = 8  # a user or an item takes as long as so many ratings
_SHORTEST_AVERAGE = 3 * WINDOW  # the variances are estimated from one draw of each window
_LONGEST_AVERAGE = 400
_SHORTEST_BURN_IN, _LONGEST_BURN_IN = 14, 200
_TOLERANCE = 0.0005  # the Monte Carlo variance of a score, over that of a rating's noise
_STILL_CLIMBING = 0.002  # the gain of a sweep in log-likelihood, for each rating
_PROBES = 2048
_SHIFT_CLIMBS = 3


@dataclass(frozen=True)
class Schedule:
    """What is None is left to the chains."""

    n_sweeps: int | None
    burn_in: int | None
    n_chains: int
    max_samples: int | None


class Sampler:
    """The random ratings join late in the burn-in. Until then the chains predict them, so the
    tilt is fitted to predictions that have not seen them.

    Users who are lost with a worker catch up with the items. The sweeps until then count as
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
        cost = self._n_ratings + _ROW_COST * (gibbs.summary.n_users + shape.n_items)
        affordable = _BUDGET // (cost * WINDOW) * WINDOW
        self._most_averaged = min(max(affordable, _SHORTEST_AVERAGE), _LONGEST_AVERAGE)
        if schedule.n_sweeps:
            self._most_averaged = schedule.n_sweeps - (schedule.burn_in or 0)
        self._has_users = False
        self._predicted: Any = 0
        self._predicts_random = False
        # However short the burn-in: without its shift, the biases would take in a random rating.
        self._climbs_left = _SHIFT_CLIMBS if gibbs.has_random else 0
        gibbs.with_random = not gibbs.has_random

    def run(self, callback: Callback | None, verbose: bool) -> None:
        given = self._schedule.burn_in
        sweeps, most = (
            self._sweeps(),
            self._most_averaged + (_LONGEST_BURN_IN if given is None else given),
        )
        run_steps(sweeps, max_iter=most, label="OrdinalFactors", verbose=verbose, callback=callback)
        if len(self.trace) == most:
            deque(sweeps, maxlen=0)  # there are more only after a loss
        self._finish()

    def predictions_of_random(self) -> np.ndarray:
        """P(level | rated) of each random rating, in the order of the shards."""
        return self._predicted / self._predicted.sum(axis=1, keepdims=True)

    def _sweeps(self) -> Iterator[tuple[float, None]]:
        for climbing in self._burn_in():
            yield self._sweep(climbing), None
        self.burn_in = len(self.trace)
        while self._n_averaged < self._most_averaged and not self._has_settled():
            yield self._sweep(self._climbs_left > 0), None

    def _burn_in(self) -> Iterator[bool]:
        """For each of its sweeps, whether it is to climb."""
        given = self._schedule.burn_in
        planned = max(self._most_averaged // 4, _SHORTEST_BURN_IN) if given is None else given
        n_first = min(max(planned // 3, CLIMBING_SWEEPS), planned * 2 // 3)
        n_last = max(planned // 10, min(_SHIFT_CLIMBS, planned // 4))
        yield from (sweep < CLIMBING_SWEEPS for sweep in range(n_first))
        self._predicts_random = self._gibbs.has_random
        yield from [False] * (planned - n_first - n_last)
        while given is None and len(self.trace) < _LONGEST_BURN_IN - n_last and self._is_rising():
            yield len(self.trace) % 5 < 2
        self._predicts_random, self._gibbs.with_random = False, True
        yield from (sweep < _SHIFT_CLIMBS for sweep in range(n_last))

    def _sweep(self, climbing: bool = False) -> float:
        number, gibbs = len(self.trace), self._gibbs
        self._climbs_left -= climbing and gibbs.with_random
        while len(self.trace) == number:
            try:
                if not self._has_users:
                    self._start_average()
                found = []
                for chain in self._chains:
                    found.append(gibbs.sweep(chain, number, self._rng, climbing))
                self._record()
                self.trace.append(found)
            except ShardLostError:
                self._has_users = False
        return float(np.mean(self.trace[-1]))

    def _record(self) -> None:
        if self._predicts_random:
            self._predict_random()
        if self.burn_in is not None:
            if self._counts(self._n_averaged + 1):
                self._count()
            if (self._n_averaged + 1) % WINDOW == 0:
                self.average.end_windows()

    def _finish(self) -> None:
        """A run that was ended early counts at least its last state."""
        try:
            if self._gibbs.has_random and not np.any(self._predicted):
                self._predict_random()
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

    def _counts(self, sweep: int) -> bool:
        """Whether this sweep after the burn-in is among `max_samples` that are evenly spaced."""
        usable, most = self._most_averaged, self._schedule.max_samples or 2**62
        wanted = min(usable, max(1, most // len(self._chains)))
        return ((sweep + 1) * wanted - 1) // usable > (sweep * wanted - 1) // usable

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

    def _predict_random(self) -> None:
        for chain in self._chains:
            self._predicted += np.vstack(self._gibbs.users.predict_random(chain))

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
