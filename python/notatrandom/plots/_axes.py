"""Where a plot is drawn. matplotlib is imported only when one is asked for."""

from typing import Any

from .._base.checks import import_extra


def subplots(*shape: int, **options: Any) -> Any:
    """The axes of a new figure, as `pyplot.subplots` lays them out."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(*shape, layout="constrained", **options)[1]


def given_or_new(ax: Any, **options: Any) -> Any:
    return subplots(**options) if ax is None else ax
