"""The posterior of the tilt's rise and bend, on a grid.

It is a prior from the histogram of the ratings, times a likelihood for each condition on the chosen
ratings, times that of any random ratings.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.special import softmax

from ..._base.cells import RANDOM, Cells
from ..._base.process import serial_blas
from ..._stats.multinomial import Margins
from .conditions import EachShard, ItemCondition, TasteCondition
from .exposures import Exposures
from .tilt import Tilt, odds_weights, summary_rows, tilt_basis, tilt_table, tilted, tilted_means

# Ratings heap where people prefer to report them. So the prior is on the log histogram of all
# opinions, given or not: its slope is 0 +- 2.5, and its curvature from flat (0) to a bell (-6).
PRIOR_SD = np.array([2.5, 3.0])
_HUMP = -3.0
# Each condition rests on an assumption, so the tilt that it points to may be this far from the true
# one. A bend of 3 moves the log odds about as much as a rise of 1.
_CONDITION_SD = np.array([0.5, 1.5])
# Without exposures, good items may also be rated more because they are met more.
_POPULARITY_SD = 2 * _CONDITION_SD

_GRID_SHAPE, _GRID_REACH = np.array([81, 33]), 4  # its points, and its standard deviations each way
_MOST_ZOOMS = 8
_N_DRAWS, _N_PAIRS, _N_TYPICAL, _N_RANDOM_GROUPS = 400, 4096, 64, 256
# Taste is read from a sample of users with about this many cells, and a share of the rest.
_SAMPLE_SIZE, _SAMPLE_SHARE, _LARGEST_SAMPLE = 60_000, 0.02, 2_000_000


def _grid(centre: np.ndarray, sd: np.ndarray) -> np.ndarray:
    axes = (np.linspace(-_GRID_REACH, _GRID_REACH, size) for size in _GRID_SHAPE)
    return centre + sd * np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def _step(sd: np.ndarray) -> np.ndarray:
    return 2 * _GRID_REACH * sd / (_GRID_SHAPE - 1)


def prior_centre(histogram: np.ndarray) -> np.ndarray:
    """A level that nobody uses has a floor. Nobody is taken to prefer reporting the middle."""
    logs = np.log(0.95 * histogram / max(histogram.sum(), 1) + 0.05 / len(histogram))
    slope, curvature = np.linalg.pinv(tilt_basis(len(histogram))) @ (logs - logs.mean())
    return np.array([slope, max(curvature - _HUMP, 0)])


def _log_prior(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return -0.5 * np.sum(((points - centre) / PRIOR_SD) ** 2, axis=1)


def _blurred(chi_square: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """A condition's log-likelihood, on the prior's grid."""
    likelihood = np.exp((chi_square.min() - chi_square) / 2).reshape(_GRID_SHAPE)
    blurred = gaussian_filter(likelihood, sd / _step(PRIOR_SD), mode="nearest", truncate=6)
    return np.log(blurred.ravel() + 1e-9)


@dataclass(frozen=True)
class Evidence:
    """What the chosen ratings say of the tilt. It is the same for every model of them."""

    centre: np.ndarray  # of the prior
    log_likelihood: np.ndarray  # on the prior's grid
    sample: Cells  # some users' cells
    rows: np.ndarray  # those users' rows, each in its shard
    pairs: tuple[np.ndarray, np.ndarray]  # unrated ones, as rows of `sample` and items
    reference: np.ndarray | None  # P(level | rated) for them, by the ratings' values alone
    has_exposures: bool

    @classmethod
    @serial_blas()
    def gather(
        cls, each: EachShard, exposures: Exposures | None, weigh: bool, seed: int, n_threads: int
    ) -> "Evidence":
        """Unless `weigh`, the chosen ratings say nothing, and the prior is centred on no tilt."""
        margins = reduce(add, each(_margins))
        counts = margins.by_item(margins.chosen)
        n_chosen = counts.sum(axis=1) + margins.withheld
        n_unrated = (margins.n_users if exposures is None else exposures.counts) - n_chosen
        unrated = None if exposures is None else exposures.unrated
        n_cells = n_chosen.sum() + (0 if unrated is None else n_unrated.sum())
        share = min(_SAMPLE_SIZE + _SAMPLE_SHARE * n_cells, _LARGEST_SAMPLE) / n_cells
        shards, cells = zip(*each(partial(_some_users, share, seed)), strict=True)
        rows, sample, rng = np.concatenate(shards), _stacked(cells), np.random.default_rng(seed)
        chosen = sample.chosen
        if unrated is not None:
            unrated = unrated.take_users(rows)
        pairs = _unrated_pairs(chosen, unrated, None if exposures is None else n_unrated, rng)

        centre, reference = np.zeros(2), None
        log_likelihood = np.zeros(_GRID_SHAPE.prod())
        if weigh:
            centre, basis = prior_centre(counts.sum(axis=0)), tilt_basis(counts.shape[1])
            points = _grid(centre, PRIOR_SD)
            weights = odds_weights(points @ basis.T)
            items = ItemCondition.of(each, counts, n_unrated)
            sd = _POPULARITY_SD if exposures is None else _CONDITION_SD
            log_likelihood += _blurred(items.chi_square(weights), sd)
        # Counts do not say what each user bought, and taste guides buying as well as rating.
        if weigh and len(pairs[0]) and (exposures is None or unrated is not None):
            stored = chosen if unrated is None else _side_by_side(chosen, unrated)
            taste = TasteCondition(stored, unrated is not None, pairs, rng, n_threads)
            first = log_likelihood + _blurred(taste.chi_square(weights), _CONDITION_SD)
            guess = odds_weights(basis @ (softmax(first + _log_prior(points, centre)) @ points))
            log_likelihood += _blurred(taste.chi_square(weights, guess), _CONDITION_SD)
            reference = summary_rows(taste.reference(), _N_TYPICAL)[0]
        return cls(centre, log_likelihood, sample, rows, pairs, reference, exposures is not None)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        places = (points - self.centre) / _step(PRIOR_SD) + (_GRID_SHAPE - 1) / 2
        surface = self.log_likelihood.reshape(_GRID_SHAPE)
        found = map_coordinates(surface, places.T, order=1, mode="nearest")
        return found + _log_prior(points, self.centre)


def _margins(cells: Cells, n_threads: int) -> Margins:
    return Margins.of(cells)


def users_with_random(each: EachShard) -> tuple[np.ndarray, Cells]:
    """The rows, each in its shard, and the cells of the users who have random ratings."""
    rows, cells = zip(*each(_users_with_random), strict=True)
    return np.concatenate(rows), _stacked(cells)


def _users_with_random(cells: Cells, n_threads: int) -> tuple[np.ndarray, Cells]:
    rows = np.flatnonzero(np.diff(cells.where(cells.codes >= RANDOM).offsets))
    return rows, cells.take_users(rows)


def _some_users(share: float, seed: int, cells: Cells, n_threads: int) -> tuple[np.ndarray, Cells]:
    rows = np.arange(cells.n_users)
    if share < 1:
        rng = np.random.default_rng([seed, cells.n_users])
        rows = np.sort(rng.choice(cells.n_users, math.ceil(share * cells.n_users), replace=False))
    return rows, cells.take_users(rows)


def _stacked(parts: Sequence[Cells]) -> Cells:
    offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
    items = np.concatenate([part.items for part in parts])
    codes = np.concatenate([part.codes for part in parts])
    return Cells(offsets, items, codes, parts[0].n_items, parts[0].n_levels)


def _side_by_side(chosen: Cells, unrated: Cells) -> Cells:
    keys = np.concatenate([chosen.users(), unrated.users()]).astype(np.int64) * chosen.n_items
    items = np.concatenate([chosen.items, unrated.items])
    order = np.argsort(keys + items, kind="stable")
    codes = np.concatenate([chosen.codes, unrated.codes])[order]
    offsets = chosen.offsets + unrated.offsets
    return Cells(offsets, items[order], codes, chosen.n_items, chosen.n_levels)


def _unrated_pairs(
    chosen: Cells, unrated: Cells | None, counts: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the `unrated` exposures, of pairs that fit their `counts`, or of all others."""
    users: np.ndarray = np.empty(0, np.int32)
    items = users
    if unrated is not None:
        some = rng.permutation(len(unrated.items))[:_N_PAIRS]
        users, items = unrated.users()[some], unrated.items[some]
    elif counts is not None:
        if counts.any() and len(chosen.items):  # buyers are taken to be like those who rated
            users = rng.choice(chosen.users(), _N_PAIRS)
            items = rng.choice(len(counts), _N_PAIRS, p=counts / counts.sum())
    else:
        # The k-th unrated pair is number k plus the rated ones before it.
        rated = chosen.users().astype(np.int64) * chosen.n_items + chosen.items
        total = chosen.n_users * chosen.n_items - len(rated)
        ranks = rng.choice(total, min(_N_PAIRS, total), replace=False)
        ranks += np.searchsorted(rated - np.arange(len(rated)), ranks, "right")
        users, items = np.divmod(ranks, chosen.n_items)
    order = np.lexsort((items, users))
    return users[order].astype(np.int32), items[order].astype(np.int32)


