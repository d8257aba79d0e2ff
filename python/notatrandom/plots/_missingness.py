"""The patterns of missing values in a table, and the detection curve."""

from typing import Any

import numpy as np
from scipy import special

from .._base.checks import check_integer, import_extra
from .._base.errors import InputError
from .._data import as_frame
from ..missingness import Diagnosis
from ..missingness._patterns import pattern_table
from ._axes import given_or_new

_KNOWN, _MISSING = "#dde5ec", "#c8452d"
_MOST_CURVES = 50


def missing_patterns(
    table: Any, *, max_patterns: int = 20, max_columns: int = 40, ax: Any = None
) -> Any:
    """Draw the commonest patterns of missing values, one on each line, with their counts.

    Parameters
    ----------
    table : DataFrame, array or Diagnosis
    max_patterns : int, default=20
    max_columns : int, default=40
        The columns with most missing values come first. Complete ones are left out.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> visits = pd.DataFrame(rng.normal(size=(200, 4)), columns=["may", "june", "july", "august"])
    >>> dropped_out = (rng.random(visits.shape) < 0.1).cumsum(axis=1) > 0
    >>> ax = nar.plots.missing_patterns(visits.mask(dropped_out))
    """
    patterns = table.patterns if isinstance(table, Diagnosis) else pattern_table(table)
    counts = patterns.index.to_numpy()
    shares = counts @ patterns.to_numpy() / counts.sum()
    n_columns = min(check_integer("max_columns", max_columns), np.count_nonzero(shares) or 10**9)
    order = np.argsort(-shares, kind="stable")[:n_columns]
    shown = patterns.iloc[: check_integer("max_patterns", max_patterns), order]

    size = (max(2.5 + 0.3 * shown.shape[1], 5.5), 2.2 + 0.22 * len(shown))
    ax = given_or_new(ax, figsize=size)
    colours = import_extra("matplotlib.colors", "plot").ListedColormap([_KNOWN, _MISSING])
    ax.pcolormesh(shown.to_numpy(float), cmap=colours, vmin=0, vmax=1, edgecolors="white")
    names = [f"{str(name)[:25]} ({shares[d]:.0%})" for name, d in zip(shown, order, strict=True)]
    ax.set_xticks(
        np.arange(len(names)) + 0.5,
        names,
        rotation=45,
        ha="right",
        parse_math=False,
        rotation_mode="anchor",
    )
    ax.set_yticks(np.arange(len(shown)) + 0.5, [f"{count:,}" for count in shown.index])
    ax.set(ylim=(len(shown), 0), ylabel="rows", xlabel="column (share missing)")
    covered = counts[: len(shown)].sum() / counts.sum()
    ax.set_title(f"Missing in red: {len(shown)} of {len(counts):,} patterns, {covered:.0%} of rows")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def detection_curve(model: Any, table: Any = None, *, ax: Any = None) -> Any:
    """Draw each column's probability of detecting a value, against that value.

    Parameters
    ----------
    model : Imputer, FactorMixture or Diagnosis
        With a detection curve.
    table : frame or array, optional
        Adds a histogram of its known values in the curve's columns.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> table = rng.normal(20, 2, (300, 1)) + rng.normal(0, 0.5, (300, 6))
    >>> table[table + rng.normal(size=table.shape) < 18] = np.nan
    >>> model = nar.FactorMixture(1, 1, detection=True, random_state=0).fit(table)
    >>> ax = nar.plots.detection_curve(model, table)
    """
    curve = model.detection if isinstance(model, Diagnosis) else model.detection_
    if curve is None:
        raise InputError("There is no detection curve to draw.", "Fit with `detection=True`.")
    logged, slope = curve["log2"].iloc[0], curve["slope"].iloc[0]
    intercepts = np.unique(curve["intercept"])
    ends = (np.array([[-3], [3]]) - np.quantile(intercepts, [0.05, 0.95])) / slope
    ax = given_or_new(ax, figsize=(6, 3.8))
    if table is not None:
        values = as_frame(table)[curve.index].to_numpy(float, na_value=np.nan)
        values = np.log2(values[values > 0]) if logged else values[~np.isnan(values)]
        counts, ends = np.histogram(values, 50)
        ax.stairs(counts / counts.max(), ends, fill=True, color=_KNOWN, label="known values")
    grid = np.linspace(ends.min(), ends.max(), 200)
    shown = intercepts[:: len(intercepts) // _MOST_CURVES + 1]
    lines = ax.plot(
        grid,
        special.ndtr(shown + slope * grid[:, None]),
        color=_MISSING,
        alpha=max(1 / np.sqrt(len(shown)), 0.2),
    )
    lines[0].set_label("detection curve")
    ax.set(xlabel="log2 value" if logged else "value", ylabel="probability of detection")
    ax.set_ylim(0, 1.03)
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
