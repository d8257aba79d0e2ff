"""`OrdinalFactors`: ordered-probit factors, with priors from what each user chose to rate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._base.cells import RANDOM, Cells
from ..._base.checks import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    draw_seed,
    require_memory,
)
from ..._base.codec import savable
from ..._base.loop import run_steps
from ..._base.tally import Tally
from ..._base.warnings import ConvergenceWarning, warn
from .._model import RatingModel, refuse_y
from .._request import Audience
from .._response_rate import ResponseRate
from .._tilt import fit_tilt, tilted
from .._training import Training
from ._chain import Chain, Design, Samples, predict_now, user_sample
from ._features import Features, ResponsePattern, side_features

_MOST_SAMPLES = 200
_FOLDED_BYTES = 2**25  # of new users' samples at one time


@savable("OrdinalFactors")
class OrdinalFactors(RatingModel):
    """Bayesian ordered-probit factors, fitted by Gibbs sampling, with nothing to tune.

    A rating is the interval between learned cut points in which a user's bias, an item's bias,
    the product of their factors and the user's own noise add up to fall.

    Parameters
    ----------
    n_factors : int
        Each has a learned precision, so spare ones do little harm.
    selection : {"auto", "pattern", "ignore"}
        "pattern", which "auto" always is, makes the priors of users and items depend on who rated
        what. Given random ratings it also tilts its predictions for unrated pairs to match them.
        "ignore" does neither, and uses random ratings as ordinary ones.
    n_sweeps, burn_in : int
        Each chain runs `burn_in` sweeps, and then `n_sweeps` from which samples are kept.
    n_chains : int
    sample_memory : float
        The megabytes that the kept samples may take. At most 200 are kept, evenly spaced.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Show a progress bar.
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It never changes the result.

    Attributes
    ----------
    selection_ : str
        "pattern" or "ignore".
    anchored_ : bool
        Whether random ratings tilted the predictions.
    value_effects_ : ndarray (levels,)
        The tilt: how much each value adds to the log odds of being rated. Zeros if not anchored.
    cut_points_ : ndarray (levels - 1,)
        Their posterior mean.
    n_samples_ : int
        How many samples were kept.
    log_likelihood_trace_ : ndarray (chains, burn_in + n_sweeps)
    users_, items_, scale_, scale_labels_ : ndarray
    """

    def __init__(
        self,
        n_factors: int = 16,
        *,
        selection: str = "auto",
        n_sweeps: int = 400,
        burn_in: int = 100,
        n_chains: int = 1,
        sample_memory: float = 256,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.selection = selection
        self.n_sweeps = n_sweeps
        self.burn_in = burn_in
        self.n_chains = n_chains
        self.sample_memory = sample_memory
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(
        self,
        train: Any,
        y: None = None,
        *,
        random_ratings: Any = None,
        withheld: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        train, y, random_ratings, withheld
            As for every rating model: see `MultinomialMixture.fit`.
        user_features, item_features : frame or array, optional
            Numbers and categories, which may have gaps. A frame is matched by its column "user"
            or "item", or else by its index. An array has a row for each id, in sorted order.
        """
        refuse_y(y)
        with self._fitting():
            training = Training.gather(train, random_ratings, withheld)
            self._fit_training(training.with_features(user_features, item_features))
        return self

    def _learn(self, training: Training) -> np.ndarray:
        ignore = (
            check_choice("selection", self.selection, ("auto", "pattern", "ignore")) == "ignore"
        )
        self.selection_ = "ignore" if ignore else "pattern"
        self.anchored_ = training.has_random and not ignore
        self._seed = draw_seed(self.random_state)
        self._response_rate = ResponseRate.of(Tally.of(training.cells))
        design = self._design(training)
        n_chains = check_integer("n_chains", self.n_chains)
        chains = [design.start(np.random.default_rng([self._seed, c])) for c in range(n_chains)]

        self.n_samples_ = self._affordable_samples(design)
        self._samples = Samples.room_for(chains[0], self.n_samples_)
        users = np.empty((*user_sample(chains[0]).shape, self.n_samples_), np.float32)
        trace: list[list[float]] = []
        run_steps(
            self._sweeps(design, chains, users, trace),
            max_iter=self.burn_in + self.n_sweeps,
            label="OrdinalFactors",
            verbose=self.verbose,
        )
        self.log_likelihood_trace_ = np.transpose(trace)
        self.cut_points_ = self._samples.cuts.mean(axis=1, dtype=float)
        return users

    def _design(self, training: Training) -> Design:
        cells = training.cells
        n_factors = min(check_integer("n_factors", self.n_factors), cells.n_users, cells.n_items)
        require_memory(
            32 * n_factors * (cells.n_users + cells.n_items + n_factors) + 24 * len(cells.codes),
            f"{n_factors:,} factors on {len(cells.codes):,} ratings",
            "Lower n_factors.",
        )
        self._pattern: ResponsePattern | None = None
        if self.selection_ == "ignore":
            item_pattern = np.empty((cells.n_items + 1, 0))
            if training.has_random:
                cells = replace(cells, codes=cells.codes % RANDOM)
        else:
            self._pattern, item_pattern = ResponsePattern.fit(cells, self._seed)
        users = Features.of(
            self._user_pattern(cells, True), side_features(training.user_features, training.users)
        )
        items = Features.of(
            item_pattern, side_features(training.item_features, training.items, n_extra=1)
        )
        return Design(cells, users, items, n_factors, self._threads)

    def _user_pattern(self, cells: Cells, complete: bool) -> np.ndarray:
        if self._pattern is None:
            return np.empty((cells.n_users, 0))
        return self._pattern.of_users(cells, complete)

    def _affordable_samples(self, design: Design) -> int:
        check_integer("burn_in", self.burn_in, minimum=0)
        drawn = check_integer("n_sweeps", self.n_sweeps) * self.n_chains
        budget = 1e6 * check_number("sample_memory", self.sample_memory, strict=True)
        size = 4 * (design.n_factors + 2) * (design.cells.n_users + design.cells.n_items + 1)
        count = min(drawn, _MOST_SAMPLES, max(1, int(budget // size)))
        require_memory(count * size, f"{count} samples", "Lower sample_memory.")
        if count < min(drawn, 20):
            warn(
                f"sample_memory={self.sample_memory:g} megabytes holds only {count} of the samples, "
                f"which makes predictions noisy. Raise it to {np.ceil(20 * size / 1e6):.0f} or more.",
                ConvergenceWarning,
            )
        return count

    def _sweeps(
        self, design: Design, chains: list[Chain], users: np.ndarray, trace: list[list[float]]
    ) -> Iterator[tuple[float, None]]:
        """Sweep the chains in turn, and keep samples in `users` and `_samples`.

        The random ratings join late in the burn-in. Until then they are predicted, and the tilt is
        fitted to those predictions, which have not seen them.
        """
        asked = design.cells.where(design.cells.codes >= RANDOM)
        pairs, predicted = (
            (asked.users(), asked.items),
            np.zeros((len(asked.codes), asked.n_levels)),
        )
        joining = max(1, self.burn_in * 9 // 10) - 1 if self.anchored_ else -1
        self.value_effects_ = np.zeros(asked.n_levels)
        # Draws are numbered chain by chain, so that the kept ones are spread over all the chains.
        drawn = self.n_sweeps * len(chains)
        places = {((i + 1) * drawn) // self.n_samples_ - 1: i for i in range(self.n_samples_)}

        sampler = design.sampler(with_random=False)
        for sweep in range(self.burn_in + self.n_sweeps):
            trace.append([])
            for c, chain in enumerate(chains):
                trace[-1].append(sampler.sweep(chain, self._seed + c, sweep, self._threads))
                if joining // 3 <= sweep <= joining:
                    predicted += predict_now(chain, *pairs, self._threads)
                draw = c * self.n_sweeps + sweep - self.burn_in
                if sweep >= self.burn_in and draw in places:
                    users[..., places[draw]] = user_sample(chain)
                    self._samples.keep(chain, places[draw])
            if sweep == joining:
                self.value_effects_ = fit_tilt(predicted, asked.codes - RANDOM)
                del sampler
                sampler = design.sampler(with_random=True)
            yield float(np.mean(trace[-1])), None

    def _fold_in(self, cells: Cells, complete: bool) -> None:
        """New users' samples are large, so they are drawn a few at a time when they are needed."""

    def _user_samples(
        self, audience: Audience, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray | slice, np.ndarray]]:
        """Samples of some users, which of `rows` they cover, and those rows among the samples."""
        if audience.states is not None:
            yield audience.states, slice(None), rows
            return
        distinct, places = np.unique(rows, return_inverse=True)
        size = max(1, _FOLDED_BYTES // self._samples.items[0].nbytes)
        for first in range(0, len(distinct), size):
            cells = audience.cells.take_users(distinct[first : first + size])
            pattern = self._user_pattern(cells, audience.complete)
            n_side = len(self._samples.user_coefficients) - 1 - pattern.shape[1]
            features = Features.of(pattern, np.zeros((cells.n_users, n_side))).values
            covered = np.flatnonzero(places // size == first // size)
            samples = self._samples.fold_in(cells, features, self._seed, self._threads)
            yield samples, covered, places[covered] - first

    def _probabilities(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        rated = np.empty((len(rows), len(self._scale)))
        n_threads = self._threads if np.ptp(rows) else 1  # one user starts no threads
        for samples, covered, members in self._user_samples(audience, rows):
            rated[covered] = self._samples.predict(samples, members, items[covered], n_threads)
        if given == "rated" or not self.anchored_:
            return rated
        unrated = tilted(rated, self.value_effects_)
        if given == "unrated":
            return unrated
        return self._response_rate.mix(audience, rows, items, rated=rated, unrated=unrated)
