"""The rating scale: which values there are, and the level of each rating."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._base.checks import bad_setting, check_number
from ..._base.errors import InputError
from .._errors import NotANumberError, TooManyLevelsError
from ._clicks import FOR_CLICKS
from ._column import Column, plain

MAX_LEVELS = 101
_SLACK = 1e-4  # of a step, for ratings that were stored in single precision


@dataclass(frozen=True, eq=False)
class Scale:
    """Ascending numbers. A scale of words keeps them in `words`, and counts them as 1..V."""

    values: np.ndarray
    words: np.ndarray | None = None

    @classmethod
    def declared(cls, levels: Any) -> "Scale":
        if isinstance(levels, Scale):
            return levels
        if isinstance(levels, str | set | frozenset) or not np.iterable(levels):
            raise InputError(
                f"`scale` must list the levels from lowest to highest, not {levels!r}."
            )
        labels = np.array([_as_label(level) for level in levels], dtype=object)
        if not 1 <= len(labels) <= MAX_LEVELS or labels.ndim != 1:
            raise InputError(f"`scale` must list from 1 to {MAX_LEVELS} levels, not {len(labels)}.")
        if len(set(labels)) < len(labels):
            raise InputError(f"`scale` lists a level twice: {labels.tolist()}.")
        if all(isinstance(label, str) for label in labels):
            return cls(np.arange(1, len(labels) + 1), labels)
        values = _as_numbers(labels)
        if not np.isfinite(values).all() or (np.diff(values) <= 0).any():
            raise InputError(
                f"`scale` must be all words, or finite numbers that rise, not {labels.tolist()}."
            )
        return cls(_tidy(values))

    @classmethod
    def inferred(cls, column: Column) -> "Scale":
        """The coarsest even grid that holds every rating."""
        hint = "List the words from lowest to highest in `scale=`."
        numbers = _finite_numbers(column, hint, "An ordered categorical serves too.")
        values = np.unique(numbers[~np.isnan(numbers)])
        if len(values) < 2 or len(np.unique(_tidy(values[[0, -1]]))) < 2:  # 0.3 and 0.1 + 0.2
            return cls(_tidy(values[:1]))
        shares = (values - values[0]) / (values[-1] - values[0])
        for n_steps in range(1, MAX_LEVELS if len(values) <= 4 * MAX_LEVELS else 0):
            levels = np.rint(shares * n_steps)
            if np.abs(shares * n_steps - levels).max() <= _SLACK:
                grid = np.linspace(values[0], values[-1], n_steps + 1)
                grid[levels.astype(int)] = values
                return cls(_tidy(grid))
        raise TooManyLevelsError(
            f"The ratings take {len(values):,} distinct values from {values[0]:g} to "
            f"{values[-1]:g}, which fit no even scale of up to {MAX_LEVELS} levels.",
            "Bin them, for example with pandas.cut(ratings, 5, labels=False).",
            "Or list an uneven scale in `scale=`.",
            FOR_CLICKS if values[0] == 1 and (values % 1 == 0).all() else "",
        )

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels.tolist())

    @property
    def labels(self) -> np.ndarray:
        return self.values if self.words is None else self.words

    def __str__(self) -> str:
        labels = [repr(label) for label in self.labels.tolist()]
        return f"[{', '.join(labels if len(labels) <= 11 else [*labels[:3], '...', labels[-1]])}]"

    def lowest_from(self, like_threshold: Any) -> int:
        """The first level that is at least a number, or a word of the scale."""
        if isinstance(like_threshold, str) and like_threshold in (labels := self.labels.tolist()):
            return int(labels.index(like_threshold))
        if isinstance(like_threshold, str):
            raise bad_setting(
                "like_threshold", f"a number, or a word of the scale {self}", like_threshold
            )
        number = check_number("like_threshold", like_threshold, low=-np.inf)
        return int(np.searchsorted(self.values, number - 1e-9 * abs(number)))

    def levels_of(self, column: Column) -> np.ndarray:
        """The level of each distinct rating of a column, or -1 where it is missing."""
        missing = pd.isna(column.distinct)
        levels: np.ndarray
        if self.words is not None:
            level_of = {word: level for level, word in enumerate(self.words)}
            levels = np.array([level_of.get(_as_label(x), -1) for x in column.distinct], np.int32)
        elif len(self):
            numbers = _finite_numbers(column, f"Use the scale {self}.")
            levels = np.searchsorted((self.values[1:] + self.values[:-1]) / 2, numbers)
            slack = 2 * _SLACK * (np.diff(self.values).min() if len(self) > 1 else 1)
            levels = np.where(np.abs(self.values[levels] - numbers) <= slack, levels, -1)
        else:
            levels = np.full(len(missing), -1)
        if (off_scale := (levels < 0) & ~missing).any():
            row, value = column.first_marked(off_scale)
            raise InputError(
                f"The rating {value!r} in {row} is not on the scale {self}.",
                "Correct it if it is wrong.",
                "Or list every level, not only the ends, in `scale=` for the training data.",
            )
        return levels.astype(np.int32)


def _as_label(level: Any) -> Any:
    """The bins of `pandas.cut` count as words."""
    return str(level) if isinstance(level, pd.Interval) else plain(level)


def _as_numbers(values: np.ndarray) -> np.ndarray:
    """Floats, with NaN for whatever is not a number."""
    if values.dtype == np.float32:
        return values.astype(str).astype(float)  # 0.1, not 0.10000000149
    if values.dtype == object:
        return np.array([_as_number(value) for value in values], dtype=float)
    return values.astype(float)


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _finite_numbers(column: Column, *hints: str) -> np.ndarray:
    numbers = _as_numbers(column.distinct)
    if (infinite := np.isinf(numbers)).any():
        row, _ = column.first_marked(infinite)
        raise ValueError(f"The rating in {row} is infinite. Correct it, or use NaN for not rated.")
    if (words := np.isnan(numbers) & ~pd.isna(column.distinct)).any():
        row, value = column.first_marked(words)
        raise NotANumberError(f"The rating {value!r} in {row} is not a number.", *hints)
    return numbers


def _tidy(values: np.ndarray) -> np.ndarray:
    """Integers where all the values are whole, and otherwise floats with no rounding noise."""
    values = np.array([float(f"{value:.15g}") for value in values])
    whole = (values == np.rint(values)).all() and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if whole else values
