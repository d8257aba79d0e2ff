"""Imputed values beside observed ones, the traces of the chains, and tipping points."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from .._data import as_frame, has_names
from ._axes import given_or_new, subplots

_COLOURS = {"observed": "#4878a8", "imputed": "#c8452d"}
_MOST_PANELS = 12
_MOST_LEVELS = 12


def imputed_values(
    table: Any, imputed: Any, *, columns: Sequence[Hashable] | None = None, axes: Any = None
) -> Any:
    """Compare the distributions of each column's imputed and observed values.

    Draws should look plausible beside the observed values. They may differ from them, as under
    missing at random they should. Single fills are means and modes, so they are always narrower.

    Parameters
    ----------
    table : frame or array
        The table with its missing values.
    imputed : frame or array, or a list of them
        The result of `transform`, `impute` or `sample_imputations`.
    columns : list, optional
        By default the twelve with most imputed cells.
    axes : matplotlib Axes or a sequence of them, optional
        One for each column.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> table = rng.normal(size=(200, 1)) + rng.normal(size=(200, 2))
    >>> table[table[:, 0] > 1, 1] = np.nan
    >>> draws = nar.Imputer(random_state=0).fit(table).sample_imputations(table, 5)
    >>> len(nar.plots.imputed_values(table, draws))
    1
    """
    frame = as_frame(table)
    many = isinstance(imputed, list | tuple) and all(
        has_names(item) or np.ndim(item) == 2 for item in imputed
    )
    fills = _fills(frame, [as_frame(item) for item in (imputed if many else [imputed])])
    if columns is None:
        columns = sorted(fills, key=lambda name: -len(fills[name]))[:_MOST_PANELS]
    if not len(columns) or any(name not in fills for name in columns):
        raise ValueError(f"Choose from the columns with observed and imputed cells: {list(fills)}.")
    axes = _axes_for(columns, axes)
    for ax, name in zip(axes, columns, strict=True):
        groups = {"observed": frame[name].dropna().infer_objects(), "imputed": fills[name]}
        observed = groups["observed"]
        measured = observed.dtype.kind in "iufM" and pd.concat(groups).nunique() > _MOST_LEVELS
        (_histograms if measured else _bars)(ax, groups)
        ax.set_title(f"{name} ({frame[name].isna().mean():.0%} missing)", parse_math=False)
        ax.set_ylabel("share")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylim(top=1.2 * axes[0].get_ylim()[1])
    axes[0].legend(frameon=False, ncols=2, loc="upper center")
    return axes


def traces(draws: Any, *, columns: Sequence[Hashable] | None = None, axes: Any = None) -> Any:
    """Draw the mean of each column's imputed cells against the cycle, with a line for each table.

    Chains that have converged cross each other and show no trend. If they drift, raise `n_cycles`.

    Parameters
    ----------
    draws : Imputations
        From `Imputer.sample_imputations`.
    columns : list, optional
        By default the twelve with the highest `rhat`.
    axes : matplotlib Axes or a sequence of them, optional
        One for each column.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> table = pd.DataFrame({"a": [1, 2, 3, None] * 10, "b": [None, 4, 5, 7] * 10})
    >>> draws = nar.Imputer(random_state=0).fit(table).sample_imputations(table, 3, n_cycles=8)
    >>> len(nar.plots.traces(draws))
    2
    """
    if not isinstance(trace := getattr(draws, "trace", None), pd.DataFrame):
        raise TypeError("draws must be the list that Imputer.sample_imputations returns, whole.")
    if trace.empty:
        raise ValueError("These tables needed no chained equations, so they have no traces.")
    rhat = draws.rhat.sort_values(ascending=False, kind="stable")
    columns = list(rhat.index[:_MOST_PANELS]) if columns is None else columns
    if not len(columns) or any(name not in list(rhat.index) for name in columns):
        raise ValueError(f"Choose from the columns that were drawn: {list(rhat.index)}.")
    axes = _axes_for(columns, axes)
    for ax, name in zip(axes, columns, strict=True):
        means = trace[trace["column"].isin([name])].pivot(index="cycle", columns="table")["mean"]
        ax.plot(means.index, means.to_numpy(float), ".-", lw=0.8, ms=3, alpha=0.8)
        note = "" if math.isnan(rhat[name]) else f" (R-hat {rhat[name]:.2f})"
        ax.set_title(f"{name}{note}", parse_math=False)
        ax.set(xlabel="cycle", ylabel="mean of imputed cells")
        ax.locator_params(axis="x", integer=True)
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def tipping_point(results: pd.DataFrame, *, term: Hashable | None = None, ax: Any = None) -> Any:
    """Draw a pooled estimate and its interval against the shift, and mark where it turns.

    A grid over two arms is drawn as its p-values, with a line through the tipping points.

    Parameters
    ----------
    results : DataFrame
        From `notatrandom.tipping_point`.
    term : name, optional
        By default the one that the smallest shift turns, other than an intercept.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> table = pd.DataFrame({"cost": [1, 2, 3, None] * 10, "arm": ["a"] * 20 + ["b"] * 20})
    >>> mean = lambda table: (table["cost"].mean(), table["cost"].sem() ** 2)
    >>> imputer = nar.Imputer(random_state=0).fit(table)
    >>> results = nar.tipping_point(imputer, table, mean, "cost", [0, 1, 2, 3], null=2, n=5)
    >>> nar.plots.tipping_point(results).get_xlabel()
    'added to the missing cost'
    """
    if not isinstance(results, pd.DataFrame) or not {"term", "tipping_point"} <= set(results):
        raise TypeError("results must be the frame that notatrandom.tipping_point returns.")
    is_factor, terms = results.attrs.get("factor", False), list(results["term"].unique())
    if term is None:
        is_intercept = results["term"].isin(["Intercept", "const"])
        order = np.lexsort((abs(results["tipping_point"] - is_factor), is_intercept))
        term = results["term"].iloc[order[0]]
    if term not in terms:
        raise ValueError(f"term must be one of {terms}, not {term!r}.")
    rows = results[[name == term for name in results["term"]]].sort_values("shift")
    ax = given_or_new(ax, figsize=(5.5, 3.6))
    if "other_shift" in results:
        return _grid(ax, rows, results.attrs, term)
    colour = _COLOURS["observed"]
    ax.fill_between(rows["shift"], rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
    ax.plot(
        rows["shift"], rows["estimate"], "o-", color=colour, ms=4, label="estimate and interval"
    )
    ax.axhline(results.attrs.get("null", 0.0), color="0.3", lw=0.8)
    if not math.isnan(point := rows["tipping_point"].iloc[0]):
        ax.axvline(point, color=_COLOURS["imputed"], ls="--", label=f"turns at {point:.3g}")
    change = "factor on" if is_factor else "added to"
    ax.set_xlabel(f"{change} the missing {results.attrs.get('column', 'values')}", parse_math=False)
    ax.set_ylabel("estimate" if term == 0 else str(term), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax


def _grid(ax: Any, rows: pd.DataFrame, attrs: dict[Hashable, Any], term: Hashable) -> Any:
    distances = abs(rows["estimate"] - attrs.get("null", 0.0)) / rows["std_error"]
    cells = rows.assign(p=2 * stdtr(rows["df"], -distances))
    cells = cells.pivot_table("p", "other_shift", "shift", dropna=False)
    mesh = ax.pcolormesh(cells.columns, cells.index, cells, cmap="Blues_r", vmin=0, vmax=0.25)
    ax.figure.colorbar(mesh, ax=ax, label="p-value", extend="max")
    points = rows.groupby("other_shift")["tipping_point"].first()
    ax.plot(points, points.index, "o--", color=_COLOURS["imputed"], ms=4)
    verb = "factor on" if attrs.get("factor") else "added to"
    change = f"{verb} the missing {attrs.get('column', 'values')}"
    first, second = attrs.get("arms", ["first arm", "second arm"])
    ax.set_xlabel(f"{change}: {first}", parse_math=False)
    ax.set_ylabel(f"{change}: {second}", parse_math=False)
    ax.set_title("" if term == 0 else str(term), parse_math=False)
    return ax


def _fills(frame: pd.DataFrame, tables: list[pd.DataFrame]) -> dict[Hashable, pd.Series]:
    """The imputed cells of each column that has known cells too."""
    if not tables or any(len(table) != len(frame) for table in tables):
        raise ValueError("imputed must be a table with the rows of `table`, or a list of such.")
    fills = {}
    for name, missing in frame.isna().items():
        if not missing.all() and all(name in table for table in tables):
            cells = pd.concat([table[name][missing.to_numpy()] for table in tables]).dropna()
            if len(cells):
                fills[name] = cells.infer_objects()
    return fills


def _axes_for(columns: Sequence[Hashable], axes: Any) -> np.ndarray:
    axes = _panels(len(columns)) if axes is None else np.ravel(axes)
    if len(axes) != len(columns):
        raise ValueError(f"axes must hold one Axes for each of {len(columns)} columns.")
    return axes


def _panels(count: int) -> np.ndarray:
    width = min(count, 3)
    height = math.ceil(count / width)
    axes = subplots(height, width, figsize=(3.3 * width, 2.6 * height), squeeze=False).ravel()
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def _histograms(ax: Any, groups: dict[str, pd.Series]) -> None:
    samples = {
        label: cells.to_numpy("datetime64[us]" if cells.dtype.kind == "M" else float)
        for label, cells in groups.items()
    }
    ax.xaxis.update_units(samples["observed"])
    samples = {label: ax.convert_xunits(sample) for label, sample in samples.items()}
    pooled = np.concatenate(list(samples.values()))
    edges = np.histogram_bin_edges(pooled, 25)
    if (pooled == np.rint(pooled)).all():  # each bin must hold equally many whole numbers
        step = math.ceil(edges[1] - edges[0])
        edges = np.arange(edges[0] - 0.5, edges[-1] + step, step)
    for label, sample in samples.items():
        shares = np.histogram(sample, edges)[0] / len(sample)
        ax.stairs(shares, edges, fill=True, alpha=0.55, color=_COLOURS[label], label=label)


def _bars(ax: Any, groups: dict[str, pd.Series]) -> None:
    shares = pd.DataFrame({k: cells.value_counts(normalize=True) for k, cells in groups.items()})
    shares = shares.fillna(0).nlargest(_MOST_LEVELS, list(groups))
    shares = shares.sort_index(key=lambda index: index.map(str) if index.dtype == object else index)
    places = np.arange(len(shares))
    for offset, label in zip((-0.2, 0.2), groups, strict=True):
        ax.bar(places + offset, shares[label], 0.4, alpha=0.7, color=_COLOURS[label], label=label)
    names = [f"{v:g}" if isinstance(v, float) else str(v)[:15] for v in shares.index]
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 25 else {}
    ax.set_xticks(places, names, parse_math=False, **slant)
