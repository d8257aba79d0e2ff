"""What the choices say about the items: how each bears on the others, and how popular it is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._base.native import core
from .._data._log import Log
from .._response._spectrum import ItemSums, ResponseSpectrum, scoring_vectors

# EASE's penalty is a ratio of two variances, so it need not grow with the data. The low rank and
# the counts of transitions do better where a much larger or smaller one would.
_PENALTY = 100.0
_MOST_IN_HEAD = 4096  # the items whose Gram matrix is inverted: 64 MB
_FLOPS_PER_CHOICE = 1e5  # that the inversion may take
_N_WEIGHTS, _N_PARTNERS = 128, 64  # kept for each item, which bounds the cost of a list
_PSEUDO_TRANSITIONS = 20.0  # that lead nowhere, and shrink the shares of a rare item
_FEW_TRANSITIONS = 0.3  # about one pair at a typical distance
_LEAST_TRANSITIONS = 0.2  # a link with less is one chance meeting in a long history
_NEWEST_SHARE = 0.05  # of the choices, which pick the half-life by being predicted from the rest
_BACKGROUND = 0.1  # the weight of all-time popularity in that of lately


@dataclass(frozen=True, eq=False)
class Links:
    """Compressed sparse rows of items x items, with a row of `values` for each entry."""

    offsets: np.ndarray
    items: np.ndarray
    values: np.ndarray  # float16

    @classmethod
    def of(cls, rows: np.ndarray, items: np.ndarray, values: np.ndarray, n_items: int) -> "Links":
        order = np.argsort(rows, kind="stable")
        offsets = np.searchsorted(rows[order], np.arange(n_items + 1))
        return cls(offsets, items[order].astype(np.int32), values[order].astype(np.float16))

    def entries_at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, items and values, with item i at `places[i]`."""
        return np.repeat(places, np.diff(self.offsets)), places[self.items], self.values


@dataclass(frozen=True, eq=False)
class Relations:
    """Three views of how one item bears on another: a low rank, EASE, and transitions."""

    embedding: np.ndarray  # float16. Its rows' products are H of `_response._spectrum`
    strengths: np.ndarray  # the eigenvalue of each of its columns
    weights: Links
    transitions: Links  # of a to b: b's share of them, and the log counts of b after a and before
    totals: np.ndarray  # of each item's transitions

    @classmethod
    def fit(cls, log: Log, seed: int, n_threads: int) -> "Relations":
        cells = log.as_cells()
        sums = ItemSums.of(cells, n_threads)
        spectrum = ResponseSpectrum.fit(lambda function: [function(cells, n_threads)], sums, seed)
        entries, totals = _transitions(log, seed, n_threads)
        return cls(
            spectrum.embedding.astype(np.float16, order="C"),
            spectrum.strengths[spectrum.shrinkage > 0],
            _ease(log.pairs(), sums.counts, n_threads),
            Links.of(*entries, log.n_items),
            totals,
        )

    def extended(self, log: Log, places: np.ndarray, seed: int, n_threads: int) -> "Relations":
        """For a later `log`, in which item i is at `places[i]`. Items that had no relations get an
        embedding and transitions, from the users who have now chosen them.
        """
        totals = np.zeros(log.n_items, np.float32)
        totals[places] = self.totals
        choosers = np.unique(
            np.searchsorted(log.offsets, np.flatnonzero(totals[log.items] == 0), "right") - 1
        )
        log = log.take_users(choosers).pairs()
        log = log.where(np.diff(log.offsets)[log.users()] > 1)
        if not len(log) and len(places) == log.n_items:
            return self
        is_new = totals == 0
        embedding = np.zeros((log.n_items, len(self.strengths)), np.float32)
        embedding[places] = self.embedding
        # Nystrom's extension: an eigenvector is the Gram matrix times itself, over its eigenvalue.
        sizes = np.diff(log.offsets)
        roots = np.repeat(np.maximum(sizes, 1) ** -0.4, sizes)
        x = sparse.csr_array((roots, log.items, log.offsets), (log.n_users, log.n_items))
        embedding[is_new] = x.T[is_new] @ (x @ embedding) / self.strengths

        (rows, items, values), fresh_totals = _transitions(log, seed, n_threads, totals)
        fresh = is_new[rows] | is_new[items]
        parts = self.transitions.entries_at(places), (rows[fresh], items[fresh], values[fresh])
        rows, items, values = map(np.concatenate, zip(*parts, strict=True))
        return Relations(
            embedding.astype(np.float16),
            self.strengths,
            Links.of(*self.weights.entries_at(places), log.n_items),
            Links.of(rows, items, values, log.n_items),
            fresh_totals,
        )

    @cached_property
    def kernel_arguments(self) -> dict[str, Any]:
        embedding, width = self.embedding.astype(np.float32), core().choices.panel_width
        vectors = np.pad(scoring_vectors(embedding), [(0, -len(embedding) % width), (0, 0)])
        n_panels, rank = len(vectors) // width, vectors.shape[1]
        panels = vectors.reshape(n_panels, width, rank).swapaxes(1, 2).reshape(n_panels, -1)
        links = {"weights": self.weights, "transitions": self.transitions}
        return {"embedding": embedding, "panels": panels} | {
            name: (x.offsets, x.items, x.values.astype(np.float32)) for name, x in links.items()
        }


