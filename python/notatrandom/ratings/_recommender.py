"""`Recommender`: what the rating models and `ResponseModel` share.

A model scores pairs. `_request` turns ids into its rows, and `_topn` picks candidates and ranks.
"""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial, wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from .._base.cells import Cells
from .._base.checks import Seed, draw_seed
from .._base.errors import InputError, InputTypeError
from .._base.estimator import Model
from .._base.warnings import UnknownIdWarning, warn
from .._persist import PathLike
from . import _topn
from ._choices import ChoiceFit, ChoiceModel
from ._data import Ratings
from ._data._column import Column, read_only
from ._data._ids import Ids, checked_ids
from ._data._log import Log
from ._data._side_features import SideFeatures, lookup_in
from ._data._training import Choices
from ._explanation import Omissions, weightiest_ratings
from ._request import History, Request, UserBatch, check_matrix, is_one_user
from ._response import ResponseFactors
from ._response_rate import ResponseRate
from ._topn import Criterion, Lists, Query

_Model = TypeVar("_Model", bound="Recommender")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MOST_GATHERED = 10_000_000  # of the cells on workers

# Apart from the models, whose state is copied and pickled.
_WRITER_LOCKS: "WeakKeyDictionary[Recommender, threading.RLock]" = WeakKeyDictionary()


