"""Moment conditions on the tilt, from chosen ratings alone.

Let logit P(rated | v) = sigma[v] + g(user, item), and w = exp(-sigma). Ratings that are weighted by
w stand for the cells that were not rated. So they must agree with those cells on any instrument: a
prediction from the other cells that bears on being rated only through v and g (Wang, Shao and Kim
2014). Each source of evidence has two instruments, for a rating's position and for its square, and
gives a chi-square for any w.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._base.cells import WITHHELD, Cells
from ..._base.native import core
from .tilt import tilt_basis

EachShard = Callable[[Callable[[Cells, int], Any]], list[Any]]

# These bear only on the instruments' strength and cost: any function of the other cells is valid.
_PSEUDO_COUNT = 3
_N_FOLDS, _N_ITERATIONS = 2, 8
_MOST_REPEATS, _WORK_FOR_REPEATS = 32, 1_000_000
_ROW_COST = 10  # of solving for a user or an item, in cells
_N_SCORE_BINS = 16


def outcomes_of(histogram: np.ndarray) -> np.ndarray:
    """Each level's position and its square, made orthonormal over the ratings."""
    shares = (histogram + 0.5) / (histogram + 0.5).sum()
    basis = tilt_basis(len(shares))
    position, square = (basis - shares @ basis).T
    position = position / np.sqrt(shares @ position**2)
    square = square - position * (shares @ (position * square))
    return np.column_stack([position, square / np.sqrt(shares @ square**2 + 1e-12)])


def _covariances(weights: np.ndarray, products: np.ndarray) -> np.ndarray:
    """For each row of `weights`. `products` is T'T, where T has a row of terms for each cluster."""
    size = weights.shape[1]
    n_instruments = len(products) // size
    halves = weights @ products.reshape(size, -1)
    return np.einsum(
        "givj,gv->gij", halves.reshape(-1, n_instruments, size, n_instruments), weights
    )


