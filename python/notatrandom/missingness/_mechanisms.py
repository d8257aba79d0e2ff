"""Mechanisms as tables of probabilities over discrete data x and response patterns r."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base.checks import check_integer, check_number

_SUM_SLACK = 1e-6


class SelectionFactors(NamedTuple):
    """P(x, r) = P(x) P(r | x)."""

    p_x: Any
    p_r_given_x: Any


class PatternMixtureFactors(NamedTuple):
    """P(x, r) = P(r) P(x | r)."""

    p_r: Any
    p_x_given_r: Any


def classify_mechanism(
    table: Any, *, levels: Sequence[int] | None = None, tol: float = 1e-7
) -> str:
    """Name the mechanism that a table of P(r | x) describes.

    It is MCAR if no pattern's probability depends on x. It is MAR if each pattern's probability
    is the same for all x that agree on the columns which that pattern reveals.

    Parameters
    ----------
    table : array or DataFrame
        A row for each x and a column for each pattern r, in which 1 means observed. In an array
        both run in counting order: 00, 01, 10, 11. It may instead have an axis for each column of
        x, followed by one axis for r or one for each column of r. A frame may label its rows and
        columns, with strings such as "01" or with tuples, and then leave out impossible ones.
        A row of NaN is an x that never occurs.
    levels : sequence of int, optional
        The number of values of each column of x, for a flat array in which they differ.
    tol : float, default=1e-7
        Probabilities this close count as equal.

    Returns
    -------
    {"mcar", "mar", "nmar"}
        The narrowest class that holds the mechanism.

    Examples
    --------
    >>> import notatrandom as nar
    >>> nar.classify_mechanism([[0.5, 0.5], [0.1, 0.9]])  # a 1 is reported more often than a 0
    'nmar'
    """
    tol = check_number("tol", tol)
    rates, xs, patterns = _labelled(_probabilities(table), table, levels)
    possible = ~np.isnan(rates).all(axis=1)
    if (wrong := possible & ~(np.abs(rates.sum(axis=1) - 1) <= _SUM_SLACK)).any():
        raise ValueError(
            f"Each row of P(r | x) must sum to 1, and row {wrong.argmax()} sums to "
            f"{rates[wrong][0].sum():g}. For a joint table, use selection_factorization first."
        )
    if not possible.any():
        raise ValueError("The table of P(r | x) holds only NaN.")
    rates, xs = rates[possible], xs[possible]
    if np.ptp(rates, axis=0).max() <= tol:
        return "mcar"
    xs = xs.T.astype(np.min_scalar_type(xs.max()))  # narrow keys sort fastest
    spreads = (
        _widest_range(rate, xs[revealed]) for rate, revealed in zip(rates.T, patterns, strict=True)
    )
    return "nmar" if any(spread > tol for spread in spreads) else "mar"


def _widest_range(rate: np.ndarray, keys: np.ndarray) -> float:
    """The largest difference between two rates whose columns of `keys` are equal."""
    if not len(keys):
        return np.ptp(rate)
    order = np.lexsort(keys)
    keys, rate = keys[:, order], rate[order]
    firsts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
    return (np.maximum.reduceat(rate, firsts) - np.minimum.reduceat(rate, firsts)).max()


def selection_factorization(joint: Any) -> SelectionFactors:
    """Factor P(x, r) as a model of the data times a model of selection, P(x) P(r | x).

    Parameters
    ----------
    joint : array or DataFrame
        Probabilities or counts, with a row for each x and a column for each pattern r.

    Returns
    -------
    p_x : array or Series
    p_r_given_x : array or DataFrame
        Laid out as `joint`. Each row sums to 1, or is NaN if its x never occurs.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> p_x, p_r_given_x = nar.selection_factorization(np.array([[6, 6], [1, 3]]))
    >>> p_x.tolist(), p_r_given_x[1].tolist()
    ([0.75, 0.25], [0.25, 0.75])
    """
    return SelectionFactors(*_factor(joint, given_axis=0))


def pattern_mixture_factorization(joint: Any) -> PatternMixtureFactors:
    """Factor P(x, r) as a mixture with one distribution for each pattern, P(r) P(x | r).

    Parameters
    ----------
    joint : array or DataFrame
        Probabilities or counts, with a row for each x and a column for each pattern r.

    Returns
    -------
    p_r : array or Series
    p_x_given_r : array or DataFrame
        Laid out as `joint`. Each column sums to 1, or is NaN if its pattern never occurs.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> p_r, p_x_given_r = nar.pattern_mixture_factorization(np.array([[6, 2], [2, 6]]))
    >>> p_r.tolist(), p_x_given_r[:, 0].tolist()
    ([0.5, 0.5], [0.75, 0.25])
    """
    return PatternMixtureFactors(*_factor(joint, given_axis=1))


def _probabilities(table: Any) -> np.ndarray:
    try:
        values = np.asarray(table, dtype=float)
    except (TypeError, ValueError):
        raise ValueError("Give a table of numbers, with any labels in a frame's index.") from None
    if values.ndim < 2 or not values.size:
        raise ValueError(
            f"Give a row for each x and a column for each pattern r, not shape {values.shape}."
        )
    if (values < -_SUM_SLACK).any() or np.isinf(values).any():
        raise ValueError("The table holds a negative or infinite number, which is no probability.")
    return np.maximum(values, 0)


def _factor(joint: Any, given_axis: int) -> tuple[Any, Any]:
    values = _probabilities(joint)
    if values.ndim != 2 or not values.sum() > 0:
        raise ValueError("A joint table must have two axes, no NaN and a positive sum.")
    totals = values.sum(axis=1 - given_axis, keepdims=True)
    marginal = totals.ravel() / totals.sum()
    conditional = values / np.where(totals > 0, totals, np.nan)
    if isinstance(joint, pd.DataFrame):
        return pd.Series(marginal, joint.axes[given_axis]), pd.DataFrame(conditional, *joint.axes)
    return marginal, conditional


def _labelled(
    rates: np.ndarray, table: Any, levels: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table with two axes, the codes of each row's x, and each column's pattern."""
    if rates.ndim > 2:
        levels = _leading_axes(rates.shape) if levels is None else levels
        rates = rates.reshape(-1, 2 ** len(levels))
    row_labels, column_labels = (
        map(_parts, table.axes) if isinstance(table, pd.DataFrame) else (None, None)
    )

    if column_labels is None:
        width = rates.shape[1].bit_length() - 1
        if width == 0 or rates.shape[1] != 2**width:
            raise ValueError(
                f"D columns of data have 2**D patterns, and the table has {rates.shape[1]} "
                "columns. Give every pattern, or label them in a frame, as '01' or (0, 1)."
            )
        column_labels = pd.DataFrame(product((0, 1), repeat=width))
    if not column_labels.isin([0, 1, "0", "1"]).all(axis=None):
        raise ValueError("Label each pattern with a 1 (observed) or 0 for each column, as '01'.")
    patterns = column_labels.isin([1, "1"]).to_numpy()
    width = patterns.shape[1]

    if row_labels is None:
        levels = [round(len(rates) ** (1 / width))] * width if levels is None else levels
        sizes = [check_integer("levels", size) for size in np.ravel(levels).tolist()]
        if len(sizes) != width or math.prod(sizes) != len(rates):
            raise ValueError(
                f"Cannot match {len(rates)} rows to the values of {width} columns. Give the "
                "number of values of each column in levels=, or label the rows in a frame."
            )
        row_labels = pd.DataFrame(product(*map(range, sizes)))
    if width == 1:
        return rates, np.arange(len(rates))[:, None], patterns
    if row_labels.shape[1] != width or row_labels.isna().any(axis=None):
        raise ValueError(f"Label each row with {width} values, one for each column of a pattern.")
    xs = np.column_stack([pd.factorize(column)[0] for _, column in row_labels.items()])
    return rates, xs, patterns


def _leading_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of x, which are followed by one axis for r or by one for each column of r."""
    for width in (len(shape) - 1, len(shape) // 2):
        if shape[width:] in ((2**width,), (2,) * width):
            return shape[:width]
    raise ValueError(
        f"An array of shape {shape} must have an axis for each of D columns of x, followed by "
        "one axis of 2**D patterns or by D axes of length 2."
    )


def _parts(labels: Iterable[Any]) -> pd.DataFrame | None:
    """Labels such as "01" or (0, 1), split into a value for each column. None if they are not."""
    if all(isinstance(label, str | tuple) for label in labels):
        return pd.DataFrame([tuple(label) for label in labels])
    return None
