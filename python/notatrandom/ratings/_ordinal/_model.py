"""`OrdinalFactors`: ordered-probit factors, with priors from what each user chose to rate."""

from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ..._base.cells import Cells
from ..._base.checks import Seed, check_number
from ..._base.errors import InputError
from ..._base.loop import Callback
from ..._base.native import core
from ..._base.process import serial_blas
from .._chains import summarise_chains
from .._criteria import Criterion, chances
from .._dask._merged import MergedRatings
from .._data._side_features import SideFeatures, side_of
from .._data._training import Training
from .._explanation import Omissions
from .._model import RatingModel
from .._ranking import Lists, Query, best_in_tables
from .._request import UserBatch
from .._response import ResponseFactors, fit_responses
from .._revision import Changes, Revision
from .._scores import mixed
from .._tilt import TiltEstimate, TiltRange, tilted
from ._features import ResponsePattern, user_features
from ._fit import LocalPopulation, Population, Settings, fit_factors
from ._format1 import Samples, averaged, sampled_probabilities
from ._new_items import typical_choices
from ._posterior import MeanGrid, Posterior, RowMoments, TiltedScale
from ._remote import RemotePopulation
from ._updating import Update, revised, with_new_items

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
        How far to correct for a rating's own effect on whether it is given. "auto" is midway
        between the "cautious" and the "full" estimate, which need no random ratings. Random ratings
        take that estimate as their prior, or none if this is "off", and many of them overrule it.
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
    value_effects_ : ndarray (levels,)
        The tilt: how much each value adds to the log odds of being rated.
    tilt_ : DataFrame
        The rows "cautious" and "full", if they were estimated, and "used". The columns are the
        tilt's rise from the bottom of the scale to the top, its bend (positive if both ends are
        favoured), and the shift that it gives to the mean unrated prediction, each with its
        standard error. A file of format 1 holds neither the errors nor the shift, which are NaN.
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
    _user_states: RowMoments | Any

    _takes_features = True
    _tilt: TiltRange | None  # None in a model from a file of format 1
    _posterior: Posterior
    _samples: Samples | None  # in its place, in a model from a file of format 1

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

    @property
    def tilt_(self) -> pd.DataFrame:
        self._require_fit()
        unknown = np.full((len(self.value_effects_),) * 2, np.nan if self.anchored_ else 0)
        tilt = self._tilt or TiltRange.given(TiltEstimate(self.value_effects_, unknown))
        return tilt.table(self._scale.values.astype(float))

    def random_ratings_needed(self, width: float) -> int:
        """Say how many more random ratings would narrow the range that the data leave open.

        Parameters
        ----------
        width : float
            The width, on the rating scale, that a 95% interval for the mean of the unrated pairs
            should have.

        Returns
        -------
        int
            0 if the range is already as narrow, and at most the unrated pairs of `users_`. Ask for
            them from as many users as you can.
        """
        self._require_fit()
        width = check_number("width", width, strict=True)
        if self._tilt is None or not len(self._tilt.typical):
            raise InputError(
                "This model has no estimate of the range.",
                ("Fit it with `tilt='auto'` and `selection='auto'`."),
            )
        needed = self._tilt.random_ratings_needed(self._scale.values.astype(float), width)
        n_unrated = len(self._users) * len(self._items) - len(self._cells.codes)
        return min(needed, n_unrated) if len(self._users) else needed

    def _learn(self, training: Training) -> RowMoments | None:
        user_side, item_side = training.side_features()
        population = LocalPopulation(training.cells, user_side, self._threads)
        return self._learn_from(population, item_side)

    def _learn_on_dask(
        self, train: Any, random_ratings: Any, withheld: Any, features: tuple[Any, Any]
    ) -> None:
        ratings = MergedRatings(train, random_ratings, withheld)
        population = RemotePopulation(ratings, features[0], self.n_jobs, self._threads)
        self._users, self._items, self._scale = ratings.some_users, ratings.items, ratings.scale
        self._user_features, self._item_features = population.side_features, None
        if features[1] is not None:
            self._item_features = SideFeatures.of(features[1], ratings.items, "item")
        self._learn_from(population, side_of(self._item_features, ratings.items.values))
        self._forget_users()

    def _learn_from(self, population: Population, item_side: np.ndarray) -> RowMoments | None:
        settings = Settings.of(self, self._threads)
        fit = fit_factors(population, item_side, settings)
        self.selection_ = "ignore" if settings.ignore else "pattern"
        self.anchored_, self._seed = fit.anchored, settings.seed
        self._response_model = fit.responses
        self._pattern, self._posterior, self._samples = fit.pattern, fit.posterior, None
        self.n_sweeps_, self.burn_in_ = fit.trace.shape[1], fit.burn_in
        self.n_samples_ = fit.n_samples
        self._tilt, self.value_effects_ = fit.tilt, fit.tilt.used.effects
        self.cut_points_ = fit.posterior.cuts.astype(float)
        self.traces_ = {"log_likelihood": fit.trace}
        self.diagnostics_ = summarise_chains({"log_likelihood": fit.trace[:, fit.burn_in :]})
        return fit.users

    def _fold_in(self, cells: Cells, complete: bool) -> RowMoments | None:
        return self._fold_in_described(cells, complete, None)

    def _fold_in_described(
        self, cells: Cells, complete: bool, features: np.ndarray | None
    ) -> RowMoments | None:
        if self._samples is not None:
            return None
        width = len(self._posterior.user_prior.coefficients)
        features = user_features(self._pattern, cells, complete, features, width)
        return self._posterior.fold_in(cells, features, self._threads if cells.n_users > 1 else 1)

    def _extend_users(
        self, rows: np.ndarray, cells: Cells, features: np.ndarray | None
    ) -> RowMoments | None:
        if self._samples is not None:
            return None
        n_threads, users = self._threads_for(rows), self._user_states.take(rows)
        changes = Changes.of(self._cells.take_users(rows), cells, n_threads)
        return revised(self._posterior, users, self._pattern, changes, features, n_threads)

    def _states_without(self, user: Omissions) -> RowMoments | None:
        if self._samples is not None or len(user.cells.items) <= _FEW_RATINGS:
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
        if self._samples is None:
            posterior, pairs = self._pairs(batch, rows, items, given)
            untilted = posterior.probabilities(*pairs, n_threads)
        else:
            model = self._samples, self._pattern, self._seed
            untilted = sampled_probabilities(*model, batch, rows, items, n_threads)
        if given == "rated" or not self.value_effects_.any():
            return untilted
        return tilted(untilted, self.value_effects_)

    def _means(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        if self._samples is not None or given == "any":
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

    def _best_items(self, criterion: Criterion, query: Query) -> Lists:
        responses = self._response_model
        if self._samples is None and criterion.by == "rating":
            return self._best_by_rating(query)
        if (
            criterion.by == "liked"
            and isinstance(responses, ResponseFactors)
            and not self._posterior.is_new[query.candidates].any()
        ):
            return self._best_by_liking(query, responses, criterion.liked)
        return super()._best_items(criterion, query)

    def _best_by_rating(self, query: Query) -> Lists:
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

    def _best_by_liking(self, query: Query, responses: ResponseFactors, level: int) -> Lists:
        n_threads, posterior = self._threads_for(query.rows), self._posterior
        users, items = query.batch.states.native(), posterior.items.native()
        cut = posterior.cuts[level - 1] if level else -np.inf

        def rank(part: Query, table: np.ndarray) -> Lists:
            kernel = core().low_rank.rank_by_liking
            return kernel(users, items, cut, table, part.rows, *part.native, n_threads)

        return best_in_tables(query, partial(chances, responses, n_threads), n_threads, rank)

    @cached_property
    def _rating_bounds(self) -> tuple[TiltedScale, MeanGrid]:
        scale = TiltedScale.of(self._scale.values, self.value_effects_)
        return scale, self._posterior.mean_grid(scale)

    @cached_property
    def _small(self) -> tuple[Posterior, RowMoments]:
        """The small posterior and its users, whichever the model predicts from."""
        if self._samples is None:
            return self._posterior, self._user_states
        return averaged(self._samples, cast(Any, self._user_states), self._cells)

    def _user_vectors(self) -> np.ndarray:
        means = self._small[1].means
        return np.column_stack([means[:, 1:], np.ones_like(means[:, 0]), means[:, 0]])

    def _item_vectors(self) -> np.ndarray:
        means = self._small[0].items.means[:-1]
        return np.column_stack([means[:, 1:], means[:, 0], np.ones_like(means[:, 0])])

    def _item_tastes(self) -> np.ndarray:
        posterior = self._small[0]
        moments = posterior.item_prior.moments
        variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]))
        with serial_blas():
            return posterior.items.means[:-1, 1:] @ (axes * np.sqrt(np.maximum(variances, 0)))

    def _shrink(self) -> None:
        (self._posterior, self._user_states), self._samples = self._small, None

    def _update(self, revision: Revision) -> None:
        self._shrink()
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
