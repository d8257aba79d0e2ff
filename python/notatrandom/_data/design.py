"""The design matrix of a table: numbers standardised, categories as indicators."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .columns import CATEGORY, EMPTY, TEXT, Columns
from .moments import centres_and_spreads

_NO_LEVEL = -1


@dataclass(frozen=True, eq=False)
class Design:
    """Terms made from the `values` of `Columns.encode`, and their standardisation.

    Term j is column `sources[j]` as it is, or if `levels[j]` is not negative, the indicator of that
    level. A missing category is missing in all its indicators. A constant term has an infinite
    scale, so that it standardises to 0.
    """

    sources: np.ndarray
    levels: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(
        cls,
        columns: Columns,
        values: np.ndarray,
        used: Iterable[int] | None = None,
        *,
        drop_first: bool = False,
        min_share: float = 0.0,
    ) -> "Design":
        """The terms of the `used` columns in that order, less any that are empty or free text.

        A category has an indicator for each level that has `min_share` of its known cells. With
        `drop_first`, the first is left out as the reference, unless the rarer levels together are
        common enough to be that.
        """
        sources: list[int] = []
        levels: list[int] = []
        for d in range(len(columns)) if used is None else used:
            if columns.kinds[d] == CATEGORY:
                shown = _shown(values[:, d], len(columns.levels[d]), min_share, drop_first)
            else:
                shown = [] if columns.kinds[d] in (EMPTY, TEXT) else [_NO_LEVEL]
            sources += [d] * len(shown)
            levels += shown
        plain = cls.unscaled(sources, levels)
        centres, scales = centres_and_spreads(plain.terms(values))
        return cls(plain.sources, plain.levels, centres, scales)

    @classmethod
    def unscaled(cls, sources: Iterable[int], levels: Iterable[int]) -> "Design":
        places, codes = np.fromiter(sources, np.int64), np.fromiter(levels, np.int64)
        return cls(places, codes, np.zeros(len(places)), np.ones(len(places)))

    def __len__(self) -> int:
        return len(self.sources)

    def terms(self, values: np.ndarray) -> np.ndarray:
        """Rows x terms in the original units, with NaN where a value is missing."""
        terms = np.take(values, self.sources, axis=1)
        np.equal(terms, self.levels, out=terms, where=(self.levels >= 0) & ~np.isnan(terms))
        return terms

    def matrix(self, values: np.ndarray, *, fill: float = 0.0, clip: float = np.inf) -> np.ndarray:
        """The standardised terms, within `clip` of 0. A missing one is `fill`: 0 is the mean."""
        matrix = self.terms(values)
        matrix -= self.centres
        matrix /= self.scales
        np.clip(matrix, -clip, clip, out=matrix)
        matrix[np.isnan(matrix)] = fill
        return matrix

    def take(self, chosen: np.ndarray) -> "Design":
        """Only some of the terms, such as `np.isfinite(design.scales)`: those that vary."""
        arrays = self.sources, self.levels, self.centres, self.scales
        return Design(*(array[chosen] for array in arrays))

    def names(self, columns: Columns, pattern: str = "{}={}") -> list[str]:
        """Each term's name. `pattern` joins a column's name to a level."""
        return [
            str(columns.labels[d])
            if level < 0
            else pattern.format(columns.labels[d], columns.levels[d][level])
            for d, level in zip(self.sources, self.levels, strict=True)
        ]


def _shown(codes: np.ndarray, n_levels: int, min_share: float, drop_first: bool) -> list[int]:
    """The levels that get an indicator."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels)
    is_common = counts >= min_share * counts.sum()
    rest_is_reference = counts[~is_common].sum() >= max(min_share * counts.sum(), 1)
    return np.flatnonzero(is_common)[int(drop_first and not rest_is_reference) :].tolist()
