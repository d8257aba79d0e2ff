"""What each item's unrated cells hold, by a model of the chosen ratings."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.cells import WITHHELD
from ..._base.checks import Seed, draw_seed, require_memory
from ..._multinomial import Margins
from .._data import Ratings
from .._ordinal import OrdinalFactors
from .._ordinal._posterior import TiltedScale
from .._tilt import fit_tilt, tilt_covariance, tilted

_MOST_PAIRS = 1_000_000  # that are predicted, unless that leaves fewer than _FEWEST_USERS
_FEWEST_USERS = 200


@dataclass(frozen=True)
class Gaps:
    """What a model of the chosen ratings says of each item's other cells, on a sample of users."""

    model: OrdinalFactors
    rated: np.ndarray  # P(level | rated), as users x items x levels
    weights: np.ndarray  # users x items: an item's unrated cells in the sample share a weight of 1
    n_unrated: np.ndarray
    rated_total: np.ndarray  # of the chosen cells, with the withheld ones predicted
    posterior_variance: np.ndarray

    @classmethod
    def fit(cls, chosen: Ratings, seed: Seed, verbose: bool, n_jobs: int | None) -> "Gaps":
        seed, cells = draw_seed(seed), chosen._cells
        size = min(max(_FEWEST_USERS, _MOST_PAIRS // cells.n_items), cells.n_users)
        require_memory(
            32 * size * cells.n_items * (cells.n_levels + 1),
            f"The averages of {cells.n_items:,} items",
            "Keep only the items of interest.",
        )
        model = OrdinalFactors(random_state=seed, verbose=verbose, n_jobs=n_jobs).fit(chosen)
        rows = np.sort(np.random.default_rng(seed).permutation(cells.n_users)[:size])
        rated = model.predict_proba(
            np.repeat(chosen.users[rows], cells.n_items), np.tile(chosen.items, len(rows))
        ).reshape(len(rows), cells.n_items, -1)
        weights, sampled = np.ones(rated.shape[:2]), cells.take_users(rows)
        weights[sampled.users(), sampled.items] = 1e-9  # counts only if the sample has no other

        hidden = cells.where(cells.codes == WITHHELD)
        guesses = model.predict(chosen.users[hidden.users()], chosen.items[hidden.items])
        rated_total = counts_and_totals(chosen)[1] + np.bincount(
            hidden.items, guesses, cells.n_items
        )
        n_unrated = cells.n_users - np.bincount(cells.items, minlength=cells.n_items)
        weights /= weights.sum(axis=0)
        return cls(model, rated, weights, n_unrated, rated_total, _posterior_variance(model, rows))

    def moments(self, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each item's mean unrated value, its variance, and the variance of a single rating."""
        lowest = self.model.scale_[0]
        scale = self.model.scale_.astype(float) - lowest  # far from 0, the variance would cancel
        unrated = tilted(self.rated, sigma)
        means = unrated @ scale
        mean = np.sum(self.weights * means, axis=0)
        spread = np.sum(self.weights * (unrated @ scale**2 - means**2), axis=0)
        unsampled = 1 - len(means) / len(self.model.users_)
        sampling = unsampled * np.sum((self.weights * (means - mean)) ** 2, axis=0)
        return lowest + mean, self.posterior_variance + sampling, spread

    def slopes(self, sigma: np.ndarray) -> np.ndarray:
        """The derivatives of those means by sigma, as items x levels."""
        unrated, scale = tilted(self.rated, sigma), self.model.scale_
        return np.einsum(
            "nd,ndv->dv", self.weights, unrated * ((unrated @ scale)[..., None] - scale)
        )


def _posterior_variance(model: OrdinalFactors, rows: np.ndarray) -> np.ndarray:
    """Of each item's mean rating over the users at `rows`, by moving its score either way."""
    posterior, scale = model._posterior, TiltedScale.of(model.scale_, 0 * model.value_effects_)
    n_items = len(posterior.items) - 1
    pairs = (
        np.tile(rows[:_FEWEST_USERS], n_items),
        np.arange(n_items).repeat(len(rows[:_FEWEST_USERS])),
    )
    ends = []
    for sign in (-1, 1):
        items = posterior.items.take(np.arange(n_items))
        items.means[:, 0] += sign * np.sqrt(items.variances)
        moved = replace(posterior, items=items)
        means = moved.mean_ratings(model._user_states, *pairs, scale, model._threads)
        ends.append(means.reshape(n_items, -1).mean(axis=1))
    return ((ends[1] - ends[0]) / 2) ** 2


def anchored_moments(gaps: Gaps, asked: Ratings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Gaps.moments` after tilting, and after a small-area correction (Fay and Herriot 1979).

    An item's mean residual on its random ratings is its model error plus sampling noise. The error
    has the posterior's variance and an extra one for the model's misfit, which is integrated out.
    """
    _, rated = gaps.model._predict_ratings(asked, given="rated")
    levels, users, items = asked._cells.codes, asked._cells.users(), asked._cells.items
    sigma = fit_tilt(rated, levels)
    mean, variance, spread = gaps.moments(sigma)

    unrated = tilted(rated, sigma)
    residuals = asked.scale[levels] - unrated @ asked.scale
    counts = np.bincount(items, minlength=asked.n_items)
    seen = counts > 0
    error = np.bincount(items, residuals, asked.n_items) / np.maximum(counts, 1)
    calibration = (np.sum(residuals**2) + spread.mean()) / (np.sum(spread[items]) + spread.mean())
    spread = calibration * spread + 1e-12
    noise = spread / np.maximum(counts, 1)

    # The misfit's standard deviation has an exponential prior with a mean of 2.5% of the scale.
    misfits = -0.025 * np.ptp(asked.scale) * np.log(np.linspace(0.0025, 0.9975, 200))
    prior = variance + misfits[:, None] ** 2
    log_fit = -0.5 * np.sum(seen * (np.log(prior + noise) + error**2 / (prior + noise)), axis=1)
    posterior = np.exp(log_fit - log_fit.max())
    posterior /= posterior.sum()
    gain = seen * prior / (prior + noise)
    correction = posterior @ gain * error
    variance = posterior @ ((1 - gain) * prior + (gain * error - correction) ** 2)

    slopes = gaps.slopes(sigma) * (1 - posterior @ gain)[:, None]
    variance += np.einsum("dv,vw,dw->d", slopes, tilt_covariance(unrated, levels, users), slopes)
    return mean + correction, variance, spread


def counts_and_totals(ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
    margins = Margins.of(ratings._cells)
    counts = margins.by_item(margins.chosen)
    return counts.sum(axis=1).astype(int), counts @ ratings.scale
