"""A table of categories as the cells that the mixture's kernel reads."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._base.cells import WITHHELD, Cells
from .._base.warnings import DataWarning, warn
from .._data import CATEGORY, Columns, listed
from .._stats.multinomial import LocalCells, Margins, MixtureParameters

_ITEM_LEVELS = WITHHELD - 1  # the most that a cell's one byte can tell apart


def category_columns(table: Any, *, shared_scale: bool) -> Columns:
    """Every column as a category with the levels that occur in it, or in any column."""
    columns = Columns.of(table, all_categorical=True)
    used = columns.where(CATEGORY)
    if not len(used):
        raise ValueError("LatentClass needs a column of categories in which something is known.")
    n_known = (~columns.missing(table)).sum(axis=0)
    if many := [
        columns.labels[d] for d in np.flatnonzero(columns.n_levels > np.maximum(n_known / 2, 20))
    ]:
        warn(
            f"Most values in the columns {listed(many)} are distinct, and each counts as a level. "
            "Drop ids, and bin measurements or model them with FactorMixture.",
            DataWarning,
        )
    if not shared_scale:
        return columns
    widest = int(columns.n_levels.argmax())
    scale = columns.levels[widest]
    if apart := [
        columns.labels[d]
        for d in used
        if len(columns.levels[d]) > 1 and set(scale).isdisjoint(columns.levels[d])
    ]:
        raise ValueError(
            f"selection='cpt-v' needs columns that share one scale, but {listed(apart)} have no "
            f"level in common with {columns.labels[widest]!r}. Recode or drop them, or use "
            "'ignore'."
        )
    if others := {level for levels in columns.levels for level in levels}.difference(scale):
        scale = pd.factorize(pd.Series([*scale, *others], dtype=object), sort=True)[1].tolist()
    if len(scale) > _ITEM_LEVELS:
        raise ValueError(
            f"selection='cpt-v' needs one scale of at most {_ITEM_LEVELS} levels, and the columns "
            f"have {len(scale):,} between them. Bin them, or use 'ignore'."
        )
    return replace(columns, levels=[scale if levels else [] for levels in columns.levels])


class Slots:
    """A slot is one level of one column. The used columns' slots are numbered in order.

    The kernel's items have few levels, so a column with more is cut into several items. The E-step
    only looks slots up, and does not notice; the M-step sees whole columns.
    """

    def __init__(self, columns: Columns) -> None:
        self.used = columns.where(CATEGORY)
        sizes = columns.n_levels[self.used]
        self.offsets = np.concatenate([[0], np.cumsum(sizes)])
        starts = [
            np.arange(*ends, _ITEM_LEVELS)
            for ends in zip(self.offsets, self.offsets[1:], strict=False)
        ]
        self.item_offsets = np.concatenate([*starts, self.offsets[-1:]])
        self.column = np.repeat(np.arange(len(sizes)), sizes)

    def of_column(self, position: int) -> slice:
        return slice(self.offsets[position], self.offsets[position + 1])

    def cells(self, codes: np.ndarray, answered: np.ndarray | None = None) -> Cells:
        """The known cells of a coded table. Any other that is `answered` counts as withheld."""
        codes = codes[:, self.used]
        stored = ~np.isnan(codes) if answered is None else answered[:, self.used]
        unseen = np.isnan(codes[stored])
        slots = (np.nan_to_num(codes, copy=False) + self.offsets[:-1])[stored].astype(np.int32)
        cells = self.cells_at(np.concatenate([[0], np.cumsum(stored.sum(axis=1))]), slots)
        cells.codes[unseen] = WITHHELD
        return cells

    def cells_at(self, row_offsets: np.ndarray, slots: np.ndarray) -> Cells:
        sizes = np.diff(self.item_offsets)
        items = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        levels = (np.arange(len(items)) - self.item_offsets[items]).astype(np.uint8)
        return Cells(row_offsets, items[slots], levels[slots], len(sizes), int(sizes.max()))


class Answers:
    """A training table with a `source` for the mixture's EM.

    The levels are put in an order that their names do not set. So the start, and every rounding
    after it, is the same whether answers are coded 1 to 6, 0 to 5 or in words.
    """

    def __init__(
        self, slots: Slots, cells: Cells, n_components: int, shared_scale: bool, n_threads: int
    ) -> None:
        self._slots = slots
        given = slots.item_offsets[cells.items] + cells.codes
        self.order = _by_frequency(slots, given, cells.users(), shared_scale)
        cells = slots.cells_at(cells.offsets, np.argsort(self.order).astype(np.int32)[given])
        by_item = Margins.of(cells, slots.item_offsets)
        self.source = LocalCells(cells, by_item, n_components, n_threads)
        self.margins = replace(
            by_item, level_offsets=slots.offsets, withheld=np.zeros(len(slots.used))
        )

    def start(self, n_components: int, rng: np.random.Generator) -> MixtureParameters:
        """Each column's histogram, disturbed for each class."""
        profiles = rng.gamma(2.0, size=(len(self.order), n_components))
        profiles *= self.margins.chosen[:, None] + 0.5
        profiles /= np.add.reduceat(profiles, self._slots.offsets[:-1])[self._slots.column]
        return MixtureParameters(np.full(n_components, 1 / n_components), profiles)


def reordered(parameters: MixtureParameters, order: np.ndarray) -> MixtureParameters:
    """With the slots in this `order`. The response follows the first column's."""
    response = parameters.response
    if response is not None:
        response = response[order[: len(response)]]
    return replace(parameters, profiles=parameters.profiles[order], response=response)


def _by_frequency(
    slots: Slots, given: np.ndarray, rows: np.ndarray, shared_scale: bool
) -> np.ndarray:
    """Each column's slots by count, and equal counts by how common their rows' answers are."""
    counts = np.bincount(given, minlength=len(slots.column))
    commonness = np.bincount(rows, (counts * (1 + slots.column))[given])
    keys = np.array([np.bincount(given, commonness[rows], len(counts)), counts])
    if shared_scale:
        keys = np.tile(keys.reshape(2, len(slots.used), -1).sum(axis=1), len(slots.used))
    return np.lexsort((*keys, slots.column))
