"""The imputer's picture of a table: every usable column as a block of real coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._data import CATEGORY, NUMBER, Columns
from ._levels import MOST_CONTRASTS, contrasts, look_up, summaries
from ._numbers import NumberColumn
from ._outliers import trusted_range

# In a mixture, noise floors keep components from closing in on the points of a discrete column.
_NUMBER_FLOOR = 1e-4
_CONTRAST_FLOOR = 0.25
_SUMMARY_FLOOR = 0.05
_DAY = 86_400.0
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """The share and code of each level. A cell holds `origin` plus its level."""

    origin: float
    shares: np.ndarray
    codes: np.ndarray

    @property
    def summarised(self) -> bool:
        return len(self.shares) - 1 > MOST_CONTRASTS

    def screened(self, values: np.ndarray) -> np.ndarray:
        levels = values - self.origin
        return np.where(np.isin(levels, np.arange(len(self.shares))), levels, np.nan)

    def forward(self, levels: np.ndarray, warped: bool) -> np.ndarray:
        return look_up(self.codes, levels)


Part = NumberColumn | CategoryColumn


@dataclass(frozen=True, eq=False)
class Layout:
    """`parts[j]` models column `places[j]`. `constants` has the one value of others, or NaN.

    Three matrices describe the same rows: values as `Columns` codes them; cells, one column for
    each part; and coordinates, one block of columns for each part.
    """

    places: list[int]
    parts: list[Part]
    constants: np.ndarray

    @classmethod
    def of(
        cls, columns: Columns, values: np.ndarray, unused: list[int], rng: np.random.Generator
    ) -> tuple["Layout", dict[int, np.ndarray]]:
        """The layout of a training table, and its rows' own codes for summarised categories."""
        layout = cls([], [], np.full(len(columns), np.nan))
        is_category = columns.n_levels > 0
        for d, kind in enumerate(columns.kinds):
            known = values[~np.isnan(values[:, d]), d]
            if not len(known) or d in unused:
                continue
            if known.min() == known.max():
                layout.constants[d] = known[0]
                continue
            layout.places.append(d)
            # Numbers such as 0 and 1 are a category in all but name.
            two_steps = kind == NUMBER and np.isin(known, np.rint(known.min()) + np.arange(2)).all()
            if kind == CATEGORY or two_steps:
                layout.parts.append(_category(known, rng))
            else:
                trusted = trusted_range(values, d, is_category)
                units = [1.0] if kind == NUMBER else [_DAY, 1.0]
                layout.parts.append(NumberColumn.of(known, trusted, units))
        return layout._summarised(values)

    def _summarised(self, values: np.ndarray) -> tuple["Layout", dict[int, np.ndarray]]:
        """Replace random codes by summaries, in turn, so that related categories get like codes."""
        wanted = [j for j, part in self.categories.items() if part.summarised]
        if not wanted or len(self.parts) == 1:
            return self, {}
        cells, parts = self.cells(values), list(self.parts)
        blocks = [part.forward(cells[:, j], True) for j, part in enumerate(self.parts)]
        for j in wanted:
            shares = self.categories[j].shares
            others = np.column_stack(blocks[:j] + blocks[j + 1 :])
            codes, blocks[j] = summaries(cells[:, j], len(shares), others)
            parts[j] = CategoryColumn(0.0, shares, codes)
        return replace(self, parts=parts), {j: blocks[j] for j in wanted}

    @cached_property
    def categories(self) -> dict[int, CategoryColumn]:
        return {j: part for j, part in enumerate(self.parts) if isinstance(part, CategoryColumn)}

    @cached_property
    def numbers(self) -> dict[int, NumberColumn]:
        return {j: part for j, part in enumerate(self.parts) if isinstance(part, NumberColumn)}

    @property
    def can_warp(self) -> bool:
        return any(part.knots is not None for part in self.numbers.values())

    @cached_property
    def blocks(self) -> list[slice]:
        """Where each part lies among the coordinates."""
        widths = [
            1 if isinstance(part, NumberColumn) else part.codes.shape[1] for part in self.parts
        ]
        ends = np.cumsum(widths).tolist()
        return [slice(end - width, end) for width, end in zip(widths, ends, strict=True)]

    @property
    def width(self) -> int:
        return self.blocks[-1].stop

    def noise_floors(self) -> np.ndarray:
        floors = np.empty(self.width)
        for part, block in zip(self.parts, self.blocks, strict=True):
            if isinstance(part, NumberColumn):
                floors[block] = np.clip(part.graininess, _NUMBER_FLOOR, _CONTRAST_FLOOR)
            else:
                floors[block] = _SUMMARY_FLOOR if part.summarised else _CONTRAST_FLOOR
        return floors

    def cells(self, values: np.ndarray) -> np.ndarray:
        cells = np.empty((len(values), len(self.parts)))
        for j, part in enumerate(self.parts):
            cells[:, j] = part.screened(values[:, self.places[j]])
        return cells

    def coordinates(
        self, cells: np.ndarray, warped: bool, own_codes: dict[int, np.ndarray]
    ) -> np.ndarray:
        return np.column_stack(
            [
                own_codes[j] if j in own_codes else part.forward(cells[:, j], warped)
                for j, part in enumerate(self.parts)
            ]
        )

    def values(self, cells: np.ndarray) -> np.ndarray:
        """Cells as values, with the constant columns filled in."""
        values = np.tile(self.constants, (len(cells), 1))
        for j, part in enumerate(self.parts):
            origin = part.origin if isinstance(part, CategoryColumn) else 0.0
            values[:, self.places[j]] = cells[:, j] + origin
        return values

    def pieces(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of rows few enough to hold the probability of every level for each."""
        width = len(self.constants) + sum(len(part.shares) for part in self.categories.values())
        size = max(_CELLS_AT_ONCE // width, 64)
        return (rows[first : first + size] for first in range(0, len(rows), size))


def _category(known: np.ndarray, rng: np.random.Generator) -> CategoryColumn:
    shares = np.bincount((known - known.min()).astype(np.intp)) / len(known)
    if len(shares) - 1 <= MOST_CONTRASTS:
        return CategoryColumn(known.min(), shares, contrasts(shares))
    return CategoryColumn(0.0, shares, rng.standard_normal((len(shares), MOST_CONTRASTS)))