class RandomRatings(NamedTuple):
    rated: np.ndarray  # P(level | rated), from a model that has not seen their values
    levels: np.ndarray
    users: np.ndarray

    def log_likelihood(self, sigmas: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Tempered by the design effect of users as clusters, which is measured at a `guess`."""
        rated, sizes = summary_rows(self.rated, _N_RANDOM_GROUPS)
        weights = odds_weights(sigmas)
        counts = np.bincount(self.levels, minlength=rated.shape[1])
        found = np.log(weights) @ counts - np.log(weights @ rated.T) @ sizes
        residuals = self.levels - tilted(self.rated, guess) @ np.arange(rated.shape[1])
        residuals -= residuals.mean()
        by_user = np.bincount(self.users, residuals)
        return found / max(1, by_user @ by_user / (residuals @ residuals + 1e-9))


@serial_blas()
def estimate_tilt(
    evidence: Evidence,
    rated: np.ndarray,
    scale: np.ndarray,
    *,
    setting: str,
    random: RandomRatings | None = None,
    uses_pattern: bool = False,
) -> Tilt:
    """The tilt of a model whose P(level | rated) for the evidence's pairs is `rated`."""
    basis, span = tilt_basis(len(scale)), float(scale[-1]) - float(scale[0])
    scale = (scale - scale[0]) / span  # so that how the levels are coded changes no bit
    typical = summary_rows(rated, _N_TYPICAL)[0] if len(rated) else rated
    # With no unrated pair the shifts are reckoned on a flat histogram, and then not reported.
    shown = typical if len(typical) else np.full((1, len(scale)), 1 / len(scale))

    def shifts(points: np.ndarray) -> np.ndarray:
        return tilted_means(shown, points @ basis.T, scale) - np.mean(shown @ scale)

    if setting == "off":
        if random is None:
            return Tilt.none(typical, evidence.has_exposures)
        flat = np.zeros_like(evidence.log_likelihood)
        evidence = replace(evidence, centre=np.zeros(2), log_likelihood=flat, reference=None)

    points = _grid(evidence.centre, PRIOR_SD)
    prior, mass = (
        softmax(_log_prior(points, evidence.centre)),
        softmax(evidence.log_density(points)),
    )
    done = np.zeros(2)
    if uses_pattern and evidence.reference is not None:
        done = _done_by_pattern(mass @ points, evidence.reference, typical, scale)
    points = points - done
    moved = shifts(points)
    prior_variance = prior @ (moved - prior @ moved) ** 2
    if random is not None:
        points, mass = _with_random(evidence, done, random, mass @ points)
        moved = shifts(points)

    mean, shift, order = mass @ points, mass @ moved, np.argsort(moved, kind="stable")
    drawn = order[np.searchsorted(mass[order].cumsum(), (np.arange(_N_DRAWS) + 0.5) / _N_DRAWS)]
    both = np.column_stack([points - mean, moved - shift])
    covariance = both.T * mass @ both
    estimates = {"used": mean}
    if setting != "off":
        # The ends of the central half of the shifts, each as the mean tilt that gives that shift.
        low, high = np.quantile(moved[drawn], [0.25, 0.75])
        slopes = covariance[2, :2] / (covariance[2, 2] + 1e-300)
        ends = {"cautious": np.clip(0, low, high), "full": max(low, high, key=abs)}
        estimates = {name: mean + slopes * (end - shift) for name, end in ends.items()}
        estimates["used"] = estimates.get(setting, mean)
    errors = np.sqrt(np.diag(covariance))
    moves = span * shifts(np.array(list(estimates.values())))
    table = tilt_table(estimates, moves, errors * [1, 1, span])
    if len(scale) == 2:
        table[["bend", "bend_se"]] = 0.0
    if not len(typical):
        table[["shift", "shift_se"]] = np.nan
    return Tilt(
        basis @ estimates["used"],
        points[drawn] @ basis.T,
        typical,
        table,
        float(min(covariance[2, 2] / (prior_variance + 1e-300), 1)),
        0 if random is None else len(random.levels),
        evidence.has_exposures,
    )


def _done_by_pattern(
    point: np.ndarray, reference: np.ndarray, typical: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """The part of the rise that a model has already applied, by learning from who rated what.

    The conditions measure the tilt against predictions from the ratings' values alone. So the model
    gets the rise, from none to all of it, at which its unrated mean is theirs.
    """
    basis = tilt_basis(len(scale))
    parts = np.linspace(min(point[0], 0), max(point[0], 0), 33)[:, None] * [1, 0]
    means = tilted_means(typical, (point - parts) @ basis.T, scale)
    wanted = tilted_means(reference, basis @ point, scale)
    return np.array([np.interp(wanted, means, parts[:, 0]), 0])


def _with_random(
    evidence: Evidence, done: np.ndarray, random: RandomRatings, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Many random ratings make the posterior narrow, so the grid closes in on it."""
    basis, sd = tilt_basis(random.rated.shape[1]), PRIOR_SD
    for _ in range(_MOST_ZOOMS):
        points = _grid(mean, sd)
        log_likelihood = random.log_likelihood(points @ basis.T, basis @ mean)
        mass = softmax(evidence.log_density(points + done) + log_likelihood)
        before, mean = mean, mass @ points
        sd = np.sqrt(mass @ (points - mean) ** 2)
        if (abs(mean - before) > _GRID_REACH * sd - 3 * sd).any():
            continue
        if (sd > 2 * _step(sd)).all():
            break
        sd = np.maximum(1.5 * sd, _step(sd))
    return points, mass
