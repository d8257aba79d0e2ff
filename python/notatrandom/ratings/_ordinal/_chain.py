"""The state of one Gibbs chain. See cpp/ordinal/state.hpp."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.native import core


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
    """Arrays that each sweep overwrites. A `UserPart` holds its users' vectors and tau."""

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


def starting_vectors(n_rows: int, n_factors: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, 0.1, (n_rows, n_factors + 1))