def on_snapshot(
    method: Callable[Concatenate[_Model, _Arguments], _Result],
) -> Callable[Concatenate[_Model, _Arguments], _Result]:
    """Runs a method on the fitted state as it stands, whatever another thread then swaps in."""

    @wraps(method)
    def read(self: _Model, /, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__  # the same one, so that cached properties last
        snapshot._require_fit()
        return method(snapshot, *arguments, **options)

    return read


class Recommender(Model, ABC):
    """Holds users, items and their cells, makes lists from a subclass's scores, and stays whole
    while threads read and update it.
    """

    _takes_features: ClassVar[bool] = False

    random_state: Seed
    _users: Ids
    _items: Ids
    _cells: Cells
    _log: Log | None = None  # if there is more to the choices than the cells show
    _exposures: Log | None = None  # such as purchases: choices that need not have a rating
    _choices: ChoiceFit | None = None  # without it, lists go by `_responses` or by popularity
    _user_states: Any = None
    _user_features: SideFeatures | None = None
    _item_features: SideFeatures | None = None
    _response_model: ResponseFactors | ResponseRate | None = None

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
    @on_snapshot
    def user_vectors_(self) -> np.ndarray:
        """A row for each of `users_`. Its product with an item's vector is their score."""
        return self._user_vectors()

    @property
    @on_snapshot
    def item_vectors_(self) -> np.ndarray:
        """A row for each of `items_`, for an index that searches by inner product."""
        return self._item_vectors()

    @on_snapshot
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: str = "liked",
        repeats: bool = False,
        min_ratings: int = 0,
        items: Any = None,
        exclude: Any = None,
        like_threshold: Any = None,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
        user_features: Any = None,
        verbose: bool = False,
    ) -> pd.DataFrame:
        """List each user's best items among those that they do not have yet.

        Parameters
        ----------
        users : an id, or a sequence of ids, optional
            By default the users in `items` if it has pairs, or else those in `history`, or else all
            the training users. An unknown one gets what is popular lately, with a warning.
        n : int
            How many items for each user, or as many as are left.
        by : {"liked", "response", "rating"}
            The score. "response" is the probability that they choose the item, and "liked" that
            they both choose it and like it. Every click counts as liked. "rating" is the predicted
            mean rating: what they would like best if they were shown it.
        repeats : bool
            Also rank the items that they have, by the probability that they choose them again.
        min_ratings : int
            Leave out the items that fewer users chose.
        items : optional
            The items to choose from, by default all: ids for everyone, or each user's own
            candidates as `Ratings` or as a frame with the columns user and item.
        exclude : optional
            More to leave out, in either of those forms.
        like_threshold : a rating, optional
            The lowest that counts as liked. By default the top quarter of the scale does: 4 of 5.
        history : optional
            Ratings or clicks, as in `fit`, of users to fold in without refitting. They are scored
            from those alone. What the model knows them to have still stays out of their lists. A
            rating model also takes clicks: a frame with only user, item and perhaps time.
        history_complete : bool
            Whether `history` lists all that its users rated, which bears on what they will like.
        history_adds : bool
            Score a training user from `history` and what the model holds of them together.
        user_features : frame, optional
            Side features of users that the fit never saw, with the columns of those given to `fit`.
        verbose : bool
            Show a progress bar.

        Returns
        -------
        DataFrame
            The columns user, rank (from 1), item and score.

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> model.recommend([0, 1], n=2)[["user", "rank"]].to_numpy().tolist()
        [[0, 1], [0, 2], [1, 1], [1, 2]]
        """
        check_matrix(history, users)
        criterion = self._criterion(by, like_threshold)
        return _topn.recommend(
            self._request(history, history_complete, history_adds, user_features),
            users,
            n,
            pick=partial(self._best_items, criterion),
            score=partial(self._scores, criterion),
            popular=_topn.rated_enough(lambda: self._item_counts, min_ratings),
            repeats=repeats,
            items=items,
            exclude=exclude,
            verbose=verbose,
        )

    @on_snapshot
    def similar_items(
        self, items: Any, n: int = 10, *, candidates: Any = None, min_ratings: int = 0
    ) -> pd.DataFrame:
        """List the items that appeal to the same users as each of these.

        Parameters
        ----------
        items : an id, or a sequence of ids
            An unknown one has no list, with a warning.
        n : int
            How many for each item.
        candidates : sequence of ids, optional
            The items to choose from, by default all.
        min_ratings : int
            Leave out of the lists the items that fewer users chose.

        Returns
        -------
        DataFrame
            The columns item, rank (from 1), similar_item, and score: a similarity from -1 to 1.

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> sorted(model.similar_items(7, candidates=[3, 5, 7])["similar_item"])
        [3, 5]
        """
        return _topn.similar_items(
            self._request(),
            self._item_directions,
            items,
            n,
            candidates=candidates,
            popular=_topn.rated_enough(lambda: self._item_counts, min_ratings),
            n_threads=self._threads,
        )

    @on_snapshot
    def explain(
        self,
        users: Any,
        items: Any,
        n: int = 3,
        *,
        by: str = "liked",
        like_threshold: Any = None,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
    ) -> pd.DataFrame:
        """Say why items are recommended: list the user's own choices that raise each score most.

        The user is folded in once without each of them. For a user with more than 50,
        `OrdinalFactors` holds their noise and their prior as they are, which makes that one step.

        Parameters
        ----------
        users, items : sequences of ids
            The pairs, such as the columns of `recommend`'s result.
        n : int
            How many reasons for each pair, or as many as the user has.
        by, like_threshold, history, history_complete, history_adds
            As in `recommend`.

        Returns
        -------
        DataFrame
            The columns user, item, rank (from 1), rated_item, its rating if the model has ratings,
            and effect: how much lower the score would be if the user had not chosen that item.

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> best = model.recommend(0, n=1)
        >>> model.explain(best["user"], best["item"]).columns.tolist()
        ['user', 'item', 'rank', 'rated_item', 'rating', 'effect']
        """
        check_matrix(history, users)
        score = partial(self._scores, self._criterion(by, like_threshold))
        request = self._request(history, history_complete, history_adds)
        return weightiest_ratings(
            request, score, self._rating_labels, users, items, n, self._states_without
        )

    def forget(self, users: Any) -> Self:
        """Remove users for good: their ids, ratings, clicks, exposures, features and vectors.

        What the model knows of who chooses what is learned again without them. `OrdinalFactors`
        keeps its items' factors, and the other models are fitted again. A file that was saved
        before still holds them, so save over it.

        Parameters
        ----------
        users : an id, or a sequence of ids
            An unknown one has no effect, with a warning.

        Returns
        -------
        self

        Examples
        --------
        >>> import notatrandom as nar
        >>> ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
        >>> model = nar.OrdinalFactors(2, random_state=0).fit(ratings)
        >>> model.forget([0, 2]).users_[:2]
        array([1, 3])
        """
        ids = checked_ids(Column.of(users), "user")
        with self._revising() as draft:
            draft._remove(ids)
        return self

    @on_snapshot
    def save(self, path: PathLike, *, keep_users: bool = True) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads.

        Parameters
        ----------
        path : str or path
        keep_users : bool
            If false the file holds no user's id, choices or tastes, and the loaded model predicts
            through `history=`. A `callback` is never saved.
        """
        if self._choices is not None:
            self._choices.learned(self._threads)
        Model.save(self if keep_users else self._without_users(), path)

    # What a subclass supplies. Rows and items reach it as int32 positions, and an item below 0 is
    # one that it has never seen.

    @abstractmethod
    def update(self, data: Any, /) -> Self: ...

    @abstractmethod
    def _read(self, data: Any) -> Ratings:
        """New ratings or clicks."""

    @abstractmethod
    def _criterion(self, by: str, like_threshold: Any) -> Criterion:
        """The checked arguments of `recommend`."""

    @abstractmethod
    def _scores(
        self, criterion: Criterion, batch: UserBatch, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """The score of each pair."""

    @abstractmethod
    def _best_items(self, criterion: Criterion, query: Query) -> Lists:
        """The best by `_scores`, found faster than by asking it about every pair."""

    @abstractmethod
    def _keep_users(self, rows: np.ndarray) -> None:
        """Narrow this shallow copy to the users at the ascending `rows`."""

    @abstractmethod
    def _item_embedding(self) -> np.ndarray:
        """Rows of at most unit length, whose products are the items' similarities."""

    @abstractmethod
    def _user_vectors(self) -> np.ndarray: ...

    @abstractmethod
    def _item_vectors(self) -> np.ndarray: ...

    def _read_history(self, data: Any) -> Ratings:
        return self._read(data)

    @property
    def _rating_labels(self) -> np.ndarray | None:
        return None

    def _fold_in_described(self, cells: Cells, complete: bool, features: np.ndarray | None) -> Any:
        """The states of users with these cells and side features, if the model keeps any."""
        return None

    def _extend_users(self, rows: np.ndarray, cells: Cells, features: np.ndarray | None) -> Any:
        """The states of the training users at `rows`, whose cells have grown to these."""
        return self._fold_in_described(cells, True, features)

    def _states_without(self, user: Omissions) -> Any:
        """The states of the user's copies."""
        features = None if user.features is None else user.features.repeat(len(user.left_out), 0)
        return self._fold_in_described(user.copies, user.complete, features)

    @property
    def _models_response(self) -> bool:
        return True

    def _responses(self, batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The propensity: P(a pair is chosen | the other pairs). Only if `_models_response`."""
        return cast(ResponseFactors | ResponseRate, self._response_model).of_pairs(
            batch.cells,
            rows,
            np.maximum(items, -1),
            complete=batch.complete,
            fitted=not batch.is_new,
            n_threads=self._threads_for(rows),
        )

    # What a list is ranked by

    def _choice_probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """P(the user chooses the item), or chooses it again."""
        if (model := self._choice_model) is not None:
            return model.of_pairs(
                batch.choices,
                rows,
                np.maximum(items, -1),
                n_threads=self._threads_for(rows),
            )
        if self._models_response:
            return self._responses(batch, rows, items)
        if (counts := self._item_counts) is None:
            return np.ones(len(rows))
        return np.append(counts, counts.mean())[np.maximum(items, -1)] / len(self._users)

    def _choice_table(self, query: Query) -> np.ndarray:
        """`_choice_probabilities` for a query's rows and all items. Only with a `_choice_model`."""
        return cast(ChoiceModel, self._choice_model).table(
            query.batch.choices,
            query.rows,
            repeats=query.repeats,
            n_threads=self._threads_for(query.rows),
        )

    def _likeliest(self, query: Query) -> Lists:
        n_threads = self._threads_for(query.rows)
        if self._choice_model is not None:
            return _topn.best_in_tables(query, self._choice_table, n_threads)
        return _topn.best_by_pairs(query, partial(self._scores, Criterion("response")), n_threads)

    @cached_property
    def _choice_model(self) -> ChoiceModel | None:
        if (fit := self._choices) is None:
            return None
        model = fit.learned(self._threads)
        if fit.places is None:
            return model
        return model.revised(self._trained.choices, fit.places, fit.seed, self._threads)

    def _with_choosers(self, tastes: np.ndarray) -> np.ndarray:
        """An embedding by who likes the items and who chooses them, in equal parts."""
        if (model := self._choice_model) is None:
            return tastes
        catalogue = model.catalogue
        choosers = _topn.shrunk_directions(
            catalogue.relations.embedding, catalogue.popularity.counts
        )
        return np.hstack([tastes, choosers]) / np.sqrt(2)

    # Requests

    def _request(
        self,
        history: Any = None,
        complete: bool = False,
        adds: bool = False,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Request:
        self._check_features(user_features, item_features)
        return Request(
            self._users,
            self._items,
            self._trained,
            self._fold_in_described,
            None if history is None else History(self._read_history(history), complete, adds),
            lookup_in(self._user_features, user_features, "user"),
            lookup_in(self._item_features, item_features, "item"),
            self._extend_users,
        )

    def _check_features(self, user_features: Any, item_features: Any) -> None:
        if not self._takes_features and (user_features is not None or item_features is not None):
            raise InputTypeError(
                f"{type(self).__name__} takes no side features.",
                "Leave them out, or use OrdinalFactors.",
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "_cells" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _threads_for(self, rows: np.ndarray) -> int:
        """A call for one user starts no threads, so that a server can make many at once."""
        return 1 if is_one_user(rows) else self._threads

    @cached_property
    def _trained(self) -> UserBatch:
        batch = UserBatch(self._cells, self._user_states, True, is_new=False, log=self._log)
        if self._exposures is None:
            return batch
        exposed = replace(self._exposures.as_cells(), n_levels=self._cells.n_levels)
        return replace(batch, log=self._all_choices(), owned=self._cells.over(exposed))

    def _all_choices(self) -> Log:
        """A pair that was bought and then rated was chosen once."""
        own = self._log or Log.of(self._cells)
        return own if self._exposures is None else self._exposures.filled_from(own)

    @cached_property
    def _item_counts(self) -> np.ndarray | None:
        """How many users chose each item, if the model still knows."""
        if self._exposures is not None:
            return _topn.chosen_counts(self._trained.choices.as_cells())
        if self._cells.n_users:
            return _topn.chosen_counts(self._cells)
        if isinstance(self._response_model, ResponseFactors):
            return self._response_model.spectrum.item_counts[:-1]
        return (
            None if self._choice_model is None else self._choice_model.catalogue.popularity.counts
        )

    @cached_property
    def _item_directions(self) -> np.ndarray:
        return np.ascontiguousarray(self._item_embedding(), np.float32)

    # Changes

    @contextmanager
    def _revising(self) -> Iterator[Self]:
        """Yields a shallow copy to change, whose state then becomes the model's in one step.

        Writers take turns. The body must bind new arrays, and not write into the old ones.
        """
        with _WRITER_LOCKS.setdefault(self, threading.RLock()):
            self._require_fit()
            draft = copy.copy(self)
            with draft._fitting():
                yield draft
            self.__dict__ = draft.__dict__

    def _hold_log(self, ratings: Ratings, exposures: Choices | None = None) -> None:
        """The last step of a fit to these `ratings`."""
        self._log = None
        self.__dict__.pop("_exposures", None)  # of an earlier fit
        if (log := ratings._log()) is not None:  # withheld pairs may have come apart from it
            log = self._on_population(log, ratings._users, ratings._items)
            self._log = log.filled_from(Log.of(self._cells))
        self._add_exposures(exposures)
        self._learn_choices(draw_seed(self.random_state))

    def _hold_sample(self, each: Callable[[Callable[[Cells, int], Any]], list[Any]]) -> None:
        """`_hold_log` for users on workers: lists are learned from a sample of their rows."""
        self._log = self._exposures = None  # of an earlier fit
        seed = draw_seed(self.random_state)
        share = _MOST_GATHERED / sum(each(_count_cells))
        parts = each(partial(_some_choices, share, seed))
        offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
        items = np.concatenate([part.items for part in parts])
        self._choices = ChoiceFit.of(Log(offsets, items, parts[0].n_items), seed)

    def _learn_choices(self, seed: int, *, now: bool = False) -> None:
        """From all that the model holds, and by default only once a list needs it."""
        self._choices = ChoiceFit.of(self._all_choices(), seed)
        if now:
            self._choices.learned(self._threads)

    def _relearn_choices(self, old: ChoiceFit | None) -> None:
        """A model that has made lists may be serving, and its readers should not wait."""
        if old is None:
            self._learn_choices(draw_seed(self.random_state))
        else:
            self._learn_choices(old.seed, now=old.model is not None)

    def _take_in(
        self,
        ratings: Ratings,
        log: Log | None,
        revise: Callable[[], None],
        exposures: Choices | None = None,
    ) -> None:
        """An update of this shallow copy. `revise` brings in the cells, and `log` is added."""
        if not len(self._users):
            raise InputError(
                "This model holds no user's ratings or clicks, so it has none to add new ones to.",
                "Update the model that it was saved from, or fit it again.",
            )
        users, items, old, fit = self._users, self._items, self._log, self._choices
        if log is not None and old is None:
            old = Log.of(self._cells)
        exposed = self._exposures
        if exposures is not None and exposed is None:
            exposed = self._all_choices()
        revise()
        if exposed is not None:
            self._exposures = self._on_population(exposed, users, items)
        self._add_exposures(exposures)
        if old is not None:
            new = Log.of(ratings._cells) if log is None else log
            new = self._on_population(new, ratings._users, ratings._items)
            self._log = self._on_population(old, users, items).followed_by(new)
        if fit is None or fit.is_outgrown(len(self._all_choices())):
            self._relearn_choices(fit)
        else:
            self._choices = fit.updated(self._items.find(items.values))

    def _add_exposures(self, exposures: Choices | None) -> None:
        if exposures is not None:
            new = self._on_population(exposures.log, exposures.users, exposures.items)
            self._exposures = new if self._exposures is None else self._exposures.followed_by(new)

    def _on_population(self, log: Log, users: Ids, items: Ids) -> Log:
        """A log of some of the model's users and items, as one of them all."""
        if len(users) < len(self._users):
            log = log.with_users_at(self._users.find(users.values), len(self._users))
        if len(items) < len(self._items):
            log = log.with_items_at(self._items.find(items.values), len(self._items))
        return log

    def _remove(self, ids: np.ndarray) -> None:
        if hint := self._users.mismatch_hint(ids):
            raise InputError(f"Nobody was forgotten.{hint}", "Convert the ids.")
        rows = self._users.find(ids)
        is_known = rows >= 0
        if self._user_features is not None:
            is_known |= self._user_features.ids.find(ids) >= 0
            self._user_features = self._user_features.without(ids)
        if not is_known.all():
            warn(
                f"{np.count_nonzero(~is_known):,} of the users to forget are unknown, such as "
                f"{ids[~is_known][:1].tolist()[0]!r}.",
                UnknownIdWarning,
            )
        if not is_known.any():
            return
        kept = np.setdiff1d(np.arange(len(self._users)), rows).astype(np.int32)
        if not len(Log.of(self._cells.take_users(kept))):
            self._forget_users()
            self._choices = None
            return
        fit, logs = self._choices, (self._log, self._exposures)
        self._keep_users(kept)
        self._log, self._exposures = (None if x is None else x.take_users(kept) for x in logs)
        self._relearn_choices(fit)

    def _without_users(self) -> Self:
        anonymous = copy.copy(self)
        anonymous._forget_users()
        if self._choices is not None:
            anonymous._choices = replace(
                self._choices, model=self._choice_model, log=None, places=None
            )
        return anonymous

    def _forget_users(self) -> None:
        """Drop all data on users from this shallow copy. Extend it if a family keeps more."""
        self._users = Ids(self._users.values[:0].copy(), "user")
        self._log = self._exposures = None
        self._cells = Cells.none(0, len(self._items), self._cells.n_levels)
        self._user_states = self._fold_in_described(self._cells, True, None)
        if self._user_features is not None:
            self._user_features = self._user_features.without(self._user_features.ids.values)


def _count_cells(cells: Cells, n_threads: int) -> int:
    return len(cells.items)


def _some_choices(share: float, seed: int, cells: Cells, n_threads: int) -> Log:
    rng = np.random.default_rng([seed, cells.n_users, len(cells.items)])
    return Log.of(cells.take_users(np.flatnonzero(rng.random(cells.n_users) < share)))
