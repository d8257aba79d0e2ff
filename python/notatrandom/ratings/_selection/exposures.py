"""Exposures: who could have rated what, such as the buyers of each item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._base.cells import RANDOM, Cells
from ..._base.errors import InputError, InputTypeError
from ..._data import is_dask
from .._data import Ratings
from .._data._column import Column, plain
from .._data._ids import Ids, checked_ids
from .._data._training import Training, as_pairs


@dataclass(frozen=True)
class Exposures:
    """A pair that was rated is one of them."""

    counts: np.ndarray  # by item
    unrated: Cells | None  # the others, each with the code RANDOM, if their users are known

    @classmethod
    def of_counts(cls, given: "Counts", items: Ids, n_chosen: np.ndarray) -> "Exposures":
        counts, places = np.zeros(len(items)), items.find(given.items.values)
        counts[places[places >= 0]] = given.values[places >= 0]
        if len(short := np.flatnonzero(counts < n_chosen)):
            item = short[0]
            raise InputError(
                f"Item {plain(items.values[item])!r} has {n_chosen[item]:,.0f} rating(s), but "
                f"`exposures` counts only {counts[item]:,.0f} user(s) who could have rated it"
                + (f", and {len(short) - 1:,} more items are like it." if short[1:].size else "."),
                "Count every item's buyers, with those who rated it.",
            )
        return cls(counts, None)


@dataclass(frozen=True)
class Counts:
    items: Ids
    values: np.ndarray


def read_exposures(data: Any) -> Ratings | Counts:
    """Pairs, or counts by item."""
    if is_dask(data):
        data = (data[["user", "item"]] if hasattr(data, "columns") else data).compute()
    if isinstance(data, Mapping) and "item" not in data:
        data = pd.Series(data)
    if not isinstance(data, pd.Series):
        try:
            return as_pairs(data)
        except (TypeError, ValueError) as error:
            raise (InputTypeError if isinstance(error, TypeError) else InputError)(
                f"`exposures` cannot be read: {error}",
                "It takes a frame with the columns user and item, or a Series of counts by item.",
            ) from error
    values = pd.to_numeric(data, errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~(np.isfinite(values) & (values >= 0) & (values == values.round()))).any():
        raise InputError(
            f"`exposures` has {plain(data.iloc[wrong.argmax()])!r} for item "
            f"{plain(data.index[wrong.argmax()])!r}, which is no count.",
            "Give the number of users who could have rated each item.",
        )
    column = Column.of(data.index)
    if len(column.distinct) < len(data):
        raise InputError(
            f"`exposures` lists item {plain(data.index[data.index.duplicated()][0])!r} twice.",
            "Give one count for each item.",
        )
    items = Ids.of(column, "item")
    counts = np.empty(len(items))
    counts[items.find(checked_ids(column, "item"))[column.numbers]] = values
    return Counts(items, counts)


def with_exposures(training: Training, data: Any) -> tuple[Training, Exposures | None]:
    """The users and items of the exposures join the population."""
    if data is None:
        return training, None
    given = read_exposures(data)
    if isinstance(given, Counts):
        training = _widened(training, training.users, given.items)
        return training, Exposures.of_counts(given, training.items, _n_chosen(training.cells))
    rated_items = training.items
    training = _widened(training, given._users, given._items)
    check_overlap(rated_items, given)
    cells, exposed = training.cells, given._cells
    rows, items = training.users.find(given.users), training.items.find(given.items)
    keys = _keys(cells)
    others = rows[exposed.users()].astype(np.int64) * cells.n_items + items[exposed.items]
    others = np.setdiff1d(np.union1d(others, keys), keys[cells.codes < RANDOM], assume_unique=True)
    offsets = np.searchsorted(others, np.arange(cells.n_users + 1) * cells.n_items)
    unrated = replace(
        cells,
        offsets=offsets.astype(np.int64),
        items=(others % cells.n_items).astype(np.int32),
        codes=np.full(len(others), RANDOM, np.uint8),
    )
    counts = _n_chosen(cells) + np.bincount(unrated.items, minlength=cells.n_items)
    return training, Exposures(counts, unrated)


def check_overlap(rated_items: Ids, pairs: Ratings) -> None:
    if not (rated_items.find(pairs.items) >= 0).any():
        raise InputError(
            "No item of `exposures` has a rating.",
            "Check that both name their items by the same ids.",
        )


def _keys(cells: Cells) -> np.ndarray:
    return cells.users().astype(np.int64) * cells.n_items + cells.items


def _n_chosen(cells: Cells) -> np.ndarray:
    return np.bincount(cells.chosen.items, minlength=cells.n_items)


def _widened(training: Training, users: Ids, items: Ids) -> Training:
    users, items = (
        training.users.union(users, "exposures"),
        training.items.union(items, "exposures"),
    )
    cells = training.cells
    sizes = np.zeros(len(users) + 1, np.int64)
    sizes[users.find(training.users.values) + 1] = np.diff(cells.offsets)
    columns = items.find(training.items.values)[cells.items]
    cells = Cells(sizes.cumsum(), columns, cells.codes, len(items), cells.n_levels)
    return replace(training, users=users, items=items, cells=cells)
