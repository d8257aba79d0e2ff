"""The schedule of a fit: when the burn-in ends, which sweeps count, and when there are enough."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._averaging import WINDOW, Merge, RunningAverage
from ._part import Shape, UserPart
from ._sweep import CLIMBING_SWEEPS, Gibbs, UsersLostError

# With more ratings a sweep costs more and leaves less doubt, so the first figure of each pair
# holds up to the first size, the second from the second size on, and logs run straight between.
_SIZES = 100_000, 2_000_000
_BURN_IN = 100, 20
_TOLERANCE = 0.0005, 0.004  # the Monte Carlo variance of a score, over that of a rating's noise
_LONGEST_BURN_IN, _LONGEST_AVERAGE = 200, 400
_STILL_CLIMBING = 0.001  # the gain of a sweep in log-likelihood, for each rating
_PROBES = 2048
_SHIFT_CLIMBS = 3
_MOST_LOSSES = 20


@dataclass(frozen=True)
class Schedule:
    """What is None is left to the chains."""

    n_sweeps: int | None
    burn_in: int | None
    n_chains: int
    max_samples: int | None

    @property
    def most_sweeps(self) -> int:
        burn_in = _LONGEST_BURN_IN if self.burn_in is None else self.burn_in
        return self.n_sweeps or burn_in + _LONGEST_AVERAGE


class Sampling:
    """The random ratings join late in the burn-in. Until then the chains predict them, so the
    tilt is fitted to predictions that have not seen them.
    """

    def __init__(self, gibbs: Gibbs, shape: Shape, schedule: Schedule, seed: int) -> None:
        self.trace: list[list[float]] = []
        self.burn_in: int | None = None  # until it has ended
        self._gibbs, self._shape, self._schedule = gibbs, shape, schedule
        self._rng = np.random.default_rng(seed)
        self._chains = [
            gibbs.start(shape.n_factors, number, self._rng) for number in range(schedule.n_chains)
        ]
        self._n_ratings = int(gibbs.census.code_counts.sum())
        self._predicted: Any = 0
        self._n_losses = 0
        # However short the burn-in: without its shift, the biases would take in a random rating.
        self._climbs_left = _SHIFT_CLIMBS if gibbs.has_random else 0
        gibbs.with_random = not gibbs.has_random
        self._start_average()

    def sweeps(self) -> Iterator[tuple[float, None]]:
        yield from self._burn_in()
        self.burn_in = len(self.trace)
        schedule = self._schedule
        usable = schedule.n_sweeps - self.burn_in if schedule.n_sweeps else _LONGEST_AVERAGE
        wanted = min(usable, max(1, (schedule.max_samples or 2**62) // schedule.n_chains))
        counted = {(i + 1) * usable // wanted for i in range(wanted)}
        for done in range(1, usable + 1):
            objective = self._sweep(climbing=self._climbs_left > 0)
            if done in counted:
                self._surviving(self._count)
            if done % WINDOW == 0:
                self._surviving(lambda: self.average.end_windows())
            yield objective, None
            if done % (2 * WINDOW) == 0 and not schedule.n_sweeps and self._has_settled():
                return

    def finish(self) -> None:
        """A run that was ended early counts at least its last state."""

        def merge_all() -> None:
            if not self._probes:
                self._count()
            self.average.end_windows()

        self._surviving(merge_all)

    def predictions_of_random(self) -> np.ndarray:
        """P(level | rated) of each random rating, in the order of the parts."""
        if not np.any(self._predicted):
            self._surviving(self._predict_random)
        return self._predicted / self._predicted.sum(axis=1, keepdims=True)

    def _burn_in(self) -> Iterator[tuple[float, None]]:
        given = self._schedule.burn_in
        planned = round(self._by_size(_BURN_IN)) if given is None else given
        n_first = min(max(planned // 3, CLIMBING_SWEEPS), planned * 2 // 3)
        n_last = max(planned // 10, min(_SHIFT_CLIMBS, planned // 4))
        n_middle = planned - n_first - n_last
        for _ in range(n_first):
            yield self._sweep(climbing=len(self.trace) < CLIMBING_SWEEPS), None
        while given is None and len(self.trace) < _LONGEST_BURN_IN - planned and self._is_rising():
            yield self._sweep(climbing=len(self.trace) % 5 < 2), None
        for _ in range(n_middle):
            objective = self._sweep()
            if self._gibbs.has_random:
                self._surviving(self._predict_random)
            yield objective, None
        self._gibbs.with_random = True
        for sweep in range(n_last):
            yield self._sweep(climbing=sweep < _SHIFT_CLIMBS), None

    def _sweep(self, climbing: bool = False) -> float:
        number, gibbs = len(self.trace), self._gibbs
        self._climbs_left -= climbing and gibbs.with_random
        self.trace.append(
            self._surviving(
                lambda: [gibbs.sweep(chain, number, self._rng, climbing) for chain in self._chains]
            )
        )
        return float(np.mean(self.trace[-1]))

    def _is_rising(self) -> bool:
        gain = (np.mean(self.trace[-1]) - np.mean(self.trace[-5])) / 4
        return bool(gain > _STILL_CLIMBING * self._n_ratings)

    def _has_settled(self) -> bool:
        """Half the gap between the means of the run's two halves is as large as its error."""
        half = len(self._probes) // 2
        if half < WINDOW * len(self._chains):
            return False
        gaps = np.mean(self._probes[:half], axis=0) - np.mean(self._probes[-half:], axis=0)
        return bool(np.mean(gaps**2) / 4 < self._by_size(_TOLERANCE))

    def _by_size(self, ends: tuple[float, float]) -> float:
        return float(np.exp(np.interp(np.log(self._n_ratings + 1), np.log(_SIZES), np.log(ends))))

    def _count(self) -> None:
        for chain in self._chains:
            n_probes = _PROBES // self._n_parts + 1
            probes = self._gibbs.users.total(UserPart.count, chain, n_probes)
            self._probes.append(np.concatenate(probes, dtype=np.float32))
            self.average.add(chain, chain.number)

    def _predict_random(self) -> None:
        for chain in self._chains:
            self._predicted += np.vstack(self._gibbs.users.total(UserPart.predict_random, chain))

    def _start_average(self) -> None:
        gibbs = self._gibbs
        self._n_parts = gibbs.join(self._chains, self._rng, under_way=bool(self.trace))
        self._probes: list[np.ndarray] = []
        self.average = RunningAverage(
            _RunningMeans(gibbs.users),
            gibbs.census.item_counts,
            self._shape.rank,
            len(gibbs.census.gram),
            gibbs.items.side,
        )

    def _surviving(self, step: Callable[[], Any]) -> Any:
        """Users who are lost with a worker catch up with the items, and the average starts anew."""
        has_lost = False
        while True:
            try:
                if has_lost:
                    self._start_average()
                return step()
            except UsersLostError:
                has_lost = True
                self._n_losses += 1
                if self._n_losses > _MOST_LOSSES:
                    raise


class _RunningMeans:
    """Those of all the parts, as `RunningAverage` asks for them."""

    def __init__(self, users: Any) -> None:
        self._users = users

    def close(self, chain: int, n_sweeps: int, share: float) -> np.ndarray:
        return self._users.total(UserPart.close, chain, n_sweeps, share)

    def merge(self, chain: int, step: Merge) -> None:
        self._users.total(UserPart.merge, chain, step)
