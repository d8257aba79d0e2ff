"""What a rating model is fitted to: chosen, withheld and random cells on one population."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.errors import InputError, InputTypeError
from ..._base.warnings import DataWarning, warn
from ..._data import column_names
from ._clicks import FOR_CLICKS, OUTCOME_NAMES, refuse_misses, warn_of_clicks
from ._column import Column, check_id_count
from ._frame import frame_columns, has_columns
from ._ids import Ids
from ._log import Log
from ._ratings import Ratings, assemble, code_axis
from ._scale import Scale
from ._side_features import SideFeatures, side_of
from ._times import TIME_NAMES, time_column

_ONE_LEVEL = Scale(np.ones(1, np.int64))


@dataclass(frozen=True)
class Training:
    users: Ids
    items: Ids
    scale: Scale
    cells: Cells
    user_features: SideFeatures | None = None
    item_features: SideFeatures | None = None

    @classmethod
    def gather(cls, train: Any, random_ratings: Any = None, withheld: Any = None) -> "Training":
        """Read and merge the arguments of `fit`."""
        chosen = as_ratings(train)
        if not len(chosen):
            raise no_ratings()
        check_scale(chosen._scale)
        warn_of_clicks(chosen._cells, chosen.scale_labels)
        training = cls.merge(chosen, *read_extras(random_ratings, withheld, chosen._scale))
        if random_ratings is not None and not training.has_random:
            warn_of_unused_random()
        return training

    @classmethod
    def merge(
        cls,
        chosen: Ratings,
        random: Ratings | None,
        hidden: Ratings | None,
        hidden_source: str = "withheld",
    ) -> "Training":
        """A pair that appears twice is chosen rather than hidden, and hidden rather than random."""
        parts = [(chosen, chosen._cells.codes)]
        users, items = chosen._users, chosen._items
        if hidden is not None:
            parts.append((hidden, np.full(len(hidden._cells.codes), WITHHELD, np.uint8)))
            users = users.union(hidden._users, hidden_source)
            items = items.union(hidden._items, hidden_source)
        if random is not None:
            parts.append((random, random._cells.codes + np.uint8(RANDOM)))
            users = users.union(random._users, "random_ratings")
            items = items.union(random._items, "random_ratings")
        if len(parts) == 1:
            return cls(users, items, chosen._scale, chosen._cells)

        rows = np.concatenate([users.find(part.users)[part._cells.users()] for part, _ in parts])
        columns = np.concatenate([items.find(part.items)[part._cells.items] for part, _ in parts])
        codes = np.concatenate([codes for _, codes in parts], dtype=np.int32)
        cells, _ = assemble(rows, columns, codes, (len(users), len(items), len(chosen.scale)))
        return cls(users, items, chosen._scale, cells)

    def with_features(
        self, user_features: Any, item_features: Any, names: tuple[Hashable, Hashable]
    ) -> "Training":
        """`names` are those of the columns by which the two tables may be matched."""
        sides = zip((user_features, item_features), (self.users, self.items), names, strict=True)
        users, items = (None if side[0] is None else SideFeatures.of(*side) for side in sides)
        return replace(self, user_features=users, item_features=items)

    def side_features(self) -> tuple[np.ndarray, np.ndarray]:
        """A row of standardised numbers for each user, and for each item."""
        users = side_of(self.user_features, self.users.values)
        return users, side_of(self.item_features, self.items.values)

    def of_users(self, rows: np.ndarray) -> "Training":
        """The population narrowed to the users at the ascending `rows`."""
        users = Ids(self.users.values[rows], "user")
        return replace(self, users=users, cells=self.cells.take_users(rows))

    @property
    def has_random(self) -> bool:
        return bool(self.cells.code_counts[RANDOM:].any())


class Choices(NamedTuple):
    """A log, with the ids of its rows and items."""

    users: Ids
    items: Ids
    log: Log

    @classmethod
    def of_exposures(cls, data: Any) -> "Choices":
        """A frame's other columns, which may hold the ratings, do not say what was chosen."""
        if not isinstance(data, Ratings):
            labels: dict[str, Hashable] = {"user": "user", "item": "item"}
            labels |= {} if (time := time_column(data)) is None else {"time": time}
            columns = dict(zip(labels, frame_columns(data, **labels), strict=True))
            data = as_clicks(columns)
        return cls(data._users, data._items, data._log() or Log.of(data._cells))


def read_extras(
    random_ratings: Any, withheld: Any, scale: Scale
) -> tuple[Ratings | None, Ratings | None]:
    return (
        None if random_ratings is None else known_only(as_ratings(random_ratings, scale)),
        None if withheld is None else as_pairs(withheld),
    )


def no_ratings() -> ValueError:
    return ValueError("There are no ratings to fit. Check the frame and its rating column.")


def warn_of_unused_random() -> None:
    warn(
        "`random_ratings` holds no pair that its user did not also choose to rate, so it "
        "says nothing about selection and was not used.",
        DataWarning,
    )


