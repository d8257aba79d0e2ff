"""`RatingModel`: the public methods of every rating model, and what each must supply."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import clone

from .._base.cells import WITHHELD, Cells
from .._base.checks import check_choice, check_memory
from .._base.errors import InputError
from .._data import is_dask, refuse_dask
from .._persist import lasting_state
from ._correction import CorrectedModel
from ._dask._executor import DaskExecutor
from ._dask._exposures import exposures_on_dask
from ._dask._merged import MergedRatings
from ._dask._ratings import DaskRatings
from ._data import Ratings
from ._data._column import Column, read_only
from ._data._log import Log
from ._data._scale import Scale
from ._data._side_features import id_labels
from ._data._training import (
    Choices,
    Training,
    as_ratings,
    as_withheld,
    has_only_clicks,
    known_only,
)
from ._executor import LocalExecutor
from ._recommender import on_snapshot
from ._request import UserBatch, in_blocks, paired
from ._revision import Revision
from ._scores import STATISTICS, log_score, summarise
from ._selection import (
    SETTINGS,
    Evidence,
    with_exposures,
)
from ._topn import Criterion, Lists, Query, best_by_pairs, best_under_bounds, unit_rows

_SAMPLED_USERS = 128  # whose predictions show which items are alike


class RatingModel(CorrectedModel):
    """Takes the user's own ids and frames, and hands a subclass rows and positions.

    A subclass supplies `_learn`, `_fold_in` and `_probabilities`. Rows and items reach it as int32
    positions, and an item below 0 is one that it has never seen.
    """

    _takes_dask: ClassVar[bool] = False

    def fit(
        self,
        train: Any,
        y: None = None,
        *,
        random_ratings: Any = None,
        exposures: Any = None,
        withheld: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        train : Ratings, or a frame with the columns user, item and rating
            The ratings that users chose to give. Their times, found as in `Ratings`, give lists
            order and recency. `OrdinalFactors` and `MultinomialMixture` also take a Dask frame or
            `DaskRatings`. They then keep nothing about users, and predict through `history=`.
        y : None
            The ratings are in `train`, so a `y` is refused.
        random_ratings : Ratings or frame, optional
            Ratings of items that users were asked about at random. They take the training scale.
            A pair that the user also chose counts as chosen.
        exposures : frame with the columns user and item, or Series of counts by item, optional
            Who could have rated what, such as purchases or enrolments, with or without the rated
            pairs. The correction for selection is then for the exposures that have no rating, and
            not for all other pairs. Their users and items join the model's. Lists learn from the
            pairs, with their times if they have any, and leave them out.
        withheld : Ratings, or a frame with the columns user and item, optional
            Pairs that were rated, whose values are hidden. `Ratings.split` marks its own.
        user_features, item_features : frame or array, optional
            For `OrdinalFactors` and the ensemble: numbers and categories, which may be missing. A
            frame is matched by its column of ids, such as item or item_id, or else by its index,
            and may cover ids that have no ratings yet. Tags in one cell, as a list or as "a|b",
            count one by one. An array has a row for each id, in sorted order.

        Returns
        -------
        self
        """
        _refuse_y(y)
        self._check_features(user_features, item_features)
        check_choice("tilt", self.tilt, SETTINGS)
        with self._fitting():
            if is_dask(train):
                features = user_features, item_features
                self._fit_on_dask(train, random_ratings, withheld, exposures, features)
            else:
                train = as_ratings(train)
                training = Training.gather(train, random_ratings, withheld)
                training, exposed = with_exposures(training, exposures)
                training = training.with_features(user_features, item_features, id_labels(train))
                self._fit_to(
                    training, self._evidence(executor_of(training, self._threads), exposed)
                )
                has_pairs = exposed is not None and exposed.unrated is not None
                self._hold_log(train, _choices_in(exposures) if has_pairs else None)
            self._tilt.warn_if_weak(self._scale.values.astype(float))
        return self

    def update(
        self,
        ratings: Any = None,
        *,
        exposures: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Self:
        """Take in new ratings, users and items.

        `OrdinalFactors` revises only the users and items that they touch, at a small part of a
        fit's cost. The mixtures and the RBM are fitted again, to the old ratings and the new.
        Other threads see the model as it was until the update is whole, and updates take turns.

        Parameters
        ----------
        ratings : Ratings or frame, optional
            On the training scale. A pair that was rated before takes its new rating, unless
            that has an older time.
        exposures : frame with the columns user and item, optional
            New purchases or the like, for the lists. The correction for selection stays as it is.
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
        with self._revising() as draft:
            draft._check_features(user_features, item_features)
            if ratings is None and exposures is not None:
                ratings = {"user": [], "item": [], "rating": []}
            news = draft._read(ratings)
            if (exposed := None if exposures is None else _choices_in(exposures)) is not None:
                news = news._with_ids(exposed.users, exposed.items, "exposures")
            news, log = draft._unless_outdated(news)
            old = draft._training
            revision = partial(Revision.of, old, news, user_features, item_features, draft._threads)
            draft._take_in(news, log, lambda: draft._update(revision()), exposed)
        return self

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

    @on_snapshot
    def predict_proba(
        self,
        users: Any,
        items: Any,
        *,
        given: str | None = None,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
        user_features: Any = None,
        item_features: Any = None,
    ) -> np.ndarray:
        """Predict the distribution of each pair's rating.

        Parameters
        ----------
        users, items : sequences of ids
            The pairs. A single id on either side goes with every id on the other. An unknown id
            with no features falls back on what is known of the other side, with a warning.
        given : {"unrated", "rated", "any"}, optional
            Whether the user chose not to rate the item, chose to, or may have done either. By
            default a pair that the fit knew to be withheld is "rated". Others are "unrated", with
            a warning if they look like held-out ratings.
        history : Ratings or frame, optional
            Ratings of users to fold in without refitting. They replace what the model holds.
        history_complete : bool
            Whether `history` lists all that its users chose to rate, so that the unlisted items
            are evidence too.
        history_adds : bool
            Add `history` to the ratings that the model holds for a user, and do not replace them.
        user_features, item_features : frame, optional
            Side features of ids that the fit never saw, with the columns of those given to `fit`.

        Returns
        -------
        ndarray (pairs, levels)
            The columns are in the order of `scale_`.
        """
        request = self._request(
            history, history_complete, history_adds, user_features, item_features
        )
        shape = (len(self._scale),)
        return request.for_pairs(
            self._given(self._probabilities, given, shape), users, items, shape
        )

    @on_snapshot
    def predict(
        self,
        users: Any,
        items: Any,
        *,
        statistic: str = "mean",
        given: str | None = None,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
        user_features: Any = None,
        item_features: Any = None,
    ) -> np.ndarray:
        """Predict each pair's rating.

        Parameters
        ----------
        users, items, given, history, history_complete, history_adds, user_features, item_features
            As in `predict_proba`.
        statistic : {"mean", "median", "mode"}
            The mean has the least squared error, and the median the least absolute error.

        Returns
        -------
        ndarray (pairs,)
            On the numbers of `scale_`.
        """
        check_choice("statistic", statistic, STATISTICS)

        def compute(
            batch: UserBatch, rows: np.ndarray, columns: np.ndarray, given: str
        ) -> np.ndarray:
            if statistic == "mean":
                return self._means(batch, rows, columns, given)
            probabilities = self._probabilities(batch, rows, columns, given)
            return summarise(probabilities, self._scale.values, statistic)

        request = self._request(
            history, history_complete, history_adds, user_features, item_features
        )
        return request.for_pairs(self._given(compute, given), users, items)

    @on_snapshot
    def predict_response(
        self,
        users: Any,
        items: Any,
        *,
        ratings: Any = None,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
        user_features: Any = None,
        item_features: Any = None,
    ) -> np.ndarray:
        """Predict the probability that each pair gets rated. A model that ignores selection cannot.

        Parameters
        ----------
        users, items, history, history_complete, history_adds, user_features, item_features
            As in `predict_proba`.
        ratings : a rating, or a sequence with one for each pair, optional
            The result is then a propensity: P(rated), given that this is the rating.

        Returns
        -------
        ndarray (pairs,)
        """
        request = self._request(
            history, history_complete, history_adds, user_features, item_features
        )
        self._require_response_model()
        if ratings is None:
            return request.for_pairs(
                in_blocks(self._responses, self._pairs_per_block), users, items
            )

        def propensities(
            batch: UserBatch, rows: np.ndarray, columns: np.ndarray, levels: np.ndarray
        ) -> np.ndarray:
            """P(rated | v) = rho p1(v) / (rho p1(v) + (1 - rho) p0(v)), by Bayes' rule."""
            rho = self._responses(batch, rows, columns)
            rated, unrated = (
                self._probabilities(batch, rows, columns, given)[np.arange(len(rows)), levels]
                for given in ("rated", "unrated")
            )
            return rho * rated / (rho * rated + (1 - rho) * unrated)

        levels = _levels(self._scale, ratings, len(paired(users, items)[0].numbers))
        compute = in_blocks(propensities, self._pairs_per_block)
        return request.for_pairs(compute, users, items, values=[levels])

    @on_snapshot
    def score(
        self,
        test: Any,
        y: None = None,
        *,
        given: str | None = None,
        history: Any = None,
        history_complete: bool = False,
    ) -> float:
        """Score the model by the mean log probability of some ratings. Higher is better.

        Parameters
        ----------
        test : Ratings, or a frame with the columns user, item and rating
        y : None
            The ratings are in `test`, so a `y` is refused.
        given, history, history_complete
            As in `predict_proba`. Pass `given="rated"` for held-out ratings that users chose,
            unless the fit knew them as withheld.

        Returns
        -------
        float
        """
        _refuse_y(y)
        ratings, probabilities = self._predict_ratings(
            test, given=given, history=history, history_complete=history_complete
        )
        return log_score(probabilities, ratings._cells.codes)

    def _predict_ratings(
        self, test: Any, given: str | None, **options: Any
    ) -> tuple[Ratings, np.ndarray]:
        """`test` on the model's scale, and the probabilities for its cells."""
        self._require_fit()
        ratings = known_only(as_ratings(test, self._scale))
        if not len(ratings):
            raise ValueError("There are no ratings to score. Check the test frame.")
        users, items = ratings.users[ratings._cells.users()], ratings.items[ratings._cells.items]
        request = self._request(options.get("history"), options.get("history_complete", False))
        shape, values = (len(self._scale),), [ratings._cells.codes]
        compute = self._given(self._probabilities, given, shape)
        return ratings, request.for_pairs(compute, users, items, shape, values)

    @on_snapshot
    def compact(self) -> Self:
        """Make a smaller copy for serving.

        `OrdinalFactors` drops the factors that hardly move a prediction and rounds its vectors to
        half precision, which moves predictions by about a hundredth of a level. An ensemble does so
        to its members. The other models have nothing to drop. `update` on the copy leaves this
        model alone.

        Returns
        -------
        model
            It has the same class and methods.

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> bool(abs(model.compact().predict(0, 3) - model.predict(0, 3)).max() < 0.05)
        True
        """
        small = copy.copy(self)
        small._shrink()
        return small

    @abstractmethod
    def _learn(self, training: Training) -> Any:
        """Set the fitted attributes, `selection_` too, and return the training users' states."""

    @abstractmethod
    def _fold_in(self, cells: Cells, complete: bool) -> Any:
        """The states of users with these cells. Each depends on that user's own cells alone."""

    def _fold_in_described(self, cells: Cells, complete: bool, features: np.ndarray | None) -> Any:
        return self._fold_in(cells, complete)

    def _means(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        return summarise(self._probabilities(batch, rows, items, given), self._scale.values, "mean")

    def _require_response_model(self) -> None:
        if not self._models_response:
            raise InputError(
                f"This {type(self).__name__} ignores selection, so it does not model which pairs "
                "get rated.",
                "Fit OrdinalFactors with its default settings, which does.",
            )

    def _read(self, data: Any) -> Ratings:
        return as_ratings(data, self._scale)

    def _read_history(self, data: Any) -> Ratings:
        return self._read(as_withheld(data, self._scale) if has_only_clicks(data) else data)

    @property
    def _rating_labels(self) -> np.ndarray:
        return self._scale.labels

    def _criterion(self, by: str, like_threshold: Any) -> Criterion:
        return Criterion.of(by, like_threshold, self._scale)

    def _scores(
        self, criterion: Criterion, batch: UserBatch, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        def score(batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
            if criterion.by == "rating":
                return self._means(batch, rows, items, "unrated")
            choosing = self._choice_probabilities(batch, rows, items)
            if criterion.by == "response":
                return choosing
            return choosing * self._liking(criterion.liked, batch, rows, items)

        return in_blocks(score, self._pairs_per_block)(batch, rows, items)

    def _liking(
        self, level: int, batch: UserBatch, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        return self._probabilities(batch, rows, items, "rated")[:, level:].sum(axis=1)

    def _best_items(self, criterion: Criterion, query: Query) -> Lists:
        if criterion.by == "rating":
            return self._best_by_rating(query)
        if criterion.by == "response":
            return self._likeliest(query)
        return self._best_by_liking(query, criterion.liked)

    def _best_by_rating(self, query: Query) -> Lists:
        score = partial(self._scores, Criterion("rating"))
        return best_by_pairs(query, score, self._threads_for(query.rows))

    def _best_by_liking(self, query: Query, level: int) -> Lists:
        liking = in_blocks(partial(self._liking, level), self._pairs_per_block)
        return best_under_bounds(query, self._likeliest, liking, depth=32 + 4 * query.n)

    def _user_vectors(self) -> np.ndarray:
        raise no_vectors(self)

    def _item_vectors(self) -> np.ndarray:
        raise no_vectors(self)

    def _item_embedding(self) -> np.ndarray:
        """Some users' predicted ratings, less each user's mean and each item's."""
        n_users, n_items = len(self._users), len(self._items)
        if not n_users:
            raise InputError(
                "This model holds no users, whose tastes would show which items are alike.",
                "Ask the model that it was saved from, or fit OrdinalFactors.",
            )
        rows = np.linspace(0, n_users - 1, min(n_users, _SAMPLED_USERS)).astype(np.int32)
        check_memory(32 * len(rows) * n_items, f"The tastes for {n_items:,} items", "Use fewer.")
        pairs = rows.repeat(n_items), np.tile(np.arange(n_items, dtype=np.int32), len(rows))
        means = self._scores(Criterion("rating"), self._trained, *pairs).reshape(-1, n_items)
        means -= means.mean(axis=0)
        tastes = unit_rows((means - means.mean(axis=1, keepdims=True)).T)
        return self._with_choosers(tastes)

    def _learn_on_dask(self, ratings: MergedRatings, features: tuple[Any, Any]) -> None:
        """Set all the fitted attributes, from ratings that stay on the workers."""
        raise AssertionError("A model that takes Dask frames supplies this.")

    def _fit_on_dask(
        self, train: Any, random: Any, withheld: Any, exposures: Any, features: tuple[Any, Any]
    ) -> None:
        if not self._takes_dask:
            refuse_dask(train)
        train = train if isinstance(train, DaskRatings) else DaskRatings(train)
        ratings = MergedRatings(train, random, withheld)
        executor = DaskExecutor(ratings, None, self.n_jobs)
        exposed = None if exposures is None else exposures_on_dask(train, ratings, exposures)
        evidence = self._evidence(executor, exposed)
        self._cells = Cells.none(0, len(ratings.items), len(ratings.scale))
        self._learn_on_dask(ratings, features)
        self._correct(executor, evidence)

    def _fit_to(self, training: Training, evidence: Evidence | None) -> None:
        """With no `evidence` there is no tilt."""
        self._user_states = self._learn(training)
        self._hold(training)
        self._correct(executor_of(training, self._threads), evidence)

    def _copy_fitted_to(self, training: Training, evidence: Evidence | None = None) -> Self:
        model = clone(self)
        with model._fitting():
            model._fit_to(training, evidence)
        return model

    def _refit(self, training: Training) -> None:
        """The tilt stays, as the exposures that it may rest on are not kept."""
        self.__dict__ = lasting_state(self._copy_fitted_to(training)) | {"_tilt": self._tilt}

    def _hold(self, training: Training) -> None:
        self._users, self._items, self._scale = training.users, training.items, training.scale
        self._cells = training.cells
        if self._takes_features:
            self._user_features = training.user_features
            self._item_features = training.item_features

    def _update(self, revision: Revision) -> None:
        self._refit(revision.training)

    def _unless_outdated(self, news: Ratings) -> tuple[Ratings, Log | None]:
        """The `news` that are not older than the model's rating of their pair, and their log.

        A rating that the model already has is no new choice, and leaves the log as it is.
        """
        log = news._log()
        if self._log is None or self._log.times is None:
            return news, log
        cells, rows = news._cells, self._users.find(news.users)
        log, known = Log.of(cells) if log is None else log, np.flatnonzero(rows >= 0)
        old = self._log.take_users(rows[known]).with_users_at(known, len(rows))
        columns = self._items.find(news.items)
        places = old.find(log.users(), columns[log.items])
        before = np.append(cast(np.ndarray, old.times), np.nan)[places]
        times, is_newest = self._log.times_of(log), log.is_newest()
        is_undated = is_newest & (log.times is None or np.isneginf(times))
        if log.times is not None and is_undated.any():
            last = max(times.max(), self._log.times.max(initial=0.0))
            times = np.where(is_undated, np.nextafter(last, np.inf), times)
            log = replace(log, times=times)
        is_news = ~(times <= before)
        if is_undated.any():  # then only another value shows that a rating is a new one
            old_codes = np.append(self._cells.take_users(rows[known]).codes, WITHHELD)
            old_cells = Log.of(self._cells.take_users(rows[known]).as_chosen())
            places = old_cells.with_users_at(known, len(rows)).find(log.users(), columns[log.items])
            is_other = (places < 0)[is_newest] | (old_codes[places[is_newest]] != cells.codes)
            is_news[is_undated] = is_other[is_undated[is_newest]]
        return news._where(~(times < before)[is_newest]), log.where(is_news)

    def _keep_users(self, rows: np.ndarray) -> None:
        self._refit(self._training.of_users(rows))

    @property
    def _training(self) -> Training:
        features = self._user_features, self._item_features
        return Training(self._users, self._items, self._scale, self._cells, *features)

    def _shrink(self) -> None:
        """Drop from this shallow copy what `compact` leaves out."""

    def _seeded_copy(self, seed: int, n_jobs: int | None) -> Self:
        """An unfitted copy, with these in place of its own settings where those are None."""
        model = clone(self)
        for setting, value in (("random_state", seed), ("n_jobs", n_jobs)):
            if getattr(model, setting) is None:
                setattr(model, setting, value)
        return model


def executor_of(training: Training, n_threads: int) -> LocalExecutor:
    return LocalExecutor(training.cells, np.empty((training.cells.n_users, 0)), n_threads)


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


def _choices_in(exposures: Any) -> Choices:
    return Choices.of_exposures(exposures.compute() if is_dask(exposures) else exposures)


def _refuse_y(y: Any) -> None:
    if y is not None:
        raise TypeError(
            "A rating model takes no y: the ratings are in its first argument. "
            "Pass random ratings by keyword, as random_ratings=."
        )


def _levels(scale: Scale, ratings: Any, n_pairs: int) -> np.ndarray:
    column = Column.of(ratings)
    table = scale.levels_of(column)
    if (table < 0).any():
        raise ValueError(
            f"The rating in {column.first_marked(table < 0)[0]} is missing. Drop that pair, or "
            "leave ratings= out for the probability whatever the rating."
        )
    if len(column.numbers) not in (1, n_pairs):
        raise ValueError(
            f"There are {n_pairs:,} pairs and {len(column.numbers):,} ratings. Give one rating for "
            "each pair, or a single one for all."
        )
    return np.broadcast_to(table[column.numbers], n_pairs)
