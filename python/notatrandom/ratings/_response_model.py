"""`ResponseModel`: who clicks, buys or plays what."""

import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._base.cells import Cells
from .._base.checks import Seed, check_memory, draw_seed
from .._base.errors import InputError, InputTypeError
from .._base.estimator import Model
from .._persist import PathLike
from . import _ranking
from ._criteria import chances
from ._data._column import read_only
from ._data._ids import Ids
from ._data._training import Training, as_clicks
from ._explanation import weightiest_ratings
from ._request import History, PairFunction, Request, UserBatch, in_blocks, is_one_user
from ._response import ResponseFactors, fit_responses

_PAIRS_PER_BLOCK = 2**20
_FEW_CLICKS = 10  # two items with so many have half of their cosine for a similarity
_BYTES_PER_ITEM = 2500  # during a fit


class ResponseModel(Model):
    """A recommender for clicks, purchases or plays: the chance that each user chooses each item.

    A low-rank linear model scores a pair from the user's other choices, and rising curves of that
    score, the user's activity and the item's popularity turn it into a calibrated chance. There is
    nothing to tune, and time and memory grow in step with the clicks and the items.

    Parameters
    ----------
    random_state : int, Generator, RandomState or None
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It never changes the result.

    Attributes
    ----------
    users_, items_ : ndarray
        The ids, sorted.
    user_vectors_, item_vectors_ : ndarray
        A row for each id, for an index that searches by inner product. That product is the linear
        score, which ranks a user's items much as the chances do.

    See Also
    --------
    OrdinalFactors : For ratings. It holds this model, and also knows what a user will like.
    evaluate_lists : Scores the lists against held-out clicks.

    References
    ----------
    Steck, H. (2019). Embarrassingly shallow autoencoders for sparse data. WWW.

    Tipping, M. E. and Bishop, C. M. (1999). Probabilistic principal component analysis. Journal
    of the Royal Statistical Society B, 61(3).

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> baskets = [["tea", "milk"], ["beer", "crisps"]] * 20
    >>> clicks = pd.DataFrame({"user": range(40), "item": baskets}).explode("item")
    >>> model = nar.ResponseModel(random_state=0).fit(clicks)
    >>> visitor = {"user": [99], "item": ["tea"]}
    >>> model.recommend(99, n=1, history=visitor)[["user", "rank", "item"]]
       user  rank  item
    0    99     1  milk
    """

    _users: Ids
    _items: Ids
    _cells: Cells
    _factors: ResponseFactors

    def __init__(self, *, random_state: Seed = None, n_jobs: int | None = None) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, clicks: Any, y: None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        clicks : frame, Ratings or sparse matrix
            A row for each event, with the columns user and item. Repeats count once, and other
            columns are not used. Of `Ratings`, the pairs that are not withheld. Of a SciPy matrix
            of users x items, the positive cells; the ids are then 0, 1, 2, ...
        y : None
            Every row is a click, so a `y` is refused.

        Returns
        -------
        self
        """
        if y is not None:
            raise InputTypeError(
                "ResponseModel takes no y: every row is a click.", "Pass only the rows that are."
            )
        pairs = as_clicks(clicks)
        if not len(pairs):
            raise InputError("There are no clicks to fit.", "Check the frame.")
        task = f"A model of {pairs.n_items:,} items"
        check_memory(_BYTES_PER_ITEM * pairs.n_items, task, "Leave out the rarest.")
        with self._fitting():
            self._factors = fit_responses(pairs._cells, draw_seed(self.random_state), self._threads)
            self._users, self._items, self._cells = pairs._users, pairs._items, pairs._cells
        return self

    def update(self, clicks: Any) -> Self:
        """Take in new clicks, users and items.

        Parameters
        ----------
        clicks : frame, Ratings or sparse matrix
            As in `fit`. They add to the old ones.

        Returns
        -------
        self
        """
        if not len(self.users_):
            raise InputError(
                "This model holds no user's clicks, so it has none to add the new ones to.",
                "Update the model that it was saved from, or fit it again.",
            )
        new = as_clicks(clicks)
        old = new._of(self._users, self._items, new._scale, self._cells)
        merged = Training.merge(old, None, new, hidden_source="the update")
        cells = replace(merged.cells, codes=np.zeros_like(merged.cells.codes))
        with self._fitting():
            old_items = merged.items.find(self._items.values)
            self._factors = self._factors.updated(cells, old_items, self._threads)
            self._users, self._items, self._cells = merged.users, merged.items, cells
        return self

    @property
    def users_(self) -> np.ndarray:
        check_is_fitted(self)
        return read_only(self._users.values)

    @property
    def items_(self) -> np.ndarray:
        check_is_fitted(self)
        return read_only(self._items.values)

    @property
    def user_vectors_(self) -> np.ndarray:
        rows = np.arange(len(self.users_))
        return self._factors.of_users(
            self._cells, rows, complete=True, n_threads=self._threads
        ).vectors

    @property
    def item_vectors_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._factors.spectrum.linear_item_vectors()

    def predict_response(
        self,
        users: Any,
        items: Any,
        *,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
    ) -> np.ndarray:
        """Predict the chance that each pair is among the clicks, given all the other pairs.

        A pair's own click is not counted, so those that were clicked can be compared with those
        that were not. The chance is for as long a span as the training clicks cover.

        Parameters
        ----------
        users, items : sequences of ids
            The pairs. A single id on either side goes with every id on the other. An unknown id
            is treated as a typical one, with a warning.
        history : frame, Ratings or sparse matrix, optional
            Clicks of users to fold in without refitting. They replace what the model holds.
        history_complete : bool
            Whether `history` lists all that its users chose. If not, they are taken to be at least
            as active as the mean user.
        history_adds : bool
            Add `history` to a training user's own clicks.

        Returns
        -------
        ndarray (pairs,)
        """
        request = self._request(history, history_complete, history_adds)
        return request.for_pairs(self._score, users, items)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        min_ratings: int = 0,
        items: Any = None,
        exclude: Any = None,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
        verbose: bool = False,
    ) -> pd.DataFrame:
        """List each user's likeliest items among those that they have not chosen.

        Parameters
        ----------
        users : an id, or a sequence of ids, optional
            By default the users in `items` if it has pairs, or else those in `history`, or else
            all the training users.
        n : int
            How many items for each user, or as many as are left.
        min_ratings : int
            Leave out the items that fewer users chose.
        items : optional
            The items to choose from, by default all: ids for everyone, or each user's own
            candidates as a frame with the columns user and item.
        exclude : optional
            More to leave out, in either of those forms.
        history, history_complete, history_adds
            As in `predict_response`.
        verbose : bool
            Show a progress bar.

        Returns
        -------
        DataFrame
            The columns user, rank (from 1), item, and score: the chance of `predict_response`.
        """
        return _ranking.recommend(
            self._request(history, history_complete, history_adds),
            users,
            n,
            pick=self._likeliest,
            score=self._score,
            popular=self._chosen_enough(min_ratings),
            items=items,
            exclude=exclude,
            verbose=verbose,
        )

    def similar_items(self, items: Any, n: int = 10, *, min_ratings: int = 0) -> pd.DataFrame:
        """List the items that the same users choose.

        Parameters
        ----------
        items : an id, or a sequence of ids
            An unknown one has no list, with a warning.
        n : int
            How many for each item.
        min_ratings : int
            Leave out of the lists the items that fewer users chose.

        Returns
        -------
        DataFrame
            The columns item, rank (from 1), similar_item, and score: the cosine of their vectors,
            shrunk toward 0 where an item has few clicks.
        """
        return _ranking.similar_items(
            self._request(),
            self._item_directions,
            items,
            n,
            popular=self._chosen_enough(min_ratings),
            n_threads=self._threads,
        )

    def explain(
        self,
        users: Any,
        items: Any,
        n: int = 3,
        *,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
    ) -> pd.DataFrame:
        """Say why items are recommended: list the user's own clicks that raise each chance most.

        Parameters
        ----------
        users, items, history, history_complete, history_adds
            As in `predict_response`.
        n : int
            How many clicks for each pair, or as many as the user has.

        Returns
        -------
        DataFrame
            The columns user, item, rank (from 1), rated_item, and effect: how much lower the
            chance would be without the click on that item.
        """
        request = self._request(history, history_complete, history_adds)
        reasons = weightiest_ratings(request, self._score, np.ones(1), users, items, n)
        return reasons.drop(columns="rating")

    def save(self, path: PathLike, *, keep_users: bool = True) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads.

        Parameters
        ----------
        path : str or path
        keep_users : bool
            If false the file holds no user's id or clicks, and the loaded model predicts through
            `history=`.
        """
        check_is_fitted(self)
        model = copy.copy(self)
        if not keep_users:
            model._users = Ids(self._users.values[:0].copy(), "user")
            model._cells = Cells.none(0, len(self._items), 1)
        Model.save(model, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "_cells" in vars(self)

    def _request(self, history: Any = None, complete: bool = False, adds: bool = False) -> Request:
        if not self.__sklearn_is_fitted__():  # the full check is slow beside one user's list
            check_is_fitted(self)
        return Request(
            self._users,
            self._items,
            UserBatch(self._cells, None, complete=True, is_new=False),
            lambda *_: None,
            None if history is None else History(as_clicks(history), complete, adds),
        )

    def _threads_for(self, rows: np.ndarray) -> int:
        return 1 if is_one_user(rows) else self._threads

    @property
    def _score(self) -> PairFunction:
        def score(batch: UserBatch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
            return self._factors.of_pairs(
                batch.cells,
                rows,
                items,
                complete=batch.complete,
                fitted=not batch.is_new,
                n_threads=self._threads_for(rows),
            )

        return in_blocks(score, _PAIRS_PER_BLOCK)

    def _likeliest(self, query: _ranking.Query) -> _ranking.Lists:
        n_threads = self._threads_for(query.rows)
        return _ranking.best_in_tables(query, partial(chances, self._factors, n_threads), n_threads)

    def _chosen_enough(self, min_ratings: int) -> np.ndarray | None:
        return _ranking.rated_enough(lambda: self._factors.spectrum.item_counts[:-1], min_ratings)

    @cached_property
    def _item_directions(self) -> np.ndarray:
        counts = self._factors.spectrum.item_counts[:-1, None].astype(np.float32)
        return _ranking.unit_rows(self.item_vectors_) * np.sqrt(counts / (counts + _FEW_CLICKS))
