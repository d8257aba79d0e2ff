"""`RatingEnsemble`: a blend of the rating models, weighted by how well they predict."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._base.cells import RANDOM, WITHHELD, Cells
from .._base.checks import Seed, check_integer, draw_seed
from .._base.loop import progress_bar
from .._base.warnings import holding_warnings
from ._data._training import Training
from ._explanation import Omissions
from ._mixture import MultinomialMixture
from ._model import RatingModel, check_models, executor_of, no_vectors
from ._ordinal import OrdinalFactors
from ._ordinal._posterior import RowMoments
from ._rbm import ConditionalRBM
from ._request import UserBatch, in_blocks
from ._response import ResponseFactors
from ._revision import Revision
from ._selection import Evidence
from ._topn import Lists, Query

_LEAST_WEIGHT = 0.05


class RatingEnsemble(RatingModel):
    """A blend of several rating models, with weights that it learns.

    The weights maximise the log score of cross-fitted predictions: of the random ratings if there
    are some, and otherwise of held-out chosen ratings. Those cannot judge selection, so every
    model that ignores it is then corrected by the tilt. One with under 5% of the weight is
    dropped.

    Parameters
    ----------
    models : mapping from names to rating models, optional
        By default ordinal factors, a conditional RBM and a multinomial mixture. Each is copied.
    tilt : {"auto", "cautious", "full", "off"}
        As in `OrdinalFactors`, for all the models. With "auto" each keeps its own setting.
    n_folds : int
        Each model is fitted this many times to learn the weights, and once more to be kept.
    max_ratings : int
        With more ratings than this, the weights are learned on a sample of users.
    random_state : int, Generator, RandomState or None
        Decides the folds, and seeds each model that has no seed of its own.
    verbose : bool
        Show a progress bar.
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It never changes the result.

    Attributes
    ----------
    weights_ : Series
        Each model's weight, by name.
    log_scores_ : Series
        Each model's cross-fitted mean log score.
    models_ : dict
        The fitted models that have weight, by name.
    selection_ : str
        That of the model with the most weight.
    anchored_ : bool
        Whether the weights were learned on random ratings.
    tilt_, unrated_mean_, value_effects_
        The correction for selection, by the heaviest model that has a tilt.
    user_vectors_, item_vectors_ : ndarray
        Those of the `OrdinalFactors` with the most weight, if one has any.
    users_, items_, scale_, scale_labels_ : ndarray

    See Also
    --------
    OrdinalFactors : The best single model on most data, at a small part of the cost.
    compare : Scores the models side by side.

    References
    ----------
    Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive
    distributions. Bayesian Analysis 13(3).

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(200, 20, random_per_user=3, random_state=0)
    >>> models = {name: nar.MultinomialMixture(3, selection=name) for name in ("ignore", "cpt-v")}
    >>> blend = nar.RatingEnsemble(models, random_state=0).fit(chosen, random_ratings=random)
    >>> blend.weights_.idxmax()
    'cpt-v'
    """

    _user_states: dict[str, RowMoments | Any]

    _takes_features = True

    def __init__(
        self,
        models: Mapping[str, RatingModel] | None = None,
        *,
        tilt: str = "auto",
        n_folds: int = 3,
        max_ratings: int = 300_000,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.models = models
        self.tilt = tilt
        self.n_folds = n_folds
        self.max_ratings = max_ratings
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def set_params(self, **settings: Any) -> Self:
        """Change settings. A new `n_jobs` also reaches the models that are already fitted.

        Parameters
        ----------
        **settings
            Arguments of the constructor.

        Returns
        -------
        self
        """
        super().set_params(**settings)
        if "n_jobs" in settings:
            for model in getattr(self, "models_", {}).values():
                model.n_jobs = self.n_jobs
        return self

    @property
    def unrated_mean_(self) -> pd.Series:
        """The mean rating of the pairs that were not rated: its estimate, lower and upper."""
        found = super().unrated_mean_
        blend = sum(self.weights_[n] * m.unrated_mean_["estimate"] for n, m in self.models_.items())
        return found + np.nan_to_num(blend - found["estimate"])

    def _fit_to(self, training: Training, evidence: Evidence | None) -> None:
        self._user_states = self._learn(training, evidence)
        self._hold(training)
        lead = max(
            self.models_,
            key=lambda name: (len(self.models_[name]._tilt.draws), self.weights_[name]),
        )
        self._tilt = self.models_[lead]._tilt

    def _learn(self, training: Training, evidence: Evidence | None = None) -> dict[str, object]:
        self.anchored_ = training.has_random
        seed = draw_seed(self.random_state)
        rng = np.random.default_rng(seed)
        sample = _sample_of_users(training, check_integer("max_ratings", self.max_ratings), rng)
        folds = list(_folds(sample, check_integer("n_folds", self.n_folds, minimum=2), rng))
        candidates = self._candidates(seed)
        on_sample = None
        if self.anchored_:  # the tilt has no bearing on held-out chosen ratings
            is_whole = sample is training and evidence is not None
            on_sample = (
                evidence if is_whole else self._evidence(executor_of(sample, self._threads), None)
            )

        with progress_bar(
            len(candidates) * (len(folds) + 1), "RatingEnsemble", self.verbose
        ) as bar:
            likelihoods = np.empty((len(candidates), sum(len(test.codes) for _, test in folds)))
            for row, (name, model) in enumerate(candidates.items()):
                bar.set_postfix_str(name)
                start = 0
                for train, test in folds:
                    likelihoods[row, start : start + len(test.codes)] = _held_out(
                        model, train, test, on_sample
                    )
                    start += len(test.codes)
                    bar.update()
            self.weights_ = pd.Series(
                stacking_weights(likelihoods), list(candidates), name="weight"
            )
            logs = pd.DataFrame(np.log(likelihoods), list(candidates))
            self.log_scores_ = logs.mean(axis=1).rename("log_score")
            self.models_ = {}
            for name, model in candidates.items():
                bar.set_postfix_str(name)
                if self.weights_[name] > 0:
                    self.models_[name] = self._member(model, training, evidence)
                bar.update()
        self.selection_ = self.models_[self.weights_.idxmax()].selection_
        return {name: model._user_states for name, model in self.models_.items()}

    def _member(
        self, model: RatingModel, training: Training, evidence: Evidence | None
    ) -> RatingModel:
        model = model._copy_fitted_to(training, evidence)
        if model.selection_ == "ignore" and evidence is not None and not self.anchored_:
            executor = executor_of(training, self._threads)
            model._tilt = model._estimate_tilt(executor, evidence, model.tilt)
        return model

    def _candidates(self, seed: int) -> dict[str, RatingModel]:
        models = _standard_models() if self.models is None else self.models
        check_models(models)
        copies = {name: model._seeded_copy(seed, self.n_jobs) for name, model in models.items()}
        for model in copies.values():
            model.tilt = model.tilt if self.tilt == "auto" else self.tilt
        return copies

    def _fold_in(self, cells: Cells, complete: bool) -> dict[str, object]:
        return self._fold_in_described(cells, complete, None)

    def _fold_in_described(
        self, cells: Cells, complete: bool, features: np.ndarray | None
    ) -> dict[str, object]:
        return {
            name: model._fold_in_described(cells, complete, features)
            for name, model in self.models_.items()
        }

    def _extend_users(
        self, rows: np.ndarray, cells: Cells, features: np.ndarray | None
    ) -> dict[str, object]:
        return {
            name: model._extend_users(rows, cells, features) for name, model in self.models_.items()
        }

    def _states_without(self, user: Omissions) -> dict[str, object]:
        return {name: model._states_without(user) for name, model in self.models_.items()}

    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        blend = np.zeros((len(rows), len(self._scale)))
        for name, model in self.models_.items():
            own = items if model._takes_features else np.maximum(items, -1)
            probabilities = model._probabilities(_as_seen_by(name, batch), rows, own, given)
            blend += self.weights_[name] * probabilities
        return blend

    @cached_property
    def _responders(self) -> list[str]:
        """The members that say who rates what: the heaviest with a personal model, if any."""
        names = [name for name, model in self.models_.items() if model._models_response]
        personal = [
            name
            for name in names
            if isinstance(self.models_[name]._response_model, ResponseFactors)
        ]
        return [max(personal, key=self.weights_.get)] if personal else names

    @property
    def _models_response(self) -> bool:
        return bool(self._responders)

    def _responses(self, batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        responses = [
            self.models_[name]._responses(_as_seen_by(name, batch), rows, np.maximum(items, -1))
            for name in self._responders
        ]
        weights = [self.weights_[name] for name in self._responders]
        return np.average(responses, axis=0, weights=weights)

    def _best_by_rating(self, query: Query) -> Lists:
        (name, model), *others = self.models_.items()
        if others:
            return super()._best_by_rating(query)
        return model._best_by_rating(replace(query, batch=_as_seen_by(name, query.batch)))

    @property
    def _factors(self) -> RatingModel:
        """The heaviest member that has vectors."""
        names = [name for name, model in self.models_.items() if isinstance(model, OrdinalFactors)]
        if not names:
            raise no_vectors(self)
        return self.models_[max(names, key=self.weights_.get)]

    def _user_vectors(self) -> np.ndarray:
        return self._factors._user_vectors()

    def _item_vectors(self) -> np.ndarray:
        return self._factors._item_vectors()

    def _update(self, revision: Revision) -> None:
        self.models_ = {name: copy.copy(model) for name, model in self.models_.items()}
        for model in self.models_.values():
            with model._fitting():
                model._update(revision)
        self._user_states = {name: model._user_states for name, model in self.models_.items()}
        self._hold(revision.training)

    def _keep_users(self, rows: np.ndarray) -> None:
        self.models_ = {name: copy.copy(model) for name, model in self.models_.items()}
        for model in self.models_.values():
            with model._fitting():
                model._user_features = self._user_features if model._takes_features else None
                model._keep_users(rows)
        self._user_states = {name: model._user_states for name, model in self.models_.items()}
        self._hold(self._training.of_users(rows))

    def _shrink(self) -> None:
        self.models_ = {name: model.compact() for name, model in self.models_.items()}
        self._user_states = {name: model._user_states for name, model in self.models_.items()}

    def _for_file(self) -> Self:
        ensemble = super()._for_file()
        if self.models is not None:  # they may have been fitted before, to other users
            ensemble.models = {name: clone(old._for_file()) for name, old in self.models.items()}
        if self.__sklearn_is_fitted__():
            ensemble.models_ = {name: model._for_file() for name, model in self.models_.items()}
        return ensemble

    def _forget_users(self) -> None:
        self.models_ = {name: model._without_users() for name, model in self.models_.items()}
        super()._forget_users()


def _as_seen_by(member: str, batch: UserBatch) -> UserBatch:
    return replace(batch, states=batch.states[member])


def _standard_models() -> dict[str, RatingModel]:
    return {
        "ordinal factors": OrdinalFactors(),
        "RBM": ConditionalRBM(),
        "mixture": MultinomialMixture(),
    }


def _sample_of_users(training: Training, max_ratings: int, rng: np.random.Generator) -> Training:
    """Users at random up to `max_ratings`, those with random ratings first."""
    cells = training.cells
    if len(cells.codes) <= max_ratings:
        return training
    was_asked = np.diff(cells.where(cells.codes >= RANDOM).offsets) > 0
    order = np.argsort(rng.random(cells.n_users) - was_asked)
    n_kept = np.searchsorted(np.cumsum(np.diff(cells.offsets)[order]), max_ratings) + 1
    return training.of_users(np.sort(order[:n_kept]))


def _folds(
    training: Training, n_folds: int, rng: np.random.Generator
) -> Iterator[tuple[Training, Cells]]:
    """What to train on and what to test on. There are none if too little could be held out."""
    cells = training.cells
    eligible = rng.permutation(
        np.flatnonzero(cells.codes >= RANDOM if training.has_random else cells.codes < WITHHELD)
    )
    # Chosen ratings are plentiful, and hiding many would favour the simpler models.
    n_parts = min(n_folds if training.has_random else max(n_folds, 10), len(eligible))
    for part in np.array_split(eligible, n_parts)[:n_folds] if n_parts > 1 else ():
        tested = np.zeros(len(cells.codes), bool)
        tested[part] = True
        rest = cells.where(~tested) if training.has_random else cells.hiding(tested)
        yield replace(training, cells=rest), cells.where(tested)


def _held_out(
    model: RatingModel, training: Training, test: Cells, evidence: Evidence | None
) -> np.ndarray:
    """The probability of each test rating. Only the final fit's warnings are worth showing."""
    with holding_warnings():
        model = model._copy_fitted_to(training, evidence)
    given = "unrated" if training.has_random else "rated"
    compute = partial(model._probabilities, given=given)
    predict = in_blocks(compute, model._pairs_per_block, (test.n_levels,))
    probabilities = predict(model._trained, test.users(), test.items)
    return np.maximum(probabilities[np.arange(len(test.codes)), test.codes % RANDOM], 1e-300)


def stacking_weights(likelihoods: np.ndarray) -> np.ndarray:
    """The weights whose mixture of the rows has the best log score, with the small ones dropped."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    while likelihoods.size:
        for _ in range(1000):  # EM
            shares = weights[:, None] * likelihoods
            weights, before = (shares / shares.sum(axis=0)).mean(axis=1), weights
            if np.abs(weights - before).max() < 1e-5:
                break
        smallest = np.where(weights > 0, weights, np.inf).argmin()
        if weights[smallest] >= _LEAST_WEIGHT:
            break
        weights[smallest] = 0
    return weights
