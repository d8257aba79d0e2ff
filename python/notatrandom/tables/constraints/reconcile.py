"""Changing fills, as little as may be, to agree with the known cells that follow from them.

A known body-mass index fixes a missing weight, and known working hours imply a job.
"""

import numpy as np

from ..._data import CATEGORY
from .rules import Rules

_MOST_COMBINATIONS = 500
_RESTARTS = 20
_BISECTIONS = 50
_CELLS_AT_ONCE = 2**18


def reconcile(rules: Rules, values: np.ndarray, known: np.ndarray) -> None:
    for d in rules.sources:
        if np.isnan(known[:, d]).all():
            continue
        free = sorted(rules.sources[d] & rules.options.keys())
        rows = np.flatnonzero(~np.isnan(known[:, d]) & np.isnan(known[:, free]).any(axis=1))
        is_number = rules.columns.kinds[d] != CATEGORY
        is_measured = is_number and d in rules.derived and not rules.formulas[d].is_condition
        for mend in (_solved_inputs, _nearest_agreeing)[0 if is_measured else 1 :]:
            if len(rows := rows[_conflicts(rules, d, values[rows], known[rows])]):
                values[rows] = mend(rules, d, free, values[rows], known[rows])


def _conflicts(rules: Rules, d: int, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The rows that contradict the known cell of column d, or its inputs' bounds."""
    whole = rules.concluded(values, known)
    wrong = rules.conflicts(d, whole, known, rules.slack.get(d, 0.0))
    for e in rules.sources[d] & rules.bounds.keys():
        low, high = rules.limits(e, whole)
        wrong |= np.isnan(known[:, e]) & ((values[:, e] < low) | (values[:, e] > high))
    return wrong


def _solved_inputs(
    rules: Rules, d: int, free: list[int], values: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Solve for one missing input. Where the others' fills leave no root, try others."""
    rng, missing, trial = np.random.default_rng(0), np.isnan(known), values.copy()
    waiting = np.ones(len(values), bool)
    for _ in range(_RESTARTS):
        for e in filter(rules.units.__contains__, free):
            if len(rows := np.flatnonzero(waiting & missing[:, e])):
                trial[rows, e] = _solved(rules, d, e, trial[rows], known[rows])
                rows = rows[~_conflicts(rules, d, trial[rows], known[rows])]
                values[rows], waiting[rows] = trial[rows], False
        waiting &= missing[:, free].sum(axis=1) > 1
        if not waiting.any():
            break
        for e in free:
            trial[missing[:, e], e] = rng.choice(rules.options[e])
    return values


def _solved(rules: Rules, d: int, e: int, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The value of column e nearest to its fill that gives the known d, by bisection."""
    fills, options = values[:, e].copy(), rules.options[e]

    def miss(cells: np.ndarray | float) -> np.ndarray:
        values[:, e] = cells
        return rules.formula(d, rules.concluded(values, known)) - known[:, d]

    reach = np.ptp(options) * np.array([0.02, 0.2, 1.0, 10.0])
    grid = np.r_[options[0] - reach[::-1], options, options[-1] + reach]
    if options[0] >= 0:
        grid = np.r_[options[0] * np.array([1e-3, 0.1, 0.5]), np.maximum(grid, 0)]
    grid = np.union1d(grid, 0.0)  # where squares turn
    signs = np.sign([miss(point) for point in grid])
    distances = abs((grid[:-1, None] + grid[1:, None]) / 2 - fills)
    distances[~(signs[:-1] * signs[1:] <= 0)] = np.inf
    nearest = distances.argmin(axis=0)
    low, high = grid[nearest], grid[nearest + 1]
    at_low = signs[nearest, np.arange(len(fills))]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_short = (np.sign(miss(middle)) == at_low) & (at_low != 0)
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    root = np.where(abs(miss(low)) < abs(miss(high)), low, high)
    if unit := rules.units[e]:
        rounded = np.rint(root / unit) * unit
        root = np.where(abs(miss(rounded)) <= rules.slack[d] + 1e-12, rounded, root)
    return np.where(np.isfinite(distances.min(axis=0)), root, fills)


def _nearest_agreeing(
    rules: Rules, d: int, free: list[int], values: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Try other values of the `free` columns, one column at a time and then together."""
    free = [e for e in free if np.isnan(known[:, e]).any()]
    changes = [{e: option} for e in free for option in rules.options[e]]
    rng = np.random.default_rng(0)
    for _ in range(_MOST_COMBINATIONS if len(free) > 1 else 0):
        changes.append({e: rng.choice(rules.options[e]) for e in free})
    options = np.array([[change.get(e, np.nan) for e in free] for change in changes])
    spans = np.array([np.ptp(rules.options[e]) if e in rules.units else 0 for e in free])
    best, least = values.copy(), np.full(len(values), np.inf)
    for start in range(0, len(options), size := max(_CELLS_AT_ONCE // values.size, 1)):
        tried = options[start : start + size, None]  # changes x rows x free columns
        cells = np.where(np.isnan(known[:, free]) & ~np.isnan(tried), tried, values[:, free])
        moved = abs(cells - values[:, free])
        costs = np.where(spans > 0, moved / np.maximum(spans, 1e-300), moved > 0).sum(axis=2)
        change, rows = np.nonzero(costs < least)
        trial = values[rows]
        trial[:, free] = cells[change, rows]
        costs[change, rows] += np.where(_conflicts(rules, d, trial, known[rows]), np.inf, 0)
        rows = np.flatnonzero(costs.min(axis=0) < least)
        best[rows[:, None], free] = cells[costs.argmin(axis=0)[rows], rows]
        least = np.minimum(least, costs.min(axis=0))
    return best
