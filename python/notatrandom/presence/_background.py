"""Drawing cells from a grid that is read a window at a time.

A drawn cell is a row of (its row, its column, its layers...).
"""

from collections.abc import Callable, Iterable

import numpy as np

from .._base.errors import InputError
from ._grid import Window

# From a window to its layers x rows x columns, and to the weight of each of its cells.
ReadWeighted = Callable[[Window], tuple[np.ndarray, np.ndarray]]


def draw_evenly(
    read: ReadWeighted, windows: Iterable[Window], n: int, rng: np.random.Generator
) -> np.ndarray:
    """Distinct cells among those with any weight. Each draws a key, and the n lowest win."""
    drawn, cutoff = [], 1.0
    for window in windows:
        cells, weights = read(window)
        keys = rng.random(weights.shape)
        chosen = (keys < cutoff) & (weights > 0)
        places = np.argwhere(chosen) + np.array(window)[:, 0]
        drawn.append(np.column_stack([keys[chosen], places, cells[:, chosen].T]))
        if sum(map(len, drawn)) > 2 * n:
            drawn = [_lowest(drawn, n)]
            cutoff = drawn[0][-1, 0]
    return _lowest(drawn, n)[:, 1:]


def draw_by_weight(
    read: ReadWeighted, windows: Iterable[Window], n: int, rng: np.random.Generator
) -> np.ndarray:
    """With replacement, or the most visited cells would be drawn too seldom.

    Each of n draws passes to a new window with that window's share of the weight so far.
    """
    drawn, total = np.empty((0, 0)), 0.0
    for window in windows:
        cells, weights = read(window)
        if (weights < 0).any():
            raise InputError(
                (f"`bias` holds {weights.min():g}, and an effort cannot be negative."),
                "Give the effort itself, and not its logarithm.",
            )
        if not (weight := weights.sum()):
            continue
        drawn = drawn if total else np.empty((n, 2 + len(cells)))
        total += weight
        passing = rng.choice(n, rng.binomial(n, weight / total), replace=False)
        chosen = rng.choice(weights.size, len(passing), p=weights.ravel() / weight)
        rows, columns = np.unravel_index(chosen, weights.shape)
        drawn[passing, :2] = np.column_stack([rows, columns]) + np.array(window)[:, 0]
        drawn[passing, 2:] = cells[:, rows, columns].T
    return drawn


def _lowest(parts: list[np.ndarray], n: int) -> np.ndarray:
    table = np.concatenate(parts)
    return table[np.argsort(table[:, 0])[:n]]
