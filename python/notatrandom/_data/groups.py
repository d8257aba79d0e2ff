"""Columns that label groups of like rows: clusters, and the subjects of a table in long form."""

from collections.abc import Collection
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from .ids import is_named_as_id

FEWEST_CLUSTERS = 10  # a column with fewer values is a category
SIGNIFICANCE = 1e-5
_MOST_VISITS = 50
_MOST_WITNESSES = 20
_LEAST_CORRELATION = 0.05


def holds_labels(column: pd.Series) -> bool:
    kind = column.dtype.kind
    return kind in "iuOU" or (kind == "f" and not (column.dropna() % 1).any())


def find_long_form(
    frame: pd.DataFrame, told: Collection[int] = (), clusters: Collection[int] = ()
) -> tuple[int, int] | None:
    """The subject and the visit, if two complete columns lay the rows out on a grid.

    No pair of their values repeats, where independent columns would have repeated many, and a
    subject's rows are alike. The days and months of a calendar form a grid too, but are not.
    """
    n_rows = len(frame)
    if n_rows < 2 * FEWEST_CLUSTERS:
        return None
    codes = {}
    for d in np.flatnonzero(frame.notna().all().to_numpy()).tolist():
        try:
            if d not in told:
                codes[d] = pd.factorize(frame.iloc[:, d])[0]
        except TypeError:  # cells such as lists, which `Columns` refuses by name
            return None
    counts = {d: int(cells.max()) + 1 for d, cells in codes.items()}
    steps = [d for d, count in counts.items() if 1 < count <= _MOST_VISITS and d not in clusters]
    subjects = [d for d, count in counts.items() if FEWEST_CLUSTERS <= count < n_rows]
    subjects.sort(key=lambda d: (d not in clusters, not is_named_as_id(frame.columns[d])))
    is_text = [dtype.kind not in "iuf" for dtype in frame.dtypes]
    visits = np.array(sorted(steps, key=lambda d: (counts[d], is_text[d])), np.intp)
    n_visits = np.array([counts[d] for d in visits])
    for subject in subjects:
        sizes = np.bincount(codes[subject])
        is_grid = (sizes.max() <= n_visits) & (n_visits < counts[subject])
        is_grid &= counts[subject] * n_visits <= 2 * n_rows
        repeats = sizes @ (sizes - 1) / 2 / n_visits  # at least, if independent
        for visit in visits[is_grid & (repeats > -np.log(SIGNIFICANCE))].tolist():
            keys = codes[subject] * counts[visit] + codes[visit]
            if np.bincount(keys).max() > 1 or not holds_labels(frame.iloc[:, subject]):
                continue
            is_named = subject in clusters or is_named_as_id(frame.columns[subject])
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
        if is_grouped(centred.to_numpy(), subjects, is_number=False):
            return True
    return False


def is_grouped(cells: np.ndarray, labels: np.ndarray, is_number: bool) -> bool:
    """Whether the ranks of the cells differ between labels, and not as they would along a scale."""
    both = ~np.isnan(cells + labels)
    _, groups, sizes = np.unique(labels[both], return_inverse=True, return_counts=True)
    if len(sizes) < FEWEST_CLUSTERS or both.sum() < 1.5 * len(sizes):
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
    return bool(correlation > _LEAST_CORRELATION and fdtrc(*df, between / within) < SIGNIFICANCE)
