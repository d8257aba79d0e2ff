"""Warnings for columns that look like ids or like clusters, which the imputer should be told of."""

import re

import numpy as np
from scipy.special import fdtrc

from ..._base.warnings import DataWarning, warn
from ..._data import CATEGORY, NUMBER, listed
from .._rules import Rules

_ID_NAME = re.compile(r"(?i:(^|[^a-z])id($|[^a-z]))|[a-z]I[dD]$")
_FEWEST_IDS = 30
_FEWEST_CLUSTERS = 10
_FEWEST_NAMED_CLUSTERS = 20  # fewer words are a category, which has an effect for each level
_MOST_ROWS = 20_000
_MOST_WITNESSES = 20
_LEAST_CORRELATION = 0.05
_CHANCE = 1e-5


def warn_of_ids_and_clusters(rules: Rules, known: np.ndarray, declared: np.ndarray) -> None:
    """`declared` marks the columns that the user called categorical."""
    columns = rules.columns
    told = {rules.clusters, rules.weights, *rules.carry, *rules.sources, *rules.bounds}
    numbers = [d for d in columns.where(NUMBER) if d not in rules.carry]
    ids, clusters = [], []
    for d in columns.where(NUMBER, CATEGORY):
        cells, label = known[~np.isnan(known[:, d]), d], columns.labels[d]
        if d in told or declared[d] or len(cells) < _FEWEST_IDS or (cells % 1).any():
            continue
        n_distinct, is_number = len(np.unique(cells)), columns.kinds[d] == NUMBER
        if n_distinct == len(cells):
            is_serial = np.ptp(cells) < min(2 * len(known), len(cells) ** 2 / 20)
            if is_serial or _ID_NAME.search(str(label)):
                ids.append(label)
        elif rules.clusters is None and n_distinct <= len(cells) / 2:
            others = [e for e in numbers[:_MOST_WITNESSES] if e != d]
            sample = known[:: 1 + len(known) // _MOST_ROWS]
            is_many = n_distinct >= (_FEWEST_CLUSTERS if is_number else _FEWEST_NAMED_CLUSTERS)
            if is_many and any(_is_grouped(sample[:, e], sample[:, d], is_number) for e in others):
                clusters.append(label)
    if ids:
        warn(
            f"The columns {listed(ids)} look like ids, yet count as measurements.",
            DataWarning,
            (f"Pass `carry={ids[:10]!r}` to leave them as they are."),
        )
    if clusters:
        warn(
            f"Rows that share a value in the columns {listed(clusters)} are alike, as the pupils "
            "of a school are. Draws that ignore this understate the differences between clusters.",
            DataWarning,
            (f"Pass `clusters={clusters[0]!r}` if it labels clusters."),
            (f"Pass `categorical={clusters[:10]!r}` if it is an ordinary category."),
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
    return bool(correlation > _LEAST_CORRELATION and fdtrc(*df, between / within) < _CHANCE)
