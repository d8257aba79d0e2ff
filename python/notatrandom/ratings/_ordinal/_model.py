"""`OrdinalFactors`: ordered-probit factors, with priors from what each user chose to rate."""

from collections.abc import Iterator

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import Seed
from ..._base.loop import Callback
from ..._saving import Upgrade, savable
from .._chains import summarise_chains
from .._data._training import Training
from .._model import RatingModel
from .._request import UserBatch
from .._response import fit_responses
from .._scores import mixed
from .._tilt import tilted
from ._features import Features
from ._fit import Settings, fit_factors

_FOLDED_BYTES = 2**25  # of new users' samples at one time


@savable(
    "OrdinalFactors",
    Upgrade(
        to=2,
        renamed={"_response_rate": "_response_model"},
        added={"tilt": "off", "_user_features": None, "_item_features": None},
    ),
)
class OrdinalFactors(RatingModel):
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
    tilt : {"auto", "cautious", "full", "off"}
        How far to correct for a rating's own effect on whether it is given, when there are no
        random ratings. "auto" is midway between the "cautious" and the "full" estimate.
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

    _takes_features = True

    def __init__(
        self,
        n_factors: int = 16,
        *,
        selection: str = "auto",
        tilt: str = "auto",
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
        self.tilt = tilt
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
        settings = Settings.of(self, self._threads)
        self.selection_ = "ignore" if settings.ignore else "pattern"
        self.anchored_ = training.has_random and not settings.ignore
        self._seed = settings.seed
        self._response_model = (
            None if settings.ignore else fit_responses(training.cells, settings.seed, self._threads)
        )
        fit = fit_factors(training, settings)
        self._pattern, self._samples = fit.pattern, fit.samples
        self.n_sweeps_, self.burn_in_ = fit.trace.shape[1], fit.burn_in
        self.n_samples_ = fit.user_samples.shape[2]
        self.value_effects_ = fit.value_effects
        self.cut_points_ = self._samples.cuts.mean(axis=1, dtype=float)
        self.traces_ = {"log_likelihood": fit.trace}
        self.diagnostics_ = summarise_chains({"log_likelihood": fit.trace[:, fit.burn_in :]})
        return fit.user_samples

    def _user_pattern(self, cells: Cells, complete: bool) -> np.ndarray:
        if self._pattern is None:
            return np.empty((cells.n_users, 0))
        return self._pattern.of_users(cells, complete)

    def _fold_in(self, cells: Cells, complete: bool) -> None:
        """New users' samples are large, so they are drawn a few at a time when they are needed."""

    def _user_samples(
        self, batch: UserBatch, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray | slice, np.ndarray]]:
        """Samples of some users, which of `rows` they cover, and those rows among the samples."""
        if batch.states is not None:
            yield batch.states, slice(None), rows
            return
        distinct, places = np.unique(rows, return_inverse=True)
        size = max(1, _FOLDED_BYTES // self._samples.items[0].nbytes)
        for first in range(0, len(distinct), size):
            cells = batch.cells.take_users(distinct[first : first + size])
            pattern = self._user_pattern(cells, batch.complete)
            n_side = len(self._samples.user_coefficients) - 1 - pattern.shape[1]
            features = Features.of(pattern, np.zeros((cells.n_users, n_side))).values
            covered = np.flatnonzero(places // size == first // size)
            samples = self._samples.fold_in(cells, features, self._seed, self._threads)
            yield samples, covered, places[covered] - first

    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        rated = np.empty((len(rows), len(self._scale)))
        n_threads = self._threads_for(rows)
        for samples, covered, members in self._user_samples(batch, rows):
            rated[covered] = self._samples.predict(
                samples, members, np.maximum(items[covered], -1), n_threads
            )
        if given == "rated" or not self.value_effects_.any():
            return rated
        unrated = tilted(rated, self.value_effects_)
        if given == "unrated":
            return unrated
        return mixed(self._responses(batch, rows, items), rated=rated, unrated=unrated)
