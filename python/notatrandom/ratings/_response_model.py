"""`ResponseModel`: who clicks, buys or plays what."""

from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from .._base.checks import Seed, check_choice, check_memory, draw_seed
from .._base.errors import InputError, InputTypeError
from .._base.native import core
from ._data import Ratings
from ._data._ids import Ids
from ._data._log import Log
from ._data._training import Training, as_clicks
from ._recommender import Recommender, on_snapshot
from ._request import UserBatch, check_matrix, in_blocks
from ._response import ResponseFactors, fit_responses
from ._response._spectrum import scoring_vectors
from ._revision import Revision
from ._topn import Criterion, Lists, Query, shrunk_directions

_PAIRS_PER_BLOCK = 2**17
_BYTES_PER_ITEM = 2500  # during a fit


class ResponseModel(Recommender):
    """A recommender for implicit feedback, such as clicks or purchases: who chooses what next.

    A small neural network combines a low-rank score, sparse item-to-item weights, transitions,
    recency and counts. It is fitted to held-out choices, and gives a calibrated probability. There
    is nothing to tune, and time and memory are linear in the clicks and the items.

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
        A row for each id, for an index that searches by inner product. That product is the score
        of the low rank, which finds candidates for `recommend(items=)`.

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

    _response_model: ResponseFactors

    def __init__(self, *, random_state: Seed = None, n_jobs: int | None = None) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, clicks: Any, y: None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        clicks : frame, Ratings or sparse matrix
            A row for each event, with the columns user and item. A column time, timestamp,
            datetime or date gives order and recency, and repeated rows count. Of `Ratings`, the
            pairs that are not withheld. Of a SciPy matrix of users x items, the positive cells, as
            counts; the ids are then 0, 1, 2, ...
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
        pairs = self._read(clicks)
        if not len(pairs):
            raise InputError("There are no clicks to fit.", "Check the frame.")
        task = f"A model of {pairs.n_items:,} items"
        check_memory(_BYTES_PER_ITEM * pairs.n_items, task, "Leave out the rarest.")
        with self._fitting():
            seed = draw_seed(self.random_state)
            self._response_model = fit_responses(pairs._cells, seed, self._threads)
            self._users, self._items, self._cells = pairs._users, pairs._items, pairs._cells
            self._log = pairs._log()
            self._learn_choices(seed, now=True)
        return self

    def update(self, clicks: Any) -> Self:
        """Take in new clicks, users and items.

        Other threads see the model as it was until the update is whole, and updates take turns.

        Parameters
        ----------
        clicks : frame, Ratings or sparse matrix
            As in `fit`. They add to the old ones, and with no times they count as the newest.

        Returns
        -------
        self
        """
        with self._revising() as draft:
            news = draft._read(clicks)
            log = news._log() or Log.of(news._cells)  # a pair's second click counts too
            draft._take_in(news, log, lambda: draft._add_cells(news))
        return self

    @on_snapshot
    def predict_response(
        self,
        users: Any,
        items: Any,
        *,
        history: Any = None,
        history_complete: bool = False,
        history_adds: bool = False,
    ) -> np.ndarray:
        """Predict the probability that each pair is chosen, over as many clicks as its user has.

        For a pair that was not clicked this is the score of `recommend`. For one that was, it is a
        propensity: the low rank's probability, with the pair's own click left out.

        Parameters
        ----------
        users, items : sequences of ids
            The pairs. A single id on either side goes with every id on the other. An unknown id
            is treated as a typical one, with a warning.
        history : frame, Ratings or sparse matrix, optional
            Clicks of users to fold in without refitting. They replace what the model holds.
        history_complete : bool
            Whether `history` lists all that its users chose. If not, the propensities take them
            to be at least as active as the mean user.
        history_adds : bool
            Add `history` to a training user's own clicks.

        Returns
        -------
        ndarray (pairs,)
        """
        check_matrix(history, users)
        request = self._request(history, history_complete, history_adds)
        return request.for_pairs(
            in_blocks(self._pair_probabilities, _PAIRS_PER_BLOCK), users, items
        )

    def _read(self, data: Any) -> Ratings:
        return as_clicks(data)

    def _criterion(self, by: str, like_threshold: Any) -> Criterion:
        check_choice("by", by, ("liked", "response", "rating"))
        if by == "rating" or like_threshold is not None:
            raise InputError(
                "A model of clicks knows nothing of ratings or liking.",
                "Leave out `by` and `like_threshold`, or fit ratings.",
            )
        return Criterion("response")

    def _scores(
        self, criterion: Criterion, batch: UserBatch, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        return in_blocks(self._choice_probabilities, _PAIRS_PER_BLOCK)(batch, rows, items)

    def _best_items(self, criterion: Criterion, query: Query) -> Lists:
        return self._likeliest(query)

    def _user_vectors(self) -> np.ndarray:
        log, sizes = Log.of(self._cells), np.diff(self._cells.offsets)
        means = (1 / sizes[log.users()]).astype(np.float32), log.items, log.offsets
        return sparse.csr_array(means, (log.n_users, log.n_items)) @ self._embedding

    def _item_vectors(self) -> np.ndarray:
        return scoring_vectors(self._embedding)

    @property
    def _embedding(self) -> np.ndarray:
        if self._choice_model is None:
            return self._response_model.spectrum.embedding
        return self._choice_model.catalogue.relations.embedding.astype(np.float32)

    def _item_embedding(self) -> np.ndarray:
        return shrunk_directions(self._embedding, cast(np.ndarray, self._item_counts))

    def _pair_probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Only the low rank can take a pair's own click out of what it has learned."""
        n_threads = self._threads_for(rows)
        places = core().ratings.locate(batch.cells.native(), rows, np.maximum(items, -1), n_threads)
        is_open, result = (places < 0) & (items >= 0), np.empty(len(rows))
        for kind, compute in ((is_open, self._choice_probabilities), (~is_open, self._responses)):
            result[kind] = compute(batch, rows[kind], items[kind])
        return result

    def _add_cells(self, news: Ratings) -> None:
        old = Training(self._users, self._items, news._scale, self._cells)
        revision = Revision.of(old, news, None, None, self._threads)
        new = revision.training
        self._response_model = self._response_model.updated(
            new.cells, revision.old_items, self._threads
        )
        self._users, self._items, self._cells = new.users, new.items, new.cells

    def _keep_users(self, rows: np.ndarray) -> None:
        self._users = Ids(self._users.values[rows], "user")
        self._cells = self._cells.take_users(rows)
        self._response_model = fit_responses(self._cells, self._response_model.seed, self._threads)
