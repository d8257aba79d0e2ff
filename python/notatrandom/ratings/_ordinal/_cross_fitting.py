"""Evidence on the tilt: cells, rated or not, each predicted by a short chain that did not see it.

The chain has no features, since those of the response pattern show which cells are rated. It moves
from fold to fold, and its first sweeps in each forget the cells that have left.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.loop import progress_bar
from .._response import ResponseFactors
from .._response._spectrum import EachPart
from .._tilt import TiltEvidence, tilt_basis
from ._gibbs import CLIMBING_SWEEPS, Gibbs, Shape, UserShard
from ._priors import PriorFeatures

_N_FACTORS = 8
_FIRST_SWEEPS, _FORGETTING_SWEEPS, _PREDICTING_SWEEPS = 36, 4, 14
_FEWEST_FOLDS = 10
_MOST_LEVELS = 12  # a finer scale is binned
_UNRATED_FOR_EACH_RATED, _FEWEST_UNRATED = 3, 80_000
_N_TYPICAL = 4000
# Small data are used whole. Of large data the chain sees some users, and fewer of their ratings are
# predicted: so many, and this share of all, up to a limit.
_ALWAYS = 100_000
_SEEN_SHARE, _MOST_SEEN = 0.15, 4_000_000
_PREDICTED_SHARE, _MOST_PREDICTED = 0.01, 400_000


class _Pairs(NamedTuple):
    rows: np.ndarray
    items: np.ndarray
    codes: np.ndarray  # -1 if not rated
    weights: np.ndarray

    def where(self, kept: np.ndarray) -> "_Pairs":
        return _Pairs(*(field[kept] for field in self))


@dataclass(frozen=True)
class _Folds:
    """A cell's fold is its user's number plus its item's. So each user and item loses a known
    share of their cells to every fold, and their counts in the rest say nothing of that fold.
    """

    of_users: np.ndarray
    of_items: np.ndarray
    count: int

    def of(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return (self.of_users[rows] + self.of_items[items]) % self.count

    def cells_left(self, fold: int) -> list[np.ndarray]:
        """For each user, and for each item."""
        sides = (self.of_users, self.of_items), (self.of_items, self.of_users)
        return [
            len(other) - np.bincount(other, minlength=self.count)[(fold - own) % self.count]
            for own, other in sides
        ]


def gather_evidence(
    each: EachPart, responses: ResponseFactors, seed: int, n_threads: int, verbose: bool = False
) -> tuple[TiltEvidence, np.ndarray]:
    """The evidence, and P(level | rated) for a sample of the pairs that are not rated."""
    n_rated = responses.spectrum.item_counts[:-1].sum()
    n_seen = min(n_rated, _ALWAYS + _SEEN_SHARE * n_rated, _MOST_SEEN)
    cells = _joined(each(partial(_some_users, n_seen / n_rated, seed)))
    share = min(n_seen, _ALWAYS + _PREDICTED_SHARE * n_rated, _MOST_PREDICTED) / n_seen
    n_folds = max(_FEWEST_FOLDS, int(1 / share))
    n_used = max(1, round(share * n_folds))
    rng = np.random.default_rng([seed, 1])
    folds = _Folds(
        rng.permutation(cells.n_users) % n_folds, rng.permutation(cells.n_items) % n_folds, n_folds
    )

    pairs = _sample_of_pairs(cells, folds, n_used, rng)
    others = responses.spectrum.evidence(cells, pairs.rows, pairs.items, True, n_threads)
    # Users and items are mostly listed because of a rating, so a lone one is bound to be there.
    kept = (
        (others.rated == (pairs.codes >= 0)) & (others.user_counts > 0) & (others.item_counts > 0)
    )
    pairs, affinities = pairs.where(kept), responses.calibration.affinity(others.affinities[kept])
    known = cells.where(cells.codes < WITHHELD)
    bins, basis = _bins(known)
    fold_of = folds.of(pairs.rows, pairs.items)

    predicted = np.empty((len(fold_of), len(basis)), np.float32)
    typical = rng.random(len(fold_of)) * pairs.weights.sum() < _N_TYPICAL * pairs.weights
    typical &= pairs.codes < 0
    of_typical = np.empty((typical.sum(), cells.n_levels))
    user_counts, item_counts = [], []
    bin_edges = np.flatnonzero(np.diff(bins))
    with progress_bar(n_used, "tilt", verbose) as bar:
        for fold, seen, cuts, means, spreads in _predictions(
            known, folds, n_used, pairs, rng, n_threads
        ):
            own = fold_of == fold
            predicted[own] = _level_chances(cuts[bin_edges], means, spreads)
            of_typical[own[typical]] = _level_chances(
                cuts, means[typical[own]], spreads[typical[own]]
            )
            of_users, of_items = folds.cells_left(fold)
            user_counts.append(_counts(seen.users(), bins[seen.codes], of_users, len(basis)))
            item_counts.append(_counts(seen.items, bins[seen.codes], of_items, len(basis)))
            bar.update()
    used_users, user_slots = np.unique(fold_of * cells.n_users + pairs.rows, return_inverse=True)
    used_items, item_slots = np.unique(fold_of * cells.n_items + pairs.items, return_inverse=True)
    rated = pairs.codes >= 0
    evidence = TiltEvidence(
        offsets=np.searchsorted(pairs.rows, np.arange(cells.n_users + 1)),
        user_slots=user_slots.astype(np.int32),
        item_slots=item_slots.astype(np.int32),
        levels=np.where(rated, bins[pairs.codes], -1).astype(np.int8),
        weights=pairs.weights.astype(np.float32),
        affinities=(affinities - affinities[rated].sum() / max(rated.sum(), 1)).astype(np.float32),
        predicted=predicted,
        user_counts=np.vstack(user_counts)[used_users],
        item_counts=np.vstack(item_counts)[used_items],
        basis=basis,
    )
    if not len(of_typical):  # no unrated pair has a user and an item with other ratings
        counts = cells.code_counts[None, : cells.n_levels] + 1
        of_typical = counts / counts.sum()
    return evidence, of_typical


def _some_users(share: float, seed: int, cells: Cells, n_threads: int) -> Cells:
    if share < 1:
        rng = np.random.default_rng([seed, cells.n_users])
        size = math.ceil(share * cells.n_users)
        cells = cells.take_users(np.sort(rng.choice(cells.n_users, size, replace=False)))
    return cells.where(cells.codes < RANDOM)


def _joined(parts: list[Cells]) -> Cells:
    sizes = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    items = np.concatenate([part.items for part in parts])
    codes = np.concatenate([part.codes for part in parts])
    return replace(parts[0], offsets=sizes.cumsum(), items=items, codes=codes)


def _sample_of_pairs(cells: Cells, folds: _Folds, n_used: int, rng: np.random.Generator) -> _Pairs:
    """The known ratings in the first folds, and other cells of theirs, which may be rated too."""
    n_wanted = max(_UNRATED_FOR_EACH_RATED * len(cells.codes), _FEWEST_UNRATED)
    if cells.n_users * cells.n_items <= n_wanted + len(cells.codes):
        rows, items = np.divmod(np.arange(cells.n_users * cells.n_items), cells.n_items)
        weights = np.ones(len(rows))
    else:
        # The conditions weight a cell by its chance of a rating, so it is drawn by that too.
        counts = np.diff(cells.offsets), np.bincount(cells.items, minlength=cells.n_items)
        of_users, of_items = ((c + c.mean() / 2) / (1.5 * c.sum()) for c in counts)
        rows = np.repeat(np.arange(cells.n_users), rng.multinomial(n_wanted, of_users))
        items = rng.permutation(
            np.repeat(np.arange(cells.n_items), rng.multinomial(n_wanted, of_items))
        )
        weights = 1 / (n_wanted * of_users[rows] * of_items[items])
    known = cells.where(cells.codes < WITHHELD)
    parts = [
        _Pairs(known.users(), known.items, known.codes.astype(np.int8), np.ones(len(known.codes))),
        _Pairs(rows, items, np.full(len(rows), -1, np.int8), weights),
    ]
    parts = [part.where(folds.of(part.rows, part.items) < n_used) for part in parts]
    pairs = _Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    return pairs.where(np.argsort(pairs.rows, kind="stable"))


def _predictions(
    cells: Cells,
    folds: _Folds,
    n_used: int,
    pairs: _Pairs,
    rng: np.random.Generator,
    n_threads: int,
) -> Iterator[tuple[int, Cells, np.ndarray, np.ndarray, np.ndarray]]:
    """For each fold: the cells outside it, the cut points, and its pairs' latent normals."""
    users, items = (
        PriorFeatures.of(*np.empty((2, size, 0))) for size in (cells.n_users, cells.n_items)
    )
    shape = Shape(cells.n_items, min(_N_FACTORS, cells.n_users, cells.n_items), rank=0)
    fold_of_cells, fold_of_pairs = folds.of(cells.users(), cells.items), folds.of(*pairs[:2])
    states: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for fold in range(n_used):
        seen = cells.where(fold_of_cells != fold)
        part = UserShard(seen, users, shape, n_threads)
        part.states = states
        gibbs = Gibbs(part, users.groups, items, cells.n_levels)
        if fold == 0:
            chain = gibbs.start(shape.n_factors, 0, rng)
            gibbs.join([chain], rng)
        for sweep in range(_FORGETTING_SWEEPS if fold else _FIRST_SWEEPS):
            gibbs.sweep(chain, sweep + 1, rng, climbing=fold == 0 and sweep < CLIMBING_SWEEPS)
        rows, columns = (side[fold_of_pairs == fold].astype(np.int32) for side in pairs[:2])
        means, squares = np.zeros((2, len(rows)))
        log_tau = np.zeros(cells.n_users)
        for sweep in range(_PREDICTING_SWEEPS):
            gibbs.sweep(chain, sweep + 1, rng)
            whole = part.whole(chain)
            scores = whole.scores(rows, columns, n_threads)
            means += scores / _PREDICTING_SWEEPS
            squares += scores**2 / _PREDICTING_SWEEPS
            log_tau += np.log(whole.tau) / _PREDICTING_SWEEPS
        variances = np.maximum(squares - means**2, 0) + np.exp(-log_tau)[rows]
        yield fold, seen, chain.cuts, means, np.sqrt(variances)


def _bins(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Each level's bin, and each bin's mean rise and bend."""
    n_bins = min(cells.n_levels, _MOST_LEVELS)
    bins = np.arange(cells.n_levels) * n_bins // cells.n_levels
    members = np.eye(n_bins)[bins].T * (cells.code_counts[: cells.n_levels] + 1)
    return bins, members @ tilt_basis(cells.n_levels) / members.sum(axis=1, keepdims=True)


def _level_chances(cuts: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return np.diff(ndtr((cuts - means[:, None]) / spreads[:, None]), prepend=0, append=1)


def _counts(owners: np.ndarray, levels: np.ndarray, n_cells: np.ndarray, size: int) -> np.ndarray:
    """For each owner, the cells that have no known rating, and then those at each level."""
    slots = owners.astype(np.int64) * size + levels
    by_level = np.bincount(slots, minlength=len(n_cells) * size).reshape(-1, size)
    return np.column_stack([n_cells - by_level.sum(axis=1), by_level]).astype(float)
