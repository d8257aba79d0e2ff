"""Roles that a table shows by itself: ids, tick boxes and long form; and those that it hints at."""

import re
from collections.abc import Collection, Hashable
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ..._base.warnings import DataWarning, warn
from ..._data import CATEGORY, NUMBER, id_columns, listed
from .rules import Rules

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "seqn", "subjid", "usubjid", "patientid", "caseid"}
# These also name counts, so they make an id only of a column that runs 1, 2, 3, ...
_SERIAL_WORDS = {"no", "nr", "number", "index", "unnamed", "row", "rownames", "key", "case"}
_SERIAL_WORDS |= {"patient", "subject", "record", "participant", "respondent", "person"}
_FEWEST_CELLS = 30
_FEWEST_CLUSTERS = 10
_FEWEST_NAMED_CLUSTERS = 20  # fewer words are a category, which has an effect for each level
_MOST_VISITS = 50
_MOST_ROWS = 20_000
_MOST_WITNESSES = 20
_LEAST_CORRELATION = 0.05
_SIGNIFICANCE = 1e-5


def _words(label: Hashable) -> set[str]:
    return {word.lower() for word in _WORD.findall(str(label))}


def _holds_labels(column: pd.Series) -> bool:
    kind = column.dtype.kind
    return kind in "iuOU" or (kind == "f" and not (column.dropna() % 1).any())


def find_ids(frame: pd.DataFrame, told: Collection[int]) -> tuple[list[int], list[int]]:
    """Columns that are named as ids: those that label single rows, and those that repeat."""
    single, repeated = list[int](), list[int]()
    for d, words in enumerate(map(_words, frame.columns)):
        if d not in told and not words.isdisjoint(_ID_WORDS):
            cells = frame.iloc[:, d].dropna()
            if len(cells) > 1 and _holds_labels(cells):
                (single if cells.is_unique else repeated).append(d)
    return single, repeated


def find_serials(rules: Rules, values: np.ndarray) -> tuple[list[int], list[int]]:
    """Columns that run 1, 2, 3, ...: those that are named as ids, and those that may be times."""
    columns, told = rules.columns, {*rules.passed, *rules.sources, *rules.bounds, rules.weights}
    serials = [d for d in id_columns(columns, values) if columns.kinds[d] == NUMBER]
    serials = [d for d in serials if d not in told]
    ids = [d for d in serials if not _words(columns.labels[d]).isdisjoint(_SERIAL_WORDS)]
    others = [d for d in serials if d not in ids]
    if labels := [columns.labels[d] for d in others]:
        warn(
            f"The columns {listed(labels)} look like ids. They count as measurements within their "
            "present range, and as unknown beyond it.",
            DataWarning,
            f"Pass `carry={labels[:10]!r}` to leave them as they are.",
        )
    return ids, others


def find_long_form(
    frame: pd.DataFrame, told: Collection[int], clusters: list[int]
) -> tuple[int, int] | None:
    """The subject and the visit, if two complete columns lay the rows out on a grid.

    No pair of their values repeats, where independent columns would have repeated many, and a
    subject's rows are alike. The days and months of a calendar form a grid too, but are not.
    """
    n_rows = len(frame)
    if n_rows < 2 * _FEWEST_CLUSTERS:
        return None
    codes = {}
    for d in np.flatnonzero(frame.notna().all().to_numpy()).tolist():
        try:
            if d not in told:
                codes[d] = pd.factorize(frame.iloc[:, d])[0]
        except TypeError:  # cells such as lists, which `Columns` refuses by name
            return None
    counts = {d: int(cells.max()) + 1 for d, cells in codes.items()}
    visits = [d for d, count in counts.items() if 1 < count <= _MOST_VISITS]
    subjects = [d for d, count in counts.items() if _FEWEST_CLUSTERS <= count < n_rows]
    subjects.sort(key=lambda d: (d not in clusters, _words(frame.columns[d]).isdisjoint(_ID_WORDS)))
    visits.sort(key=lambda d: (counts[d], frame.dtypes.iloc[d].kind not in "iuf"))
    for subject in subjects:
        sizes = np.bincount(codes[subject])
        for visit in visits:
            is_grid = sizes.max() <= counts[visit] < counts[subject]
            is_grid &= counts[subject] * counts[visit] <= 2 * n_rows and visit not in clusters
            repeats = sizes @ (sizes - 1) / 2 / counts[visit]  # at least, if independent
            if is_grid and repeats > -np.log(_SIGNIFICANCE):
                keys = codes[subject] * counts[visit] + codes[visit]
                if np.bincount(keys).max() > 1 or not _holds_labels(frame.iloc[:, subject]):
                    continue
                is_named = subject in clusters or _words(frame.columns[subject]) & _ID_WORDS
                others = frame.drop(columns=frame.columns[[subject, visit]])
                if is_named or _are_alike(others, codes[subject], codes[visit]):
                    return subject, visit
    return None


def _are_alike(frame: pd.DataFrame, subjects: np.ndarray, visits: np.ndarray) -> bool:
    """Whether a subject's cells go together, given the visit, in a column that is to be imputed."""
    is_open = frame.isna().any().to_numpy()
    for _, column in islice(frame.loc[:, is_open | ~is_open.any()].items(), _MOST_WITNESSES):
        cells = pd.Series(column.factorize(sort=True)[0]).mask(column.isna().to_numpy())
        centred = cells - cells.groupby(visits).transform("mean")
        if _is_grouped(centred.to_numpy(), subjects, is_number=False):
            return True
    return False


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
        if n_distinct < _FEWEST_CLUSTERS:
            groupings.append(d)
        elif d not in declared and not rules.clusters and n_distinct <= len(cells) / 2:
            others = [e for e in numbers[:_MOST_WITNESSES] if e != d]
            is_many = is_number or n_distinct >= _FEWEST_NAMED_CLUSTERS
            if is_many and any(_is_grouped(sample[:, e], sample[:, d], is_number) for e in others):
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
        is_skipped = (counts == 0) & (expected > -np.log(_SIGNIFICANCE / counts.size))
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


def _is_grouped(cells: np.ndarray, labels: np.ndarray, is_number: bool) -> bool:
    """Whether the ranks of the cells differ between labels, and not as they would along a scale."""
    both = ~np.isnan(cells + labels)
    _, groups, sizes = np.unique(labels[both], return_inverse=True, return_counts=True)
    if len(sizes) < _FEWEST_CLUSTERS or both.sum() < 1.5 * len(sizes):
        return False
    _, which, counts = np.unique(cells[both], return_inverse=True, return_counts=True)
    if is_number and len(counts) < 3:  # a flag's steps along a scale are too uneven to judge
        return False
    ranks = (np.cumsum(counts) - counts / 2)[which] - both.sum() / 2
    means, df = np.bincount(groups, ranks) / sizes, (len(sizes) - 1, len(ranks) - len(sizes))
    within = np.square(ranks - means[groups]).sum() / df[1] + 1e-9
    between = sizes @ means**2 / df[0]
    if is_number:
        # Along a scale such as age, neighbours have like means. The median passes over a few jumps.
        steps = np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
        if steps.mean() < 0.55 * between or np.median(steps) < 0.15 * between:
            return False
        between, df = min(between, steps.mean()), (2 * df[0] // 3, df[1])
    correlation = (between - within) / (between + (sizes.mean() - 1) * within)
    return bool(correlation > _LEAST_CORRELATION and fdtrc(*df, between / within) < _SIGNIFICANCE)
