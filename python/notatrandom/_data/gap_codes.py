"""Gaps in disguise: numbers such as 99, -1 and -999 that stand for "no answer"."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Surveys count down from a row of nines for refused, does not know and not asked.
_NINES = [10**digits - down for digits in range(2, 11) for down in (1, 2, 3, 4)]
_REPEATED = [int(digit * length) for digit in "678" for length in range(2, 8)]
_FRACTIONS = [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_HIGH = np.array([8, 9, *_NINES, *_REPEATED, *_FRACTIONS, 32767, 65535, 2**31 - 1])
_LOW = np.array([*range(-9, 0), *-_HIGH, -9.9, -9.99, -999.25, -32768, -(2**31)])
_ENOUGH_VALUES = 30  # to tell a hole in the range from a small sample


def gap_codes(values: ArrayLike, counts: ArrayLike | None = None) -> list[int | float]:
    """The numbers among `values` that look like codes for a gap, in rising order.

    A code is a customary one, lies at an end of the range, and stands apart from the real values.
    How common it is does not clear it. NaN is passed over. With `counts`, the values are distinct
    and these are their frequencies.
    """
    numbers = np.asarray(values).ravel()
    if not len(numbers) or numbers.dtype.kind not in "iuf":
        return []
    ends = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    if not (_among(ends[:1], _LOW)[0] or _among(ends[1:], _HIGH)[0]):
        return []
    tally = pd.Series(numbers).value_counts() if counts is None else pd.Series(counts, numbers)
    tally = tally[np.isfinite(tally.index) & (tally > 0)].groupby(level=0).sum()
    distinct, frequencies = tally.index.to_numpy(float), tally.to_numpy()
    n_low, n_high = _run(_among(distinct, _LOW)), _run(_among(distinct, _HIGH)[::-1])

    # Each end is judged without the other's suspects, which would stretch the range.
    high = _n_apart(distinct[n_low:], frequencies[n_low:], n_high)
    rest = slice(len(distinct) - high)
    low = max(
        _n_apart(-distinct[rest][::-1], frequencies[rest][::-1], n_low),
        _n_stray_negatives(distinct[rest], frequencies[rest], n_low),
    )
    found = [*distinct[:low], *distinct[len(distinct) - high :]]
    return [int(code) if code.is_integer() else round(float(code), 2) for code in found]


def _among(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Also where a code was stored in single precision."""
    return np.isin(values, codes) | np.isin(values, codes.astype(np.float32))


def _run(marked: np.ndarray) -> int:
    return len(marked) if marked.all() else int(marked.argmin())


def _n_apart(values: np.ndarray, counts: np.ndarray, n_suspects: int) -> int:
    """How many of the last suspects among rising values lie beyond a hole that is no accident."""
    for n_codes in range(min(n_suspects, len(values) - 1), 0, -1):
        real, code = values[:-n_codes], values[-n_codes]
        hole, spread = code - real[-1], real[-1] - real[0]
        far = abs(code) > 50 and hole > 2 * max(spread, 0 if len(real) > 2 else abs(real[-1]))
        heap = (
            len(real) > 1
            and counts[:-n_codes].sum() >= _ENOUGH_VALUES
            and counts[-n_codes:].max() > 2
            and hole > 2 * np.diff(real).max()
        )
        if far or heap:
            return n_codes
    return 0


def _n_stray_negatives(values: np.ndarray, counts: np.ndarray, n_suspects: int) -> int:
    """How many suspects are the only negatives of what is otherwise an amount or a scale."""
    n_codes = int(np.count_nonzero(values < 0))
    real, real_counts = values[n_codes:], counts[n_codes:]
    if not 0 < n_codes <= n_suspects or len(real) < 3:
        return 0
    nearest, heap = values[n_codes - 1], counts[:n_codes].max()
    if nearest >= -3 and real[-1] <= 2 * -values[:n_codes][values[:n_codes] >= -5].min():
        return 0  # a scale around zero, such as -2 to 2
    if real[0] - nearest > np.diff(real[:6]).max():  # a hole, where the lowest values have none
        return n_codes if heap > 2 or real_counts.sum() >= _ENOUGH_VALUES else 0
    # A true tail, as of temperatures, thins out steadily through zero.
    thins_out = heap <= real_counts[0] + 2 and real_counts[0] < real_counts[1:3].max()
    thins_out |= n_codes > 2 and (np.diff(counts[: n_codes + 1]) > 0).all()
    return n_codes if heap > 2 and not thins_out else 0
