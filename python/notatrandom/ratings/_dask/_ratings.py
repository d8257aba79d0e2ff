"""`DaskRatings`: ratings that are too many for one process, grouped by user on Dask workers."""

import operator
from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..._base.checks import check_choice, check_integer
from ..._cluster import current_workers, partitions_of
from ..._data import is_dask
from .._data._column import Column, read_only
from .._data._frame import check_columns
from .._data._ids import Ids
from .._data._ratings import POLICIES, warn_of_missing
from .._data._scale import Scale
from .._data._training import no_ratings
from ._shuffle import RatingSample, Shard, join, pooled_ids, scale_of, split

_SHARD_ROWS = 2**27  # building a shard takes about 30 bytes for each


class DaskRatings:
    """Ratings from a Dask frame, shuffled by user once and kept on the workers.

    `OrdinalFactors` and `MultinomialMixture` fit a Dask frame as it is. Make this to declare the
    scale or the population, or to fit several models after one shuffle. The workers are those of
    the current `distributed` client, and free the ratings when this object is dropped. With no
    client the ratings are held in this process, at five bytes each.

    Parameters
    ----------
    frame : dask.dataframe.DataFrame
        One row for each rating, partitioned in any way.
    user, item, rating, scale, items, duplicates
        As in `Ratings`. "first" and "last" follow the order of the partitions.
    n_users : int, optional
        The size of the whole population, with those who rated nothing: they are evidence about
        selection too. By default, the users who appear in the frame or in the arguments of `fit`.

    Attributes
    ----------
    items : ndarray
        The ids, sorted.
    scale : ndarray
        The levels, as numbers.
    scale_labels : ndarray
        The scale as it was given: the words, or the same numbers.
    n_users, n_items : int
        `len(ratings)` is the number of ratings.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import notatrandom as nar
    >>> frame = nar.simulate_ratings(100, 20, random_state=0)[0].to_frame()
    >>> nar.DaskRatings(dd.from_pandas(frame, 2), n_users=100).n_items
    20
    """

    _on_dask_workers = True

    def __init__(
        self,
        frame: Any,
        *,
        user: Hashable = "user",
        item: Hashable = "item",
        rating: Hashable = "rating",
        scale: Iterable[Any] | None = None,
        n_users: int | None = None,
        items: Iterable[Any] | None = None,
        duplicates: str = "error",
    ) -> None:
        check_choice("duplicates", duplicates, POLICIES)
        if not is_dask(frame) or not hasattr(frame, "columns"):
            raise TypeError(
                "Expected a Dask frame with the columns user, item and rating, not "
                f"{type(frame).__name__}. For data in memory use Ratings, and for a Dask array "
                "with those columns dask.dataframe.from_dask_array."
            )
        check_columns(frame, {"user": user, "item": item, "rating": rating}, "DaskRatings")
        declared = None if scale is None else Scale.declared(scale)
        population = None if n_users is None else check_integer("n_users", n_users)
        catalogue = None if items is None else Ids.of(Column.of(items), "item").values

        self._workers = workers = current_workers()
        samples = workers.fetch(workers.read(RatingSample.of, partitions_of(frame[rating])))
        if not any(sample.n_known for sample in samples):
            raise no_ratings()
        self._scale = scale_of(samples) if declared is None else declared
        n_rows = sum(sample.n_rows for sample in samples)
        n_shards = workers.n_shards(n_rows, _SHARD_ROWS)

        parts = workers.read(
            partial(split, scale=self._scale, items=catalogue, n_shards=n_shards),
            partitions_of(frame[[user, item, rating]]),
        )
        pieces = [
            [workers.submit(operator.getitem, part, shard) for part in parts]
            for shard in range(n_shards)
        ]
        self._shards = workers.each(partial(join, scale=self._scale, duplicates=duplicates), pieces)
        del parts, pieces  # the workers drop each once it is used

        summaries = workers.fetch(workers.each(Shard.summary, self._shards))
        sizes, user_counts, some_users, item_ids = zip(*summaries, strict=True)
        self._some_users = pooled_ids(some_users, "user")[0]
        self._items = pooled_ids(item_ids, "item")[0]
        self._size: int = sum(sizes)
        self.n_users: int = population or sum(user_counts)
        if self.n_users < sum(user_counts):
            raise ValueError(
                f"n_users is {n_users:,}, but the frame has {sum(user_counts):,} users. It must "
                "count the whole population."
            )
        if n_missing := n_rows - sum(sample.n_known for sample in samples):
            warn_of_missing(n_missing, n_rows)

    @property
    def items(self) -> np.ndarray:
        return read_only(self._items.values)

    @property
    def scale(self) -> np.ndarray:
        return read_only(self._scale.values)

    @property
    def scale_labels(self) -> np.ndarray:
        return read_only(self._scale.labels)

    @property
    def n_items(self) -> int:
        return len(self._items)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return (
            f"DaskRatings({len(self):,} ratings, {self.n_users:,} users, {self.n_items:,} items, "
            f"scale {self._scale}, {len(self._shards)} shard(s))"
        )
