"""Some or all of the users: their ratings, their share of each chain, and their running means.

What its methods return adds up over parts. Each takes the number of threads last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.native import core
from ._averaging import Merge, RowSums
from ._chain import Chain, starting_vectors
from ._features import PriorFeatures

_CATCH_UP_DRAWS = 10  # that bring new users' vectors to the items of a chain that is under way


class Shape(NamedTuple):
    n_items: int  # with any that no cell names
    n_factors: int
    rank: int  # of the running means


class Draw(NamedTuple):
    seed: int
    overshoot: float
    with_random: bool


class _Summable:
    def __add__(self: Any, other: Any) -> Any:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Census(_Summable):
    n_users: int
    code_counts: np.ndarray
    item_counts: np.ndarray  # of the known ratings
    gram: np.ndarray  # of the users' features


@dataclass(frozen=True)
class UserTotals(_Summable):
    """What the priors need of the users, and the items' sums if they are yet to be drawn."""

    moments: np.ndarray
    log_likelihood: float
    tau: float
    log_tau: float
    item_sums: Any = 0


class UserPart:
    """`index` sets its random streams apart from those of the other parts."""

    running: RowSums

    def __init__(self, cells: Cells, features: PriorFeatures, shape: Shape, index: int = 0) -> None:
        self._cells = cells.where(cells.codes != WITHHELD) if cells.code_counts[WITHHELD] else cells
        self._features, self._shape, self._index = features, shape, index
        self.states: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by chain: vectors and tau
        self._samplers: dict[bool, Any] = {}

    def census(self, n_threads: int) -> Census:
        cells = self._cells
        counts = np.zeros(self._shape.n_items, np.int64)
        for piece in np.array_split(cells.items, len(cells.items) // 2**22 + 1):
            counts += np.bincount(piece, minlength=len(counts))  # which widens its input
        return Census(cells.n_users, cells.code_counts, counts, self._features.gram)

    def join(self, chains: Sequence[Chain], draw: Draw, under_way: bool, n_threads: int) -> int:
        """Give the users a state in each chain where they have none, and start the means afresh."""
        self.running = RowSums(np.diff(self._cells.offsets), self._shape.rank)
        for chain in chains:
            if chain.number in self.states:
                continue
            rng = np.random.default_rng([draw.seed, self._index, chain.number])
            vectors = starting_vectors(self._cells.n_users, self._shape.n_factors, rng)
            self.states[chain.number] = vectors, np.ones(len(vectors))
            for seed in rng.integers(2**63, size=_CATCH_UP_DRAWS * under_way).tolist():
                self.draw_and_sum(chain, draw._replace(seed=seed), n_threads)
        return 1

    def whole(self, chain: Chain) -> Chain:
        return chain.with_users(*self.states[chain.number])

    def log_likelihoods(
        self, chains: Sequence[Chain], with_random: bool, n_threads: int
    ) -> np.ndarray:
        """Of the ratings at each level, with a row for each chain."""
        sampler = self._sampler(with_random, n_threads)
        return np.array([sampler.log_likelihoods(self.whole(one), n_threads) for one in chains])

    def draw(
        self, chain: Chain, items: PriorFeatures, draw: Draw, n_threads: int
    ) -> tuple[UserTotals, np.ndarray]:
        """Draw the users and then the items, whose moments come second. For the only part."""
        totals, item_moments = self._sampler(draw.with_random, n_threads).draw(
            self.whole(chain),
            self._features.values,
            items.values,
            draw.seed,
            draw.overshoot,
            n_threads,
        )
        return UserTotals(**totals), item_moments

    def draw_and_sum(self, chain: Chain, draw: Draw, n_threads: int) -> UserTotals:
        totals, item_sums = self._sampler(draw.with_random, n_threads).draw_and_sum(
            self.whole(chain),
            self._features.values,
            draw.seed + self._index,
            draw.overshoot,
            n_threads,
        )
        return UserTotals(**totals, item_sums=item_sums)

    def predict_random(self, chain: Chain, n_threads: int) -> list[np.ndarray]:
        """P(level | rated) of each random rating, under the chain's present state."""
        chain, random = self.whole(chain), self._random
        rows = random.users()
        gaps = chain.cuts - chain.scores(rows, random.items)[:, None]
        return [np.diff(ndtr(gaps * np.sqrt(chain.tau[rows, None])), prepend=0, append=1)]

    def count(self, chain: Chain, n_probes: int, n_threads: int) -> list[np.ndarray]:
        """Add the chain's state to the running means. Returns the scores of some typical pairs,
        free of the latent scale's origin and unit.
        """
        chain = self.whole(chain)
        self.running.add(chain.number, chain.users.vectors, chain.tau)
        rows, items = (side[:n_probes] for side in self._probes)
        return [(chain.scores(rows, items) - chain.cuts.mean()) * np.sqrt(chain.tau[rows])]

    def close(self, chain: int, n_sweeps: int, share: float, n_threads: int) -> np.ndarray:
        return self.running.close(chain, n_sweeps, share)

    def merge(self, chain: int, step: Merge, n_threads: int) -> int:
        self.running.merge(chain, step)
        return 0

    @cached_property
    def _random(self) -> Cells:
        return self._cells.where(self._cells.codes >= RANDOM)

    @cached_property
    def _probes(self) -> tuple[np.ndarray, np.ndarray]:
        """The user of one rating with the item of another."""
        cells, rng = self._cells, np.random.default_rng(self._index)
        first, second = (
            rng.random((2, 4096 if len(cells.codes) else 0)) * len(cells.codes)
        ).astype(int)
        return np.digitize(first, cells.offsets) - 1, cells.items[second]

    def _sampler(self, with_random: bool, n_threads: int) -> Any:
        if with_random not in self._samplers:
            self._samplers.clear()  # its memory is free before the next one takes as much
            cells = self._cells if with_random else self._cells.where(self._cells.codes < RANDOM)
            self._samplers[with_random] = core().gibbs.Sampler(
                cells.native(), self._shape.n_items, self._shape.n_factors, n_threads
            )
        return self._samplers[with_random]
