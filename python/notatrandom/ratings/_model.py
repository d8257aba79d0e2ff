"""`RatingModel`: the public methods of every rating model, and what each must supply."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._base.cells import RANDOM, WITHHELD, Cells
from .._base.checks import check_choice, check_memory, check_number, draw_seed
from .._base.errors import InputError
from .._base.native import core
from .._data import is_dask, refuse_dask
from .._persist import lasting_state
from ._chosen_tests import ALL_UNRATED, FEWEST_PAIRS, MOST_PAIRS, warn_if_chosen
from ._dask._executor import DaskExecutor
from ._dask._exposures import exposures_on_dask
from ._dask._merged import MergedRatings
from ._dask._ratings import DaskRatings
from ._data import Ratings
from ._data._column import Column, read_only
from ._data._log import Log
from ._data._scale import Scale
from ._data._side_features import id_labels, side_of
from ._data._training import Training, as_ratings, known_only, read_with_log
from ._executor import Executor, LocalExecutor
from ._recommender import Recommender, on_snapshot
from ._request import PairFunction, UserBatch, in_blocks, paired
from ._response import fit_responses_in_parts
from ._revision import Revision
from ._scores import STATISTICS, log_score, mixed, summarise
from ._selection import (
    SETTINGS,
    Evidence,
    Exposures,
    RandomRatings,
    Tilt,
    estimate_tilt,
    tilted,
    users_with_random,
    with_exposures,
)
from ._topn import Criterion, Lists, Query, best_by_pairs, best_under_bounds, unit_rows

GIVEN = ("unrated", "rated", "any")
_TILTED_SELECTIONS = ("auto", "tilt", "pattern")
_SAMPLED_USERS = 128  # whose predictions show which items are alike
_PROBABILITIES_PER_BLOCK = 2**18  # for each thread: bounds the memory, and the wait for Ctrl-C


class RatingModel(Recommender):
    """Takes the user's own ids and frames, and hands a subclass rows and positions.

    A subclass supplies `_learn`, `_fold_in` and `_probabilities`. Rows and items reach it as int32
    positions, and an item below 0 is one that it has never seen.
    """

    _takes_dask: ClassVar[bool] = False

    selection_: str
    anchored_: bool
    selection: str
    tilt: str
    n_jobs: int | None
    _scale: Scale
    _tilt: Tilt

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
            The ratings that users chose to give. A column time or timestamp gives lists their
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
            not for all other pairs. Their users and items join the model's.
        withheld : Ratings, or a frame with the columns user and item, optional
            Pairs that were rated, whose values are hidden. `Ratings.split` marks its own.
        user_features, item_features : frame or array, optional
            For `OrdinalFactors` and the ensemble: numbers and categories, which may have gaps. A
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
                train, log = read_with_log(train)
                training = Training.gather(train, random_ratings, withheld)
                training, exposed = with_exposures(training, exposures)
                training = training.with_features(user_features, item_features, id_labels(train))
                self._fit_to(
                    training, self._evidence(executor_of(training, self._threads), exposed)
                )
                self._hold_log(train, log)
            self._tilt.warn_if_weak(self._scale.values.astype(float))
        return self

    def update(self, ratings: Any, *, user_features: Any = None, item_features: Any = None) -> Self:
        """Take in new ratings, users and items.

        `OrdinalFactors` revises only the users and items that they touch, at a small part of a
        fit's cost. The mixtures and the RBM are fitted again, to the old ratings and the new.
        Other threads see the model as it was until the update is whole, and updates take turns.

        Parameters
        ----------
        ratings : Ratings or frame
            On the training scale. A pair that was rated before takes its new rating, unless
            that has an older time.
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
            news, log = draft._unless_outdated(*draft._read(ratings))
            features = draft._user_features, draft._item_features
            old = Training(draft._users, draft._items, draft._scale, draft._cells, *features)
            revision = partial(Revision.of, old, news, user_features, item_features, draft._threads)
            draft._take_in(news, log, lambda: draft._update(revision()))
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

    @property
    def value_effects_(self) -> np.ndarray:
        """The tilt: how much each value adds to the log odds of being rated."""
        self._require_fit()
        return read_only(self._tilt.effects)

    @property
    def tilt_(self) -> pd.DataFrame:
        """The correction for selection, and the range that the data leave open.

        The row "used" is what predictions use. "cautious" and "full" are the near and the far end
        of the central half of the posterior. The columns are the tilt's rise from the bottom of
        the scale to the top, its bend (positive if both ends are favoured), and the shift that it
        gives to the mean unrated prediction, each with its posterior standard deviation.
        """
        self._require_fit()
        return self._tilt.table.copy()

    @property
    def unrated_mean_(self) -> pd.Series:
        """The mean rating of the pairs that were not rated: its estimate, lower and upper.

        The interval is the central 95% of the tilt's posterior, and NaN in a model with none.
        """
        self._require_fit()
        return self._tilt.unrated_mean(self._scale.values.astype(float))

    def random_ratings_needed(self, width: float) -> int:
        """Say how many more random ratings would narrow the interval of `unrated_mean_`.

        Parameters
        ----------
        width : float
            The width, on the rating scale, that the 95% interval should have.

        Returns
        -------
        int
            0 if it is already as narrow, and at most the unrated pairs of `users_`. Ask for them
            from as many users as you can.
        """
        self._require_fit()
        width = check_number("width", width, strict=True)
        if not len(self._tilt.draws):
            raise InputError(
                "This model has no estimate of the range.",
                "Fit it with `tilt='auto'` and `selection='auto'`.",
            )
        needed = self._tilt.random_ratings_needed(self._scale.values.astype(float), width)
        n_unrated = len(self._users) * len(self._items) - len(self._cells.codes)
        return min(needed, n_unrated) if len(self._users) else needed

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
        """Predict the chance that each pair gets rated. A model that ignores selection cannot.

        Parameters
        ----------
        users, items, history, history_complete, history_adds, user_features, item_features
            As in `predict_proba`.
        ratings : a rating, or a sequence with one for each pair, optional
            The chance is then a propensity: that of being rated, given that this is the rating.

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

    def _given(
        self, compute: Callable[..., np.ndarray], given: str | None, shape: tuple[int, ...] = ()
    ) -> Callable[..., np.ndarray]:
        """`compute(batch, rows, items, given)` in blocks. By default each pair has its own."""
        if given is not None or ALL_UNRATED.get():
            given = check_choice("given", "unrated" if given is None else given, GIVEN)

        def for_all(given: str) -> PairFunction:
            return in_blocks(partial(compute, given=given), self._pairs_per_block, shape)

        def for_each(
            batch: UserBatch, rows: np.ndarray, items: np.ndarray, levels: np.ndarray | None = None
        ) -> np.ndarray:
            results = for_all(given or "unrated")(batch, rows, items)
            if given is not None:
                return results
            if batch.cells.code_counts[WITHHELD]:
                withheld = _codes_at(batch.cells, rows, items) == WITHHELD
                results[withheld] = for_all("rated")(batch, rows[withheld], items[withheld])
            self._warn_if_chosen(batch, rows, items, levels)
            return results

        return for_each

    def _warn_if_chosen(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, levels: np.ndarray | None
    ) -> None:
        cells = self._cells
        if len(rows) < FEWEST_PAIRS or not self._models_response or not len(cells.codes):
            return
        if self._tilt.has_exposures or (self._is_tilted and not self._tilt.effects.any()):
            return  # purchases look chosen too; and with no tilt nothing is at stake
        some = np.arange(0, len(rows), len(rows) // MOST_PAIRS + 1)
        some = some[_codes_at(batch.cells, rows[some], items[some]) < 0]
        if levels is None:
            # Candidates for a few users, or the same ones for all, are no held-out split.
            n_users, n_items = len(np.unique(rows[some])), len(np.unique(items[some]))
            if n_users < FEWEST_PAIRS or 2 * len(rows) > n_users * n_items:
                return
        if len(some) < FEWEST_PAIRS:
            return
        pairs, ratios = (batch, rows[some], items[some]), None
        if levels is not None:
            truth = np.arange(len(some)), levels[some]
            rated, unrated = (self._probabilities(*pairs, x)[truth] for x in ("rated", "unrated"))
            ratios = rated / np.maximum(unrated, 1e-12)
        rate = cells.code_counts[:RANDOM].sum() / cells.n_users / cells.n_items
        warn_if_chosen(self._responses(*pairs), rate, ratios)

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

    @abstractmethod
    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        """P(level) for each pair, as (pairs, levels)."""

    def _fold_in_described(self, cells: Cells, complete: bool, features: np.ndarray | None) -> Any:
        return self._fold_in(cells, complete)

    def _means(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        return summarise(self._probabilities(batch, rows, items, given), self._scale.values, "mean")

    @property
    def _models_response(self) -> bool:
        return self.selection_ != "ignore"

    def _require_response_model(self) -> None:
        if not self._models_response:
            raise InputError(
                f"This {type(self).__name__} ignores selection, so it does not model which pairs "
                "get rated.",
                "Fit OrdinalFactors with its default settings, which does.",
            )

    def _read(self, data: Any) -> tuple[Ratings, Log | None]:
        return read_with_log(data, self._scale)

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

    @property
    def _is_tilted(self) -> bool:
        """Whether it models the chosen ratings, and leaves selection to the tilt."""
        return self.selection_ in ("tilt", "pattern")

    @property
    def _models_selection(self) -> bool:
        """Whether it has one of the thesis's models of selection."""
        return not self._is_tilted and self.selection_ != "ignore"

    def _implied_response(self) -> np.ndarray:
        """P(rated | value) over all pairs, by Bayes' rule from the tilt."""
        counts = self._cells.code_counts[: len(self._scale)]
        if not counts.any() or not len(self._tilt.typical):
            raise AttributeError("response_probabilities_ needs a model that holds its users.")
        n_unrated = self._cells.n_users * self._cells.n_items - counts.sum()
        unrated = tilted(self._tilt.typical, self._tilt.effects).mean(axis=0)
        return counts / (counts + n_unrated * unrated)

    def _evidence(self, executor: Executor, exposures: Exposures | None) -> Evidence:
        weigh = self.tilt != "off" and getattr(self, "selection", "auto") in _TILTED_SELECTIONS
        seed = draw_seed(self.random_state)
        return Evidence.gather(executor.each, exposures, weigh, seed, self._threads)

    def _correct(self, executor: Executor, evidence: Evidence | None) -> None:
        """The last step of a fit: set the tilt."""
        if self.selection_ == "tilt":
            self._response_model = fit_responses_in_parts(
                executor.each, draw_seed(self.random_state)
            )
        self._tilt = Tilt.none(np.empty((0, len(self._scale))))
        if evidence is not None:
            self._tilt = self._estimate_tilt(
                executor, evidence, self.tilt if self._is_tilted else "off"
            )

    def _estimate_tilt(self, executor: Executor, evidence: Evidence, setting: str) -> Tilt:
        """For a model that has no tilt yet."""
        predict = in_blocks(
            partial(self._probabilities, given="unrated"),
            self._pairs_per_block,
            (len(self._scale),),
        )
        (rows, items), random = evidence.pairs, None
        if self._cells.n_users:
            rated = predict(self._trained, evidence.rows[rows].astype(np.int32), items)
        else:
            rated = predict(self._without_random(evidence.sample, None), rows, items)
        if self._is_tilted and self.anchored_:
            owners, cells = users_with_random(executor.each)
            asked = cells.where(cells.codes >= RANDOM)
            predicted = predict(self._without_random(cells, owners), asked.users(), asked.items)
            random = RandomRatings(predicted, asked.codes - RANDOM, asked.users())
        return estimate_tilt(
            evidence,
            rated,
            self._scale.values,
            setting=setting,
            random=random,
            uses_pattern=self.selection_ == "pattern",
        )

    def _without_random(self, cells: Cells, rows: np.ndarray | None) -> UserBatch:
        """Users as their chosen ratings show them. They are at `rows`, if the model holds users."""
        cells, features = cells.chosen, None
        if self._user_features is not None and self._cells.n_users:
            features = side_of(self._user_features, self._users.values[rows])
        return UserBatch(cells, self._fold_in_described(cells, True, features), True)

    def _fitted_cells(self, cells: Cells) -> Cells:
        """Those that a model of the chosen ratings learns from: random ones only teach the tilt."""
        return cells.chosen if self.selection_ == "tilt" and self.anchored_ else cells

    def _with_tilt(
        self, rated: np.ndarray, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        """`_probabilities`, from those of a model of the chosen ratings."""
        if given == "rated" or not self._tilt.effects.any():
            return rated
        unrated = tilted(rated, self._tilt.effects)
        if given == "unrated" or not self._models_response:
            return unrated
        return mixed(self._responses(batch, rows, items), rated=rated, unrated=unrated)

    def _hold(self, training: Training) -> None:
        self._users, self._items, self._scale = training.users, training.items, training.scale
        self._cells = training.cells
        if self._takes_features:
            self._user_features = training.user_features
            self._item_features = training.item_features

    def _update(self, revision: Revision) -> None:
        self._refit(revision.training)

    def _unless_outdated(self, news: Ratings, log: Log | None) -> tuple[Ratings, Log | None]:
        """The `news` that are not older than the model's rating of their pair, and their log.

        A rating that the model already has is no new choice, and leaves the log as it is.
        """
        if self._log is None or self._log.times is None:
            return news, log
        cells, rows = news._cells, self._users.find(news.users)
        log, known = Log.of(cells) if log is None else log, np.flatnonzero(rows >= 0)
        old = self._log.take_users(rows[known]).with_users_at(known, len(rows))
        columns = self._items.find(news.items)
        places = old.find(log.users(), columns[log.items])
        before = np.append(cast(np.ndarray, old.times), np.nan)[places]
        times = self._log.times_of(log)
        is_news = ~(times <= before)
        if log.times is None:  # then only another value shows that a rating is a new one
            old_codes = np.append(self._cells.take_users(rows[known]).codes, WITHHELD)
            old_cells = Log.of(self._cells.take_users(rows[known]).as_chosen())
            places = old_cells.with_users_at(known, len(rows)).find(log.users(), columns[log.items])
            is_news = (places < 0) | (old_codes[places] != cells.codes)
        return news._where(~(times < before)[log.is_newest()]), log.where(is_news)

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

    def _choose_selection(self, models: Collection[str], has_random: bool) -> None:
        """Set `selection_` and `anchored_`. `models` are the family's own models of selection."""
        choice = check_choice("selection", self.selection, ["auto", "tilt", "ignore", *models])
        self.selection_ = "tilt" if choice == "auto" else choice
        self.anchored_ = has_random and choice != "ignore"
        self.__dict__.pop("_response_model", None)  # of an earlier fit

    @property
    def _pairs_per_block(self) -> int:
        return _PROBABILITIES_PER_BLOCK * min(self._threads, 32) // len(self._scale)


def executor_of(training: Training, n_threads: int) -> LocalExecutor:
    return LocalExecutor(training.cells, np.empty((training.cells.n_users, 0)), n_threads)


def _codes_at(cells: Cells, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The code of each pair's cell, or -1."""
    places = core().ratings.locate(cells.native(), rows, np.maximum(items, 0), 1)
    codes = np.full(len(rows), -1, np.int16)
    found = (places >= 0) & (items >= 0)
    codes[found] = cells.codes[places[found]]
    return codes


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
            "leave ratings= out for the chance whatever the rating."
        )
    if len(column.numbers) not in (1, n_pairs):
        raise ValueError(
            f"There are {n_pairs:,} pairs and {len(column.numbers):,} ratings. Give one rating for "
            "each pair, or a single one for all."
        )
    return np.broadcast_to(table[column.numbers], n_pairs)
