"""Plots of the frames from `selection_effect`, `item_averages` and `selection_sensitivity`."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import check_choice, check_integer
from ._axes import given_or_new


def selection_effect(table: pd.DataFrame, *, ax: Any = None) -> Any:
    """Plot the histograms of chosen and random ratings, with the difference of their means.

    Parameters
    ----------
    table : DataFrame
        From `notatrandom.selection_effect`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(300, 20, random_state=0)
    >>> ax = nar.plots.selection_effect(nar.selection_effect(chosen, random))
    """
    _check_table(table, "selection_effect", "difference")
    ax = given_or_new(ax)
    mean, shares = table.iloc[0], table.iloc[1:]
    places = np.arange(len(shares))
    ax.bar(places - 0.2, shares["chosen"], 0.4, label="chosen by users")
    source = "not chosen, as predicted" if table.attrs.get("predicted") else "asked at random"
    ax.bar(places + 0.2, shares["random"], 0.4, label=source)
    ax.set_xticks(places, map(str, shares.index))
    ax.set(
        xlabel="rating",
        ylabel="share of ratings",
        title=f"Chosen less random mean: {mean['difference']:.2f} "
        f"({mean['lower']:.2f} to {mean['upper']:.2f})",
    )
    ax.legend()
    return ax


def item_averages(table: pd.DataFrame, *, n: int = 25, ax: Any = None) -> Any:
    """Plot the best items' averages with their intervals, beside the observed averages.

    Parameters
    ----------
    table : DataFrame
        From `notatrandom.item_averages`.
    n : int
        How many items.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(200, 15, random_state=0)
    >>> ax = nar.plots.item_averages(nar.item_averages(chosen, random))
    """
    _check_table(table, "item_averages", "observed")
    best = table.nlargest(check_integer("n", n), "average")
    ax = given_or_new(ax, figsize=(6.4, 1.5 + 0.2 * len(best)))
    places = -np.arange(len(best))
    ax.hlines(places, best["lower"], best["upper"], color="C0")
    ax.plot(best["average"], places, "o", color="C0", label="if everyone rated it")
    ax.plot(best["observed"], places, "x", color="C1", label="observed")
    ax.set_yticks(places, map(str, best.index))
    ax.set(xlabel="average rating", ylabel="item")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def selection_sensitivity(
    table: pd.DataFrame, *, show: str = "average", n: int = 10, ax: Any = None
) -> Any:
    """Plot how the leading items move as the assumed selection effect grows.

    Parameters
    ----------
    table : DataFrame
        From `notatrandom.selection_sensitivity`.
    show : {"average", "rank"}
    n : int
        How many items: those that rank best at some assumed effect.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, _ = nar.simulate_ratings(200, 15, random_state=0)
    >>> table = nar.selection_sensitivity(chosen, odds_ratios=[1, 4, 16])
    >>> ax = nar.plots.selection_sensitivity(table, n=5)
    """
    _check_table(table, "selection_sensitivity", "odds_ratio")
    check_choice("show", show, ("average", "rank"))
    ax = given_or_new(ax)
    leaders = table.groupby("item")["rank"].min().nsmallest(check_integer("n", n)).index
    lines = table.pivot_table(show, index="odds_ratio", columns="item")
    for item in leaders:
        ax.plot(lines[item], "o-", markersize=3, label=str(item))
    ax.set_xscale("log")
    ax.set_xticks(lines.index, [f"{ratio:g}" for ratio in lines.index])
    ax.minorticks_off()
    ax.set(xlabel="assumed odds of giving the top rating, against the bottom one", ylabel=show)
    ax.yaxis.set_inverted(show == "rank")
    ax.legend(title="item", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def _check_table(table: Any, source: str, column: str) -> None:
    if not isinstance(table, pd.DataFrame) or column not in table:
        raise TypeError(f"This plots the frame that notatrandom.{source} returns. Call that first.")
