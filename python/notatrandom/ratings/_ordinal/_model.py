"""`OrdinalFactors`: ordered-probit factors, with priors from what each user chose to rate."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import (
    Seed,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    draw_seed,
)
from ..._base.loop import Callback
from ..._base.native import core
from ..._base.process import serial_blas
from .._chains import check_sweeps, summarise_chains
from .._dask._executor import DaskExecutor
from .._dask._merged import MergedRatings
from .._data._side_features import SideFeatures, side_of
from .._data._training import Training
from .._executor import Executor, LocalExecutor
from .._explanation import Omissions
from .._model import RatingModel
from .._request import UserBatch
from .._response import ResponseFactors, fit_responses, fit_responses_in_parts
from .._revision import Changes, Revision
from .._scores import mixed
from .._topn import Lists, Query, best_in_tables, unit_rows
from ._averaging import rank_of_mean
from ._gibbs import Gibbs, Shape, UserShard
from ._posterior import (
    MeanGrid,
    Posterior,
    PosteriorDraw,
    RowMoments,
    TiltedScale,
    in_half_precision,
)
from ._priors import N_DIRECTIONS, PriorFeatures, ResponsePattern, typical_choices, user_features
from ._sampler import Sampler, Schedule
from ._update import Update, revised, with_new_items

_BYTES_PER_CHAIN = 4096  # beside its users and items
_FEW_RATINGS = 50  # beyond which it is slow to fold a user in anew without each of them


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
        what, and tilts its predictions for unrated pairs.
        "ignore" does neither, and uses random ratings as ordinary ones.
    tilt : {"auto", "cautious", "full", "off"}
        How far to correct for a rating's own effect on whether it is given. "auto" is the mean of
        the tilt's posterior, and "cautious" and "full" are the ends of its central half. "off"
        takes no tilt from the chosen ratings; random ratings still give one.
    n_sweeps : int, optional
        The sweeps of each chain, with the burn-in. By default they go on until the predictions have
        settled, which `n_sweeps_` reports: some hundreds on small data, and fewer on large.
    burn_in : int, optional
        The first sweeps, which are not used. By default a fifth of `n_sweeps`, or if that is not
        given, until the log-likelihood has stopped rising.
    n_chains : int
        The number of independent chains. They take turns, each on all the threads.
    max_samples : int, optional
        The most states to average, evenly spaced over all the chains' sweeps. By default, all.
    max_megabytes : float
        The averaged vectors get fewer dimensions if they would take more memory than this, but
        never fewer than `n_factors`.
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
    tilt_, unrated_mean_, value_effects_
        The correction for selection, with its uncertainty.
    cut_points_ : ndarray (levels - 1,)
        Their posterior mean.
    n_sweeps_, burn_in_, n_samples_ : int
        The sweeps that each chain ran, those left out, and the states averaged from all the chains.
    traces_ : dict of ndarray (chains, sweeps)
        The "log_likelihood" of the ratings at each sweep, with the burn-in.
    diagnostics_ : DataFrame
        Its mean, std, r_hat and ess (effective sample size), after the burn-in.
    user_vectors_, item_vectors_ : ndarray (users or items, dimensions)
        Their product is the posterior mean of a pair's score, biases included.
    users_, items_, scale_, scale_labels_ : ndarray

    See Also
    --------
    estimate_error : Scores any predictor over all pairs, by this model's propensities.
    ResponseModel : For clicks and purchases, which have no rating.

    References
    ----------
    Albert and Chib (1993). Bayesian analysis of binary and polychotomous response data.

    Salakhutdinov and Mnih (2008). Bayesian probabilistic matrix factorization using Markov chain
    Monte Carlo.

    Wang, Shao and Kim (2014). An instrumental variable approach for identification and estimation
    with nonignorable nonresponse.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(400, 30, random_state=0)
    >>> model = nar.OrdinalFactors(4, n_sweeps=100, random_state=0).fit(chosen)
    >>> rated, unrated = (model.predict(0, range(30), given=x) for x in ("rated", "unrated"))
    >>> bool((unrated < rated).all())
    True
    """

    _pattern: ResponsePattern | None
    _user_states: RowMoments

    _takes_features = True
    _takes_dask = True
    _posterior: Posterior
    _draws: list[PosteriorDraw]  # if there are any, the training users are predicted from them

    def __init__(
        self,
        n_factors: int = 16,
        *,
        selection: str = "auto",
        tilt: str = "auto",
        n_sweeps: int | None = None,
        burn_in: int | None = None,
        n_chains: int = 1,
        max_samples: int | None = None,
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

    def _learn(self, training: Training) -> RowMoments | None:
        user_side, item_side = training.side_features()
        return self._sample(LocalExecutor(training.cells, user_side, self._threads), item_side)

    def _learn_on_dask(self, ratings: MergedRatings, features: tuple[Any, Any]) -> None:
        executor = DaskExecutor(ratings, features[0], self.n_jobs)
        self._users, self._items, self._scale = ratings.some_users, ratings.items, ratings.scale
        self._user_features, self._item_features = executor.user_features, None
        if features[1] is not None:
            self._item_features = SideFeatures.of(features[1], ratings.items, "item")
        self._sample(executor, side_of(self._item_features, ratings.items.values))
        self._hold_sample(executor.each)
        self._forget_users()

    def _sample(self, executor: Executor, item_side: np.ndarray) -> RowMoments | None:
        """Set the fitted attributes, and return the users if they are in this process."""
        selection = check_choice("selection", self.selection, ("auto", "pattern", "ignore"))
        self.selection_ = "ignore" if selection == "ignore" else "pattern"
        schedule = self._schedule()
        shape, self._seed = self._shape(executor, schedule.n_chains), draw_seed(self.random_state)

        self._response_model, self._pattern = None, None
        item_pattern = np.empty((shape.n_items, 0))
        if self.selection_ != "ignore":
            self._response_model = fit_responses_in_parts(executor.each, self._seed)
            spectrum = self._response_model.spectrum
            self._pattern = ResponsePattern.fit(spectrum, executor.each)
            item_pattern = self._pattern.of_items(spectrum.item_counts[:-1], executor.each)
        items = PriorFeatures.of(item_pattern, np.pad(item_side, [(0, 1), (0, 0)]))
        groups = PriorFeatures.of(item_pattern[:0], np.empty((0, executor.n_side_features))).groups
        users = executor.keep(partial(_user_shard, self._pattern, shape))
        gibbs = Gibbs(users, groups, items, executor.n_levels, self._threads)

        sampler = Sampler(gibbs, shape, schedule, self._seed)
        sampler.run(self.callback, self.verbose)
        self._posterior, truncation = sampler.average.posterior(has_random=gibbs.has_random)
        self._draws, self.anchored_ = [], gibbs.has_random
        self.cut_points_ = self._posterior.cuts.astype(float)
        trace = np.transpose(sampler.trace)
        self.n_sweeps_, self.n_samples_ = trace.shape[1], sampler.average.n_sweeps
        self.burn_in_ = self.n_sweeps_ // 2 if sampler.burn_in is None else sampler.burn_in
        self.traces_ = {"log_likelihood": trace}
        self.diagnostics_ = summarise_chains({"log_likelihood": trace[:, self.burn_in_ :]})
        if not isinstance(executor, LocalExecutor):
            return None
        sampled = users.running.rows(*truncation, has_noise=True)
        return self._with_silent_users(sampled, executor.cells, executor.side_features)

    def _with_silent_users(self, sampled: RowMoments, cells: Cells, side: np.ndarray) -> RowMoments:
        """Those with no cell were not sampled: their posterior is their prior."""
        is_silent = np.diff(cells.offsets) == 0
        if not is_silent.any():
            return sampled
        users = sampled.spread(np.flatnonzero(~is_silent), cells.n_users)
        silent = np.flatnonzero(is_silent)
        users.put(silent, self._fold_in_described(cells.take_users(silent), True, side[silent]))
        return users

    def _schedule(self) -> Schedule:
        n_sweeps, burn_in, max_samples = self.n_sweeps, self.burn_in, self.max_samples
        if n_sweeps is not None:
            n_sweeps, burn_in = check_sweeps(n_sweeps, burn_in, burn_in_share=0.2)
        elif burn_in is not None:
            burn_in = check_integer("burn_in", burn_in, minimum=0)
        if max_samples is not None:
            max_samples = check_integer("max_samples", max_samples)
        return Schedule(n_sweeps, burn_in, check_integer("n_chains", self.n_chains), max_samples)

    def _shape(self, executor: Executor, n_chains: int) -> Shape:
        """The sizes of the fit, which must fit in memory."""
        n_users, n_items = executor.n_users, executor.n_items
        n_factors = min(check_integer("n_factors", self.n_factors), n_users, n_items)
        n_bytes = 1e6 * check_number("max_megabytes", self.max_megabytes, strict=True)
        affordable = int(n_bytes / (4 * (n_users + n_items))) - 3
        rank = min(rank_of_mean(n_factors, n_users, n_items), max(n_factors, affordable))
        shape = Shape(n_items + 1, n_factors, rank)
        sizes = np.diff(executor.cells.offsets if isinstance(executor, LocalExecutor) else [0])
        check_memory(
            _fit_bytes(sizes, shape, n_chains, self.selection_ != "ignore", self._threads),
            f"{n_chains:,} chain(s) of {n_factors:,} factors for {n_users:,} users and "
            f"{n_items:,} items",
            "Lower `n_factors` or `n_chains`.",
        )
        return shape

    def _fold_in(self, cells: Cells, complete: bool) -> RowMoments:
        return self._fold_in_described(cells, complete, None)

    def _fold_in_described(
        self, cells: Cells, complete: bool, features: np.ndarray | None
    ) -> RowMoments:
        width = len(self._posterior.user_prior.coefficients)
        features = user_features(self._pattern, cells, complete, features, width)
        return self._posterior.fold_in(cells, features, self._threads if cells.n_users > 1 else 1)

    def _extend_users(
        self, rows: np.ndarray, cells: Cells, features: np.ndarray | None
    ) -> RowMoments:
        n_threads, users = self._threads_for(rows), self._user_states.take(rows)
        changes = Changes.of(self._cells.take_users(rows), cells, n_threads)
        return revised(self._posterior, users, self._pattern, changes, features, n_threads)

    def _states_without(self, user: Omissions) -> RowMoments:
        if len(user.cells.items) <= _FEW_RATINGS:
            return super()._states_without(user)
        width = len(self._posterior.user_prior.coefficients)
        features = user_features(self._pattern, user.cells, user.complete, user.features, width)
        return self._posterior.without_each(user.cells, features).take(user.left_out)

    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        if given == "any":
            if not self._models_response:
                return self._probabilities(batch, rows, items, "unrated")
            rated, unrated = (
                self._probabilities(batch, rows, items, x) for x in ("rated", "unrated")
            )
            return mixed(self._responses(batch, rows, items), rated=rated, unrated=unrated)
        n_threads = self._threads_for(rows)
        if self._draws and not batch.is_new:
            untilted = sum(draw.probabilities(rows, items, n_threads) for draw in self._draws)
            untilted = np.divide(untilted, len(self._draws))
        else:
            posterior, pairs = self._pairs(batch, rows, items, given)
            untilted = posterior.probabilities(*pairs, n_threads)
        return self._with_tilt(untilted, batch, rows, items, given)

    def _means(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        if self._draws or given == "any":
            return super()._means(batch, rows, items, given)
        scale = TiltedScale.of(self._scale.values, self.value_effects_ * (given == "unrated"))
        posterior, pairs = self._pairs(batch, rows, items, given)
        return self._scale.values[0] + posterior.mean_ratings(
            *pairs, scale, self._threads_for(rows)
        )

    def _pairs(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> tuple[Posterior, tuple[RowMoments, np.ndarray, np.ndarray]]:
        """The users, rows and items to ask a posterior about.

        That a user chose a new item says that it is like the others that they chose.
        """
        posterior, places = self._posterior.with_described(items, batch.item_features)
        is_new = self._posterior.is_new[np.maximum(items, -1)]
        if given != "rated" or self.selection_ == "ignore" or not is_new.any():
            return posterior, (batch.states, rows, places)
        keys, own = np.unique(2 * rows.astype(np.int64) + is_new, return_inverse=True)
        users, moved = batch.states.take(keys // 2), np.flatnonzero(keys % 2)
        cells = batch.cells.take_users(keys[moved] // 2)
        choices = typical_choices(cells, self._item_residuals)
        tastes = np.einsum("nk,nk->n", choices[:, 1:], users.means[moved, 1:])
        users.means[moved, 0] += choices[:, 0] + tastes
        return posterior, (users, own, places)

    @cached_property
    def _item_residuals(self) -> np.ndarray:
        expected = self._posterior.new_items(side_of(self._item_features, self._items.values))
        return self._posterior.items.means[:-1] - expected.means

    def _best_by_rating(self, query: Query) -> Lists:
        if self._draws:
            return super()._best_by_rating(query)
        scale, grid = self._rating_bounds
        items, means = core().low_rank.rank_by_rating(
            query.batch.states.native(),
            self._posterior.items.native(),
            self._posterior.cuts,
            values=scale.values,
            weights=scale.weights,
            **grid._asdict(),
            rows=query.rows,
            barred=query.barred.native(),
            candidates=query.candidates,
            n=query.n,
            n_threads=self._threads_for(query.rows),
        )
        return items, self._scale.values[0] + means

    def _best_by_liking(self, query: Query, level: int) -> Lists:
        is_new = self._posterior.is_new
        has_new = is_new[:-1].any() and is_new[query.candidates].any()
        if self._choices is None or self._draws or has_new:
            return super()._best_by_liking(query, level)
        n_threads, posterior = self._threads_for(query.rows), self._posterior
        users, items = query.batch.states.native(), posterior.items.native()
        cut = posterior.cuts[level - 1] if level else -np.inf

        def rank(part: Query, table: np.ndarray) -> Lists:
            kernel = core().low_rank.rank_by_liking
            return kernel(users, items, cut, table, part.rows, *part.native, n_threads)

        return best_in_tables(query, self._choice_table, n_threads, rank)

    @cached_property
    def _rating_bounds(self) -> tuple[TiltedScale, MeanGrid]:
        scale = TiltedScale.of(self._scale.values, self.value_effects_)
        return scale, self._posterior.mean_grid(scale)

    def _user_vectors(self) -> np.ndarray:
        means = self._user_states.means
        return np.column_stack([means[:, 1:], np.ones_like(means[:, 0]), means[:, 0]])

    def _item_vectors(self) -> np.ndarray:
        means = self._posterior.items.means[:-1]
        return np.column_stack([means[:, 1:], means[:, 0], np.ones_like(means[:, 0])])

    def _item_embedding(self) -> np.ndarray:
        posterior = self._posterior
        moments = posterior.item_prior.moments
        variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]))
        with serial_blas():
            return unit_rows(
                posterior.items.means[:-1, 1:] @ (axes * np.sqrt(np.maximum(variances, 0)))
            )

    def _shrink(self) -> None:
        super()._shrink()
        self._posterior, self._user_states = self._posterior.compact(self._user_states)
        self._draws = []
        if (pattern := self._pattern) is not None:
            self._pattern = replace(pattern, projection=in_half_precision(pattern.projection))
        if isinstance(responses := self._response_model, ResponseFactors):
            basis = in_half_precision(responses.spectrum.basis)
            self._response_model = replace(
                responses, spectrum=replace(responses.spectrum, basis=basis)
            )

    def _forget_users(self) -> None:
        super()._forget_users()
        self._draws = []

    def _keep_users(self, rows: np.ndarray) -> None:
        self._draws = []
        self._user_states = self._user_states.take(rows)
        self._hold(self._training.of_users(rows))
        if self._response_model is not None:
            self._response_model = fit_responses(self._cells, self._seed, self._threads)

    def _update(self, revision: Revision) -> None:
        self._draws = []
        cells, responses = revision.training.cells, self._response_model
        if isinstance(responses, ResponseFactors):
            self._response_model = responses.updated(cells, revision.old_items, self._threads)
        elif responses is not None:
            self._response_model = fit_responses(cells, self._seed, self._threads)
        if self._pattern is not None:
            self._pattern = with_new_items(self._pattern, revision)
        self._posterior, self._user_states = Update(
            self._posterior, self._user_states, self._pattern, revision, self._threads
        ).run()
        self._hold(revision.training)


def _fit_bytes(
    sizes: np.ndarray, shape: Shape, n_chains: int, has_pattern: bool, n_threads: int
) -> int:
    """The peak of a fit. `sizes` are the numbers of cells of the users in this process."""
    (n_items, n_factors, rank), n_cells = shape, int(sizes.sum())
    n_rows, size = len(sizes) + n_items, n_factors + 4
    longest = int(np.sort(sizes)[::-16][:n_threads].sum())  # of the batches under way
    return (
        n_chains * (8 * size * n_rows + _BYTES_PER_CHAIN)  # each chain's state and window
        + n_rows * (8 * rank + 4 * size + 4 * N_DIRECTIONS * has_pattern)  # means and features
        + n_items * (16 * rank + 1600 * has_pattern)  # the prior of new items, the response model
        + (13 * n_cells + min(20 * n_cells, 3 * size**2 * n_items))  # the cells by item, the sums
        + (64 * size * longest + (400 + 100 * n_threads) * n_factors**2)  # scratch space
        + 20 * (rank + 2 * size) * min(n_rows, 4096)  # a block of the average
    )


def _user_shard(
    pattern: ResponsePattern | None,
    shape: Shape,
    cells: Cells,
    side: np.ndarray,
    n_threads: int,
    index: int,
) -> UserShard:
    """Users with no cell say nothing of the parameters, and would only slow their chains."""
    has_cells = np.diff(cells.offsets) > 0
    if not has_cells.all():
        cells, side = replace(cells, offsets=cells.offsets[np.r_[True, has_cells]]), side[has_cells]
    if pattern is None:
        cells, features = cells.as_chosen(), PriorFeatures.of(side[:, :0], side)
    else:
        features = PriorFeatures.of(pattern.of_users(cells, True, n_threads), side)
    return UserShard(cells, features, shape, n_threads, index)
