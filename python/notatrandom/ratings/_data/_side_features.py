"""Users' and items' side features as standardised numbers, by id."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._base.checks import check_memory
from ..._base.errors import InputError
from ..._base.warnings import DataWarning, holding_warnings, warn
from ..._data import (
    TEXT,
    Columns,
    Design,
    as_frame,
    describe_sentinels,
    has_names,
    listed,
    refuse_lazy,
    suspected_sentinels,
)
from ._column import Column
from ._ids import Ids, checked_ids, is_text
from ._ratings import Ratings

_CLIP = 5.0  # standard deviations, so that one wild value cannot take over a prior
_MOST_TAGS = 200  # of a column. Each is a coefficient of every factor

# Gives the coded features of some ids, and whether each of them has any.
FeatureLookup = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def standardised(columns: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.nan_to_num((columns - centre) / spread).clip(-_CLIP, _CLIP)


@dataclass(frozen=True, eq=False)
class Tags:
    """A column with several tags in a cell, such as "Action|Comedy" or a list."""

    label: Hashable
    separator: str
    names: list[str]

    @classmethod
    def of(cls, label: Hashable, column: pd.Series) -> "Tags | None":
        """Text is split only where that shows the same few parts in many combinations."""
        cells = column.dropna().tolist() if column.dtype.kind == "O" else []
        if any(map(pd.api.types.is_list_like, cells)):
            return cls._commonest(label, "|", Counter(t for x in cells for t in _tags_in(x, "|")))
        texts = Counter(cell for cell in cells if isinstance(cell, str))
        for separator in (mark for mark in "|;," if any(mark in text for text in texts)):
            counts = Counter(tag for text in texts.elements() for tag in _tags_in(text, separator))
            if counts.total() >= 2 * len(counts) and (separator == "|" or len(counts) < len(texts)):
                return cls._commonest(label, separator, counts)
        return None

    @classmethod
    def _commonest(cls, label: Hashable, separator: str, counts: Counter[str]) -> "Tags":
        names = sorted(counts, key=lambda name: (-counts[name], name))[:_MOST_TAGS]
        return cls(label, separator, sorted(names))

    def expand(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with an indicator of each tag in place of this column."""
        if self.label not in table:
            raise InputError(f"The features lack the column {self.label!r}.", "Add it.")
        places = {name: place for place, name in enumerate(self.names)}
        indicators = np.full((len(table), len(places)), np.nan)
        for row in np.flatnonzero(table[self.label].notna()):
            tags = _tags_in(table[self.label].iat[row], self.separator)
            indicators[row] = 0
            indicators[row, [places[tag] for tag in tags if tag in places]] = 1
        labels = [f"{self.label}={name}" for name in self.names]
        parts = table.drop(columns=self.label), pd.DataFrame(indicators, table.index, labels)
        return pd.concat(parts, axis=1)


def _tags_in(cell: Any, separator: str) -> set[str]:
    parts = cell if pd.api.types.is_list_like(cell) else str(cell).split(separator)
    return {str(part).strip() for part in parts} - {""}


