"""The state of a Gibbs chain, and one sweep of it. See cpp/ordinal/state.hpp for the model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.native import core
from ._averaging import Merge, RowSums
from ._priors import PriorFeatures

_OVERSHOOT = 0.85  # see cpp/ordinal/batch.hpp
_PLAIN_SWEEPS = 3  # an overshoot from the far start would swing for many more
_PRECISION_PRIOR = 1.5, 0.1  # as in cpp/ordinal/state.hpp
_RATINGS_TO_CLIMB, _USERS_TO_CLIMB = 200_000, 2000  # enough to place the cut points
_RATINGS_PER_PAUSE = 50_000
_LONGEST_PAUSE = 20
_CATCH_UP_DRAWS = 10  # that bring new users' vectors to the items of a chain that is under way
# The standard deviation of the latent values, where the noise has 1. The prior says that the masses
# which this normal gives to the levels are Dirichlet(2).
_LATENT_STD = 1.5
_LONGEST_CLIMB = 0.3  # as a share of the way to a neighbouring cut point


@dataclass(frozen=True)
class Side:
    """The users' or the items' part of the state."""

    vectors: np.ndarray
    coefficients: np.ndarray
    precisions: np.ndarray
    relevance: np.ndarray

    @classmethod
    def start(cls, vectors: np.ndarray, n_features: int) -> "Side":
        size = vectors.shape[1]
        return cls(vectors, np.zeros((n_features, size)), np.full(size, 5.0), np.full((2, 4), 5.0))


@dataclass(frozen=True)
class Chain:
    """Arrays that each sweep overwrites. A `UserShard` holds its users' vectors and tau."""

    users: Side
    items: Side
    tau: np.ndarray
    cuts: np.ndarray
    noise_prior: np.ndarray  # the shape and scale of tau's
    shift: np.ndarray  # one number: what being asked for adds to a rating's score
    number: int = 0

    def with_users(self, vectors: np.ndarray, tau: np.ndarray) -> "Chain":
        return replace(self, users=replace(self.users, vectors=vectors), tau=tau)

    def scores(self, rows: np.ndarray, items: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return core().gibbs.scores(self.users.vectors, self.items.vectors, rows, items, n_threads)

    def parameters(self) -> dict[str, np.ndarray]:
        """What `RunningAverage` needs, beside the vectors."""
        return {
            "cuts": self.cuts,
            "noise_prior": self.noise_prior,
            "shift": self.shift,
            "user_means": self.users.coefficients,
            "user_variances": 1 / self.users.precisions,
            "item_means": self.items.coefficients[:0],
            "item_variances": 1 / self.items.precisions,
        }


class Shape(NamedTuple):
    n_items: int  # with any that no cell names
    n_factors: int
    rank: int  # of the running means


class Draw(NamedTuple):
    seed: int
    overshoot: float


class _Summable:
    def __add__(self: Any, other: Any) -> Any:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Summary(_Summable):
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
    bias_score: float  # see cpp/ordinal/sampler.hpp
    bias_information: float
    item_sums: Any = 0


class UserShard:
    """Some or all of the users: their ratings, their share of each chain, and their running means.

    What its methods return adds up over shards. `index` sets its random streams apart.
    """

    running: RowSums

    def __init__(
        self, cells: Cells, features: PriorFeatures, shape: Shape, n_threads: int, index: int = 0
    ) -> None:
        self._cells = cells.where(cells.codes != WITHHELD) if cells.code_counts[WITHHELD] else cells
        self._features, self._shape, self._index = features, shape, index
        self._n_threads = n_threads
        self.states: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by chain: vectors and tau

    def summary(self) -> Summary:
        cells = self._cells
        counts = np.zeros(self._shape.n_items, np.int64)
        for piece in np.array_split(cells.items, len(cells.items) // 2**22 + 1):
            counts += np.bincount(piece, minlength=len(counts))  # which widens its input
        return Summary(cells.n_users, cells.code_counts, counts, self._features.gram)

    def join(self, chains: Sequence[Chain], draw: Draw, under_way: bool) -> int:
        """Give the users a state in each chain where they have none, and start the means afresh."""
        self.running = RowSums(np.diff(self._cells.offsets), self._shape.rank)
        for chain in chains:
            if chain.number in self.states:
                continue
            rng = np.random.default_rng([draw.seed, self._index, chain.number])
            vectors = _starting_vectors(self._cells.n_users, self._shape.n_factors, rng)
            self.states[chain.number] = vectors, np.ones(len(vectors), np.float32)
            for seed in rng.integers(2**63, size=_CATCH_UP_DRAWS * under_way).tolist():
                self.draw_and_sum(chain, draw._replace(seed=seed))
        return 1

    def whole(self, chain: Chain) -> Chain:
        return chain.with_users(*self.states[chain.number])

    def log_likelihoods(
        self, chain: Chain, cuts: np.ndarray, shift: float, stride: int = 1
    ) -> np.ndarray:
        """Of the ratings at each level: a row for the chain, and one with these cuts and shift.

        It is estimated from one user in `stride`.
        """
        return stride * self._kernel.log_likelihoods(
            self.whole(chain), cuts, shift, stride, self._n_threads
        )

    def draw(self, chain: Chain, items: PriorFeatures, draw: Draw) -> tuple[UserTotals, np.ndarray]:
        """Draw the users and then the items, whose moments come second. For the only shard."""
        totals, item_moments = self._kernel.draw(
            self.whole(chain),
            self._features.values,
            items.values,
            draw.seed,
            draw.overshoot,
            self._n_threads,
        )
        return UserTotals(**totals), item_moments

    def draw_and_sum(self, chain: Chain, draw: Draw) -> UserTotals:
        totals, item_sums = self._kernel.draw_and_sum(
            self.whole(chain),
            self._features.values,
            draw.seed + self._index,
            draw.overshoot,
            self._n_threads,
        )
        return UserTotals(**totals, item_sums=item_sums)

    def stretch_biases(self, chain: Chain, factor: float) -> None:
        """About their prior means."""
        biases = self.states[chain.number][0][:, 0]
        slopes = chain.users.coefficients[:, 0].astype(np.float32)
        biases += (factor - 1) * (biases - np.einsum("np,p->n", self._features.values, slopes))

    def count(self, chain: Chain, n_probes: int) -> list[np.ndarray]:
        """Add the chain's state to the running means. Returns the scores of some typical pairs,
        free of the latent scale's origin and unit.
        """
        chain = self.whole(chain)
        self.running.add(chain.number, chain.users.vectors, chain.tau)
        rows, items = (side[:n_probes] for side in self._probes)
        return [(chain.scores(rows, items) - chain.cuts.mean()) * np.sqrt(chain.tau[rows])]

    def close(self, chain: int, n_sweeps: int, share: float) -> np.ndarray:
        return self.running.close(chain, n_sweeps, share)

    def merge(self, chain: int, step: Merge) -> None:
        self.running.merge(chain, step)

    @cached_property
    def _probes(self) -> tuple[np.ndarray, np.ndarray]:
        """The user of one rating with the item of another."""
        cells, rng = self._cells, np.random.default_rng(self._index)
        first, second = (
            rng.random((2, 4096 if len(cells.codes) else 0)) * len(cells.codes)
        ).astype(int)
        return np.digitize(first, cells.offsets) - 1, cells.items[second]

    @cached_property
    def _kernel(self) -> Any:
        return core().gibbs.Sampler(self._cells.native(), *self._shape[:2], self._n_threads)


class Gibbs:
    """The updates of a sweep. `users` is the only shard, or an executor's stand-in for several.

    The cut points and the random ratings' shift move by Metropolis with the latent values
    integrated out, since given them a cut point could barely move. While `climbing`, early in the
    burn-in, each proposal is only a probe for Newton's step: with millions of ratings a random walk
    would take thousands of sweeps to arrive.
    """

    def __init__(
        self,
        users: UserShard,
        user_groups: np.ndarray,
        items: PriorFeatures,
        n_levels: int,
        n_threads: int = 1,
    ) -> None:
        self.users, self.items, self._user_groups = users, items, user_groups
        self.summary, self._n_threads = users.summary(), n_threads
        code_counts = self.summary.code_counts
        self._n_random = int(code_counts[RANDOM:].sum())
        self.has_random = self._n_random > 0
        counts = code_counts[:n_levels] + 1
        self._first_cuts = _LATENT_STD * ndtri(np.cumsum(counts)[:-1] / counts.sum())
        # A level of n ratings and width g tells about n / g^2 about each of its cut points.
        information = counts / np.minimum(_widths(self._first_cuts), 2) ** 2
        self._cut_steps = 2 / np.sqrt(information[1:] + information[:-1])
        strides = code_counts.sum() // _RATINGS_TO_CLIMB, self.summary.n_users // _USERS_TO_CLIMB
        self._climbing_stride = int(max(1, min(strides)))
        # Many ratings pin the cut points, and a move of them costs half a sweep.
        self._pause = int(np.clip(code_counts.sum() // _RATINGS_PER_PAUSE, 2, _LONGEST_PAUSE))

    def start(self, n_factors: int, number: int, rng: np.random.Generator) -> Chain:
        n_items, n_features = self.items.values.shape
        return Chain(
            users=Side.start(np.empty((0, n_factors + 1)), len(self._user_groups)),
            items=Side.start(_starting_vectors(n_items, n_factors, rng), n_features),
            tau=np.empty(0),
            cuts=self._first_cuts.copy(),
            noise_prior=np.array([7.5, 1.0]),
            shift=np.zeros(1),
            number=number,
        )

    def join(self, chains: list[Chain], rng: np.random.Generator, under_way: bool = False) -> int:
        """Returns the number of shards."""
        draw = Draw(int(rng.integers(2**63)), 0.0)
        return self.users.join(chains, draw, under_way)

    def sweep(
        self, chain: Chain, number: int, rng: np.random.Generator, climbing: bool = False
    ) -> float:
        """Update the chain in place, and return the log-likelihood before the vectors moved."""
        gibbs, summary, items = core().gibbs, self.summary, self.items
        pause = 1 if climbing else self._pause
        if number % pause == 0:
            self.move_cuts(chain, number // pause, rng, climbing)
            if self.has_random:
                self.move_shift(chain, rng, climbing)
        for_vectors, for_users, for_items, for_noise = rng.integers(2**63, size=4).tolist()
        draw = Draw(for_vectors, _OVERSHOOT if number >= _PLAIN_SWEEPS else 0.0)
        bias_precision = chain.users.precisions[0]
        if isinstance(self.users, UserShard):
            users, item_moments = self.users.draw(chain, items, draw)
        else:
            users = self.users.draw_and_sum(chain, draw)
            item_moments = gibbs.draw_items_from_sums(
                chain.items, items.values, users.item_sums, *draw[:2], self._n_threads
            )
        gibbs.draw_side_prior(
            chain.users, summary.n_users, self._user_groups, summary.gram, users.moments, for_users
        )
        gibbs.draw_side_prior(
            chain.items, len(items.values), items.groups, items.gram, item_moments, for_items
        )
        gibbs.draw_noise_prior(chain, summary.n_users, users.tau, users.log_tau, for_noise)
        if climbing:
            self._climb_bias_variance(chain, bias_precision, users)
        return users.log_likelihood

    def _climb_bias_variance(self, chain: Chain, precision: float, users: UserTotals) -> None:
        """Fisher scoring from `precision`, with the users' biases integrated out.

        A user with one or two ratings has a bias that is mostly a draw from its prior. Given such
        draws the prior's variance moves by a small share of its error in a sweep, as in EM.
        """
        shape, rate = _PRECISION_PRIOR
        score = users.bias_score - shape + rate * precision
        information = users.bias_information + shape + rate * precision
        target = precision / np.clip(1 + score / information, 0.5, 2)
        self.users.stretch_biases(chain, np.sqrt(chain.users.precisions[0] / target))
        chain.users.precisions[0] = target

    def move_cuts(self, chain: Chain, turn: int, rng: np.random.Generator, climbing: bool) -> None:
        """No rating touches two cut points of one parity, so each is accepted on its own."""
        cuts, widths = chain.cuts, _widths(chain.cuts)
        steps = self._cut_steps * _direction(rng, len(cuts), climbing)
        moving = np.arange(len(cuts)) % 2 == turn % min(2, len(cuts))
        moving &= (-widths[:-1] < steps) & (steps < widths[1:])
        proposed = np.where(moving, cuts + steps, cuts)
        stride = self._climbing_stride if climbing else 1
        before, after = self.users.log_likelihoods(chain, proposed, chain.shift[0], stride)
        by_level = after - before + _log_prior_masses(proposed) - _log_prior_masses(cuts)
        gains = by_level[:-1] + by_level[1:] - (proposed**2 - cuts**2) / (2 * _LATENT_STD**2)
        if climbing:
            room = _LONGEST_CLIMB * np.minimum(widths, 1)
            cuts += moving * _newton(gains, steps).clip(-room[:-1], room[1:])
        else:
            np.copyto(cuts, proposed, where=gains > -rng.exponential(size=len(cuts)))

    def move_shift(self, chain: Chain, rng: np.random.Generator, climbing: bool) -> None:
        """Its prior is the standard normal."""
        step = 2 / np.sqrt(self._n_random + 1) * _direction(rng, 1, climbing)
        proposed = chain.shift + step
        before, after = self.users.log_likelihoods(chain, chain.cuts, proposed[0])
        gain = np.sum(after - before) - (proposed**2 - chain.shift**2) / 2
        if climbing:
            chain.shift[:] += _newton(gain, step).clip(-1, 1)
        elif gain[0] > -rng.exponential():
            chain.shift[:] = proposed


def _starting_vectors(n_rows: int, n_factors: int, rng: np.random.Generator) -> np.ndarray:
    return 0.1 * rng.standard_normal((n_rows, n_factors + 1), np.float32)


def _direction(rng: np.random.Generator, size: int, climbing: bool) -> np.ndarray:
    draws = rng.standard_normal(size)
    return np.copysign(1, draws) if climbing else draws


def _newton(gains: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A step is two standard errors, so its gain is slope * step - 2."""
    return (gains + 2) * steps / 4


def _widths(cuts: np.ndarray) -> np.ndarray:
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    return edges[1:] - edges[:-1]


def _log_prior_masses(cuts: np.ndarray) -> np.ndarray:
    below = np.concatenate([[0], ndtr(cuts / _LATENT_STD), [1]])
    return np.log(np.maximum(below[1:] - below[:-1], 1e-300))