def _ease(pairs: Log, counts: np.ndarray, n_threads: int) -> Links:
    """The largest of Steck's weights, B = -P / diag(P) with P = (X'X + penalty)^-1, among the most
    chosen items. Those are all the items of a small catalogue.
    """
    size = min(_MOST_IN_HEAD, round((_FLOPS_PER_CHOICE * len(pairs)) ** (1 / 3)))
    head = np.sort(np.argsort(-counts, kind="stable")[: max(size, 1)])
    places = np.full(pairs.n_items, -1)
    places[head] = np.arange(len(head))
    pairs = pairs.with_items_at(places, len(head))
    gram = core().choices.cooccurrences(pairs.offsets, pairs.items, len(head), n_threads)
    # In single precision the penalty must outweigh the rounding of the largest counts.
    gram.flat[:: len(head) + 1] += _PENALTY + 1e-4 * gram.diagonal()
    root = lapack.spotrf(gram.T, lower=True, overwrite_a=True)[0]
    inverse = lapack.spotri(root, lower=True, overwrite_c=True)[0].T  # its upper triangle
    n_kept = min(_N_WEIGHTS, len(head))
    items, values = np.empty((len(head), n_kept), int), np.empty((len(head), n_kept))
    for first in range(0, len(head), 256):
        block = slice(first, first + 256)
        weights = -(inverse[block] + inverse[:, block].T) / inverse.diagonal()
        np.fill_diagonal(weights[:, first:], 0)
        items[block] = np.sort(np.argpartition(-np.abs(weights), n_kept - 1)[:, :n_kept])
        values[block] = np.take_along_axis(weights, items[block], axis=1)
    rows, ranks = np.nonzero(values.astype(np.float16))
    return Links.of(head[rows], head[items[rows, ranks]], values[rows, ranks, None], len(counts))


def _transitions(
    log: Log, seed: int, n_threads: int, known_totals: np.ndarray | None = None
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """The entries of `Relations.transitions`, and the totals. What came before counts half."""
    partners, after, before, sums = core().choices.transitions(
        log.offsets, log.items, log.times, log.n_items, _N_PARTNERS, seed, n_threads
    )
    totals = sums[:, 0] + sums[:, 1] / 2
    if known_totals is not None:
        totals = np.where(known_totals > 0, known_totals, totals)
    exists = after + before > _LEAST_TRANSITIONS
    rows, after, before = exists.nonzero()[0], after[exists], before[exists]
    shares = (after + before / 2) / (totals[rows] + _PSEUDO_TRANSITIONS)
    logs = (np.log1p(weights / _FEW_TRANSITIONS) for weights in (after, before))
    return (rows, partners[exists], np.column_stack([shares, *logs])), totals


@dataclass(frozen=True, eq=False)
class Popularity:
    """How many of `n_users` chose each item: ever, and with weights that halve with their age."""

    n_users: int
    counts: np.ndarray
    recent_counts: np.ndarray
    now: float
    half_life: float

    @classmethod
    def of(cls, log: Log, half_life: float | None = None) -> "Popularity":
        """By default with the half-life that best predicts the newest choices from the others."""
        pairs = log.pairs()
        counts = np.bincount(pairs.items, minlength=log.n_items).astype(np.float32)
        timeless = cls(log.n_users, counts, counts, 0.0, np.inf)
        if pairs.times is None or not len(known := pairs.times[np.isfinite(pairs.times)]):
            return timeless
        if half_life is None:
            half_life = _best_half_life(pairs, known)
        now = float(np.quantile(known, 0.999, method="higher"))  # a stray date cannot move it
        if half_life == np.inf:
            return replace(timeless, now=now)
        weights = np.exp2(np.minimum(pairs.times - now, 0) / half_life)
        recent = np.bincount(pairs.items, weights, log.n_items).astype(np.float32)
        return cls(log.n_users, counts, recent, now, half_life)

    @property
    def _recent_share(self) -> float:
        return float(self.recent_counts.sum(dtype=float) / self.counts.sum(dtype=float))

    @property
    def trends(self) -> np.ndarray:
        """The log of each item's recent count over what its all-time count would give."""
        return np.log1p(self.recent_counts) - np.log1p(self._recent_share * self.counts)

    @cached_property
    def lately(self) -> np.ndarray:
        """P(chosen) for a cold-start user: the item's share of users, at today's rates."""
        recent = self.recent_counts / self._recent_share
        counts = (1 - _BACKGROUND) * recent + _BACKGROUND * self.counts
        odds = (counts + 0.5) / (self.n_users - self.counts + 0.5)
        return odds / (1 + odds)


def _best_half_life(pairs: Log, known: np.ndarray) -> float:
    """Among the ages of the newest half of the choices, the newest quarter, and so on."""
    assert pairs.times is not None
    is_new = pairs.times >= np.quantile(known, 1 - _NEWEST_SHARE, method="higher")
    past = pairs.where(~is_new)
    assert past.times is not None
    if not len(earlier := past.times[np.isfinite(past.times)]):
        return np.inf
    # Times may be coarse, so a choice's age is counted up to the first of the newest.
    ages = pairs.times[is_new].min() - np.quantile(earlier, 1 - 0.5 ** np.arange(1, 9))
    newest = np.bincount(pairs.items[is_new], minlength=pairs.n_items)

    def log_likelihood(half_life: float) -> float:
        lately = Popularity.of(past, half_life).lately
        return float(newest @ np.log(lately / lately.sum()))

    return max([np.inf, *np.unique(ages[ages > 0]).tolist()], key=log_likelihood)
