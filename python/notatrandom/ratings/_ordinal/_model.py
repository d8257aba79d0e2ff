"""`OrdinalFactors`: ordered-probit factors, with priors from what each user chose to rate."""

from collections.abc import Iterator

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import (
    Seed,
    check_choice,
    check_integer,
    check_number,
    draw_seed,
    require_memory,
)
from ..._base.codec import savable
from ..._base.loop import Callback, run_steps
from ..._base.tally import Tally
from ..._base.warnings import ConvergenceWarning, warn
from .._chains import check_sweeps, summarise_chains, sweeps_run
from .._data._training import Training
from .._features_model import FeaturesModel
from .._request import Audience
from .._response_rate import RateModel, ResponseRate, mixed
from .._tilt import tilted
from ._chain import Design
from ._features import Features, ResponsePattern
from ._sampling import Sampling

_ENOUGH_SAMPLES = 20
_BYTES_PER_CHAIN = 4096  # beside its users and items
_PATTERN_BYTES = 500  # of a user or an item, while the response pattern is found
_FOLDED_BYTES = 2**25  # of new users' samples at one time


@savable("OrdinalFactors")
class OrdinalFactors(FeaturesModel, RateModel):
    """Bayesian ordered-probit factors, fitted by Gibbs sampling, with nothing to tune.

    A rating is the interval between learned cut points in which a user's bias, an item's bias,
    the product of their factors and the user's own noise add up to fall.

    Parameters
    ----------
    n_factors : int
        Each has a learned precision, so spare ones do little harm. There are never more than
        users or items.
    selection : {"auto", "pattern", "ignore"}
        "pattern", which "auto" always is, makes the priors of users and items depend on who rated
        what. Given random ratings it also tilts its predictions for unrated pairs to match them.
        "ignore" does neither, and uses random ratings as ordinary ones.
    n_sweeps : int, optional
        The sweeps of each chain, with the burn-in. By default 500, or `burn_in` and 400 more.
    burn_in : int, optional
        The first sweeps, which are not used. By default, a fifth of them.
    n_chains : int
        The number of independent chains. They take turns, each on all the threads.
    max_samples : int
        The most states to keep for prediction, evenly spaced over all the chains' sweeps.
    max_megabytes : float
        Fewer are kept if they would take more memory than this, but always each chain's last.
    callback : callable, optional
        Called as `callback(sweep, log_likelihood)`, with the chains' mean. A true result ends the
        run.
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
    n_sweeps_, burn_in_, n_samples_ : int
        The sweeps that each chain ran, those left out, and the states kept from all the chains.
    traces_ : dict of ndarray (chains, sweeps)
        The "log_likelihood" of the ratings at each sweep, with the burn-in.
    diagnostics_ : DataFrame
        Its mean, std, r_hat and ess (effective sample size), after the burn-in.
    users_, items_, scale_, scale_labels_ : ndarray
    """

    def __init__(
        self,
        n_factors: int = 16,
        *,
        selection: str = "auto",
        n_sweeps: int | None = None,
        burn_in: int | None = None,
        n_chains: int = 1,
        max_samples: int = 200,
        max_megabytes: float = 256.0,
        callback: Callback | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.selection = selection
        self.n_sweeps = n_sweeps
        self.burn_in = burn_in
        self.n_chains = n_chains
        self.max_samples = max_samples
        self.max_megabytes = max_megabytes
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> np.ndarray:
        ignore = (
            check_choice("selection", self.selection, ("auto", "pattern", "ignore")) == "ignore"
        )
        self.selection_ = "ignore" if ignore else "pattern"
        self.anchored_ = training.has_random and not ignore
        self._seed = draw_seed(self.random_state)
        self._response_rate = None if ignore else ResponseRate.of(Tally.of(training.cells))
        n_sweeps = self.n_sweeps
        if n_sweeps is None:
            warm_up = 100 if self.burn_in is None else self.burn_in
            n_sweeps = check_integer("burn_in", warm_up, minimum=0) + 400
        n_sweeps, burn_in = check_sweeps(n_sweeps, self.burn_in, burn_in_share=0.2)
        n_chains = check_integer("n_chains", self.n_chains)
        design = self._design(training, n_chains)
        per_chain = self._samples_per_chain(design, n_sweeps - burn_in)
        sampling = Sampling(design, self._seed, n_chains, n_sweeps, burn_in, per_chain)
        run = run_steps(
            sampling.sweeps(),
            max_iter=n_sweeps,
            label="OrdinalFactors",
            verbose=self.verbose,
            callback=self.callback,
        )
        self.n_sweeps_, self.burn_in_ = sweeps_run(run, burn_in)
        self._samples, users = sampling.kept()
        self.n_samples_ = users.shape[2]
        self.value_effects_ = sampling.tilt()
        self.cut_points_ = self._samples.cuts.mean(axis=1, dtype=float)
        trace = np.transpose(sampling.trace)
        self.traces_ = {"log_likelihood": trace}
        self.diagnostics_ = summarise_chains({"log_likelihood": trace[:, self.burn_in_ :]})
        return users

    def _design(self, training: Training, n_chains: int) -> Design:
        cells = training.cells
        n_factors = min(check_integer("n_factors", self.n_factors), cells.n_users, cells.n_items)
        # Each chain's state and one sample of it, and the features that all chains share.
        n_rows, row_bytes = cells.n_users + cells.n_items, 12 * (n_factors + 2)
        require_memory(
            n_chains * (row_bytes * n_rows + _BYTES_PER_CHAIN)
            + n_rows * (2 * row_bytes + (0 if self.selection_ == "ignore" else _PATTERN_BYTES))
            + 32 * n_factors**2
            + 24 * len(cells.codes),
            f"{n_chains:,} chain(s) of {n_factors:,} factors for {cells.n_users:,} users and "
            f"{cells.n_items:,} items",
            "Lower n_factors or n_chains, or use a MultinomialMixture.",
        )
        self._pattern: ResponsePattern | None = None
        if self.selection_ == "ignore":
            item_pattern = np.empty((cells.n_items + 1, 0))
            cells = cells.as_chosen()
        else:
            self._pattern, item_pattern = ResponsePattern.fit(cells, self._seed)
        user_side, item_side = training.side_features()
        users = Features.of(self._user_pattern(cells, True), user_side)
        items = Features.of(item_pattern, np.pad(item_side, [(0, 1), (0, 0)]))
        return Design(cells, users, items, n_factors, self._threads)

    def _user_pattern(self, cells: Cells, complete: bool) -> np.ndarray:
        if self._pattern is None:
            return np.empty((cells.n_users, 0))
        return self._pattern.of_users(cells, complete)

    def _samples_per_chain(self, design: Design, n_usable: int) -> int:
        wanted = min(n_usable * self.n_chains, check_integer("max_samples", self.max_samples))
        budget = 1e6 * check_number("max_megabytes", self.max_megabytes, strict=True)
        size = 4 * (design.n_factors + 2) * (design.cells.n_users + design.cells.n_items + 1)
        per_chain = max(1, min(wanted, int(budget // size)) // self.n_chains)
        count = per_chain * self.n_chains
        require_memory(
            (count + 2 * self.n_chains) * size, f"{count:,} samples", "Lower max_megabytes."
        )
        if budget // size < min(wanted, _ENOUGH_SAMPLES):
            warn(
                f"max_megabytes={self.max_megabytes:g} holds only {count} samples, which makes "
                f"predictions noisy. Raise it to {np.ceil(_ENOUGH_SAMPLES * size / 1e6):.0f}.",
                ConvergenceWarning,
            )
        return per_chain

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
        n_threads = self._threads_for(rows)
        for samples, covered, members in self._user_samples(audience, rows):
            rated[covered] = self._samples.predict(samples, members, items[covered], n_threads)
        if given == "rated" or not self.anchored_:
            return rated
        unrated = tilted(rated, self.value_effects_)
        if given == "unrated":
            return unrated
        return mixed(self._responses(audience, rows, items), rated=rated, unrated=unrated)
