"""`DirichletProcessMixture`: groups of users whose number is learned, by Gibbs sampling."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import (
    Seed,
    check_integer,
    check_number,
    draw_seed,
)
from ..._base.loop import Callback, run_steps
from ..._base.native import core
from ..._base.warnings import ConvergenceWarning, warn
from ..._stats.multinomial import Margins, level_leans
from .._chains import check_sweeps, summarise_chains, sweeps_run, warn_if_chains_disagree
from .._data._training import Training
from .._groups import UnratedMoments, best_by_groups, warn_if_unsupported
from .._model import RatingModel
from .._request import UserBatch
from .._selection import odds_weights
from .._topn import Lists, Query
from ._sampling import TRACED, Atoms, Chains, Thinning, check_fit_memory, most_clusters

if TYPE_CHECKING:
    from ..._core import common, dirichlet

_MOST_PROPOSALS = 10_000  # in a sweep, which Ctrl-C cannot break into
_DEFAULT_WORK = 2e8  # ratings visited by one chain
_ENOUGH_STATES = 32  # to average out the draws of a user's own cluster
_FEWEST_STATES = 8


class DirichletProcessMixture(RatingModel):
    """A mixture of multinomials over ratings with no set number of groups (Marlin 2008).

    Predictions average over sweeps of an exact Gibbs sampler with split-merge moves.

    Parameters
    ----------
    selection : {"auto", "tilt", "ignore", "cpt-v"}
        "tilt", which "auto" always is, models the chosen ratings and corrects them by the tilt that
        all rating models share. In the thesis's models, the probability that a cell gets rated
        depends on nothing that matters ("ignore"), or on its value ("cpt-v"), which random ratings
        anchor.
    tilt : {"auto", "cautious", "full", "off"}
        How far to correct for a rating's own effect on whether it is given. "auto" is the mean of
        the tilt's posterior, and "cautious" and "full" are the ends of its central half. "off"
        takes no tilt from the chosen ratings; random ratings still give one.
    concentration : float, optional
        How readily users start new clusters. By default it is learned, under a Gamma(1, 1) prior.
    prior_count : float
        Each cluster starts with this many pseudo-counts of each item for each level of the
        scale, shared out like the item's own ratings. A larger count gives more clusters, which
        differ less.
    n_leans : int
        A cluster's prior leans harsh or generous, to one of this many degrees. With 1 there is no
        lean, as in the thesis, which predicts sparse ratings far less well.
    n_sweeps : int, optional
        The sweeps of each chain, with the burn-in. By default 400, and as few as 50 for many
        ratings or many items.
    burn_in : int, optional
        The first sweeps, which are not used. By default, half of them.
    n_chains : int
        The number of independent chains. They run in parallel.
    n_initial_clusters : int
        Each chain starts with the users dealt at random into this many clusters. It is no limit.
    n_split_merge : int
        How many times each sweep proposes to split a cluster or to merge two, up to 10,000.
    max_samples : int
        The most states to keep for prediction, evenly spaced over all the chains' sweeps.
    max_megabytes : float
        Fewer are kept if they would take more memory than this, but always each chain's last.
        A warning says if that leaves fewer than 8.
    callback : callable, optional
        Called as `callback(sweep, log_probability)`, with the chains' mean. A true result ends the
        run, and its last sweep is kept.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Show a progress bar.
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It never changes the result.

    Attributes
    ----------
    selection_ : str
        The model of selection that was fitted.
    anchored_ : bool
        Whether random ratings anchored it.
    labels_ : ndarray (users,)
        Each training user's cluster in the most probable of the chains' last sweeps. The clusters
        are numbered from the largest.
    n_clusters_ : int
    weights_ : ndarray (clusters,)
        The share of the users in each of those clusters.
    profiles_ : ndarray (clusters, items, levels)
        The distribution of each item's rating in each of them, whether it is rated or not. Under
        "tilt" it is that of the chosen ratings.
    tilt_, unrated_mean_, value_effects_
        The correction for selection, with its uncertainty.
    concentration_ : float
        Its posterior mean.
    response_probabilities_ : ndarray (levels,)
        The posterior mean probability that a value gets rated. Not there if selection was ignored.
    traces_ : dict of ndarray (chains, sweeps)
        "n_clusters", "concentration", "log_probability" (of the data and the partition) and
        "log_likelihood" (of the data under the mixture) for each sweep, with the burn-in.
        CPT-v adds "response_probabilities", as (chains, sweeps, levels).
    diagnostics_ : DataFrame
        The mean, std, r_hat and ess (effective sample size) of what was sampled, after the burn-in.
    n_sweeps_, burn_in_, n_samples_ : int
        The sweeps that each chain ran, those left out, and the states kept from all the chains.
    users_, items_, scale_, scale_labels_ : ndarray

    See Also
    --------
    MultinomialMixture : A set number of groups, and a much faster fit.
    OrdinalFactors : The recommended model of ratings.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Escobar, M. D. and West, M. (1995). Bayesian density estimation and inference using mixtures.
    Journal of the American Statistical Association 90(430).

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(300, 20, random_state=0)
    >>> model = nar.DirichletProcessMixture(random_state=0).fit(chosen, random_ratings=random)
    >>> len(model.weights_) == model.n_clusters_
    True
    >>> model.predict_proba(0, [1, 2]).shape
    (2, 5)
    """

    _atoms: Atoms
    traces_: dict[str, np.ndarray]
    _shown_sample: int  # the one that labels_, weights_ and profiles_ describe
    _cluster_sizes: np.ndarray  # in that sample

    def __init__(
        self,
        *,
        selection: str = "auto",
        tilt: str = "auto",
        concentration: float | None = None,
        prior_count: float = 2.0,
        n_leans: int = 7,
        n_sweeps: int | None = None,
        burn_in: int | None = None,
        n_chains: int = 2,
        n_initial_clusters: int = 20,
        n_split_merge: int = 2,
        max_samples: int = 100,
        max_megabytes: float = 64.0,
        callback: Callback | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.selection = selection
        self.tilt = tilt
        self.concentration = concentration
        self.prior_count = prior_count
        self.n_leans = n_leans
        self.n_sweeps = n_sweeps
        self.burn_in = burn_in
        self.n_chains = n_chains
        self.n_initial_clusters = n_initial_clusters
        self.n_split_merge = n_split_merge
        self.max_samples = max_samples
        self.max_megabytes = max_megabytes
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> np.ndarray:
        self._choose_selection(("cpt-v",), training.has_random)
        training = replace(training, cells=self._fitted_cells(training.cells))
        n_sweeps, burn_in = check_sweeps(self._sweeps_for(training.cells), self.burn_in)
        n_chains = check_integer("n_chains", self.n_chains)
        thinning = Thinning(
            n_sweeps - burn_in,
            max(1, check_integer("max_samples", self.max_samples) // n_chains),
            1e6 * check_number("max_megabytes", self.max_megabytes, strict=True),
            check_integer("n_leans", self.n_leans),
        )
        check_fit_memory(
            training.cells, n_chains, self._first_clusters(training.cells), int(self.n_leans)
        )
        margins = Margins.of(training.cells)
        prior = self._prior(margins)
        chains = Chains(self._start_chains(training.cells, margins, prior), thinning, self._threads)
        run = run_steps(
            chains.sweeps(n_sweeps),
            max_iter=n_sweeps,
            label="DirichletProcessMixture",
            verbose=self.verbose,
            callback=self.callback,
        )
        self.n_sweeps_, self.burn_in_ = sweeps_run(run, burn_in)
        self.traces_, sweeps = chains.traces(), chains.kept()
        del chains  # their memory is free before the atoms take theirs

        self.n_samples_ = len(sweeps) * n_chains
        few = thinning.ran_out and self.n_samples_ < _ENOUGH_STATES
        self._atoms, members = Atoms.of(sweeps, prior, members_mix=few)
        if thinning.ran_out and self.n_samples_ < _FEWEST_STATES:
            _warn_of_few_states(self.n_samples_, thinning, n_chains)
        self.concentration_ = float(self._settled("concentration").mean())
        self._shown_sample = int(self.traces_["log_probability"][:, -1].argmax())
        self._cluster_sizes = np.bincount(sweeps[-1][self._shown_sample].labels)
        self._diagnose(margins, training)
        return members

    def _sweeps_for(self, cells: Cells) -> int:
        if self.n_sweeps is not None:
            return self.n_sweeps
        # Under CPT-v each sweep draws every profile, at the cost of some 25 ratings for each slot.
        slot_cost = 25 if self._models_selection else 4
        work = len(cells.codes) + slot_cost * cells.n_items * cells.n_levels
        usual = int(np.clip(_DEFAULT_WORK / work, 50, 400))
        if self.burn_in is None:
            return usual
        return check_integer("burn_in", self.burn_in, minimum=0) + usual // 2

    def _prior(self, margins: Margins) -> np.ndarray:
        count = check_number("prior_count", self.prior_count, low=1e-3, high=1e6)
        shares = margins.item_shares(corrected=self._models_selection and self.anchored_)
        leaning = shares * level_leans(shares, self.n_leans).T[:, None]
        leaning *= count * shares.shape[1] / leaning.sum(axis=2, keepdims=True)
        return np.maximum(leaning, 1e-4).reshape(self.n_leans, -1)

    def _first_clusters(self, cells: Cells) -> int:
        return min(check_integer("n_initial_clusters", self.n_initial_clusters), cells.n_users)

    def _start_chains(
        self, cells: Cells, margins: Margins, prior: np.ndarray
    ) -> "list[dirichlet.Chain]":
        n_clusters = self._first_clusters(cells)
        n_split_merge = check_integer("n_split_merge", self.n_split_merge, minimum=0)
        check_number("n_split_merge", n_split_merge, high=_MOST_PROPOSALS)
        concentration = 1.0
        if self.concentration is not None:
            concentration = check_number("concentration", self.concentration, low=1e-9, high=1e9)
        response = np.full(cells.n_levels, margins.response_rate())
        if not self._models_selection:
            response = response[:0]
        elif self.anchored_:
            response = margins.anchored_response()

        family, seed = core().dirichlet, draw_seed(self.random_state)
        data = family.Data(cells.native(), prior, with_selection=self._models_selection)
        chains, leans = [], (2 * np.arange(n_clusters) + 1) * self.n_leans // (2 * n_clusters)
        for chain in range(self.n_chains):
            rng = np.random.default_rng([seed, chain])
            settings = family.Settings(
                seed=draw_seed(rng),
                n_split_merge=n_split_merge,
                learn_concentration=self.concentration is None,
                learn_response=not self.anchored_,
                room=most_clusters(cells, int(self.n_chains)),
            )
            labels = rng.permutation(cells.n_users) % n_clusters
            chains.append(
                family.Chain(
                    data,
                    settings,
                    labels=labels,
                    leans=leans,
                    concentration=concentration,
                    response=response,
                )
            )
        return chains

    def _diagnose(self, margins: Margins, training: Training) -> None:
        traces = {name: self._settled(name) for name in TRACED}
        if self.concentration is not None:
            del traces["concentration"]
        # Clusters of a few users come and go slowly, and overlapping ones trade users slowly. R-hat
        # shows both and predictions neither, so only a standard deviation above these is warned of.
        harmless = {"log_likelihood": 0.003 * len(training.cells.codes)}
        if self._models_selection and not self.anchored_:
            by_level = np.moveaxis(self._settled("response_probabilities"), 2, 0)
            for label, draws in zip(training.scale, by_level, strict=True):
                name = f"P(rated | {label})"
                traces[name], harmless[name] = draws, 0.1 * draws.mean()
            weights, profiles = self._shown_clusters(len(training.scale))
            by_slot = profiles.reshape(len(weights), -1).T
            warn_if_unsupported(margins, self.response_probabilities_, weights, by_slot)
        self.diagnostics_ = table = summarise_chains(traces)
        wide = [name for name, sd in harmless.items() if table.loc[name, "std"] > sd]
        warn_if_chains_disagree(table.loc[wide], type(self).__name__)

    def _settled(self, name: str) -> np.ndarray:
        return self.traces_[name][:, self.burn_in_ :]

    @property
    def response_probabilities_(self) -> np.ndarray:
        if getattr(self, "selection_", "ignore") == "ignore":
            raise AttributeError("response_probabilities_ needs a fit with a model of selection.")
        if self.selection_ == "tilt":
            return self._implied_response()
        return self._settled("response_probabilities").mean(axis=(0, 1))

    @property
    def _largest_first(self) -> np.ndarray:
        return np.argsort(-self._cluster_sizes, kind="stable")

    def _shown_clusters(self, n_levels: int) -> tuple[np.ndarray, np.ndarray]:
        """Their weights and profiles."""
        order = self._largest_first
        counts = self._atoms.counts[:, self._atoms.offsets[self._shown_sample] + order]
        counts = counts.T.astype(float).reshape(len(order), -1, n_levels)
        weights = self._cluster_sizes[order] / self._cluster_sizes.sum()
        return weights, counts / counts.sum(axis=2, keepdims=True)

    @property
    def n_clusters_(self) -> int:
        self._require_fit()
        return len(self._cluster_sizes)

    @property
    def labels_(self) -> np.ndarray:
        if not len(self.users_):
            return np.empty(0, np.int64)
        atoms = self._user_states[:, self._shown_sample]
        return np.argsort(self._largest_first)[atoms - self._atoms.offsets[self._shown_sample]]

    @property
    def weights_(self) -> np.ndarray:
        return self._shown_clusters(len(self.scale_))[0]

    @property
    def profiles_(self) -> np.ndarray:
        return self._shown_clusters(len(self.scale_))[1]

    def _forget_users(self) -> None:
        super()._forget_users()
        self._atoms = self._atoms.for_newcomers()

    def _fold_in(self, cells: Cells, complete: bool) -> np.ndarray:
        """A newcomer has no atoms of their own. The core weighs them all when asked."""
        return np.empty((cells.n_users, 0), np.int32)

    @cached_property
    def _predictor(self) -> "dirichlet.Predictor":
        return self._atoms.predictor(len(self._scale))

    def _users_of(self, batch: UserBatch) -> tuple["common.Cells", np.ndarray, bool]:
        return self._fitted_cells(batch.cells).native(), batch.states, batch.complete

    def _predict(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> tuple[np.ndarray, np.ndarray]:
        threads = self._threads_for(rows)
        return self._predictor.predict(*self._users_of(batch), rows, items, given, threads)

    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        return self._with_tilt(
            self._predict(batch, rows, items, given)[0], batch, rows, items, given
        )

    def _responses(self, batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if not self._models_selection:
            return super()._responses(batch, rows, items)
        return self._predict(batch, rows, items, "any")[1]

    def _best_by_rating(self, query: Query) -> Lists:
        return best_by_groups(self, query, self._group_weights, self._unrated_moments)

    def _group_weights(self, batch: UserBatch, rows: np.ndarray) -> np.ndarray:
        return self._predictor.weigh(*self._users_of(batch), rows, self._threads)

    @cached_property
    def _unrated_moments(self) -> UnratedMoments:
        return self._atoms.unrated_moments(
            self.scale_ - self.scale_[0], odds_weights(self._tilt.effects)
        )


def _warn_of_few_states(n_states: int, thinning: Thinning, n_chains: int) -> None:
    # The spacing doubles, so room for twice the sweeps makes sure of enough.
    n_sweeps = min(2 * math.ceil(_FEWEST_STATES / n_chains), thinning.n_wanted)
    room = f"`max_megabytes={math.ceil(thinning.bytes_for(n_sweeps) / 1000000.0)!r}`"
    warn(
        f"Only {n_states} of the sampler's states fit in `max_megabytes`, so predictions "
        "average over few groupings of the users.",
        ConvergenceWarning,
        f"Pass {room} to keep more.",
        "For many items, OrdinalFactors and MultinomialMixture take less memory.",
    )
