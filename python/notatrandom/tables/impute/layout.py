"""The imputer's picture of a table: every usable column as a block of real coordinates."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._data import CATEGORY, NUMBER
from ..._persist import lasting_state
from ..constraints import Rules
from .encoding import (
    MOST_CONTRASTS,
    CategoryColumn,
    NumberColumn,
    Part,
    contrasts,
    indicators,
    look_up,
    trusted_range,
)

# In a mixture, noise floors keep components from closing in on the points of a discrete column.
_NUMBER_FLOOR = 1e-4
_CONTRAST_FLOOR = 0.25
_SUMMARY_FLOOR = 0.05
_MOST_DIMENSIONS = 12
_LEAST_VARIANCE = 0.01
_DAY = 86_400.0
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """Coordinates for a group of rows: its shrunken means of other coordinates, on leading axes.

    A row's own cells are left out, or a model would learn to trust a small group's mean too much.
    """

    centres: np.ndarray
    shrinkage: np.ndarray
    projection: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, others: np.ndarray) -> "GroupMeans":
        members, known = indicators(groups, int(np.nanmax(groups)) + 1), ~np.isnan(others)
        centres = np.nansum(others, axis=0) / np.maximum(known.sum(axis=0), 1)
        values = np.where(known, others - centres, 0.0)
        sums, counts = members @ values, members @ known.astype(float)
        shrinkage = _shrinkage(sums, counts, members @ values**2)
        roots = np.sqrt(members.sum(axis=1) / members.nnz)[:, None]
        _, sizes, axes = np.linalg.svd(roots * sums / (counts + shrinkage), full_matrices=False)
        width = np.clip((sizes**2 > _LEAST_VARIANCE).sum(), 1, _MOST_DIMENSIONS)
        return cls(centres, shrinkage, axes[:width].T / np.maximum(sizes[:width], 1e-3))

    def codes(
        self, groups: np.ndarray, others: np.ndarray, counted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The code of each group and of each row, from the rows that are `counted`."""
        members = indicators(groups, int(np.nanmax(groups)) + 1)
        known = ~np.isnan(others) & counted[:, None]
        values = np.where(known, others - self.centres, 0.0)
        sums, weights = members @ values, members @ known.astype(float) + self.shrinkage
        left_out = (look_up(sums, groups) - values) / (look_up(weights, groups) - known)
        return sums / weights @ self.projection, np.einsum("nd,dk->nk", left_out, self.projection)


