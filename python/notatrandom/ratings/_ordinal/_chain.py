"""The state of one Gibbs chain, and the samples that are kept from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.native import core
from ..._saving import savable
from ._features import Features

_START_SPREAD = 1.5  # of the latent values, where the noise has 1


@dataclass(frozen=True)
class Side:
    """The users' or the items' part of the state. See cpp/ordinal/state.hpp."""

    vectors: np.ndarray
    coefficients: np.ndarray
    precisions: np.ndarray
    relevance: np.ndarray

    @classmethod
    def start(cls, features: Features, n_factors: int, rng: np.random.Generator) -> "Side":
        n_rows, n_features = features.values.shape
        size = n_factors + 1
        vectors = rng.normal(0, 0.1, (n_rows, size))
        return cls(vectors, np.zeros((n_features, size)), np.full(size, 5.0), np.full((2, 4), 5.0))


@dataclass(frozen=True)
class Chain:
    """Arrays that each sweep of the core overwrites."""

    users: Side
    items: Side
    tau: np.ndarray
    cuts: np.ndarray
    scalars: np.ndarray  # the shape and scale of tau's prior, and the random ratings' shift

    @property
    def noise_prior(self) -> np.ndarray:
        return self.scalars[:2]

    @property
    def shift(self) -> np.ndarray:
        return self.scalars[2:]


class Design:
    """The data of a fit."""

    def __init__(
        self, cells: Cells, users: Features, items: Features, n_factors: int, n_threads: int
    ) -> None:
        self.cells, self.users, self.items = cells, users, items
        self.n_factors, self.n_threads = n_factors, n_threads
        counts = cells.code_counts[: cells.n_levels] + 1
        self.cuts = _START_SPREAD * ndtri(np.cumsum(counts)[:-1] / counts.sum())
        # A level of n ratings and width g tells about n / g^2 about each of its cut points.
        information = (
            counts / np.minimum(np.diff(self.cuts, prepend=-np.inf, append=np.inf), 2) ** 2
        )
        self.cut_steps = 2 / np.sqrt(information[1:] + information[:-1])

    def start(self, rng: np.random.Generator) -> Chain:
        users, items = (Side.start(side, self.n_factors, rng) for side in (self.users, self.items))
        tau = np.ones(self.cells.n_users)
        return Chain(users, items, tau, self.cuts.copy(), np.array([7.5, 1.0, 0.0]))

    def sampler(self, *, with_random: bool) -> Any:
        """An object of the core, with `sweep(chain, seed, number, n_threads)`."""
        cells = self.cells
        if cells.code_counts[WITHHELD : RANDOM if with_random else None].any():
            cells = cells.where(cells.codes != WITHHELD if with_random else cells.codes < WITHHELD)
        ordinal = core().ordinal
        features = (ordinal.Features(side.values, side.groups) for side in (self.users, self.items))
        return ordinal.Sampler(
            cells.native(), *features, self.cut_steps, self.n_factors, self.n_threads
        )


@savable("OrdinalSamples")
@dataclass(frozen=True, eq=False)
class Samples:
    """What is kept of everything but the users. The samples run along each array's last axis."""

    items: np.ndarray
    cuts: np.ndarray
    user_coefficients: np.ndarray
    user_precisions: np.ndarray
    noise_prior: np.ndarray

    @staticmethod
    def _parts(chain: Chain) -> list[np.ndarray]:
        users = chain.users
        return [
            chain.items.vectors,
            chain.cuts,
            users.coefficients,
            users.precisions,
            chain.scalars[:2],
        ]

    @classmethod
    def room_for(cls, chain: Chain, count: int) -> "Samples":
        return cls(*(np.empty((*part.shape, count), np.float32) for part in cls._parts(chain)))

    def keep(self, chain: Chain, place: int) -> None:
        for kept, part in zip(vars(self).values(), self._parts(chain), strict=True):
            kept[..., place] = part

    def predict(
        self, users: np.ndarray, rows: np.ndarray, items: np.ndarray, n_threads: int
    ) -> np.ndarray:
        """P(level | rated). The item -1 is the one after the last, which has no ratings."""
        items = np.where(items < 0, len(self.items) - 1, items)
        return core().ordinal.predict(self.items, self.cuts, users, rows, items, n_threads)

    def fold_in(self, cells: Cells, features: np.ndarray, seed: int, n_threads: int) -> np.ndarray:
        prior = self.user_coefficients, self.user_precisions, self.noise_prior
        return core().ordinal.fold_in(
            self.items, self.cuts, *prior, cells.native(), features, seed, n_threads
        )


def user_sample(chain: Chain) -> np.ndarray:
    """Each user's bias, factors and the root of their noise precision."""
    return np.column_stack([chain.users.vectors, np.sqrt(chain.tau)])


def predict_now(chain: Chain, rows: np.ndarray, items: np.ndarray, n_threads: int) -> np.ndarray:
    """P(level | rated) under the chain's present state alone."""
    arrays = (part[..., None] for part in (chain.items.vectors, chain.cuts, user_sample(chain)))
    return core().ordinal.predict(*arrays, rows, items, n_threads)
