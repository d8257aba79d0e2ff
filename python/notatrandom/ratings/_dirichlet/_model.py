"""`DirichletProcessMixture`: groups of users whose number is learned, by Gibbs sampling."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import (
    Seed,
    check_integer,
    check_number,
    draw_seed,
    memory_limit,
    require_memory,
)
from ..._base.codec import savable
from ..._base.identification import doubt_about_selection
from ..._base.loop import Callback, run_steps
from ..._base.native import core
from ..._base.tally import Tally, level_leans
from ..._base.warnings import SelectionWarning, warn
from .._chains import check_sweeps, summarise_chains, warn_if_chains_disagree
from .._data._training import Training
from .._model import RatingModel
from .._request import Audience
from ._samples import Atoms, Keeper, Sample

_TRACED = ("n_clusters", "log_probability", "log_likelihood", "concentration")
_BYTES_PER_SLOT = 24  # of one cluster in one chain, while its table is being widened
_WEIGHTS_PER_BLOCK = 2**22
_DEFAULT_WORK = 2e8  # ratings visited by one chain


@savable("DirichletProcessMixture")
class DirichletProcessMixture(RatingModel):
    """A mixture of multinomials over ratings with no set number of groups (Marlin 2008).

    Predictions average over sweeps of an exact Gibbs sampler with split-merge moves.

    Parameters
    ----------
    selection : {"auto", "ignore", "cpt-v"}
        What the chance that a cell gets rated depends on: nothing that matters ("ignore"), or its
        value ("cpt-v"), which random ratings anchor. "auto" is "cpt-v" with random ratings, and
        "ignore" with a warning without.
    concentration : float, optional
        How readily users start new clusters. By default it is learned, under a Gamma(1, 1) prior.
    prior_count : float
        Each cluster starts with this many imagined ratings of each item for each level of the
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
        How many times each sweep proposes to split a cluster or to merge two.
    max_samples : int
        The most states to keep for prediction, evenly spaced over all the chains' sweeps.
    max_megabytes : float
        Fewer are kept if they would take more memory than this, but always each chain's last.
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
        The distribution of each item's rating in each of them, whether it is rated or not.
    concentration_ : float
        Its posterior mean.
    response_probabilities_ : ndarray (levels,)
        The posterior mean chance that a value gets rated. Not there if selection was ignored.
    traces_ : dict of ndarray (chains, sweeps)
        "n_clusters", "concentration", "log_probability" (of the data and the partition) and
        "log_likelihood" (of the data under the mixture) for each sweep, with the burn-in.
        CPT-v adds "response_probabilities", as (chains, sweeps, levels).
    diagnostics_ : DataFrame
        The mean, std, r_hat and ess (effective sample size) of what was sampled, after the burn-in.
    n_sweeps_, burn_in_, n_samples_ : int
        The sweeps that each chain ran, those left out, and the states kept from all the chains.
    users_, items_, scale_, scale_labels_ : ndarray
    """

    _atoms: Atoms
    traces_: dict[str, np.ndarray]
    _shown: int  # the sample that labels_ and profiles_ describe

    def __init__(
        self,
        *,
        selection: str = "auto",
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
        self.selection_ = self._choose_selection(self.selection, ("cpt-v",), training.has_random)
        self.anchored_ = training.has_random and self.selection_ != "ignore"
        n_sweeps, burn_in = check_sweeps(self._sweeps_for(training.cells), self.burn_in)
        n_chains = check_integer("n_chains", self.n_chains)
        keeper = Keeper(
            n_sweeps - burn_in,
            max(1, check_integer("max_samples", self.max_samples) // n_chains),
            1e6 * check_number("max_megabytes", self.max_megabytes, strict=True),
            check_integer("n_leans", self.n_leans),
        )
        tally = Tally.of(training.cells)
        prior = self._prior(tally)
        self._sample(self._start_chains(training.cells, tally, prior), n_sweeps, keeper)
        self.burn_in_ = burn_in if burn_in < self.n_sweeps_ else self.n_sweeps_ // 2  # if cut short

        sweeps = keeper.sweeps()
        self._atoms, members = Atoms.of(sweeps, prior)
        self.n_samples_ = members.shape[1]
        self._shown = int(self.traces_["log_probability"][:, -1].argmax())
        self._sizes = np.bincount(sweeps[-1][self._shown].labels)
        self._items, self._scale = training.items, training.scale
        self._diagnose(tally, len(training.cells.codes))
        return members

    def _sweeps_for(self, cells: Cells) -> int:
        if self.n_sweeps is not None:
            return self.n_sweeps
        # Under CPT-v each sweep draws every profile, at the cost of some 25 ratings for each slot.
        slot_cost = 4 if self.selection_ == "ignore" else 25
        work = len(cells.codes) + slot_cost * cells.n_items * cells.n_levels
        usual = int(np.clip(_DEFAULT_WORK / work, 50, 400))
        if self.burn_in is None:
            return usual
        return check_integer("burn_in", self.burn_in, minimum=0) + usual // 2

    def _prior(self, tally: Tally) -> np.ndarray:
        count = check_number("prior_count", self.prior_count, low=1e-3, high=1e6)
        shares = tally.item_shares(corrected=self.anchored_)
        leaning = shares * level_leans(shares, self.n_leans).T[:, None]
        leaning *= count * shares.shape[1] / leaning.sum(axis=2, keepdims=True)
        return np.maximum(leaning, 1e-4).reshape(self.n_leans, -1)

    def _start_chains(self, cells: Cells, tally: Tally, prior: np.ndarray) -> list[Any]:
        n_clusters = min(
            check_integer("n_initial_clusters", self.n_initial_clusters), cells.n_users
        )
        cluster_bytes = _BYTES_PER_SLOT * self.n_chains * (prior.shape[1] + cells.n_items)
        require_memory(
            cluster_bytes * (n_clusters + self.n_leans + 8)
            + 8 * len(cells.codes)
            + 8 * self.n_chains * cells.n_users,
            f"{self.n_chains:,} chains of {n_clusters:,} clusters on {cells.n_items:,} items",
            "Lower n_initial_clusters or n_chains.",
        )
        concentration = 1.0
        if self.concentration is not None:
            concentration = check_number("concentration", self.concentration, low=1e-9, high=1e9)
        response = np.full(cells.n_levels, tally.response_rate())
        if self.selection_ == "ignore":
            response = response[:0]
        elif self.anchored_:
            response = tally.anchored_response()

        family, seed = core().dirichlet, draw_seed(self.random_state)
        data = family.Data(cells.native(), prior, self.selection_ != "ignore")
        chains, leans = [], (2 * np.arange(n_clusters) + 1) * self.n_leans // (2 * n_clusters)
        for chain in range(self.n_chains):
            rng = np.random.default_rng([seed, chain])
            settings = family.Settings(
                seed=draw_seed(rng),
                n_split_merge=check_integer("n_split_merge", self.n_split_merge, minimum=0),
                learn_concentration=self.concentration is None,
                learn_response=not self.anchored_,
                room=int(min(memory_limit() / cluster_bytes, 2**31)),
            )
            labels = rng.permutation(cells.n_users) % n_clusters
            chains.append(
                family.Chain(data, settings, labels, leans, concentration, response, None)
            )
        return chains

    def _sample(self, chains: list[Any], n_sweeps: int, keeper: Keeper) -> None:
        """Run the chains, and set `traces_`."""
        n_threads, rows = self._threads, []

        def keep(sweeps_left: int, summaries: list[Any]) -> None:
            samples = [
                Sample(chain.labels(), chain.describe(), summary.concentration, summary.response)
                for chain, summary in zip(chains, summaries, strict=True)
            ]
            keeper.keep(sweeps_left, samples)

        def sweeps() -> Iterator[tuple[float, list[Any]]]:
            for left in reversed(range(n_sweeps)):
                summaries = _sweep(chains, n_threads)
                rows.append(
                    np.array([[getattr(s, x) for x in _TRACED] + s.response for s in summaries])
                )
                if left > 0 and keeper.wants(left):
                    keep(left, summaries)
                yield sum(s.log_probability for s in summaries) / len(chains), summaries

        run = run_steps(
            sweeps(),
            max_iter=n_sweeps,
            label="DirichletProcessMixture",
            verbose=self.verbose,
            callback=self.callback,
        )
        keep(0, run.state)
        table = np.stack(rows, axis=1)
        self.traces_ = {name: table[:, :, i].copy() for i, name in enumerate(_TRACED)}
        self.traces_["n_clusters"] = self.traces_["n_clusters"].astype(np.int64)
        if self.selection_ != "ignore":
            self.traces_["response_probabilities"] = table[:, :, len(_TRACED) :].copy()

    def _diagnose(self, tally: Tally, n_cells: int) -> None:
        traces = {name: self._settled(name) for name in _TRACED}
        if self.concentration is not None:
            del traces["concentration"]
        # Overlapping clusters trade users slowly, which R-hat shows and predictions do not. So a
        # quantity is warned of only if its standard deviation is above these.
        harmless = {
            "n_clusters": 0.3 * traces["n_clusters"].mean(),
            "log_likelihood": 0.003 * n_cells,
        }
        if self.selection_ != "ignore" and not self.anchored_:
            by_level = np.moveaxis(self._settled("response_probabilities"), 2, 0)
            for label, draws in zip(self._scale.labels, by_level, strict=True):
                name = f"P(rated | {label})"
                traces[name], harmless[name] = draws, 0.1 * draws.mean()
            profiles = self.profiles_.reshape(self.n_clusters_, -1).T
            mu = self.response_probabilities_
            if doubt := doubt_about_selection(tally, mu, self.weights_, profiles):
                warn(f'{doubt} Pass random_ratings, or use selection="ignore".', SelectionWarning)
        self.diagnostics_ = table = summarise_chains(traces)
        wide = [name for name, spread in harmless.items() if table.loc[name, "std"] > spread]
        warn_if_chains_disagree(table.loc[wide], type(self).__name__)

    def _settled(self, name: str) -> np.ndarray:
        return self.traces_[name][:, self.burn_in_ :]

    @property
    def concentration_(self) -> float:
        return float(self._settled("concentration").mean())

    @property
    def response_probabilities_(self) -> np.ndarray:
        if getattr(self, "selection_", "ignore") == "ignore":
            raise AttributeError("response_probabilities_ needs a fit with a model of selection.")
        return self._settled("response_probabilities").mean(axis=(0, 1))

    @property
    def n_sweeps_(self) -> int:
        return self.traces_["n_clusters"].shape[1]

    @property
    def n_clusters_(self) -> int:
        return len(self._sizes)

    @property
    def _largest_first(self) -> np.ndarray:
        return np.argsort(-self._sizes, kind="stable")

    @property
    def labels_(self) -> np.ndarray:
        if not len(self.users_):
            return np.empty(0, np.int64)
        clusters = self._user_states[:, self._shown] - self._atoms.offsets[self._shown]
        return np.argsort(self._largest_first)[clusters]

    @property
    def weights_(self) -> np.ndarray:
        return self._sizes[self._largest_first] / self._sizes.sum()

    @property
    def profiles_(self) -> np.ndarray:
        counts = self._atoms.counts[:, self._atoms.offsets[self._shown] + self._largest_first]
        counts = counts.T.astype(float).reshape(-1, len(self._items), len(self._scale))
        return counts / counts.sum(axis=2, keepdims=True)

    def _forget_users(self) -> None:
        super()._forget_users()
        self._atoms = self._atoms.for_newcomers()

    def _fold_in(self, cells: Cells, complete: bool) -> np.ndarray:
        """A newcomer has no atoms of their own. The core weighs them all when asked."""
        return np.empty((cells.n_users, 0), np.int32)

    @cached_property
    def _predictor(self) -> Any:
        return self._atoms.predictor(len(self._scale))

    def _predict(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, given: str
    ) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(rows, kind="stable")
        probabilities, responses = self._predictor.predict(
            *_users_of(audience), rows[order], items[order], given, self._threads
        )
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return probabilities[back], responses[back]

    def _probabilities(
        self, audience: Audience, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        return self._predict(audience, rows, items, given)[0]

    def _responses(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.selection_ == "ignore":
            return super()._responses(audience, rows, items)
        return self._predict(audience, rows, items, "any")[1]

    @cached_property
    def _unrated_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._atoms.unrated_moments(self.scale_ - self.scale_[0])

    def _top_items(
        self, audience: Audience, rows: np.ndarray, candidates: np.ndarray, barred: Cells, n: int
    ) -> tuple[np.ndarray, np.ndarray]:
        n_atoms = None if audience.states.shape[1] else len(self._atoms.masses)
        mean, moment, mass = (table[:n_atoms] for table in self._unrated_moments)
        columns = candidates if len(candidates) < len(self._items) else slice(None)
        # A complete history's weights already hold the factor P(unrated).
        linear = audience.complete or self.selection_ == "ignore"
        tables = (mean[:, columns], None) if linear else (moment[:, columns], mass[:, columns])
        top = np.empty((len(rows), n), np.int32)
        size = max(1, _WEIGHTS_PER_BLOCK // len(mean))
        for first in range(0, len(rows), size):
            block = np.arange(first, min(first + size, len(rows)))
            weights = self._predictor.weigh(*_users_of(audience), rows[block], self._threads)
            top[block], _ = core().ratings.rank_products(
                weights, *tables, barred.native(), block, candidates, n, self._threads
            )
        return self._rescored(audience, rows, top)


def _users_of(audience: Audience) -> tuple[Any, np.ndarray, bool]:
    return audience.cells.native(), audience.states, audience.complete


def _sweep(chains: list[Any], n_threads: int) -> list[Any]:
    try:
        return core().dirichlet.sweep(chains, n_threads)
    except MemoryError as error:
        raise MemoryError(
            "The sampler opened more clusters than fit in memory. "
            "Set a lower concentration or n_chains."
        ) from error
