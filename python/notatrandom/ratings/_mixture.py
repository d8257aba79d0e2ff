"""`MultinomialMixture`: groups of users with the same tastes, and a model of selection."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.cells import Cells
from .._base.checks import Seed, check_integer, check_number, draw_seed
from .._base.em import em_steps
from .._base.errors import InputError
from .._base.loop import Callback, Run, best_of_starts, run_steps
from .._stats.multinomial import (
    ByValue,
    ByValueAndItem,
    CellSource,
    DirichletPrior,
    LocalCells,
    Margins,
    MixtureEM,
    MixtureParameters,
    Selection,
    even_levels,
)
from ._dask._executor import DaskExecutor
from ._dask._merged import MergedRatings
from ._dask._source import RemoteCells
from ._data._column import read_only
from ._data._ids import Ids
from ._data._scale import Scale
from ._data._training import Training
from ._groups import UnratedMoments, best_by_groups, warn_if_unsupported
from ._model import RatingModel
from ._request import UserBatch
from ._selection import odds_weights
from ._topn import Lists, Query

if TYPE_CHECKING:
    from .._core import mixture

_MAX_ANCHORINGS = 10


class MultinomialMixture(RatingModel):
    """A finite mixture of multinomials over ratings, fitted by MAP EM (Marlin 2008).

    Parameters
    ----------
    n_components : int
        The number of groups of users.
    selection : {"auto", "tilt", "ignore", "cpt-v", "logit-vd"}
        "tilt", which "auto" always is, models the chosen ratings and corrects them by the tilt that
        all rating models share. In the thesis's models, the probability that a cell gets rated
        depends on nothing that matters ("ignore"), its value ("cpt-v"), or its value and its item
        ("logit-vd"). Random ratings anchor the last two.
    tilt : {"auto", "cautious", "full", "off"}
        How far to correct for a rating's own effect on whether it is given. "auto" is the mean of
        the tilt's posterior, and "cautious" and "full" are the ends of its central half. "off"
        takes no tilt from the chosen ratings; random ratings still give one.
    prior_count : float
        Each group starts with this many pseudo-counts of each item for each level of the
        scale. They are shared out like the item's own ratings, with a harsh or generous lean.
        A model of selection with no anchor uses a quarter as many.
    max_iter, tol : int, float
        Stop after `max_iter` passes over the ratings, or once a pass changes the objective by less
        than `tol` of its size. With `tol=0` all the passes run.
    n_init : int
        The number of starts. The one with the highest objective is kept.
    warm_start : bool
        Go on from the last fit, which must have the same items, scale and model.
    accelerate : bool
        Extrapolate between EM steps (SQUAREM). The objective still never falls.
    callback : callable, optional
        Called as `callback(iteration, objective)` after each pass. A true result ends the run.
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
    weights_ : ndarray (components,)
    profiles_ : ndarray (components, items, levels)
        The distribution of each item's rating in each group, whether it is rated or not. Under
        "tilt" it is that of the chosen ratings.
    response_probabilities_ : ndarray (levels,), or (items, levels) for "logit-vd"
        The probability that a value gets rated. Not there if selection was ignored.
    item_effects_ : ndarray (items,)
        For "logit-vd", the log odds of being rated are this plus `value_effects_`.
    tilt_, unrated_mean_, value_effects_
        The correction for selection, with its uncertainty.
    n_iter_, objective_trace_, converged_
        The passes of the kept run, its log posterior after each, and whether `tol` was met.
        Anchored "logit-vd" runs again after each re-anchoring, and these describe its last run.
    users_, items_, scale_, scale_labels_ : ndarray

    See Also
    --------
    DirichletProcessMixture : Learns the number of groups.
    OrdinalFactors : The recommended model of ratings.
    LatentClass : The same mixture, for a table of categories.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Varadhan, R. and Roland, C. (2008). Simple and globally convergent methods for accelerating the
    convergence of any EM algorithm. Scandinavian Journal of Statistics 35(2). Scheme S3.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(300, 20, random_state=0)
    >>> model = nar.MultinomialMixture(3, selection="cpt-v", random_state=0)
    >>> model.fit(chosen, random_ratings=random).profiles_.shape
    (3, 20, 5)
    >>> bool(model.response_probabilities_[-1] > model.response_probabilities_[0])
    True
    """

    _takes_dask = True
    _parameters: MixtureParameters

    def __init__(
        self,
        n_components: int = 10,
        *,
        selection: str = "auto",
        tilt: str = "auto",
        prior_count: float = 4.0,
        max_iter: int = 1000,
        tol: float = 1e-7,
        n_init: int = 1,
        warm_start: bool = False,
        accelerate: bool = True,
        callback: Callback | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.selection = selection
        self.tilt = tilt
        self.prior_count = prior_count
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.accelerate = accelerate
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _learn_on_dask(self, ratings: MergedRatings, features: tuple[Any, Any]) -> None:
        n_components = check_integer("n_components", self.n_components)
        resume = self._begin(ratings.has_random, ratings.items, ratings.scale)
        source = RemoteCells(ratings, self.selection_ == "tilt", n_components, self.n_jobs)
        self._learn_parameters(source, source.margins, resume)
        self._users = ratings.some_users
        self._hold_sample(DaskExecutor(ratings, None, self.n_jobs).each)
        self._forget_users()

    def _learn(self, training: Training) -> np.ndarray:
        n_components = check_integer("n_components", self.n_components)
        resume = self._begin(training.has_random, training.items, training.scale)
        cells = self._fitted_cells(training.cells)
        margins = Margins.of(cells)
        source = LocalCells(cells, margins, n_components, self._threads)
        self._learn_parameters(source, margins, resume)
        del source  # its memory is free before the users' states take theirs
        return self._fold_in(cells, True)

    def _begin(self, has_random: bool, items: Ids, scale: Scale) -> bool:
        """Settle what is fitted, and say whether the fit goes on from the last."""
        resume = self.warm_start and self.__sklearn_is_fitted__()
        before = self.selection_ if resume else None
        self._choose_selection(("cpt-v", "logit-vd"), has_random)
        if before is not None:
            self._check_resumable(before, items, scale)
        self._items, self._scale = items, scale
        return resume

    def _learn_parameters(self, source: CellSource, margins: Margins, resume: bool) -> None:
        problem = MixtureEM(source, margins, self._selection(), self._prior(margins), self._threads)
        if resume:
            run = self._run(problem, self._resumed(problem))
        else:
            seed = draw_seed(self.random_state)
            run = best_of_starts(partial(self._run, problem), problem.start, self.n_init, seed)
        self._parameters = run.state
        run.report_to(self)
        if self._models_selection and not self.anchored_:
            mu = self.response_probabilities_
            warn_if_unsupported(margins, mu, self.weights_, run.state.profiles)

    def _resumed(self, problem: MixtureEM) -> MixtureParameters:
        if not (self._models_selection and self.anchored_):
            return self._parameters
        anchored = problem.selection.start(self._parameters, problem.margins)
        return replace(anchored, item_effects=self._parameters.item_effects)

    def _check_resumable(self, selection: str, items: Ids, scale: Scale) -> None:
        if not (
            selection == self.selection_
            and self.n_components == len(self.weights_)
            and np.array_equal(items.values, self.items_)
            and np.array_equal(scale.values, self.scale_)
        ):
            raise InputError(
                "`warm_start` needs the items, scale, n_components and selection of the last fit.",
                "Declare the same items= and scale= in Ratings, or set `warm_start=False`.",
            )

    def _selection(self) -> Selection:
        if self.selection_ == "cpt-v":
            return ByValue(anchored=self.anchored_)
        if self.selection_ == "logit-vd":
            return ByValueAndItem(anchored=self.anchored_, n_threads=self._threads)
        return Selection()

    def _prior(self, margins: Margins) -> DirichletPrior:
        count = check_number("prior_count", self.prior_count, strict=True)
        if self._models_selection and not self.anchored_:
            count /= 4  # the shares are those of chosen ratings, and pull mu toward a constant
        corrected = self._models_selection and self.anchored_
        return DirichletPrior.leaning(margins, self.n_components, count, corrected=corrected)

    def _run(self, problem: MixtureEM, start: MixtureParameters) -> Run[MixtureParameters]:
        for _ in range(_MAX_ANCHORINGS):
            run = run_steps(
                em_steps(problem, start, accelerate=self.accelerate),
                max_iter=self.max_iter,
                tol=self.tol,
                label="MultinomialMixture",
                verbose=self.verbose,
                callback=self.callback,
            )
            # Only a run that has settled gives item effects worth anchoring on again.
            if not (self.anchored_ and self.selection_ == "logit-vd" and run.converged):
                break
            start = ByValueAndItem.anchor(run.state, problem.margins)
            if ByValueAndItem.drift(start, run.state) < 0.01:
                break
        return run

    def _fitted(self, name: str) -> np.ndarray:
        if (array := getattr(vars(self).get("_parameters"), name, None)) is None:
            raise AttributeError(f"{name}_ needs a fit, and a model of selection that has it.")
        return read_only(array)

    @property
    def weights_(self) -> np.ndarray:
        return self._fitted("weights")

    @property
    def profiles_(self) -> np.ndarray:
        return self._fitted("profiles").T.reshape(-1, len(self._items), len(self._scale))

    @property
    def value_effects_(self) -> np.ndarray:
        self._require_fit()
        return self._fitted("value_effects") if self._models_selection else super().value_effects_

    @property
    def item_effects_(self) -> np.ndarray:
        return self._fitted("item_effects")

    @property
    def response_probabilities_(self) -> np.ndarray:
        if getattr(self, "selection_", "ignore") == "ignore":
            raise AttributeError("response_probabilities_ needs a fit with a model of selection.")
        if self.selection_ == "tilt":
            return self._implied_response()
        return (
            read_only(self._response) if self.selection_ == "logit-vd" else self._fitted("response")
        )

    @cached_property
    def _response(self) -> np.ndarray:
        """mu as (items, levels), with zeros if selection is ignored."""
        mu = self._parameters.slot_response()
        shape = len(self._items), len(self._scale)
        return np.zeros(shape) if mu is None else mu.reshape(shape)

    @cached_property
    def _predictor(self) -> "mixture.Predictor":
        return self._parameters.predictor(even_levels(len(self._items), len(self._scale)))

    def _fold_in(self, cells: Cells, complete: bool) -> np.ndarray:
        return self._predictor.posteriors(
            self._fitted_cells(cells).native(), complete, self._threads
        )[0]

    @cached_property
    def _typical_item(self) -> tuple[np.ndarray, np.ndarray]:
        """The profiles and mu that stand in for an unknown item: the means over the items."""
        return self.profiles_.mean(axis=1), self._response.mean(axis=0)

    def _predict(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities, responses = self._predictor.predict(
            self._fitted_cells(batch.cells).native(),
            batch.complete,
            batch.states,
            rows,
            np.maximum(items, 0),
            given,
            self._threads_for(rows),
        )
        if (unknown := items < 0).any():
            profiles, mu = self._typical_item
            joint = np.einsum("pk,kv->pv", batch.states[rows[unknown]], profiles)
            responses[unknown] = (joint * mu).sum(axis=1)
            if given != "any" and self._models_selection:
                joint *= mu if given == "rated" else 1 - mu
            probabilities[unknown] = joint / joint.sum(axis=1, keepdims=True)
        return probabilities, responses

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
        weights = batch.states[rows]
        weights[weights < 1e-20] = 0  # products with subnormals are very slow
        return weights

    @cached_property
    def _unrated_moments(self) -> UnratedMoments:
        joint = self.profiles_ * (1 - self._response) * odds_weights(self._tilt.effects)
        moment = np.einsum("kdv,v->kd", joint, self.scale_ - self.scale_[0])
        return UnratedMoments.of(moment, joint.sum(axis=2))
