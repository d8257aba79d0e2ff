"""Users' own ids, and their positions in sorted order."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..._base.native import core
from .._errors import MissingIdError
from ._column import Column, plain

_HASHED_SHARE = 16  # to find more than one in so many of the ids, it pays to hash them all


@dataclass(frozen=True, eq=False)
class Ids:
    """The sorted ids of one axis: int64, or objects for strings and for larger integers."""

    values: np.ndarray
    axis: str

    @classmethod
    def of(cls, column: Column, axis: str) -> "Ids":
        """The ids in a column, which must be all integers or all strings."""
        return cls.coding(column, axis)[0]

    @classmethod
    def coding(cls, column: Column, axis: str) -> tuple["Ids", np.ndarray]:
        """`of`, and the position among them of each of the column's distinct values."""
        if (coded := coded_text(column.distinct)) is not None:
            return cls(coded[0], axis), coded[1]
        ids = uniform_ids(column, axis)
        positions = np.empty(len(ids), np.int32)
        order = np.argsort(ids)
        ids = ids[order]
        is_first = np.append(True, ids[1:] != ids[:-1])[: len(ids)]  # 0.0 and -0.0 are one id
        positions[order] = is_first.cumsum() - 1
        return cls(ids[is_first], axis), positions

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_text(self) -> bool:
        return len(self) > 0 and isinstance(self.values[0], str)

    def find(self, ids: np.ndarray) -> np.ndarray:
        """The position of each of the checked `ids`, or -1."""
        if len(ids) == 1 and len(self) and isinstance(ids[0], type(self.values[0])):  # in a server
            place = min(self.values.searchsorted(ids[0]), len(self) - 1)
            return np.array([place if self.values[place] == ids[0] else -1], np.int32)
        positions = np.full(len(ids), -1, np.int32)
        comparable = np.flatnonzero(is_text(ids) == self.are_text)
        if ids.dtype != self.values.dtype == np.int64:
            comparable = comparable[[-(2**63) <= i < 2**63 for i in ids[comparable]]]
        if len(self) and len(comparable):
            wanted = ids[comparable].astype(self.values.dtype)
            if wanted.dtype == object and _HASHED_SHARE * len(wanted) > len(self):
                known = pd.Index(self.values, object)
                positions[comparable] = known.get_indexer(pd.Index(wanted, object))
                return positions
            nearest = np.minimum(np.searchsorted(self.values, wanted), len(self) - 1)
            positions[comparable] = np.where(self.values[nearest] == wanted, nearest, -1)
        return positions

    def union(self, other: "Ids", source: str) -> "Ids":
        return self.extended(other, source)[0]

    def extended(self, other: "Ids", source: str) -> tuple["Ids", np.ndarray]:
        """The union, and the positions of these ids in it."""
        if len(self) and len(other) and self.are_text != other.are_text:
            raise ValueError(
                f"The {self.axis} ids of {source} are like {plain(other.values[0])!r}, and those "
                f"of the ratings are like {plain(self.values[0])!r}. Convert them to one type."
            )
        new, places = (
            other.values[self.find(other.values) < 0],
            np.arange(len(self), dtype=np.int32),
        )
        if not len(new):
            return self, places
        values = self.values.astype(np.result_type(self.values, new), copy=False)
        points = np.searchsorted(values, new.astype(values.dtype))
        places += np.bincount(points, minlength=len(self) + 1)[:-1].cumsum(dtype=np.int32)
        return Ids(np.insert(values, points, new), self.axis), places

    def mismatch_hint(self, unknown: np.ndarray, whose: str = "known") -> str:
        """A sentence if some of the `unknown` ids are not even of this axis's type."""
        others = unknown[is_text(unknown) != self.are_text]
        if not len(self) or not len(others):
            return ""
        given, known = ("an integer", "strings") if self.are_text else ("a string", "integers")
        return (
            f" Type mismatch: the {self.axis} {plain(others[0])!r} is {given}, but the {whose} "
            f"{self.axis} ids are {known}, such as {plain(self.values[0])!r}."
        )


def coded_text(values: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The sorted ids and each row's position, if the array holds only plain strings."""
    if not len(values) or not isinstance(values[0], str):
        return None
    if getattr(values.dtype, "storage", None) == "pyarrow":
        if (texts := values.__arrow_array__()).null_count:
            return None
        positions, distinct = coded_arrow(texts)
        return distinct.to_numpy(zero_copy_only=False), positions
    if isinstance(values, pd.Categorical):  # it is coded already, if its levels are sorted and used
        levels, positions = values.categories, values.codes.astype(np.int32)
        is_coded = (
            type(levels[0]) is str and levels.is_monotonic_increasing and positions.min() >= 0
        )
        is_used = is_coded and np.bincount(positions, minlength=len(levels)).all()
        return (levels.to_numpy(object), positions) if is_used else None
    objects = np.asarray(values, object)
    coded = core().ratings.code_strings(objects)
    return None if coded is None else (objects[coded[1]], coded[0])


def coded_arrow(chunks: Any) -> tuple[np.ndarray, Any]:
    """Each row's position among the sorted, distinct strings of Arrow's chunks, and those."""
    texts = chunks.cast("large_string").combine_chunks()
    _, offsets, data = texts.buffers()
    offsets = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    positions, rows = core().ratings.code_utf8(offsets, np.frombuffer(data or b"", np.uint8))
    return positions, texts.take(rows)


def checked_ids(column: Column, axis: str) -> np.ndarray:
    """A column's distinct ids as int64, or as Python integers and strings."""
    distinct = column.distinct
    if distinct.dtype.kind in "iu" and np.can_cast(distinct.dtype, np.int64):
        return distinct.astype(np.int64)
    if distinct.dtype == object and pd.api.types.infer_dtype(distinct, skipna=False) == "string":
        return np.fromiter(map(str, distinct), object, len(distinct))
    ids = np.fromiter(map(_as_id, distinct), object, len(distinct))
    if (invalid := pd.isna(ids)).any():
        row, value = column.first_marked(invalid)
        if pd.isna(value) is True:
            raise MissingIdError(
                f"The {axis} id in {row} is missing.", "Fill it in or drop the row."
            )
        raise ValueError(
            f"The {axis} id in {row} is {value!r}, but ids must be exact integers or strings. "
            "Read the column as one of those."
        )
    if all(isinstance(i, int) and -(2**63) <= i < 2**63 for i in ids):
        return ids.astype(np.int64)
    return ids


def uniform_ids(column: Column, axis: str) -> np.ndarray:
    """`checked_ids`, which must be all integers or all strings."""
    ids = checked_ids(column, axis)
    if ids.dtype == object:
        textual = is_text(ids)
        if textual.any() and not textual.all():
            (row, text), (other, number) = map(column.first_marked, (textual, ~textual))
            raise ValueError(
                f"The {axis} ids mix strings ({text!r} in {row}) and integers ({number!r} in "
                f"{other}). Convert them to one type, for example with .astype(str)."
            )
    return ids


def _as_id(value: Any) -> int | str | None:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    # pandas turns integers into floats freely. They are exact up to the float's precision.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value) if abs(value) < 2 ** (np.finfo(type(value)).nmant + 1) else None
    return None


def is_text(ids: np.ndarray) -> np.ndarray:
    if ids.dtype != object:
        return np.zeros(len(ids), bool)
    if pd.api.types.infer_dtype(ids, skipna=False) == "string":
        return np.ones(len(ids), bool)
    return np.fromiter((isinstance(i, str) for i in ids), bool, len(ids))