def check_scale(scale: Scale) -> None:
    if len(scale) < 2:
        raise InputError(
            f"The scale {scale} has one level, so there is nothing to predict.",
            FOR_CLICKS,
            "For ratings, list every level in `scale=`.",
        )


def as_ratings(data: Any, scale: Scale | None = None) -> Ratings:
    """`Ratings` from a frame or from `Ratings`, on `scale` if one is given."""
    if not isinstance(data, Ratings):
        return Ratings(data, scale=scale)
    if scale is None or np.array_equal(data._scale.labels, scale.labels):
        return data
    cells = data._cells
    used = np.flatnonzero(cells.code_counts[:WITHHELD])
    numbers = np.searchsorted(used, cells.codes[cells.codes != WITHHELD])
    recoded = np.full(WITHHELD + 1, WITHHELD, np.uint8)
    recoded[used] = scale.levels_of(Column(data._scale.labels[used], numbers))
    cells = Cells(cells.offsets, cells.items, recoded[cells.codes], cells.n_items, len(scale))
    ratings = data._with(cells, data._times)
    ratings._scale, ratings._repeats = scale, data._repeats
    return ratings


def as_pairs(data: Any, time: Hashable | None = None) -> Ratings:
    """The pairs of `Ratings`, or of a frame with the columns user and item."""
    if isinstance(data, Ratings):
        return data
    users, items = frame_columns(data, user="user", item="item")
    rows = {"user": users, "item": items, "rating": np.ones(len(users), np.int8)}
    if time is not None:
        (rows["time"],) = frame_columns(data, time=time)
    return Ratings(rows, scale=_ONE_LEVEL)


def has_only_clicks(data: Any) -> bool:
    """Whether it is a frame with no column that could be a rating."""
    others = {"user", "item", *TIME_NAMES}
    return has_columns(data) and all(str(name).lower() in others for name in column_names(data))


def as_withheld(clicks: Any, scale: Scale) -> Ratings:
    """Clicks as pairs that were chosen, and whose ratings on `scale` are unknown."""
    pairs = as_clicks(clicks)
    pairs = pairs._withholding(np.ones(len(pairs), bool))
    pairs._scale, pairs._cells = scale, replace(pairs._cells, n_levels=len(scale))
    return pairs


def as_clicks(data: Any) -> Ratings:
    """Pairs on a scale of one level: a frame's, a sparse matrix's positive cells, or known ones.

    They keep their times, or else their counts if some pair has two.
    """
    if isinstance(data, np.ndarray):
        raise InputTypeError(
            "An array could list pairs, or be a table of users x items.",
            "For pairs pass pandas.DataFrame(array, columns=['user', 'item']).",
            "For a table pass scipy.sparse.csr_array(array).",
        )
    if sparse.issparse(data):
        check_id_count(max(data.shape), "users or items")
        pairs = Ratings.from_matrix(sparse.csr_array(data) > 0, scale=[0, 1])
    else:
        pairs = known_only(as_pairs(data, time_column(data)))
        refuse_misses(_outcomes(data), is_frame=not isinstance(data, Ratings))
    cells = replace(pairs._cells, codes=np.zeros_like(pairs._cells.codes), n_levels=1)
    clicks = Ratings._of(pairs._users, pairs._items, _ONE_LEVEL, cells)
    clicks._times, clicks._repeats, clicks._counts = pairs._times, pairs._repeats, pairs._counts
    if clicks._times is None and not isinstance(data, Ratings):
        counts = _counts(data, clicks)
        clicks._counts = counts.astype(np.float32) if (counts > 1).any() else None
    return clicks


def _counts(data: Any, clicks: Ratings) -> np.ndarray:
    """How often each pair of the `clicks` is in the matrix or frame that they were read from."""
    if sparse.issparse(data):
        matrix = sparse.csr_array(data, dtype=float, copy=True)
        matrix.sum_duplicates()
        return np.rint(matrix.data[matrix.data > 0]).clip(1, 2**24)
    users, items = frame_columns(data, user="user", item="item")
    if len(users) == len(clicks):
        return np.ones(len(clicks), np.uint8)
    rows, columns = code_axis(users, "user", None)[1], code_axis(items, "item", None)[1]
    return np.unique(rows * np.int64(clicks.n_items) + columns, return_counts=True)[1]


def _outcomes(data: Any) -> dict[str, np.ndarray]:
    """The distinct values of the columns that may say whether a row was a click at all."""
    if isinstance(data, Ratings):
        return {"rating": data.scale[data._cells.code_counts[: len(data.scale)] > 0]}
    names = [name for name in column_names(data) if str(name).lower() in OUTCOME_NAMES]
    return {str(name): Column.of(*frame_columns(data, outcome=name)).distinct for name in names}


def known_only(ratings: Ratings) -> Ratings:
    return ratings._where(ratings._cells.codes != WITHHELD) if ratings.n_withheld else ratings


def cells_on(ratings: Ratings, rows: np.ndarray, items: Ids) -> Cells:
    """The cells of the users at `rows`, recoded to `items`. Other items are dropped."""
    return ratings._cells.take_users(rows).with_items_at(items.find(ratings.items), len(items))
