"""Columns that so nearly fix each other that drawing them in turn cannot change them.

In a row that lacks both, no job gives no hours and no hours give no job, whatever the other columns
say. A chain forgets its start at the rate of the squared maximal correlation (Liu, Wong and Kong
1994), so pairs in which that is high are found, and drawn together.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .encoding import point_masses

_TIGHT = 0.9
_BINS = 8
_CLASSES = 16
_FEWEST_ROWS = 30
_MOST_ROWS = 2000
_MOST_MEMBERS = 8


def find_couplings(known: np.ndarray, columns: list[int], categories: set[int]) -> list[list[int]]:
    """Groups of the columns, with categories first, as their levels tend to rule the numbers."""
    known, width = known[:: 1 + len(known) // _MOST_ROWS], len(columns)
    if width < 2:
        return []
    classes = np.column_stack([_classes(known[:, d], d in categories) for d in columns])
    size = _CLASSES + 1  # with the missing cells
    is_tight = np.zeros((width, width), bool)
    for i in range(1, width):
        cells = (np.arange(i) * size + classes[:, [i]]) * size + classes[:, :i]
        counts = np.bincount(cells.ravel(), minlength=i * size * size).reshape(i, size, size)
        is_tight[i, :i] = _are_tight(counts[:, :-1, :-1])
    labels = connected_components(is_tight, directed=False)[1]
    groups = ([columns[i] for i in np.flatnonzero(labels == k)] for k in range(labels.max() + 1))
    ordered = (sorted(group, key=lambda d: d not in categories) for group in groups)
    return [group for group in ordered if 1 < len(group) <= _MOST_MEMBERS]


def _are_tight(counts: np.ndarray) -> np.ndarray:
    """For tables of counts, by the second singular value of correspondence analysis."""
    margins = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True)
    scaled = counts / np.sqrt(np.maximum(margins, 1))
    tight = (np.square(scaled).sum(axis=(1, 2)) > 1 + _TIGHT**2) & (
        counts.sum(axis=(1, 2)) >= _FEWEST_ROWS
    )
    tight[tight] = np.linalg.svd(scaled[tight], compute_uv=False)[:, 1] > _TIGHT
    return tight


def _classes(cells: np.ndarray, is_category: bool) -> np.ndarray:
    """Each common level or point mass, bins of the other values, and last the missing cells."""
    seen, result = ~np.isnan(cells), np.full(len(cells), _CLASSES)
    _, which, counts = np.unique(cells[seen], return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: _CLASSES - (1 if is_category else _BINS)]
    is_own = (counts >= 5) & (is_category | point_masses(counts))
    kinds = (
        np.zeros(len(counts), int)
        if is_category
        else (np.cumsum(counts) - counts) * _BINS // max(seen.sum(), 1)
    )
    own = commonest[is_own[commonest]]
    kinds[own] = _CLASSES - 1 - np.arange(len(own))
    result[seen] = kinds[which]
    return result
