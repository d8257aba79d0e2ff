"""Users' and items' side features as standardised numbers, by id."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._base.checks import check_memory
from ..._base.errors import InputError
from ..._base.warnings import DataWarning, warn
from ..._data import (
    CATEGORY,
    TEXT,
    Columns,
    as_frame,
    centres_and_spreads,
    has_names,
    listed,
    one_hot,
    refuse_lazy,
)
from ._column import Column
from ._ids import Ids, checked_ids, is_text
from ._ratings import Ratings

_CLIP = 5.0  # standard deviations, so that one wild value cannot take over a prior

# Gives the coded features of some ids, and whether each of them has any.
FeatureLookup = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and spreads over the known cells. A column that varies only by rounding is constant."""
    centre, spread = centres_and_spreads(columns)
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)


def standardised(columns: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.nan_to_num((columns - centre) / spread).clip(-_CLIP, _CLIP)


@dataclass(frozen=True, eq=False)
class SideFeatures:
    """The features of one axis, and how to code more of them. What is unknown is 0."""

    label: Hashable  # of the ratings' column of ids
    columns: Columns
    centre: np.ndarray
    spread: np.ndarray
    ids: Ids  # which need not have ratings
    values: np.ndarray  # as `columns` encodes them: a category takes one number

    @classmethod
    def of(cls, table: Any, trained: Ids, label: Hashable) -> "SideFeatures":
        """Standardised over the `trained` ids."""
        ids, table = _split_off_ids(table, trained.axis, label, trained)
        rated = trained.find(ids) >= 0
        _check_coverage(int(rated.sum()), trained, ids)
        columns = _columns_of(table, trained.axis)
        coded = columns.encode(table)
        features = _with_indicators(columns, coded[rated], trained.axis)
        centre, spread = moments(features)
        # Indicators keep their own scale, so that a rare one is not blown up.
        spread[np.isfinite(spread) & np.isin(np.nan_to_num(features), (0, 1)).all(axis=0)] = 0.5
        usable = is_text(ids) == trained.are_text
        rows = _sorted_by_id(ids[usable], coded[usable], trained.axis)
        return cls(label, columns, centre, spread, *rows)

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `FeatureLookup`."""
        rows = self.ids.find(ids)
        coded = np.full((len(ids), len(self.columns)), np.nan)
        coded[rows >= 0] = self.values[rows[rows >= 0]]
        features = _with_indicators(self.columns, coded, self.ids.axis)
        return standardised(features, self.centre, self.spread), rows >= 0

    def for_table(self, table: Any) -> "SideFeatures":
        """The rows of another table with the same columns, in place of these."""
        ids, table = _split_off_ids(table, self.ids.axis, self.label)
        known, values = _sorted_by_id(ids, self.columns.encode(table), self.ids.axis)
        return replace(self, ids=known, values=values)

    def without(self, ids: np.ndarray) -> "SideFeatures":
        kept = np.setdiff1d(np.arange(len(self.ids)), self.ids.find(ids))
        return replace(
            self, ids=Ids(self.ids.values[kept], self.ids.axis), values=self.values[kept]
        )


def side_of(features: SideFeatures | None, ids: np.ndarray) -> np.ndarray:
    """A row of standardised numbers for each id, which has no columns if there are no features."""
    return np.empty((len(ids), 0)) if features is None else features.find(ids)[0]


def id_labels(ratings: Any) -> tuple[Hashable, Hashable]:
    """The names of the columns that the users and the items of `fit`'s argument came from."""
    return ratings._names if isinstance(ratings, Ratings) else ("user", "item")


def lookup_in(fitted: SideFeatures | None, table: Any, axis: str) -> FeatureLookup | None:
    """Finds features in a call's own `table`, and then among those that the fit was given."""
    if table is None:
        return None if fitted is None else fitted.find
    fitted = _required(fitted, axis)
    given = fitted.for_table(table)

    def find(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (first, in_first), (second, in_second) = given.find(ids), fitted.find(ids)
        return np.where(in_first[:, None], first, second), in_first | in_second

    return find


def extended(fitted: SideFeatures | None, table: Any, axis: str) -> SideFeatures | None:
    """`fitted` with the rows of `table`, which overrule its own."""
    if table is None:
        return fitted
    fitted = _required(fitted, axis)
    given = fitted.for_table(table)
    ids = fitted.ids.union(given.ids, f"{axis}_features")
    values = np.empty((len(ids), len(fitted.columns)))
    for part in (fitted, given):
        values[ids.find(part.ids.values)] = part.values
    return replace(fitted, ids=ids, values=values)


def _required(fitted: SideFeatures | None, axis: str) -> SideFeatures:
    if fitted is None:
        setting = f"`{axis}_features=`"
        raise InputError(
            f"This model has not learned what the features of a new {axis} mean.",
            (f"Fit it again with {setting}, or leave them out."),
        )
    return fitted


def _columns_of(table: Any, axis: str) -> Columns:
    columns, doubts = Columns.with_doubts(table)
    if text := columns.labels_of(TEXT):
        doubts.append(
            f"The text in the {axis} features {listed(text)} is nearly unique, so it is not used."
        )
    for doubt in doubts:
        warn(doubt, DataWarning)
    return columns


def _sorted_by_id(ids: np.ndarray, values: np.ndarray, axis: str) -> tuple[Ids, np.ndarray]:
    known = Ids.of(Column(ids, np.arange(len(ids))), axis)
    return known, values[np.argsort(known.find(ids))]


def _with_indicators(columns: Columns, coded: np.ndarray, axis: str) -> np.ndarray:
    width = int(np.maximum(columns.n_levels, 1).sum())
    check_memory(32 * (len(coded) + width) * width, f"{width:,} {axis} features", "Use fewer.")
    parts = []
    for values, kind, n_levels in zip(coded.T, columns.kinds, columns.n_levels, strict=True):
        parts.append(one_hot(values, np.arange(n_levels)) if kind == CATEGORY else values[:, None])
    return np.hstack(parts)


def _split_off_ids(
    table: Any, axis: str, label: Hashable, trained: Ids | None = None
) -> tuple[np.ndarray, Any]:
    """The id of each row, and the table without them. Rows with no ids are for the `trained`."""
    name = f"{axis}_features"
    refuse_lazy(table)
    if isinstance(table, str | os.PathLike):
        raise TypeError(f"{name} must be a frame or an array. Read the file with read_table.")
    if isinstance(table, pd.Series) or (isinstance(table, dict) and not _is_one_row(table)):
        table = pd.DataFrame(table)
    is_indexed = isinstance(table, pd.DataFrame)
    if has_names(table):
        table = as_frame(table)
    if keys := [key for key in (axis, label) if key in list(getattr(table, "columns", ()))]:
        labels, table = table[keys[0]], table.drop(columns=keys[0])
    elif is_indexed:
        labels = table.index
    elif trained is None:
        raise ValueError(
            f"{name} does not say whose its rows are. Pass a frame that is indexed by {axis}, or "
            f"has a column named {axis!r}."
        )
    else:
        table = table.toarray() if sparse.issparse(table) else table
        if len(table) != len(trained):
            raise ValueError(
                f"{name} has {len(table):,} rows for {len(trained):,} {axis}s. Give one for each, "
                f"in sorted order of id, or a frame that is indexed by {axis}."
            )
        return trained.values, table
    column = Column.of(labels)
    distinct = checked_ids(column, axis)
    if len(distinct) < len(column.numbers):
        row, repeated = column.first_marked(np.bincount(column.numbers) > 1)
        raise ValueError(f"{name} has the {axis} {repeated!r} twice (first in {row}). Keep one.")
    return distinct[column.numbers], table


def _is_one_row(mapping: dict[Any, Any]) -> bool:
    return all(map(pd.api.types.is_scalar, mapping.values()))


def _check_coverage(n_found: int, trained: Ids, ids: np.ndarray) -> None:
    name = f"{trained.axis}_features"
    if not n_found:
        raise ValueError(
            f"{name} has none of the {trained.axis}s. Index it by their ids, or give it a column "
            f"named {trained.axis!r}.{trained.mismatch_hint(ids)}"
        )
    if n_found < len(trained):
        warn(
            f"{name} has no row for {len(trained) - n_found:,} {trained.axis}s: they count as "
            "average.",
            DataWarning,
        )
