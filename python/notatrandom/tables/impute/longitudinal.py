"""The grid of subjects and visits of a table in long form, and rows for absent visits."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..._base.errors import InputError
from ..._base.warnings import DataWarning, warn
from ..._data import CATEGORY, as_frame, has_names, is_polars
from ..constraints import Rules

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_LEAST_ATTENDANCE = 0.1


def visit_times(rules: Rules, ordered: list[int]) -> np.ndarray | None:
    """When each level of a visit comes, if that is certain. Numbers are their own times."""
    assert rules.visit is not None
    levels = rules.columns.levels[rules.visit]
    if rules.visit in ordered or not any(isinstance(level, str) for level in levels):
        return np.arange(len(levels))
    numbers = [_NUMBER.findall(str(level)) for level in levels]
    if len({_NUMBER.sub("", str(level)) for level in levels}) == 1 and len(numbers[0]) == 1:
        times = np.array(numbers, float)[:, 0]  # as in "week 2" and "week 10"
        return times if (times >= 0).all() else None  # "visit-2" may hold a dash or a minus
    return None


def _places(rules: Rules, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's subject and visit, numbered from 0, and the visits' values."""
    assert rules.visit is not None
    subject, visit = (rules.columns.labels[d] for d in (rules.clusters[-1], rules.visit))
    start = f"The table is in long form, with `subject={subject!r}` and `visit={visit!r}`, but"
    if (lacks := np.isnan(values[:, [rules.clusters[-1], rules.visit]]).any(axis=1)).any():
        raise InputError(
            f"{start} {lacks.sum():,} row(s) lack one of them, first at position {lacks.argmax()}.",
            "Fill those cells, or drop the rows.",
        )
    subjects = rules.groups(values)[-1]
    distinct, visits = np.unique(values[:, rules.visit], return_inverse=True)
    if (repeats := pd.Series(subjects * len(distinct) + visits).duplicated().to_numpy()).any():
        raise InputError(
            f"{start} a subject has two rows for one visit, first at position {repeats.argmax()}.",
            "Keep one row for each subject and visit, with a column for each measure.",
        )
    return subjects, visits, distinct


def check_visits(rules: Rules, values: np.ndarray) -> None:
    subjects, _, distinct = _places(rules, values)
    if len(values) < _LEAST_ATTENDANCE * (subjects.max() + 1) * len(distinct):
        raise InputError(
            f"`visit=` has {len(distinct):,} different values, of which subjects share few.",
            "Name the planned visit, such as its week, and keep the actual day in another column.",
            "For rows at irregular times, pass `clusters=` instead.",
        )


def _absent(rules: Rules, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each absent visit, a row of its subject and a row of that visit."""
    subjects, visits, distinct = _places(rules, values)
    is_absent = np.ones((subjects.max() + 1, len(distinct)), bool)
    is_absent[subjects, visits] = False
    by_subject, by_visit = (np.unique(each, return_index=True)[1] for each in (subjects, visits))
    subjects, visits = np.nonzero(is_absent)
    return by_subject[subjects], by_visit[visits]


def warn_of_absent_visits(rules: Rules, values: np.ndarray) -> None:
    assert rules.visit is not None
    if n_absent := len(_absent(rules, values)[0]):
        subject, visit = (rules.columns.labels[d] for d in (rules.clusters[-1], rules.visit))
        warn(
            f"The table is in long form, and has no row for {n_absent:,} visit(s).",
            DataWarning,
            f"To impute those too, pass `subject={subject!r}` and `visit={visit!r}`.",
        )


def absent_rows(rules: Rules, values: np.ndarray) -> np.ndarray:
    """Coded rows that hold only an absent visit, its subject and their survey weight."""
    of_subject, of_visit = _absent(rules, values)
    rows = np.full((len(of_subject), values.shape[1]), np.nan)
    own = rules.clusters if rules.weights is None else [*rules.clusters, rules.weights]
    rows[:, own] = values[of_subject[:, None], own]
    rows[:, rules.visit] = values[of_visit, rules.visit]
    return rows


def with_absent_visits(rules: Rules, X: Any, values: np.ndarray) -> Any:
    """The user's table, followed by a row for each absent visit.

    Such a row has the cells that never vary within a subject, or within a visit.
    """
    of_subject, of_visit = _absent(rules, values)
    if not len(of_subject):
        return X
    frame, (subjects, visits, _) = as_frame(X), _places(rules, values)
    added = {}
    for place, (_, column) in enumerate(frame.items()):
        column = column.reset_index(drop=True)
        added[place] = np.full(len(of_subject), -1)
        for groups, sources in ((visits, of_visit), (subjects, of_subject)):
            if column.groupby(groups).nunique(dropna=False).max() == 1:
                added[place] = sources
    rows = np.arange(len(frame))
    taken = (frame.iloc[:, k].array.take(np.r_[rows, added[k]], allow_fill=True) for k in added)
    longer = pd.DataFrame(dict(enumerate(taken))).set_axis(frame.columns, axis=1)
    if is_polars(X):
        cells = longer.astype(object).where(longer.notna(), None)
        return type(X)(cells.to_dict("list"), schema=X.schema, strict=False)
    if frame.index.dtype.kind in "iu":
        longer.index = frame.index.append(frame.index.max() + 1 + pd.RangeIndex(len(of_subject)))
    return longer if has_names(X) else longer.to_numpy()


def visit_grid(rules: Rules, known: np.ndarray, ordered: list[int]) -> np.ndarray:
    """Subjects x visits of row numbers, for rows that fill the grid.

    Visits in no certain order are taken from the best attended down, as dropout would leave them.
    """
    assert rules.visit is not None
    subjects, visits, distinct = _places(rules, known)
    grid = np.empty((subjects.max() + 1, len(distinct)), np.intp)
    grid[subjects, visits] = np.arange(len(known))
    if rules.columns.kinds[rules.visit] != CATEGORY:
        return grid
    times = visit_times(rules, ordered)
    if times is None or distinct[-1] >= len(times):
        return grid[:, np.argsort(np.bincount(visits, np.isnan(known).sum(axis=1)), kind="stable")]
    return grid[:, np.argsort(times[distinct.astype(np.intp)], kind="stable")]
