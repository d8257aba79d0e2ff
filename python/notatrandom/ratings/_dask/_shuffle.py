"""The workers' side of the shuffle: from a frame's partitions to shards that hold whole users."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._cluster import Held
from .._data._column import Column, plain
from .._data._ids import Ids, uniform_ids
from .._data._ratings import Ratings, assemble, code_axis, conflict_error
from .._data._scale import Scale

_MOST_VALUES = 10_000  # far more than any scale has


@dataclass(frozen=True, eq=False)
class RatingSample:
    """What one partition says about the scale."""

    n_rows: int
    n_known: int
    distinct: pd.Series  # with the labels of their rows

    @classmethod
    def of(cls, ratings: pd.Series) -> "RatingSample":
        distinct = ratings.drop_duplicates().dropna().head(_MOST_VALUES).copy()
        return cls(len(ratings), int(ratings.count()), distinct)


def scale_of(samples: list[RatingSample]) -> Scale:
    """The scale that `Ratings` would find in the partitions together."""
    found = [sample.distinct for sample in samples if sample.n_known]
    orders = {tuple(x.dtype.categories) for x in found if getattr(x.dtype, "ordered", False)}
    if not orders:
        return Scale.inferred(Column.of(pd.concat(found)))
    longest = max(orders, key=len)
    for order in orders:
        if tuple(level for level in longest if level in order) != order:
            raise ValueError(
                f"The partitions disagree on the ordered categories: {list(longest)} and "
                f"{list(order)}. List the levels in DaskRatings(frame, scale=)."
            )
    return Scale.declared(longest)


def shard_of(ids: np.ndarray, n_shards: int) -> np.ndarray:
    """Each user's shard, which depends on the id alone and not on the type of its column."""
    if not (len(ids) and isinstance(ids[0], str)):
        ids = (ids % 2**64 if ids.dtype == object else ids).astype(np.uint64)
    shards = pd.util.hash_array(ids, categorize=False) % np.uint64(n_shards)
    return shards.astype(np.min_scalar_type(n_shards))


@dataclass(frozen=True, eq=False)
class Piece(Held):
    """The rows of one partition that go to one shard, with positions in its own ids."""

    users: np.ndarray
    items: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    levels: np.ndarray  # -1 if missing


def split(
    frame: pd.DataFrame, scale: Scale, items: np.ndarray | None, n_shards: int
) -> list[Piece]:
    """A piece for each shard, from the columns user, item and rating. Rows keep their order."""
    user_column = Column.of(frame.iloc[:, 0])
    users, rows = uniform_ids(user_column, "user"), user_column.numbers
    item_ids, columns = code_axis(frame.iloc[:, 1], "item", items)
    ratings = Column.of(frame.iloc[:, 2])
    levels = ratings.take(scale.levels_of(ratings)).astype(np.int8)
    homes = shard_of(users, n_shards)
    pieces, places = [], np.empty(len(users), np.int32)
    for members, taken in zip(
        _groups(homes, n_shards), _groups(homes[rows], n_shards), strict=True
    ):
        places[members] = np.arange(len(members))
        cells = places[rows[taken]], columns[taken], levels[taken]
        pieces.append(Piece(users[members], item_ids.values, *cells))
    return pieces


def _groups(labels: np.ndarray, n_groups: int) -> list[np.ndarray]:
    ends = np.bincount(labels, minlength=n_groups).cumsum()
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


@dataclass(frozen=True, eq=False)
class Shard(Held):
    ratings: Ratings

    def summary(self) -> tuple[int, int, np.ndarray, np.ndarray]:
        """The numbers of ratings and of users, one user to show the ids' type, and the items."""
        ratings = self.ratings
        return len(ratings), ratings.n_users, ratings.users[:1].copy(), ratings.items


def join(pieces: list[Piece], scale: Scale, duplicates: str) -> Shard:
    users, user_places = pooled_ids([piece.users for piece in pieces], "user")
    items, item_places = pooled_ids([piece.items for piece in pieces], "item")
    rows = np.concatenate([at[piece.rows] for at, piece in zip(user_places, pieces, strict=True)])
    columns = np.concatenate(
        [at[piece.columns] for at, piece in zip(item_places, pieces, strict=True)]
    )
    levels = np.concatenate([piece.levels for piece in pieces], dtype=np.int32)
    shape = len(users), len(items), len(scale)
    cells, conflict = assemble(rows, columns, levels, shape, duplicates)
    if conflict:
        given = pd.unique(levels[(rows == conflict[0]) & (columns == conflict[1]) & (levels >= 0)])
        shown = [repr(label) for label in scale.labels[given[:2]].tolist()]
        user, item = users.values[conflict[0]], items.values[conflict[1]]
        raise conflict_error(user, item, shown, "DaskRatings")
    return Shard(Ratings._of(users, items, scale, cells))


def pooled_ids(parts: Sequence[np.ndarray], axis: str) -> tuple[Ids, list[np.ndarray]]:
    """The ids of all `parts`, and the positions among them of each part's ids."""
    filled = [part for part in parts if len(part)]
    by_type = {isinstance(part[0], str): plain(part[0]) for part in filled}
    if len(by_type) > 1:
        raise ValueError(
            f"The {axis} ids are strings in some partitions ({by_type[True]!r}) and integers in "
            f"others ({by_type[False]!r}). Convert them to one type, for example with .astype(str)."
        )
    ids, positions = code_axis(np.concatenate(filled or [np.empty(0, np.int64)]), axis, None)
    return ids, np.split(positions, np.cumsum([len(part) for part in parts])[:-1])
