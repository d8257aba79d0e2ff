"""The leading eigenvectors of the items' Gram matrix, and the linear score that they give.

With x a user's 0/1 row and n its sum, G = sum of x x' / n^0.8 = V diag(s) V'. Probabilistic PCA
(Tipping and Bishop 1999) keeps the first components, and takes the last of their eigenvalues for
the noise. It then predicts a cell from the others in its row as

    sum over j != i of x[j] H[j, i] / (1 - H[i, i]),    H = V diag(1 - s_last / s) V',

which is EASE's formula (Steck 2019) with a matrix of low rank.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base.cells import RANDOM, Cells
from ..._base.native import core

# Runs a function of (cells, n_threads) on every part of the users, and lists the results.
EachPart = Callable[[Callable[[Cells, int], Any]], list[Any]]

MAX_RANK = 64
_PASSES = 6
_WEIGHT_POWER = 0.8  # of a user's count, in G
_MOST_ADDED = 3  # of the mean user's choices, to a partial history
_LEAST_NOISE = 1.0  # the least eigenvalue that one user alone makes
# Rare items' scores are small and popular ones' large. Over these powers of the user's count and
# the item's share of users, one curve turns them all into log odds.
_USER_POWER, _ITEM_POWER = 0.5, 0.8


class ItemSums(NamedTuple):
    n_users: int
    counts: np.ndarray
    diagonal: np.ndarray  # of G

    @classmethod
    def of(cls, cells: Cells, n_threads: int) -> "ItemSums":
        return cls(cells.n_users, *core().response.item_sums(cells.native()))

    @classmethod
    def over(cls, each: EachPart) -> "ItemSums":
        n_users, counts, diagonal = zip(*each(cls.of), strict=True)
        return cls(sum(n_users), np.sum(counts, axis=0), np.sum(diagonal, axis=0))

    @property
    def rank(self) -> int:
        """A third of the dimensions are left to show the noise."""
        return min(MAX_RANK, math.ceil(2 / 3 * min(self.n_users, len(self.counts))) + 1)


class PairEvidence(NamedTuple):
    """What all the other cells say about each pair, and whether it was rated."""

    affinities: np.ndarray
    user_counts: np.ndarray
    item_counts: np.ndarray
    rated: np.ndarray


class Completion(NamedTuple):
    """Histories as they are scored."""

    counts: np.ndarray
    own: np.ndarray  # the weight of the history's vector
    mean: np.ndarray  # the weight of the mean user's
    lift: np.ndarray  # added to the log odds


@dataclass(frozen=True, eq=False)
class ResponseSpectrum:
    """Each array by item ends with the mean item, which stands for an unknown one."""

    basis: np.ndarray  # V, padded with zeros to whole strips
    strengths: np.ndarray  # s, padded with the noise
    item_tails: np.ndarray  # the item's typical eigenvalue outside the basis
    item_counts: np.ndarray
    n_users: int

    @classmethod
    def fit(cls, each: EachPart, sums: ItemSums, seed: int) -> "ResponseSpectrum":
        """Subspace iteration (Halko, Martinsson and Tropp 2011)."""
        noise = np.random.default_rng(seed).standard_normal((len(sums.counts), sums.rank), "f")
        product = gram_product(each, noise * np.sqrt(sums.diagonal)[:, None])
        for passes_left in reversed(range(_PASSES)):
            basis = _orthonormal(product)
            product = gram_product(each, basis)
            values, rotation = np.linalg.eigh(basis.T @ product)
            if passes_left > 1 and len(values):
                # The unwanted eigenvalues lie from 0 to about the last. Centred, they fade faster.
                product -= values[0] / 2 * basis
        product = product @ rotation[:, ::-1]
        strengths = np.linalg.norm(product, axis=0)
        basis = product / strengths
        # With fewer components than were sought, nothing is left for noise.
        noise_level = max(_LEAST_NOISE, strengths[-1] if len(strengths) == sums.rank else 0)
        squares = basis**2
        tails = (sums.diagonal - squares @ strengths) / np.maximum(1 - squares.sum(axis=1), 1e-3)
        basis = in_strips(basis)
        strengths = np.pad(strengths, (0, basis.shape[1] - len(strengths))).clip(noise_level)
        by_item = (basis, tails.astype(np.float32), sums.counts)
        basis, tails, counts = (np.concatenate([x, x.mean(axis=0)[None]]) for x in by_item)
        return cls(basis, strengths.astype(np.float32), tails, counts, sums.n_users)

    def extended(
        self, cells: Cells, sums: ItemSums, old_items: np.ndarray, n_threads: int
    ) -> "ResponseSpectrum":
        """With the counts of `cells`, and the same eigenvectors. Old item i is at `old_items[i]`.

        An item that is chosen for the first time gets its row of G V / s, by Nystrom's formula.
        """
        counts = np.append(sums.counts, sums.counts.mean())
        is_first = sums.counts > 0
        is_first[old_items] &= self.item_counts[:-1] == 0
        if len(counts) == len(self.item_counts) and not is_first.any():
            return replace(self, item_counts=counts, n_users=sums.n_users)
        basis, tails = np.zeros((len(counts), self.basis.shape[1]), "f"), np.zeros(len(counts), "f")
        places, first = np.append(old_items, -1), np.flatnonzero(is_first)
        basis[places], tails[places] = self.basis, self.item_tails
        by_item = cells.of_items(first)
        by_item = by_item.where(by_item.codes < RANDOM)
        users, columns = np.unique(by_item.items, return_inverse=True)
        histories, sizes = core().response.user_sums(cells.native(), users, basis, n_threads)
        weights = sizes[columns] ** -_WEIGHT_POWER
        chosen = sparse.csr_array((weights, columns, by_item.offsets), (len(first), len(users)))
        rows = chosen @ histories / self.strengths
        # No item can hold more of the eigenvalues than its own entry of G.
        held, diagonal = rows**2 @ self.strengths, sums.diagonal[first]
        basis[first] = rows * np.sqrt(diagonal / np.maximum(held, diagonal))[:, None]
        tails[first] = np.maximum(diagonal - held, 0)
        return ResponseSpectrum(basis, self.strengths, tails, counts, sums.n_users)

    @property
    def n_items(self) -> int:
        return len(self.basis) - 1

    @cached_property
    def shrinkage(self) -> np.ndarray:
        return 1 - self.strengths[-1] / self.strengths

    @cached_property
    def item_log_odds(self) -> np.ndarray:
        """For a user of whom nothing is known."""
        return count_log_odds(self.item_counts, self.n_users)

    @cached_property
    def mean_count(self) -> float:
        return float(self.item_counts[:-1].sum() / self.n_users)

    @cached_property
    def mean_vector(self) -> np.ndarray:
        """The vector of a user who chose each item as often as all users do."""
        sums = np.einsum("i,ik->k", self.item_counts[:-1] / self.n_users, self.basis[:-1])
        return self.user_vectors(sums[None], np.array([self.mean_count]))[0]

    @cached_property
    def mean_affinities(self) -> np.ndarray:
        return np.einsum("ik,k->i", self.item_vectors, self.mean_vector)

    def completion(self, counts: np.ndarray, complete: bool) -> Completion:
        """For histories with these counts. An empty one is the mean user's, scaled to one item.

        One that is not `complete` gains a few of the mean user's choices, and its odds are raised
        to those of the mean user's count.
        """
        if complete:
            whole = filled = np.maximum(counts, 1)
        else:
            # As many as it takes for the strongest taste to stand out from the noise.
            taste, noise = float(self.strengths[1] - self.strengths[-1]), float(self.strengths[-1])
            added = min(0.1 + self.mean_count * noise / max(taste, 1e-9), _MOST_ADDED)
            whole = np.maximum(counts, self.mean_count)
            filled = np.minimum(counts + added, whole)
        mean_count, scales = max(self.mean_count, 1e-9), _user_scales(filled)
        return Completion(
            counts=filled,
            own=scales / _user_scales(counts),
            mean=scales / _user_scales(np.array(mean_count)) * (filled - counts) / mean_count,
            lift=count_log_odds(whole, self.n_items) - count_log_odds(filled, self.n_items),
        )

    @cached_property
    def item_vectors(self) -> np.ndarray:
        """Times a user's vector, the affinity of a pair that is not rated."""
        scales = self._item_scales(slice(None), self.item_counts).astype(np.float32)
        vectors = self.basis * scales[:, None]
        vectors[self.item_counts == 0] = self.basis[-1] * self._lone_item_scale
        return vectors * np.sqrt(self.shrinkage)

    @property
    def embedding(self) -> np.ndarray:
        """A row for each known item. Their products are H."""
        used = self.shrinkage > 0
        return self.basis[:-1, used] * np.sqrt(self.shrinkage[used])

    def user_vectors(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return (sums * np.sqrt(self.shrinkage) * _user_scales(counts)[:, None]).astype(np.float32)

    def evidence(
        self, cells: Cells, rows: np.ndarray, items: np.ndarray, fitted: bool, n_threads: int
    ) -> PairEvidence:
        """Fastest when each user's pairs are together."""
        pair_scores = partial(
            core().response.pair_scores,
            cells=cells.native(),
            basis=self.basis,
            strengths=self.strengths,
            item_tails=self.item_tails,
            fitted=fitted,
            n_threads=n_threads,
        )
        scores, rated, user_counts = pair_scores(rows=rows, items=items)
        user_counts = user_counts - rated
        item_counts = (self.item_counts[items] - (rated & fitted)).clip(0)
        scores = scores * self._item_scales(items, item_counts)
        if len(lone := np.flatnonzero(item_counts == 0)):
            means = pair_scores(rows=rows[lone], items=np.full(len(lone), self.n_items))[0]
            scores[lone] = means * self._lone_item_scale
        affinities = np.where(user_counts, scores * _user_scales(user_counts), 0)
        return PairEvidence(affinities, user_counts, item_counts, rated)

    @cached_property
    def _lone_item_scale(self) -> float:
        """An item that nobody else chose counts as the mean item, scaled to a single user."""
        return float((2 / self.n_users) ** -_ITEM_POWER / max(self.item_counts[-1], 1))

    @cached_property
    def _unexplained(self) -> np.ndarray:
        """1 - H[i, i]."""
        return (1 - np.einsum("ik,ik,k->i", self.basis, self.basis, self.shrinkage)).clip(1e-4)

    def _item_scales(self, items: np.ndarray | slice, counts: np.ndarray) -> np.ndarray:
        return ((counts + 1) / self.n_users) ** -_ITEM_POWER / self._unexplained[items]


def scoring_vectors(embedding: np.ndarray) -> np.ndarray:
    """Times the sum of the embedding over a user's items, the linear score of each other item."""
    return embedding / (1 - np.square(embedding).sum(axis=1, keepdims=True)).clip(0.01)


def count_log_odds(count: np.ndarray | int, total: int) -> np.ndarray:
    return np.log((count + 0.5) / (np.maximum(total - count, 0) + 0.5))


def _user_scales(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 1) ** -_USER_POWER


def in_strips(vectors: np.ndarray) -> np.ndarray:
    strip = core().response.strip_width
    padded = np.zeros((len(vectors), strip * math.ceil(max(vectors.shape[1], 1) / strip)), "f")
    padded[:, : vectors.shape[1]] = vectors
    return padded


def gram_product(each: EachPart, vectors: np.ndarray) -> np.ndarray:
    parts = each(partial(_gram_product_of_part, in_strips(vectors)))
    return reduce(np.add, parts)[:, : vectors.shape[1]]


def _gram_product_of_part(basis: np.ndarray, cells: Cells, n_threads: int) -> np.ndarray:
    return core().response.gram_product(cells=cells.native(), basis=basis, n_threads=n_threads)


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """A basis of their span, less the directions that are only single precision's rounding."""
    squares, rotation = np.linalg.eigh(vectors.T @ vectors)
    kept = squares > 1e-12 * squares.max(initial=0)
    return vectors @ (rotation[:, kept] / np.sqrt(squares[kept]))
