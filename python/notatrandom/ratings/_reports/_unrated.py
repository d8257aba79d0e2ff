"""What each item's unrated cells hold, by a model of the chosen ratings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._base.cells import WITHHELD
from ..._base.loop import progress_bar
from ..._base.process import serial_blas
from ..._stats.multinomial import Margins
from .._data import Ratings
from .._ordinal import OrdinalFactors
from .._ordinal._posterior import TiltedScale
from .._tilt import TiltEstimate, tilted

# The sample of users makes so many pairs for each rating, which takes a small part of a fit's time.
_PAIRS_FOR_EACH_RATING, _FEWEST_PAIRS, _MOST_PAIRS = 15, 1_000_000, 20_000_000
_FEWEST_USERS = 48
_CHANCES_PER_BLOCK = 2**19


class ItemMoments(NamedTuple):
    mean: np.ndarray  # of each item's unrated cells
    variance: np.ndarray  # of that mean
    spread: np.ndarray  # the variance of a single rating
    slopes: np.ndarray  # of the mean by the tilt, as items x levels

    def with_doubt_of(self, tilt: TiltEstimate) -> "ItemMoments":
        doubt = np.einsum("dv,dv->d", self.slopes @ tilt.covariance, self.slopes)
        return self._replace(variance=self.variance + doubt)


class UnratedCells:
    """They are predicted for a sample of users, spread evenly from the harsh to the generous."""

    def __init__(self, model: OrdinalFactors, chosen: Ratings) -> None:
        assert model._tilt is not None
        self.model, self.tilt, cells = model, model._tilt, chosen._cells
        n_pairs = np.clip(_PAIRS_FOR_EACH_RATING * len(cells.codes), _FEWEST_PAIRS, _MOST_PAIRS)
        size = min(max(_FEWEST_USERS, n_pairs // cells.n_items), cells.n_users)
        mean_item = model.item_vectors_.mean(axis=0)
        order = np.argsort(np.einsum("nk,k->n", model.user_vectors_, mean_item), kind="stable")
        self._rows = order[(2 * np.arange(size) + 1) * cells.n_users // (2 * size)]
        sampled = cells.take_users(self._rows)
        self._rated = np.sort(sampled.items.astype(np.int64) * size + sampled.users())

        hidden = cells.where(cells.codes == WITHHELD)
        guesses = model.predict(
            chosen.users[hidden.users()], chosen.items[hidden.items], given="rated"
        )
        # Of the chosen cells, with the withheld ones predicted.
        self.rated_total = counts_and_totals(chosen)[1] + np.bincount(
            hidden.items, guesses, cells.n_items
        )
        self.counts = cells.n_users - np.bincount(cells.items, minlength=cells.n_items)

    def moments(self, tilts: Sequence[np.ndarray]) -> list[ItemMoments]:
        """Under each of the tilts."""
        model, n_items = self.model, len(self.counts)
        size = max(1, _CHANCES_PER_BLOCK // (len(self._rows) * len(model.scale_)))
        starts, blocks = range(0, n_items, size), []
        with progress_bar(len(starts), "items", model.verbose) as bar, serial_blas():
            for first in starts:
                blocks.append(self._of_items(np.arange(first, min(first + size, n_items)), tilts))
                bar.update()
        return [
            ItemMoments(*map(np.concatenate, zip(*parts, strict=True)))
            for parts in zip(*blocks, strict=True)
        ]

    def _of_items(self, items: np.ndarray, tilts: Sequence[np.ndarray]) -> list[ItemMoments]:
        model, size = self.model, len(self._rows)
        pairs = np.tile(self._rows, len(items)), items.repeat(size)
        rated = model._posterior.probabilities(model._user_states, *pairs, model._threads)
        rated = rated.reshape(len(items), size, -1)
        weights = np.ones((len(items), size))
        own = slice(*np.searchsorted(self._rated, [items[0] * size, (items[-1] + 1) * size]))
        weights.flat[self._rated[own] - items[0] * size] = 1e-9  # counts only if there is no other
        weights /= weights.sum(axis=1, keepdims=True)
        unsampled = 1 - size / len(model.users_)
        found = []
        for sigma in tilts:
            scale = TiltedScale.of(model.scale_, sigma)  # from 0, or the variance would cancel
            powers = scale.weights * scale.values ** np.arange(3)[:, None]
            totals, first, second = np.moveaxis(rated @ powers.T, 2, 0)
            means = first / totals
            mean = np.sum(weights * means, axis=1)
            spread = np.sum(weights * (second / totals - means**2), axis=1)
            # Neighbours in an ordered sample show its error.
            steps = np.diff(weights * (means - mean[:, None]))
            variance = unsampled * np.sum(steps**2, axis=1) / 2 + self._doubt(items, scale)
            shares = np.stack([weights * means, weights], axis=1) / totals[:, None] @ rated
            slopes = scale.weights * (shares[:, 0] - scale.values * shares[:, 1])
            found.append(ItemMoments(model.scale_[0] + mean, variance, spread, slopes))
        return found

    def _doubt(self, items: np.ndarray, scale: TiltedScale) -> np.ndarray:
        """The posterior variance of the items' means, by moving their scores either way."""
        model, step = self.model, max(1, len(self._rows) // 12)
        rows = self._rows[step // 2 :: step]
        moved = model._posterior.items.take(np.tile(items, 2))
        moved.means[:, 0] += np.repeat([-1, 1], len(items)) * np.sqrt(moved.variances)
        pairs = np.tile(rows, len(moved)), np.arange(len(moved)).repeat(len(rows))
        posterior = replace(model._posterior, items=moved)
        means = posterior.mean_ratings(model._user_states, *pairs, scale, model._threads)
        lower, upper = means.reshape(2, len(items), -1).mean(axis=2)
        return ((upper - lower) / 2) ** 2


def anchored_moments(cells: UnratedCells, random: Ratings) -> ItemMoments:
    """The moments after a small-area correction (Fay and Herriot 1979).

    An item's mean residual on its random ratings is its model error plus sampling noise. The error
    has the posterior's variance and an extra one for the model's misfit, which is integrated out.
    """
    _, rated = cells.model._predict_ratings(random, given="rated")
    levels, users, items = random._cells.codes, random._cells.users(), random._cells.items
    tilt = cells.tilt.anchored(rated, levels, users).used
    ((mean, variance, spread, slopes),) = cells.moments([tilt.effects])

    unrated = tilted(rated, tilt.effects)
    residuals = random.scale[levels] - unrated @ random.scale
    counts = np.bincount(items, minlength=random.n_items)
    seen = counts > 0
    error = np.bincount(items, residuals, random.n_items) / np.maximum(counts, 1)
    calibration = (np.sum(residuals**2) + spread.mean()) / (np.sum(spread[items]) + spread.mean())
    spread = calibration * spread + 1e-12
    noise = spread / np.maximum(counts, 1)

    # The misfit's standard deviation has an exponential prior with a mean of 2.5% of the scale.
    misfits = -0.025 * np.ptp(random.scale) * np.log(np.linspace(0.0025, 0.9975, 200))
    prior = variance + misfits[:, None] ** 2
    log_fit = -0.5 * np.sum(seen * (np.log(prior + noise) + error**2 / (prior + noise)), axis=1)
    posterior = np.exp(log_fit - log_fit.max())
    posterior /= posterior.sum()
    gain = seen * prior / (prior + noise)
    correction = posterior @ gain * error
    variance = posterior @ ((1 - gain) * prior + (gain * error - correction) ** 2)

    slopes = slopes * (1 - posterior @ gain)[:, None]
    return ItemMoments(mean + correction, variance, spread, slopes).with_doubt_of(tilt)


def counts_and_totals(ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
    margins = Margins.of(ratings._cells)
    counts = margins.by_item(margins.chosen)
    return counts.sum(axis=1).astype(int), counts @ ratings.scale