class PartFacts(NamedTuple):
    """The parts' fields as arrays, so that a call for one row pays nothing for each column."""

    places: np.ndarray
    starts: np.ndarray
    is_category: np.ndarray
    origins: np.ndarray
    trusted_lows: np.ndarray
    trusted_highs: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    units: np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """`parts[j]` models column `places[j]`. `constants` has the one value of others, or NaN.

    Three matrices describe the same rows: values as `Columns` codes them; cells, one column for
    each part; and coordinates, one block of columns for each part. `cluster_means`, one for each
    level of clusters, add coordinates that only predict.
    """

    places: list[int]
    parts: list[Part]
    constants: np.ndarray
    cluster_means: list[GroupMeans]

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)

    @classmethod
    def of(
        cls,
        rules: Rules,
        values: np.ndarray,
        rng: np.random.Generator,
        left_out: Collection[int] = (),
    ) -> tuple["Layout", dict[int, np.ndarray]]:
        """The layout of a training table, and its rows' own codes for summarised categories."""
        columns, unused = rules.columns, {*rules.passed, *left_out}
        layout = cls([], [], np.full(len(columns), np.nan), [])
        is_category = columns.n_levels > 0
        for d, kind in enumerate(columns.kinds):
            if d in unused or not len(known := values[~np.isnan(values[:, d]), d]):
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
                trusted = (known.min(), known.max()) if d in rules.serials else trusted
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
            means = GroupMeans.of(cells[:, j], others)
            codes, blocks[j] = means.codes(cells[:, j], others, np.ones(len(cells), bool))
            parts[j] = CategoryColumn(0.0, shares, codes)
        return replace(self, parts=parts), {j: blocks[j] for j in wanted}

    def in_clusters(self, values: np.ndarray, levels: list[np.ndarray]) -> "Layout":
        if not levels or not self.parts:
            return self
        others = self.coordinates(self.cells(values), True, {})
        return replace(self, cluster_means=[GroupMeans.of(groups, others) for groups in levels])

    def context(
        self, values: np.ndarray, levels: list[np.ndarray], counted: np.ndarray
    ) -> np.ndarray:
        """What the other `counted` rows of each row's clusters say."""
        if not self.cluster_means:
            return np.empty((len(values), 0))
        others = self.coordinates(self.cells(values), True, {})
        pairs = zip(self.cluster_means, levels, strict=True)
        return np.hstack([means.codes(groups, others, counted)[1] for means, groups in pairs])

    @cached_property
    def part_of(self) -> dict[int, int]:
        return {d: j for j, d in enumerate(self.places)}

    def part(self, d: int) -> Part:
        return self.parts[self.part_of[d]]

    @cached_property
    def categories(self) -> dict[int, CategoryColumn]:
        return {j: part for j, part in enumerate(self.parts) if isinstance(part, CategoryColumn)}

    @cached_property
    def numbers(self) -> dict[int, NumberColumn]:
        return {j: part for j, part in enumerate(self.parts) if isinstance(part, NumberColumn)}

    @cached_property
    def skewed(self) -> dict[int, NumberColumn]:
        return {j: part for j, part in self.numbers.items() if part.knots is not None}

    @cached_property
    def facts(self) -> "PartFacts":
        rows = [
            (0, *part.trusted, part.centre, part.scale, part.low, part.high, part.unit)
            if isinstance(part, NumberColumn)
            else (part.origin, 0, (top := len(part.shares) - 1), 0, 1, 0, top, 1)
            for part in self.parts
        ]
        places, starts = np.array(self.places, int), [block.start for block in self.blocks]
        is_category = np.array([j in self.categories for j in range(len(rows))], bool)
        return PartFacts(places, np.array(starts, int), is_category, *np.reshape(rows, (-1, 8)).T)

    @cached_property
    def scales(self) -> np.ndarray:
        """The standard deviation of each of the table's numeric columns."""
        scales = np.zeros(len(self.constants))
        scales[self.facts.places] = self.facts.scales
        return scales

    def ranges(self) -> np.ndarray:
        """The lowest and highest known value and the unit of each column of the table."""
        facts, ranges = self.facts, np.zeros((3, len(self.constants)))
        ranges[:, facts.places] = facts.lows, facts.highs, facts.units
        ranges[:2, facts.places] += facts.origins
        return ranges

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
        return self.blocks[-1].stop + sum(m.projection.shape[1] for m in self.cluster_means)

    def noise_floors(self) -> np.ndarray:
        floors = np.full(self.width, _SUMMARY_FLOOR)
        for part, block in zip(self.parts, self.blocks, strict=True):
            if isinstance(part, NumberColumn):
                floors[block] = np.clip(part.graininess, _NUMBER_FLOOR, _CONTRAST_FLOOR)
            else:
                floors[block] = _SUMMARY_FLOOR if part.summarised else _CONTRAST_FLOOR
        return floors

    def cells(self, values: np.ndarray) -> np.ndarray:
        """Gross errors and unknown levels become NaN."""
        facts = self.facts
        cells = values[:, facts.places] - facts.origins
        is_valid = (cells >= facts.trusted_lows) & (cells <= facts.trusted_highs)
        is_valid &= ~facts.is_category | (cells == np.rint(cells))
        return np.ascontiguousarray(np.where(is_valid, cells, np.nan))

    def coordinates(
        self, cells: np.ndarray, warped: bool, own_codes: dict[int, np.ndarray]
    ) -> np.ndarray:
        facts, (table, firsts, owners) = self.facts, self._level_codes
        result = np.empty((len(cells), self.blocks[-1].stop))
        result[:, facts.starts] = (cells - facts.centres) / facts.scales
        for j, part in self.skewed.items() if warped else ():
            result[:, facts.starts[j]] = part.forward(cells[:, j], True)
        is_coded = facts.is_category[owners]
        levels = np.nan_to_num(cells[:, owners[is_coded]], nan=-1).astype(np.intp)
        result[:, is_coded] = table[firsts + levels]
        for j, codes in own_codes.items():
            result[:, self.blocks[j]] = codes
        return result

    @cached_property
    def _level_codes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each coordinate's codes after a NaN; where they start; and each coordinate's part."""
        runs = [np.r_[np.nan, codes] for part in self.categories.values() for codes in part.codes.T]
        firsts = np.cumsum([1, *map(len, runs)])[:-1]
        widths = [block.stop - block.start for block in self.blocks]
        return np.concatenate([[], *runs]), firsts, np.repeat(np.arange(len(widths)), widths)

    def values(self, cells: np.ndarray) -> np.ndarray:
        """Cells as values, with the constant columns filled in."""
        values = np.tile(self.constants, (len(cells), 1))
        values[:, self.facts.places] = cells + self.facts.origins
        return values

    def pieces(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of rows few enough to hold the probability of every level for each."""
        width = len(self.constants) + sum(len(part.shares) for part in self.categories.values())
        size = max(_CELLS_AT_ONCE // width, 64)
        return (rows[first : first + size] for first in range(0, len(rows), size))


@dataclass(frozen=True, eq=False)
class Rows:
    """Cells with their clusters' `context`. In training, `own_codes` replace the levels'."""

    layout: Layout
    cells: np.ndarray
    context: np.ndarray
    own_codes: dict[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        codes = {j: codes[rows] for j, codes in self.own_codes.items()}
        return Rows(self.layout, self.cells[rows], self.context[rows], codes)

    def without(self, hidden: np.ndarray) -> "Rows":
        codes = {j: np.where(hidden[:, [j]], np.nan, codes) for j, codes in self.own_codes.items()}
        return Rows(self.layout, np.where(hidden, np.nan, self.cells), self.context, codes)

    def coordinates(self, warped: bool) -> np.ndarray:
        if warped not in self._coordinates:
            own = self.layout.coordinates(self.cells, warped, self.own_codes)
            self._coordinates[warped] = np.hstack([own, self.context]) if self.context.size else own
        return self._coordinates[warped]

    @cached_property
    def _coordinates(self) -> dict[bool, np.ndarray]:
        return {}


def _category(known: np.ndarray, rng: np.random.Generator) -> CategoryColumn:
    is_few = np.ptp(known) <= MOST_CONTRASTS
    origin = known.min() if is_few else 0.0
    counts = np.bincount((known - origin).astype(np.intp)).clip(0.5)  # a sample may lack a level
    shares = counts / counts.sum()
    codes = contrasts(shares) if is_few else rng.standard_normal((len(shares), MOST_CONTRASTS))
    return CategoryColumn(origin, shares, codes)


def _shrinkage(sums: np.ndarray, counts: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Each column's variance within levels over that between them, by one-way ANOVA."""
    n_cells, n_groups = np.maximum(counts.sum(axis=0), 1), (counts > 0).sum(axis=0)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=0)
    within = (squares.sum(axis=0) - explained + 1) / np.maximum(n_cells - n_groups + 1, 1)
    between = (explained - n_groups * within) / n_cells
    return within / np.maximum(between, 1e-3 * within)
