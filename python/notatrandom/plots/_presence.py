"""Plots of a maximum entropy model."""

import math
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._base.checks import import_extra
from .._persist import PathLike
from ..presence._raster import preview
from ._axes import given_or_new, subplots


def response_curves(
    model: Any, *, layers: Iterable[Hashable] | None = None, output: str = "cloglog"
) -> Any:
    """Draw a panel for each layer: a curve for numbers, and bars for a category.

    Parameters
    ----------
    model : fitted Maxent
    layers : list of names, optional
        By default every layer that the model uses.
    output : {"cloglog", "logistic", "raw"}, default "cloglog"

    Returns
    -------
    ndarray of Axes
        One for each layer.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["rain", "heat"])
    >>> y = rng.random(1000) < 0.2 * np.exp(X["rain"] / 2 - X["heat"] ** 2)
    >>> axes = nar.plots.response_curves(nar.Maxent().fit(X, y))
    >>> [ax.get_xlabel() for ax in axes]
    ['rain', 'heat']
    """
    curves = model.response_curves(layers, output=output).groupby("layer", sort=False)
    if not len(curves):
        raise ValueError("There is no layer to draw: the model is flat. Lower its regularization.")
    n_columns = min(len(curves), 4)
    n_rows = math.ceil(len(curves) / n_columns)
    size = 2.4 * n_columns + 0.4, 2.0 * n_rows
    axes = subplots(n_rows, n_columns, figsize=size, sharey=True, squeeze=False).ravel()
    for ax, (layer, curve) in zip(axes, curves, strict=False):
        if curve["categorical"].all():
            ax.bar([_level_name(level) for level in curve["value"]], curve["response"])
            ax.tick_params(axis="x", labelrotation=90 * (len(curve) > 4), labelsize="small")
        else:
            ax.plot(curve["value"].astype(float), curve["response"])
        ax.set_xlabel(str(layer))
    for ax in axes[::n_columns]:
        ax.set_ylabel(output)
    axes[0].set_ylim(0, None if output == "raw" else 1)
    for ax in axes[len(curves) :]:
        ax.remove()
    return axes[: len(curves)]


def permutation_importance(importance: pd.DataFrame, *, ax: Any = None) -> Any:
    """Draw a bar for each layer, with its standard deviation over the shuffles.

    Parameters
    ----------
    importance : DataFrame
        From `Maxent.permutation_importance`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["rain", "heat"])
    >>> y = rng.random(1000) < 0.2 * np.exp(X["rain"] / 2 - X["heat"] ** 2)
    >>> importance = nar.Maxent().fit(X, y).permutation_importance(X, y)
    >>> len(nar.plots.permutation_importance(importance).patches)
    2
    """
    ax = given_or_new(ax, figsize=(5, 1 + 0.25 * len(importance)))
    rows = importance[::-1]
    ax.barh([str(layer) for layer in rows.index], rows["importance"], xerr=rows["std"])
    ax.set_xlabel("fall in AUC when the layer is shuffled")
    return ax


def regularization_path(model: Any, *, ax: Any = None) -> Any:
    """Draw the cross-validated score of each regularisation, and mark the one chosen.

    Parameters
    ----------
    model : Maxent
        Fitted with `regularization="auto"` or a list.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["rain", "heat"])
    >>> y = rng.random(1000) < 0.2 * np.exp(X["rain"] / 2 - X["heat"] ** 2)
    >>> model = nar.Maxent(regularization=[0.5, 1, 2, 4], random_state=0).fit(X, y)
    >>> nar.plots.regularization_path(model).get_xlabel()
    'regularization'
    """
    check_is_fitted(model)
    if (path := model.cv_results_) is None:
        raise ValueError("This model had one regularization. Fit it with regularization='auto'.")
    ax = given_or_new(ax, figsize=(5, 3))
    ax.errorbar(path["regularization"], path["score"], path["std_error"], marker="o")
    ax.axvline(model.regularization_, color="grey", linestyle=":")
    if path["regularization"].all():
        ax.set_xscale("log", base=2)
    ax.set(xlabel="regularization", ylabel="mean log p of held-out presences")
    return ax


def raster_map(path: PathLike, *, records: Any = None, ax: Any = None) -> Any:
    """Draw a map that `predict_raster` wrote, with a colour bar. Needs the `geo` extra too.

    Parameters
    ----------
    path : path
        A map with negative cells, such as one of MESS, is red where it is below 0.
    records : (x, y), optional
        Points to mark, in the map's coordinates.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import notatrandom as nar
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     grid = "ncols 2\\nnrows 1\\nxllcorner 0\\nyllcorner 0\\ncellsize 10\\n0.2 0.9\\n"
    ...     _ = pathlib.Path(folder, "fern.asc").write_text(grid)
    ...     nar.plots.raster_map(pathlib.Path(folder, "fern.asc")).get_title()
    'fern'
    """
    cells, x, y = preview(path, 800)
    ax = given_or_new(ax, figsize=(5, 4))
    colours = {}
    if np.any(cells < 0):
        colours = {"cmap": "RdBu", "norm": import_extra("matplotlib.colors", "plot").CenteredNorm()}
    mesh = ax.pcolormesh(x, y, cells, rasterized=True, **colours)
    ax.figure.colorbar(mesh, ax=ax, shrink=0.8)
    if records is not None:
        ax.scatter(*records, s=6, color="white", edgecolors="black", linewidths=0.4)
    ax.set(title=Path(path).stem.replace("_", " "), aspect="equal", facecolor="0.85")
    return ax


def _level_name(level: Any) -> str:
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)
