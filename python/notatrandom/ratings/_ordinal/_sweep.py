"""One Gibbs sweep, over users who may be in this process or in parts on workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.cells import RANDOM
from ..._base.native import core
from ._chain import Chain, Side, starting_vectors
from ._features import PriorFeatures
from ._part import Draw, UserPart, UserTotals
from ._thresholds import Thresholds

CLIMBING_SWEEPS = 12
_OVERSHOOT = 0.75  # see cpp/ordinal/conditionals.hpp
_RATINGS_PER_PAUSE = 50_000
_LONGEST_PAUSE = 20


class UsersLostError(RuntimeError):
    """A part's state is gone, or is out of step with the others."""


class OnePart:
    """All the users, in this process."""

    def __init__(self, part: UserPart, n_threads: int) -> None:
        self.part, self.n_threads = part, n_threads

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """The sum over the parts of a method of `UserPart`."""
        return method(self.part, *arguments, self.n_threads)

    def draw(self, chain: Chain, items: PriorFeatures, draw: Draw) -> tuple[UserTotals, np.ndarray]:
        return self.part.draw(chain, items, draw, self.n_threads)


class Gibbs:
    """`users` is a `OnePart`, or has its methods."""

    def __init__(
        self, users: Any, user_groups: np.ndarray, items: PriorFeatures, n_levels: int
    ) -> None:
        self.users, self.items, self._user_groups = users, items, user_groups
        self.census = users.total(UserPart.census)
        self.has_random = bool(self.census.code_counts[RANDOM:].any())
        self.with_random = True
        self._thresholds = Thresholds(self.census.code_counts, n_levels)
        # Many ratings pin the thresholds, and a move of them costs half a sweep.
        n_ratings = self.census.code_counts.sum()
        self._pause = int(np.clip(n_ratings // _RATINGS_PER_PAUSE, 2, _LONGEST_PAUSE))

    def start(self, n_factors: int, number: int, rng: np.random.Generator) -> Chain:
        n_items, n_features = self.items.values.shape
        return Chain(
            users=Side.start(np.empty((0, n_factors + 1)), len(self._user_groups)),
            items=Side.start(starting_vectors(n_items, n_factors, rng), n_features),
            tau=np.empty(0),
            cuts=self._thresholds.start.copy(),
            noise_prior=np.array([7.5, 1.0]),
            shift=np.zeros(1),
            number=number,
        )

    def join(self, chains: list[Chain], rng: np.random.Generator, under_way: bool = False) -> int:
        """Returns the number of parts."""
        draw = Draw(int(rng.integers(2**63)), 0.0, self.with_random)
        return self.users.total(UserPart.join, chains, draw, under_way)

    def sweep(
        self, chain: Chain, number: int, rng: np.random.Generator, climbing: bool = False
    ) -> float:
        """Update the chain in place, and return the log-likelihood before the vectors moved."""
        gibbs, census, items = core().gibbs, self.census, self.items
        pause = 1 if climbing else self._pause
        if number % pause == 0:
            self._move_thresholds(chain, number // pause, rng, climbing)
        for_vectors, for_users, for_items, for_noise = rng.integers(2**63, size=4).tolist()
        draw = Draw(for_vectors, _OVERSHOOT, self.with_random)
        users, item_moments = self.users.draw(chain, items, draw)
        gibbs.draw_side_prior(
            chain.users, census.n_users, self._user_groups, census.gram, users.moments, for_users
        )
        gibbs.draw_side_prior(
            chain.items, len(items.values), items.groups, items.gram, item_moments, for_items
        )
        gibbs.draw_noise_prior(chain, census.n_users, users.tau, users.log_tau, for_noise)
        return users.log_likelihood

    def _move_thresholds(
        self, chain: Chain, turn: int, rng: np.random.Generator, climbing: bool
    ) -> None:
        def log_likelihoods(chains: list[Chain]) -> np.ndarray:
            return self.users.total(UserPart.log_likelihoods, chains, self.with_random)

        self._thresholds.move_cuts(chain, log_likelihoods, turn, rng, climbing)
        if self.has_random and self.with_random:
            self._thresholds.move_shift(chain, log_likelihoods, rng, climbing)
