"""Roles that a table shows by itself: ids and tick boxes; and those that it hints at."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from ..._base.warnings import DataWarning, warn
from ..._data import CATEGORY, NUMBER, id_columns, listed
from ..._data.groups import FEWEST_CLUSTERS, SIGNIFICANCE, holds_labels, is_grouped
from ..._data.ids import is_named_as_id, words
from .rules import Rules

# These words also name counts, so they make an id only of a column that runs 1, 2, 3, ...
_SERIAL_WORDS = {"no", "nr", "number", "index", "unnamed", "row", "rownames", "key", "case"}
_SERIAL_WORDS |= {"patient", "subject", "record", "participant", "respondent", "person"}
_FEWEST_CELLS = 30
_FEWEST_NAMED_CLUSTERS = 20  # fewer words are a category, which has an effect for each level
_MOST_ROWS = 20_000
_MOST_WITNESSES = 20


def find_ids(frame: pd.DataFrame, told: Collection[int]) -> tuple[list[int], list[int]]:
    """Columns that are named as ids: those that label single rows, and those that repeat."""
    single, repeated = list[int](), list[int]()
    for d, label in enumerate(frame.columns):
        if d not in told and is_named_as_id(label):
            cells = frame.iloc[:, d].dropna()
            if len(cells) > 1 and holds_labels(cells):
                (single if cells.is_unique else repeated).append(d)
    return single, repeated


def find_serials(rules: Rules, values: np.ndarray) -> tuple[list[int], list[int]]:
    """Columns that run 1, 2, 3, ...: those that are named as ids, and those that may be times."""
    columns, told = rules.columns, {*rules.passed, *rules.sources, *rules.bounds, rules.weights}
    serials = [d for d in id_columns(columns, values) if columns.kinds[d] == NUMBER]
    serials = [d for d in serials if d not in told]
    ids = [d for d in serials if not words(columns.labels[d]).isdisjoint(_SERIAL_WORDS)]
    others = [d for d in serials if d not in ids]
    if labels := [columns.labels[d] for d in others]:
        warn(
            f"The columns {listed(labels)} look like ids. They count as measurements within their "
            "present range, and as unknown beyond it.",
            DataWarning,
            f"Pass `carry={labels[:10]!r}` to leave them as they are.",
        )
    return ids, others


def find_tick_boxes(rules: Rules, values: np.ndarray) -> list[int]:
    """Columns that hold one level, or 1, or nothing. Their empty cells mean something else."""
    kinds, lowest = np.array(rules.columns.kinds), np.fmin.reduce(values, axis=0)
    is_box = (lowest == np.fmax.reduce(values, axis=0)) & np.isnan(values).any(axis=0)
    is_box &= (kinds == CATEGORY) | ((kinds == NUMBER) & (lowest == 1))
    told = {*rules.passed, *rules.sources, *rules.bounds}
    boxes = [d for d in np.flatnonzero(is_box).tolist() if d not in told]
    if boxes:
        warn(
            f"The columns {listed([rules.columns.labels[d] for d in boxes])} have one known value, "
            "as a tick box has, so they are left as they are.",
            DataWarning,
            "To use them, write a second value into the cells that are not ticked.",
        )
    return boxes


def warn_of_roles(rules: Rules, known: np.ndarray, declared: Collection[int]) -> None:
    """Point out what could be meant in two ways. `declared` columns were called categorical."""
    columns = rules.columns
    told = {*rules.passed, rules.visit, rules.weights, *rules.sources, *rules.bounds}
    numbers = [d for d in columns.where(NUMBER) if d not in rules.passed]
    sample = known[:: 1 + len(known) // _MOST_ROWS]
    is_whole = ~(sample % 1 > 0).any(axis=0) & ((~np.isnan(sample)).sum(axis=0) >= _FEWEST_CELLS)
    clusters, groupings = [], []
    for d in (d for d in columns.where(NUMBER, CATEGORY) if is_whole[d] and d not in told):
        cells, is_number = known[~np.isnan(known[:, d]), d], columns.kinds[d] == NUMBER
        n_distinct = len(np.unique(cells))
        if n_distinct < FEWEST_CLUSTERS:
            groupings.append(d)
        elif d not in declared and not rules.clusters and n_distinct <= len(cells) / 2:
            others = [e for e in numbers[:_MOST_WITNESSES] if e != d]
            is_many = is_number or n_distinct >= _FEWEST_NAMED_CLUSTERS
            if is_many and any(is_grouped(sample[:, e], sample[:, d], is_number) for e in others):
                clusters.append(d)
    if labels := [columns.labels[d] for d in clusters]:
        codes = [columns.labels[d] for d in clusters if columns.kinds[d] == NUMBER][:10]
        warn(
            f"Rows that share a value in the columns {listed(labels)} are alike, as the pupils "
            "of a school are. Draws that ignore this understate the differences between clusters.",
            DataWarning,
            f"Pass `clusters={labels[0]!r}` if it labels clusters.",
            f"Pass `categorical={codes!r}` if it is an ordinary category." if codes else "",
        )
    _warn_of_skips(rules, sample, groupings)


def _warn_of_skips(rules: Rules, known: np.ndarray, groupings: list[int]) -> None:
    """A column that a whole group lacks may not apply to it, or may not have been asked of it."""
    labels, is_known = rules.columns.labels, ~np.isnan(known)
    is_open = is_known.any(axis=0) & ~is_known.all(axis=0)
    is_open[[*rules.passed, *rules.sources, *rules.bounds]] = False
    open_columns, skipped = np.flatnonzero(is_open), dict[Hashable, tuple[Hashable, str]]()
    seen = is_known[:, open_columns].astype(np.float32)
    for d in groupings if len(open_columns) else []:
        levels = np.unique(known[is_known[:, d], d])
        members = (known[:, d] == levels[:, None]).astype(np.float32)
        counts, sizes = members @ seen, members.sum(axis=1, keepdims=True)
        expected = sizes * counts.sum(axis=0) / sizes.sum()
        is_skipped = (counts == 0) & (expected > -np.log(SIGNIFICANCE / counts.size))
        for k, j in zip(*np.nonzero(is_skipped), strict=True):
            names = rules.columns.levels[d]
            level = repr(names[int(levels[k])]) if names else f"{levels[k]:g}"
            skipped.setdefault(labels[open_columns[j]], (labels[d], level))
    if skipped:
        label, (by, level) = next(iter(skipped.items()))
        rule = {label: f"{by} != {level}"}
        warn(
            f"A whole group of rows lacks the columns {listed(list(skipped))}: {label!r} is never "
            f"known where {by!r} is {level}. They are imputed there from the other rows.",
            DataWarning,
            f"If the column does not apply to that group, pass `applies={rule!r}`.",
        )