def _chi_square(sums: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    first, both, second = covariances[:, 0, 0], covariances[:, 0, 1], covariances[:, 1, 1]
    # Two levels have one instrument, and no data have none.
    ridge = 1e-6 * (first + second) + 1e-300
    slope = both / (first + ridge)
    rest = sums[:, 1] - slope * sums[:, 0]
    return sums[:, 0] ** 2 / (first + ridge) + rest**2 / (second - slope * both + ridge)


@dataclass(frozen=True)
class ItemCondition:
    """Net of the tilt, an item's odds of being rated do not depend on its quality.

    The instrument is the mean of the item's other ratings, less their users' generosity. The more
    of an item's users rate it, the less that mean is tilted. So the response rate's share of the
    gap between the unrated and the rated mean is taken out, by way of two more instruments.
    """

    histogram: np.ndarray
    totals: np.ndarray  # the weight of each level's ratings, over that of the unrated cells
    sums: np.ndarray  # of the instruments, by level and then for the unrated cells
    products: np.ndarray

    @classmethod
    def of(cls, each: EachShard, counts: np.ndarray, n_unrated: np.ndarray) -> "ItemCondition":
        """`counts` is items x levels."""
        outcomes, n = outcomes_of(counts.sum(axis=0)), counts.sum(axis=1)
        found = each(partial(_adjusted_outcomes, outcomes, n, counts @ outcomes))
        by_level, squares = (np.sum(parts, axis=0) for parts in zip(*found, strict=True))
        by_level, others = by_level.reshape(len(n), -1, 2), np.maximum(n - 1, 0)[:, None]
        sums, n_exposed = by_level.sum(axis=1), n + n_unrated
        centre, pseudo_counts = _shrinkage(n, sums, squares)
        usual_rate = np.average(n / np.maximum(n_exposed, 1), weights=n / (n + _PSEUDO_COUNT))

        def rates(n_others: np.ndarray) -> np.ndarray:
            rate = n_others / np.maximum(n_exposed - 1, 1)[:, None]
            return (rate - usual_rate) * n_others / (n_others + pseudo_counts)

        quality = (sums - n[:, None] * centre) / (n[:, None] + pseudo_counts)
        of_unrated = np.hstack([quality, rates(n[:, None])])
        left_out = counts[..., None] * (sums - others * centre)[:, None] - by_level
        left_out /= (others + pseudo_counts)[:, None]
        of_rated = np.concatenate([left_out, counts[..., None] * rates(others)[:, None]], axis=2)

        # Items differ in their odds, so one with many exposures is worth little more than another.
        # Only cells with other ratings count, since an item is mostly listed because it has one.
        weights = 1 / (1 + n_exposed * n.sum() / n_exposed.sum())
        rated, unrated = weights * (n > 1), weights * n_unrated * (n > 0)
        total = max(unrated.sum(), 1e-9)
        mean = unrated @ of_unrated / total
        terms = np.hstack(
            [
                rated[:, None, None] * (of_rated - counts[..., None] * mean),
                (unrated[:, None] * (mean - of_unrated))[:, None],
            ]
        )
        flat = terms.reshape(len(n), -1)
        return cls(counts.sum(axis=0), rated @ counts / total, terms.sum(axis=0), flat.T @ flat)

    def chi_square(self, weights: np.ndarray) -> np.ndarray:
        shares = weights * (self.histogram + 0.5)
        gaps = shares @ outcomes_of(self.histogram) / shares.sum(axis=1, keepdims=True)
        mixing = np.concatenate(
            np.broadcast_arrays(np.eye(2), -gaps[..., None] * np.eye(2)), axis=2
        )
        both = np.column_stack([weights, weights @ self.totals])
        sums = np.einsum("gij,gj->gi", mixing, both @ self.sums)
        return _chi_square(sums, mixing @ _covariances(both, self.products) @ mixing.swapaxes(1, 2))


def _shrinkage(
    n: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over items, and the pseudo-counts of a one-way analysis of variance."""
    centre = 1 / (n + _PSEUDO_COUNT) @ sums / np.sum(n / (n + _PSEUDO_COUNT))
    squares = squares - 2 * centre * sums + n[:, None] * centre**2
    sums = sums - n[:, None] * centre
    precision = (n > 1) / (np.maximum(n - 1, 1) * (n + _PSEUDO_COUNT))
    between = precision @ (sums**2 - squares) / max(precision @ (n * (n - 1)), 1e-9)
    return centre, np.clip(squares.sum(axis=0) / n.sum() / between.clip(1e-3) - 1, 1, 100)


def _adjusted_outcomes(
    outcomes: np.ndarray, counts: np.ndarray, sums: np.ndarray, cells: Cells, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    return core().selection.adjusted_outcomes(cells.native(), outcomes, counts, sums)


class TasteCondition:
    """Net of the tilt, a rated item suits its user no better than another that is as popular.

    Each rating is set against the other items that its user could have rated, so the user's
    activity cancels exactly. The instrument is the product of the user's factors, from their other
    ratings, and the item's loadings, from other users.
    """

    def __init__(
        self,
        cells: Cells,
        only_stored: bool,
        pairs: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        """`pairs` are a sample of the unrated ones. See cpp/selection/instruments.hpp."""
        used = np.bincount(cells.items, minlength=cells.n_items) > 0
        places = np.where(used, np.cumsum(used) - 1, -1).astype(np.int32)
        cells = Cells(cells.offsets, places[cells.items], cells.codes, used.sum(), cells.n_levels)
        # Small data are split several times, so that the result does not hang on one split.
        work = len(cells.codes) + _ROW_COST * (cells.n_users + cells.n_items)
        n_repeats = int(np.clip(_WORK_FOR_REPEATS // work, 1, _MOST_REPEATS))
        folds = np.array([rng.permutation(cells.n_users) % _N_FOLDS for _ in range(n_repeats)])
        start = rng.standard_normal((n_repeats * cells.n_items, core().selection.n_factors))
        start[:, :2] = 0
        self._histogram = cells.code_counts[: cells.n_levels]
        found = core().selection.tastes(
            cells.native(),
            outcomes_of(self._histogram) * [1, 0.5],  # the square is the noisier outcome
            only_stored=only_stored,
            folds=folds,
            n_folds=_N_FOLDS,
            start=0.1 * start,
            n_iterations=_N_ITERATIONS,
            pair_users=pairs[0],
            pair_items=places[pairs[1]],
            n_threads=n_threads,
        )
        self._cells, self._rows, self._known = cells, cells.users(), cells.codes < WITHHELD
        self._levels = np.where(self._known, cells.codes, 0).astype(np.int32)
        self._users, self._contrasts = found["users"], found["contrasts"]
        self._usable = found["usable"]
        self._splits = folds[:, self._rows] + _N_FOLDS * np.arange(n_repeats)[:, None]
        contrasts = self._contrasts.reshape(len(self._users), 2, self._users.shape[1])
        terms = np.einsum("cjk,ck->cj", contrasts, self._users)
        self._terms = terms.reshape(n_repeats, len(cells.codes), 2).sum(axis=0)
        self._scores = found["scores"].mean(axis=0), found["pair_scores"].mean(axis=0)

    def chi_square(self, weights: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """A `guess` at w evens out the weights among users and among items, for less noise."""
        n_users, n_levels = self._cells.n_users, self._cells.n_levels
        scales = np.ones(len(self._rows)) if guess is None else self._evening(guess)
        slots = self._rows.astype(np.int64) * n_levels + self._levels
        by_user = np.column_stack(
            [np.bincount(slots, scales * term, n_users * n_levels) for term in self._terms.T]
        ).reshape(n_users, 2 * n_levels)
        sums = weights @ by_user.sum(axis=0).reshape(n_levels, 2)

        # A covariance: less the product of the two weighted means, in each split.
        shares = (self._usable * scales).astype(np.float32).ravel()
        groups = (self._splits * n_levels + self._levels).ravel()
        shape = _N_FOLDS * len(self._usable) * n_levels, len(shares)
        adder = sparse.csc_array((shares, groups, np.arange(len(shares) + 1)), shape)
        counts = np.bincount(groups, shares, shape[0]).reshape(-1, n_levels)
        users = (adder @ self._users).reshape(len(counts), n_levels, -1)
        contrasts = (adder @ self._contrasts).reshape(len(counts), n_levels, 2, -1)
        products = np.einsum("svk,swjk->sjvw", users, contrasts)
        for count, product in zip(counts, products, strict=True):
            both = np.einsum("jgv,gv->gj", weights @ product, weights)
            sums -= both / np.maximum(weights @ count, 1e-300)[:, None]
        # Each user also shapes the others' loadings, which can as much as double the variance.
        return _chi_square(sums, _covariances(weights, 2 * by_user.T @ by_user))

    def _evening(self, guess: np.ndarray) -> np.ndarray:
        """One over the mean weight of the user's other ratings, and over that of the item's."""
        mean = (self._histogram + 1) @ guess / (self._histogram + 1).sum()
        own, scales = self._known * (guess / mean)[self._levels], np.ones(len(self._rows))
        for owners in (self._rows, self._cells.items):
            counts, totals = (np.bincount(owners, x)[owners] - x for x in (self._known * 1.0, own))
            scales *= (counts + _PSEUDO_COUNT) / (totals + _PSEUDO_COUNT)
        return scales

    def reference(self) -> np.ndarray:
        """P(level | rated) for equal shares of the unrated pairs, by the ratings' values alone."""
        (scores, pair_scores), n_levels = self._scores, self._cells.n_levels
        edges = np.quantile(pair_scores, np.arange(1, _N_SCORE_BINS) / _N_SCORE_BINS)
        # Midway between the two sides, so that ties fall alike on a reversed scale.
        bins, of_pairs = (
            np.searchsorted(edges, x, "left") + np.searchsorted(edges, x, "right")
            for x in (scores, pair_scores)
        )
        size = 2 * _N_SCORE_BINS
        counts = np.bincount(bins * n_levels + self._levels, self._known, size * n_levels)
        counts = (
            counts.reshape(size, n_levels) + (self._histogram + 1) / (self._histogram + 1).sum()
        )
        return (counts / counts.sum(axis=1, keepdims=True))[of_pairs]
