"""Telling gross errors, such as typos and -9999, from long tails and from rare groups."""

import numpy as np

_GAP = 3.0
_MOST_OUTLIERS = 0.05
_FEWEST_VALUES = 20
_CORROBORATION = 0.7


def trusted_range(values: np.ndarray, d: int, is_category: np.ndarray) -> tuple[float, float]:
    """The range of column `d` outside which a value is taken for an error.

    It leaves out a few values beyond a wide gap, unless another column accounts for them.
    """
    column = values[:, d]
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(distinct) < _FEWEST_VALUES:
        reach = 1e6 * (distinct[-1] - distinct[0])
        return distinct[0] - reach, distinct[-1] + reach
    lower, middle, upper = distinct[[len(distinct) // 10, len(distinct) // 2, -len(distinct) // 10]]

    def reach_of(side: int) -> float:
        # In a long tail each value is less than _GAP times as far out as the one before.
        distances = side * (distinct[::side] - middle)
        reaches = _GAP * np.maximum(distances, upper - lower)
        share_beyond = 1 - np.cumsum(counts[::side]) / counts.sum()
        gaps = (distances[1:] > reaches[:-1]) & (share_beyond[:-1] <= _MOST_OUTLIERS)
        if not gaps.any():
            return reaches[-1]
        beyond = side * (column - middle) > reaches[gaps.argmax()]
        # One value alone is a code for missing, even where it fills whole rows.
        is_group = np.ptp(column[beyond]) > 0 and _corroborated(values, d, beyond, is_category)
        return reaches[-1 if is_group else gaps.argmax()]

    return middle - reach_of(-1), middle + reach_of(1)


def _corroborated(values: np.ndarray, d: int, marked: np.ndarray, is_category: np.ndarray) -> bool:
    """Whether another column, or the marked rows' commonest level of it, goes with the mark."""
    for e in np.flatnonzero(np.arange(values.shape[1]) != d):
        both = ~np.isnan(values[:, d] + values[:, e])
        mark, other = marked[both], values[both, e]
        if mark.sum() < 2 or mark.all():
            continue
        if is_category[e]:
            other = 1.0 * (other == np.bincount(other[mark].astype(np.intp)).argmax())
        if (size := np.ptp(other)) and abs(np.corrcoef(mark, other / size)[0, 1]) > _CORROBORATION:
            return True
    return False
