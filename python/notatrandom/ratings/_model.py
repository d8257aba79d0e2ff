"""`RatingModel`: the public methods of every rating model, and what each must supply."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from .._base.cells import Cells
from .._base.checks import check_choice
from .._base.estimator import Model
from .._base.warnings import SelectionWarning, warn
from .._data import is_dask, refuse_dask
from .._persist import PathLike, lasting_state
from . import _prediction, _recommending
from ._criteria import Criterion, best_items, sampled_tastes
from ._data._column import read_only
from ._data._ids import Ids
from ._data._scale import Scale
from ._data._side_features import SideFeatures, id_labels
from ._data._training import Training
from ._explanation import Omissions
from ._ranking import Lists, Query, chosen_counts, unit_rows
from ._request import UserBatch, is_one_user
from ._response import ResponseFactors
from ._response_rate import ResponseRate
from ._revision import Revision
from ._scores import summarise

_PROBABILITIES_PER_BLOCK = 2**18  # for each thread: bounds the memory, and the wait for Ctrl-C


class RatingModel(Model, ABC):
    """Takes the user's own ids and frames, and hands a subclass rows and positions.

    A subclass supplies `_learn`, `_fold_in` and `_probabilities`. Rows and items reach it as int32
    positions, and an item below 0 is one that it has never seen.
    """

    _takes_features: ClassVar[bool] = False

    selection_: str
    anchored_: bool
    _users: Ids
    _items: Ids
    _scale: Scale
    _cells: Cells
    _user_states: Any
    _user_features: SideFeatures | None = None
    _item_features: SideFeatures | None = None
    _response_model: ResponseFactors | ResponseRate | None = None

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
        train : Ratings, or a frame with the columns user, item and rating
            The ratings that users chose to give. `OrdinalFactors` and `MultinomialMixture` also
            take a Dask frame or `DaskRatings`. They then keep nothing about users, and predict
            through `history=`.
        y : None
            The ratings are in `train`, so a `y` is refused.
        random_ratings : Ratings or frame, optional
            Ratings of items that users were asked about at random. They take the training scale.
            A pair that the user also chose counts as chosen.
        withheld : Ratings, or a frame with the columns user and item, optional
            Pairs that were rated, whose values are hidden. `Ratings.split` marks its own.
        user_features, item_features : frame or array, optional
            For `OrdinalFactors` and the ensemble: numbers and categories, which may have gaps. A
            frame is matched by its column of ids, or else by its index, and may cover ids that
            have no ratings yet. An array has a row for each id, in sorted order.

        Returns
        -------
        self
        """
        _prediction.refuse_y(y)
        _prediction.check_features(self, user_features, item_features)
        with self._fitting():
            if is_dask(train):
                self._learn_on_dask(train, random_ratings, withheld, (user_features, item_features))
                return self
            training = Training.gather(train, random_ratings, withheld)
            training = training.with_features(user_features, item_features, id_labels(train))
            self._user_states = self._learn(training)
            self._hold(training)
        return self

    def update(self, ratings: Any, *, user_features: Any = None, item_features: Any = None) -> Self:
        """Take in new ratings, users and items.

        `OrdinalFactors` revises only the users and items that they touch, at a small part of a
        fit's cost. The mixtures and the RBM are fitted again, to the old ratings and the new.

        Parameters
        ----------
        ratings : Ratings or frame
            On the training scale. A pair that was rated before takes its new rating.
        user_features, item_features : frame, optional
            Those of the new ids, if the fit had features.

        Returns
        -------
        self

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> model.update({"user": [100, 100], "item": [3, 20], "rating": [5, 1]}).items_[-2:]
        array([19, 20])
        """
        self._require_fit()
        _prediction.check_features(self, user_features, item_features)
        with self._fitting():
            self._update(Revision.of(self, ratings, user_features, item_features))
        return self

    @property
    def users_(self) -> np.ndarray:
        """The training users' ids, sorted."""
        self._require_fit()
        return read_only(self._users.values)

    @property
    def items_(self) -> np.ndarray:
        """The training items' ids, sorted."""
        self._require_fit()
        return read_only(self._items.values)

    @property
    def scale_(self) -> np.ndarray:
        """The rating that each column of `predict_proba` stands for. Words count as 1..V."""
        self._require_fit()
        return read_only(self._scale.values)

    @property
    def scale_labels_(self) -> np.ndarray:
        """The scale as it was given: the words, or the same numbers as `scale_`."""
        self._require_fit()
        return read_only(self._scale.labels)

    @property
    def user_vectors_(self) -> np.ndarray:
        """A row for each of `users_`. Its product with an item's vector is their score."""
        self._require_fit()
        return self._user_vectors()

    @property
    def item_vectors_(self) -> np.ndarray:
        """A row for each of `items_`, for an index that searches by inner product."""
        self._require_fit()
        return self._item_vectors()

    predict_proba = _prediction.predict_proba
    predict = _prediction.predict
    predict_response = _prediction.predict_response
    score = _prediction.score
    _predict_ratings = _prediction.predict_ratings
    recommend = _recommending.recommend
    similar_items = _recommending.similar_items
    explain = _recommending.explain

    def compact(self) -> Self:
        """Copy the model without what serving does not need.

        `OrdinalFactors` from a file of format 1 trades its samples for the small posterior, which a
        new fit has already. The copy shares its arrays, and `update` on it leaves this one alone.

        Returns
        -------
        model
            It has the same class and methods.

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> model.compact().recommend(0).equals(model.recommend(0))
        True
        """
        self._require_fit()
        small = copy.copy(self)
        small._shrink()
        return small

    def save(self, path: PathLike, *, keep_users: bool = True) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads.

        Parameters
        ----------
        path : str or path
        keep_users : bool
            If false the file holds no user's id, ratings or tastes, and the loaded model predicts
            through `history=`. A `callback` is never saved.
        """
        self._require_fit()
        Model.save(self if keep_users else self._without_users(), path)

    @abstractmethod
    def _learn(self, training: Training) -> Any:
        """Set the fitted attributes, `selection_` too, and return the training users' states."""

    @abstractmethod
    def _fold_in(self, cells: Cells, complete: bool) -> Any:
        """The states of users with these cells. Each depends on that user's own cells alone."""

    @abstractmethod
    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        """P(level) for each pair, as (pairs, levels)."""

    def _fold_in_described(self, cells: Cells, complete: bool, features: np.ndarray | None) -> Any:
        """`_fold_in` for users who may have side features."""
        return self._fold_in(cells, complete)

    def _extend_users(self, rows: np.ndarray, cells: Cells, features: np.ndarray | None) -> Any:
        """The states of the training users at `rows`, whose cells have grown to these."""
        return self._fold_in_described(cells, True, features)

    def _states_without(self, user: Omissions) -> Any:
        """The states of the user's copies."""
        features = None if user.features is None else user.features.repeat(len(user.left_out), 0)
        return self._fold_in_described(user.copies, user.complete, features)

    def _means(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        return summarise(self._probabilities(batch, rows, items, given), self._scale.values, "mean")

    @property
    def _models_response(self) -> bool:
        return self.selection_ != "ignore"

    def _responses(self, batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """P(rated) for each pair. Called only if `_models_response`."""
        return cast(ResponseFactors | ResponseRate, self._response_model).of_pairs(
            batch.cells,
            rows,
            np.maximum(items, -1),
            complete=batch.complete,
            fitted=not batch.is_new,
            n_threads=self._threads_for(rows),
        )

    def _best_items(self, criterion: Criterion, query: Query) -> Lists:
        return best_items(self, criterion, query)

    def _user_vectors(self) -> np.ndarray:
        raise no_vectors(self)

    def _item_vectors(self) -> np.ndarray:
        raise no_vectors(self)

    def _item_tastes(self) -> np.ndarray:
        """Vectors whose products are the covariances, over users, of the taste for two items."""
        return sampled_tastes(self)

    def _learn_on_dask(
        self, train: Any, random_ratings: Any, withheld: Any, features: tuple[Any, Any]
    ) -> None:
        """Set all the fitted attributes, from ratings that stay on the workers."""
        refuse_dask(train)

    def _copy_fitted_to(self, training: Training) -> Self:
        model = clone(self)
        with model._fitting():
            model._user_states = model._learn(training)
            model._hold(training)
        return model

    def _hold(self, training: Training) -> None:
        self._users, self._items, self._scale = training.users, training.items, training.scale
        self._cells = training.cells
        if self._takes_features:
            self._user_features = training.user_features
            self._item_features = training.item_features

    def _update(self, revision: Revision) -> None:
        self.__dict__ = lasting_state(self._copy_fitted_to(revision.training))

    def _shrink(self) -> None:
        """Drop from this shallow copy what `compact` leaves out."""

    def _seeded_copy(self, seed: int, n_jobs: int | None) -> Self:
        """An unfitted copy, with these in place of its own settings where those are None."""
        model = clone(self)
        for setting, value in (("random_state", seed), ("n_jobs", n_jobs)):
            if getattr(model, setting) is None:
                setattr(model, setting, value)
        return model

    def _choose_selection(self, setting: str, models: Collection[str], anchored: bool) -> str:
        """Resolve "auto" to the first of `models` if there are random ratings, or else warn."""
        if check_choice("selection", setting, ["auto", "ignore", *models]) != "auto":
            return setting
        if anchored:
            return next(iter(models))
        warn(
            (
                "With no `random_ratings` to anchor a model of selection, it was ignored: "
                "predictions for unrated items will be as favourable as the ratings that "
                "users chose to give."
            ),
            SelectionWarning,
            "Use OrdinalFactors, which corrects for selection without them.",
            ("Or pass `random_ratings`."),
            ("Or pass `selection='ignore'` to accept this."),
        )
        return "ignore"

    def __sklearn_is_fitted__(self) -> bool:
        return "_cells" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @cached_property
    def _trained(self) -> UserBatch:
        return UserBatch(self._cells, self._user_states, complete=True, is_new=False)

    def _threads_for(self, rows: np.ndarray) -> int:
        """A call for one user starts no threads, so that a server can make many at once."""
        return 1 if is_one_user(rows) else self._threads

    @property
    def _pairs_per_block(self) -> int:
        return _PROBABILITIES_PER_BLOCK * min(self._threads, 32) // len(self._scale)

    @cached_property
    def _item_counts(self) -> np.ndarray | None:
        """How many users chose to rate each item, if the model still knows."""
        if isinstance(self._response_model, ResponseFactors):
            return self._response_model.spectrum.item_counts[:-1]
        return chosen_counts(self._cells) if self._cells.n_users else None

    @cached_property
    def _item_directions(self) -> np.ndarray:
        return unit_rows(self._item_tastes())

    def _without_users(self) -> Self:
        anonymous = copy.copy(self)
        anonymous._forget_users()
        return anonymous

    def _forget_users(self) -> None:
        """Drop all data on users from this shallow copy. Extend it if a family keeps more."""
        self._users = Ids(self._users.values[:0].copy(), "user")
        self._cells = Cells.none(0, len(self._items), len(self._scale))
        self._user_states = self._fold_in(self._cells, True)
        if self._user_features is not None:
            self._user_features = self._user_features.without_rows()


def no_vectors(model: RatingModel) -> AttributeError:
    return AttributeError(
        f"This {type(model).__name__} has no vectors of users and items. Fit OrdinalFactors."
    )


def check_model(model: Any, caller: str) -> None:
    if not isinstance(model, RatingModel):
        raise TypeError(
            f"{caller} takes a rating model and then ratings, not {type(model).__name__}."
        )


def check_models(models: Any) -> None:
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(isinstance(model, RatingModel) for model in models.values())
    ):
        raise TypeError('models must map names to rating models: {"mine": OrdinalFactors()}.')