@dataclass(frozen=True, eq=False)
class SideFeatures:
    """The features of one axis, and how to code more of them. What is unknown is 0."""

    label: Hashable  # of the column of ids
    tags: list[Tags]
    columns: Columns
    design: Design
    ids: Ids  # which need not have ratings
    values: np.ndarray  # as `columns` encodes them: a category takes one number

    @classmethod
    def of(cls, table: Any, trained: Ids, label: Hashable) -> "SideFeatures":
        """Standardised over the `trained` ids. `label` names the ratings' column of ids."""
        axis = trained.axis
        table = _as_table(table, axis)
        label = _id_label(table, label, trained)
        ids, table = _split_off_ids(table, label, trained, is_fit=True)
        rated = trained.find(ids) >= 0
        _check_coverage(int(rated.sum()), trained, ids)
        named = table.items() if isinstance(table, pd.DataFrame) else ()
        tags = [found for name, column in named if (found := Tags.of(name, column))]
        table = _with_tags(table, tags)
        columns = _columns_of(table, axis)
        width = int(np.maximum(columns.n_levels, 1).sum())
        check_memory(32 * (len(ids) + width) * width, f"{width:,} {axis} features", "Use fewer.")
        coded = columns.encode(table)
        design = Design.of(columns, coded[rated])
        # Indicators keep their own scale, so that a rare one is not blown up.
        is_indicator = np.isin(np.nan_to_num(design.terms(coded[rated])), (0, 1)).all(axis=0)
        design.scales[design.scales <= 1e-12 * np.abs(design.centres)] = np.inf  # only rounding
        design.scales[is_indicator & np.isfinite(design.scales)] = 0.5
        usable = is_text(ids) == trained.are_text
        return cls(label, tags, columns, design, *_sorted_by_id(ids[usable], coded[usable], axis))

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `FeatureLookup`."""
        rows = self.ids.find(ids)
        coded = np.full((len(ids), len(self.columns)), np.nan)
        coded[rows >= 0] = self.values[rows[rows >= 0]]
        return self.design.matrix(coded, clip=_CLIP), rows >= 0

    def for_table(self, table: Any) -> "SideFeatures":
        """The rows of another table with the same columns, in place of these."""
        table = _as_table(table, self.ids.axis)
        ids, table = _split_off_ids(table, self.label, self.ids, is_fit=False)
        coded = self.columns.encode(_with_tags(table, self.tags))
        known, values = _sorted_by_id(ids, coded, self.ids.axis)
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
            f"Fit it again with {setting}, or leave them out.",
        )
    return fitted


def _with_tags(table: Any, tags: list[Tags]) -> Any:
    for column in tags:
        table = column.expand(table)
    return table


def _columns_of(table: Any, axis: str) -> Columns:
    if suspects := suspected_sentinels(table):
        warn(describe_sentinels(suspects)[0], DataWarning, "If they are, replace them with NaN.")
    with holding_warnings():  # their hints name a setting that a recommender lacks
        columns = Columns.of(table)
    if text := columns.labels_of(TEXT):
        warn(
            f"The text in the {axis} features {listed(text)} is nearly unique, so it is not used.",
            DataWarning,
        )
    return columns


def _sorted_by_id(ids: np.ndarray, values: np.ndarray, axis: str) -> tuple[Ids, np.ndarray]:
    known = Ids.of(Column(ids, np.arange(len(ids))), axis)
    return known, values[np.argsort(known.find(ids))]


def _as_table(table: Any, axis: str) -> Any:
    """A pandas frame, or an array."""
    refuse_lazy(table)
    if isinstance(table, str | os.PathLike):
        raise TypeError(
            f"{axis}_features must be a frame or an array. Read the file with read_table."
        )
    if isinstance(table, pd.Series) or (isinstance(table, dict) and not _is_one_row(table)):
        return pd.DataFrame(table)
    if has_names(table):
        return as_frame(table)
    return table.toarray() if sparse.issparse(table) else table


def _id_label(table: Any, label: Hashable, trained: Ids) -> Hashable:
    """The column of ids, if any: one named for the axis, or else one whose name ends in "id" and
    that has most of the `trained` ids, once each.
    """
    axis, names = trained.axis, list(getattr(table, "columns", ()))
    spelled = {re.sub(r"[\W_]", "", str(name)).lower(): name for name in names}
    for name in (axis, label, spelled.get(f"{axis}id"), spelled.get(axis)):
        if name is not None and name in names:
            return name
    if not names or table.index.name is not None:
        return label
    found = [
        name
        for spelling, name in spelled.items()
        if spelling.endswith("id")
        and table[name].is_unique
        and 2 * table[name].isin(trained.values).sum() > min(len(trained), len(table))
    ]
    if len(found) > 1:
        raise InputError(
            f"The ids of `{axis}_features` could be in any of {listed(found)}.",
            f"Rename the right one to {axis!r}.",
        )
    return found[0] if found else label


def _check_row_numbers(table: pd.DataFrame, known: Ids, *, is_fit: bool) -> None:
    """An unnamed index of 0, 1, 2, ... may only number the rows. It stands for ids if those start
    at 0 too, and no column could hold them.
    """
    axis, index = known.axis, table.index
    if index.name is not None or not isinstance(index, pd.RangeIndex) or index.start:
        return
    rivals = [
        name
        for name, column in table.items()
        if column.dtype.kind in "iu"
        and not np.array_equal(column, index)
        and column.is_unique
        and np.isin(known.values, column).all()
    ]
    fits = len(known) and known.values[0] == 0 and (is_fit or len(table) >= len(known))
    if not fits or (is_fit and rivals):
        raise InputError(
            f"`{axis}_features` does not say whose its rows are: its index only counts them.",
            f"If {rivals[0]!r} holds the ids, pass its .set_index({rivals[0]!r})."
            if rivals
            else "",
            f"Give it a column of ids named {axis!r}, or if the index holds them, pass its "
            f".rename_axis({axis!r}).",
        )


def _split_off_ids(
    table: Any, label: Hashable, known: Ids, *, is_fit: bool
) -> tuple[np.ndarray, Any]:
    """The id of each row, and the table without them. In a fit, an array is for the `known` ids."""
    axis, name = known.axis, f"{known.axis}_features"
    if keys := [key for key in (axis, label) if key in list(getattr(table, "columns", ()))]:
        labels, table = table[keys[0]], table.drop(columns=keys[0])
    elif isinstance(table, pd.DataFrame):
        _check_row_numbers(table, known, is_fit=is_fit)
        labels = table.index
    elif not is_fit:
        raise ValueError(
            f"{name} does not say whose its rows are. Pass a frame that is indexed by {axis}, or "
            f"has a column named {axis!r}."
        )
    elif len(table) != len(known):
        raise ValueError(
            f"{name} has {len(table):,} rows for {len(known):,} {axis}s. Give one for each, "
            f"in sorted order of id, or a frame that is indexed by {axis}."
        )
    else:
        return known.values, table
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
