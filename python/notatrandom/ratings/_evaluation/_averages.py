"""Each item's average rating over everybody who could have rated it, and how sure that is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from scipy.stats import rankdata

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.checks import Seed, check_choice, check_number, draw_seed
from ..._base.loop import progress_bar
from ..._base.process import serial_blas
from ..._base.warnings import SelectionWarning, warn
from ..._stats.multinomial import Margins
from .._data._training import Training, as_ratings
from .._model import RatingModel, check_model, executor_of
from .._ordinal import OrdinalFactors
from .._selection import SETTINGS, Exposures, odds_weights, tilted, with_exposures
from ._population import Population
from ._selection_effect import normal_quantile

# So many unrated pairs are predicted for each rating, which takes a small part of a fit's time.
_PAIRS_FOR_EACH_RATING, _FEWEST_PAIRS, _MOST_PAIRS = 5, 500_000, 20_000_000
_FEWEST_FOR_AN_ITEM = 48
_PROBABILITIES_PER_BLOCK = 2**20
_MOST_DRAWN_AVERAGES, _FEWEST_DRAWS, _N_DRAWS = 20_000_000, 40, 400


def item_averages(
    ratings: Any,
    random_ratings: Any = None,
    *,
    exposures: Any = None,
    model: RatingModel | None = None,
    level: float = 0.95,
    tilt: str = "auto",
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate each item's average rating if every user, or each of its buyers, had rated it.

    A model predicts the missing ratings. Random ratings, if there are any, settle its tilt, show
    how far it is typically off for an item, and correct each item where they disagree.

    Parameters
    ----------
    ratings : Ratings or frame
    random_ratings : Ratings or frame, optional
    exposures : frame with the columns user and item, or Series of counts by item, optional
        Who could have rated what, as in `fit`. Each average is then over the item's own exposures.
    model : a rating model that was fitted to `ratings`, optional
        By default `OrdinalFactors` is fitted. The tilt is estimated again if this call has
        exposures or random ratings that the fit lacked.
    level : float
        The coverage of the intervals.
    tilt, random_state, verbose, n_jobs
        As for `OrdinalFactors`.

    Returns
    -------
    DataFrame
        A row for each item, with n_ratings and observed, the count and mean of its chosen ratings;
        average, with its std_error, lower and upper; rank (1 is best), with rank_lower and
        rank_upper; and prior_share. Doubt about the tilt moves all averages together, so compare
        items by the intervals of their ranks. prior_share is how much of the correction is
        assumption: the tilt's posterior variance over its prior variance, from 0 to 1.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, _ = nar.simulate_ratings(300, 30, random_state=0)
    >>> table = nar.item_averages(chosen)
    >>> bool((table["average"] < table["observed"]).all())
    True
    """
    z, seed = normal_quantile(level), draw_seed(random_state)
    check_choice("tilt", tilt, SETTINGS)
    if model is not None:
        check_model(model, "item_averages")
        model._require_fit()
        ratings = as_ratings(ratings, model._scale)
    training, exposed = with_exposures(Training.gather(ratings, random_ratings), exposures)
    if model is None:
        model = OrdinalFactors(tilt=tilt, random_state=seed, verbose=verbose, n_jobs=n_jobs)
        model = _fitted(model, training, exposed)
        if not training.has_random:
            model._tilt.warn_if_weak(model.scale_.astype(float))
    population, rng = Population(model, training, exposed), np.random.default_rng(seed)
    used = population.correct(tilt, seed)
    if not len(used.draws):
        warn(
            "This model has no posterior for its tilt, as under `tilt='off'`, so these intervals "
            "assume that it is right about how a rating's value bears on whether it is given.",
            SelectionWarning,
        )

    items = _ItemTotals(population)
    hidden, rated = _unrated_moments(population, [used.effects, 0 * used.effects], rng, verbose)
    variance = hidden.sampling + items.variance_of_mean(rated.variance, hidden.variance)
    mean, kept = hidden.shares @ population.scale, np.ones(len(variance))
    if training.has_random and not model.anchored_:
        mean, variance, kept = _with_random(population, mean, variance, hidden.variance)
    share = items.n_hidden / items.n_exposed
    average = items.averages(mean)
    own = np.sqrt(share**2 * variance + share * hidden.variance / items.n_exposed)

    n_draws = int(np.clip(_MOST_DRAWN_AVERAGES // len(own), _FEWEST_DRAWS, _N_DRAWS))
    changes = used.draws - used.effects if len(used.draws) else np.zeros((1, len(used.effects)))
    changes = changes[(2 * np.arange(n_draws) + 1) * len(changes) // (2 * n_draws)]
    moves = np.array([share * kept * hidden.move(change, population.scale) for change in changes])
    tails = [(1 - level) / 2, (1 + level) / 2]
    down, up = np.quantile(moves, tails, axis=0)
    ranks = [_ranks(average + move + own * rng.standard_normal(len(own))) for move in moves]
    best, worst = np.quantile(ranks, tails, axis=0, method="nearest")
    table = pd.DataFrame(
        {
            "n_ratings": items.n_rated.astype(int),
            "observed": items.observed,
            "average": average,
            "std_error": np.hypot(own, moves.std(axis=0)),
            "lower": average - np.hypot(z * own, down.clip(max=0)),
            "upper": average + np.hypot(z * own, up.clip(min=0)),
            "rank": (rank := _ranks(average)),
            "rank_lower": np.minimum(best, rank),
            "rank_upper": np.maximum(worst, rank),
            "prior_share": used.prior_share,
        },
        index=pd.Index(training.items.values, name="item"),
    )
    bounded = ["average", "lower", "upper"]
    table[bounded] = table[bounded].clip(population.scale[0], population.scale[-1])
    return table


def selection_sensitivity(
    ratings: Any,
    *,
    odds_ratios: Sequence[float] = (1, 2, 4, 8, 16, 32),
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Show how the items' averages and ranks move as the assumed selection effect grows.

    Parameters
    ----------
    ratings : Ratings or frame
    odds_ratios : sequence of floats
        Each assumes that the odds of giving the top rating are this many times those of giving the
        bottom one, for the same user and item. The log odds rise evenly in between. 1 is no effect.
    random_state, verbose, n_jobs
        As for `OrdinalFactors`.

    Returns
    -------
    DataFrame
        The columns odds_ratio, item, average (if every user had rated it) and rank (1 is best).

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, _ = nar.simulate_ratings(200, 15, random_state=0)
    >>> table = nar.selection_sensitivity(chosen, odds_ratios=[1, 8])
    >>> table.groupby("odds_ratio")["average"].mean().is_monotonic_decreasing
    True
    """
    ratios = [check_number("odds_ratios", ratio, strict=True) for ratio in np.ravel(odds_ratios)]
    if not ratios:
        raise ValueError("odds_ratios is empty. Give at least one, such as [1, 4].")
    seed, training = draw_seed(random_state), Training.gather(ratings)
    model = OrdinalFactors(tilt="off", random_state=seed, verbose=verbose, n_jobs=n_jobs)
    population = Population(_fitted(model, training, None), training, None)
    position = (population.scale - population.scale[0]) / np.ptp(population.scale)
    sigmas = [np.log(ratio) * position for ratio in ratios]
    found = _unrated_moments(population, sigmas, np.random.default_rng(seed), verbose)
    items, tables = _ItemTotals(population), []
    for ratio, hidden in zip(ratios, found, strict=True):
        average = items.averages(hidden.shares @ population.scale)
        columns = {"item": training.items.values, "average": average, "rank": _ranks(average)}
        tables.append(pd.DataFrame({"odds_ratio": ratio, **columns}))
    return pd.concat(tables, ignore_index=True)


def _fitted(model: OrdinalFactors, training: Training, exposures: Exposures | None) -> RatingModel:
    """To the chosen ratings alone, so that the random ones can test it."""
    chosen = replace(training, cells=training.cells.chosen)
    evidence = model._evidence(executor_of(chosen, model._threads), exposures)
    return model._copy_fitted_to(chosen, evidence)


def _ranks(averages: np.ndarray) -> np.ndarray:
    return rankdata(-averages, "min").astype(np.int32)


class _ItemTotals:
    """What is known of each item."""

    def __init__(self, population: Population) -> None:
        cells, self._scale = population.cells, population.scale
        margins = Margins.of(cells)
        self._chosen, random = margins.by_item(margins.chosen), margins.by_item(margins.random)
        self.n_rated = self._chosen.sum(axis=1)
        self.observed = self._chosen @ self._scale / np.where(self.n_rated, self.n_rated, np.nan)
        withheld = cells.where(cells.codes == WITHHELD)
        guesses = population.predict(withheld.users(), withheld.items, "rated") @ self._scale
        self._total = (self._chosen + random) @ self._scale
        self._total += np.bincount(withheld.items, guesses, cells.n_items)
        n_known = self.n_rated + margins.withheld + random.sum(axis=1)
        # An item that nobody has bought gets the prediction for one buyer.
        self.n_exposed = np.maximum(population.n_exposed, np.maximum(n_known, 1))
        self.n_hidden = self.n_exposed - n_known

    def averages(self, hidden_means: np.ndarray) -> np.ndarray:
        return (self._total + self.n_hidden * hidden_means) / self.n_exposed

    def variance_of_mean(self, rated: np.ndarray, unrated: np.ndarray) -> np.ndarray:
        """That of the unrated mean, were the tilt known, from the variances of single ratings.

        A one-way analysis of variance gives the prior of the rated mean. In an exponential family
        each mean moves in proportion to its own variance.
        """
        n, values = self.n_rated, self._scale - self._scale.mean()
        sums, squares = self._chosen @ values, self._chosen @ values**2
        total = squares.sum() / n.sum() - (sums.sum() / n.sum()) ** 2 + 1e-12
        scatter = np.sum(squares - sums**2 / np.maximum(n, 1))
        between = max(total - (scatter + total) / (np.maximum(n - 1, 0).sum() + 1), total / 10)
        return np.maximum(unrated / rated, 1) ** 2 / (n / rated + 1 / between)


class _Moments(NamedTuple):
    """Of each item's unrated cells."""

    shares: np.ndarray  # items x levels
    variance: np.ndarray  # of one cell, given its user
    sampling: np.ndarray  # the variance of the mean, from predicting only some of the cells

    def move(self, change: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """How far a change in the tilt moves the means. It acts within users, and not between."""
        values = scale - scale[0]
        mean = self.shares @ values
        within = self.variance / np.maximum(self.shares @ values**2 - mean**2, 1e-12)
        weights = self.shares * odds_weights(within.clip(0, 1)[:, None] * change)
        return weights @ values / weights.sum(axis=1) - mean


def _unrated_moments(
    population: Population, sigmas: Sequence[np.ndarray], rng: np.random.Generator, verbose: bool
) -> list[_Moments]:
    """Under each of the tilts."""
    n_items, values = population.cells.n_items, population.scale - population.scale[0]
    sums = np.zeros((len(sigmas), n_items, len(values) + 1))
    with progress_bar(n_items, "items", verbose) as bar, serial_blas():
        for first, rows, items in _unrated_pairs(population, rng):
            rated, starts = (
                population.untilted(rows, items),
                np.flatnonzero(np.diff(items, prepend=-1)),
            )
            for total, sigma in zip(sums, sigmas, strict=True):
                unrated = tilted(rated, sigma)
                terms = np.column_stack([unrated, (unrated @ values) ** 2])
                total[first : first + len(starts)] = np.add.reduceat(terms, starts)
            bar.update(len(starts))
    found = []
    n_unrated = population.n_exposed - np.bincount(population.cells.items, minlength=n_items)
    for total in sums:
        size = total[:, :-1].sum(axis=1)
        shares, squares = total[:, :-1] / size[:, None], total[:, -1] / size
        between = np.maximum(squares - (shares @ values) ** 2, 0)
        unsampled = np.maximum(1 - size / np.maximum(n_unrated, 1), 0)
        within = np.maximum(shares @ values**2 - squares, 1e-12)
        found.append(_Moments(shares, within, unsampled * between / size))
    return found


def _unrated_pairs(
    population: Population, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For runs of items: the first, and the rows and items of some or all unrated pairs."""
    cells, exposures = population.cells, population.exposures
    n_pairs = np.clip(_PAIRS_FOR_EACH_RATING * len(cells.codes), _FEWEST_PAIRS, _MOST_PAIRS)
    size = min(max(_FEWEST_FOR_AN_ITEM, n_pairs // cells.n_items), cells.n_users)
    # Users are spread evenly from the harsh to the generous. With counts alone, an item's buyers
    # are taken to be like those who rate.
    known = cells.where(cells.codes < WITHHELD)
    residuals = known.codes - known.codes.mean()
    generosity = np.bincount(known.users(), residuals, cells.n_users) / (np.diff(known.offsets) + 1)
    order = np.argsort(generosity, kind="stable")
    weights = (np.ones(len(order)) if exposures is None else np.diff(known.offsets)[order]).cumsum()
    panel = order[np.searchsorted(weights, (np.arange(size) + 0.5) / size * weights[-1])]

    buyers = None
    if exposures is not None and exposures.unrated is not None:
        buyers = _by_item(exposures.unrated)
    rated = _by_item(cells.take_users(panel))
    step = max(1, _PROBABILITIES_PER_BLOCK // (size * cells.n_levels))
    for first in range(0, cells.n_items, step):
        run = slice(first, first + step)
        if buyers is None:
            is_open = (
                rated[run].toarray() == 0
                if exposures is None
                else np.ones((min(step, cells.n_items - first), size), bool)
            )
            is_open[~is_open.any(axis=1)] = True
            items, places = np.nonzero(is_open)
            yield first, panel[places], first + items
            continue
        part = buyers[run]
        sizes = np.diff(part.indptr)
        items, rows = np.repeat(np.arange(len(sizes)), sizes), part.indices
        kept = rng.random(len(rows)) * sizes[items] < size
        lacking = np.flatnonzero(np.bincount(items[kept], minlength=len(sizes)) == 0)
        items = np.r_[items[kept], lacking]
        rows = np.r_[rows[kept], np.full(len(lacking), panel[size // 2])]
        order = np.argsort(items, kind="stable")
        yield first, rows[order], first + items[order]


def _by_item(cells: Cells) -> sparse.csr_array:
    ones = np.ones(len(cells.items), np.int8)
    shape = cells.n_users, cells.n_items
    return sparse.csr_array((ones, cells.items, cells.offsets), shape).T.tocsr()


def _with_random(
    population: Population, mean: np.ndarray, variance: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A small-area correction (Fay and Herriot 1979): the means, their variances, and the share of
    each that is still the model's.

    An item's mean residual on its random ratings is its model error plus sampling noise. The error
    has the posterior's variance and an extra one for the model's misfit, which is integrated out.
    """
    random, scale = population.cells.where(population.cells.codes >= RANDOM), population.scale
    unrated = tilted(population.untilted(random.users(), random.items), population.tilt.effects)
    residuals = scale[random.codes - RANDOM] - unrated @ scale
    counts = np.bincount(random.items, minlength=random.n_items)
    seen = counts > 0
    error = np.bincount(random.items, residuals, random.n_items) / np.maximum(counts, 1)
    calibration = (residuals @ residuals + within.mean()) / (
        within[random.items].sum() + within.mean()
    )
    noise = calibration * within / np.maximum(counts, 1)

    # The misfit's standard deviation has an exponential prior with a mean of 2.5% of the scale.
    misfits = -0.025 * np.ptp(scale) * np.log(np.linspace(0.0025, 0.9975, 200))
    prior = variance + misfits[:, None] ** 2
    posterior = softmax(
        -0.5 * np.sum(seen * (np.log(prior + noise) + error**2 / (prior + noise)), axis=1)
    )
    gain = seen * prior / (prior + noise)
    correction = posterior @ gain * error
    variance = posterior @ ((1 - gain) * prior + (gain * error - correction) ** 2)
    return mean + correction, variance, 1 - posterior @ gain
