"""Points that stand for the levels of a category, so that a Gaussian model can use it."""

import numpy as np
from scipy import sparse

MOST_CONTRASTS = 8  # a category with more levels than this, plus one, is summarised
_MOST_DIMENSIONS = 12
_LEAST_VARIANCE = 0.01


def indicators(cells: np.ndarray, n_levels: int) -> sparse.csr_array:
    """A levels x rows matrix of 0 and 1. A missing cell has no level."""
    rows = np.flatnonzero(~np.isnan(cells))
    places = cells[rows].astype(np.intp), rows
    return sparse.csr_array((np.ones(len(rows)), places), shape=(n_levels, len(cells)))


def look_up(codes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each cell's code, or NaN."""
    padded = np.vstack([codes, np.full(codes.shape[1], np.nan)])
    return padded[np.where(np.isnan(cells), -1, cells).astype(np.intp)]


def contrasts(shares: np.ndarray) -> np.ndarray:
    """Uncorrelated codes of unit variance that tell all levels apart.

    Each sets one level against all the rarer ones.
    """
    order = np.argsort(-shares, kind="stable")
    codes = np.zeros((len(shares), len(shares) - 1))
    for i, level in enumerate(order[:-1]):
        rarer = order[i + 1 :]
        codes[level, i], codes[rarer, i] = 1 / shares[level], -1 / shares[rarer].sum()
    return codes / np.sqrt(shares @ codes**2)


def summaries(
    cells: np.ndarray, n_levels: int, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Codes from the leading directions in which the levels' means of `others` differ.

    Returns the code of each level, and of each row. A row's code leaves the row itself out, or a
    model would learn to trust a rare level's mean too much.
    """
    members = indicators(cells, n_levels)
    known = ~np.isnan(others)
    values = np.where(known, others, 0.0)
    values -= known * values.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    sums, counts = members @ values, members @ known.astype(float)
    weights = counts + _shrinkage(sums, counts, members @ values**2)
    means = sums / weights

    shares = members.sum(axis=1) / members.nnz
    _, deviations, axes = np.linalg.svd(np.sqrt(shares)[:, None] * means, full_matrices=False)
    width = np.clip((deviations**2 > _LEAST_VARIANCE).sum(), 1, _MOST_DIMENSIONS)
    projection = axes[:width].T / np.maximum(deviations[:width], 1e-3)
    left_out = (look_up(sums, cells) - values) / (look_up(weights, cells) - known)
    return means @ projection, left_out @ projection


def _shrinkage(sums: np.ndarray, counts: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Each column's variance within levels over that between them, by one-way ANOVA."""
    n_cells, n_groups = np.maximum(counts.sum(axis=0), 1), (counts > 0).sum(axis=0)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=0)
    within = (squares.sum(axis=0) - explained + 1) / np.maximum(n_cells - n_groups + 1, 1)
    between = (explained - n_groups * within) / n_cells
    return within / np.maximum(between, 1e-3 * within)
