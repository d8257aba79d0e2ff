"""A classifier's decision regions, and a kernel matrix before and after repair."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import import_extra
from .._data import NUMBER, Columns
from ..predict import missing_kernel
from ._axes import given_or_new, subplots

_STEPS, _GUTTER, _STRIP = 120, 3, 10


def decision_regions(model: Any, X: Any, y: Any = None, *, ax: Any = None) -> Any:
    """Shade the plane of two columns by the predicted class, deeper where the model is surer.

    The strips on the left and at the bottom show the prediction when one column is missing.

    Parameters
    ----------
    model : classifier
        Fitted to two numeric columns, with a `predict_proba` that accepts NaN.
    X : DataFrame or array of shape (n_rows, 2)
        Sets the ranges. Its rows are drawn as points, in a strip if they lack a value.
    y : array of shape (n_rows,), optional
        The labels, which colour the points.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> X = rng.normal(size=(200, 2)) + 2 * y[:, None]
    >>> X[:30, 0] = X[30:60, 1] = np.nan
    >>> model = nar.FactorDiscriminant("generative", random_state=0).fit(X, y)
    >>> ax = nar.plots.decision_regions(model, X, y)
    """
    columns = Columns.of(X)
    if columns.kinds != [NUMBER, NUMBER]:
        raise ValueError("Decision regions need a table of exactly two numeric columns.")
    values = columns.encode(X)
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    step = 1.1 * np.where(high > low, high - low, 1.0) / _STEPS
    places = np.arange(-_STRIP - _GUTTER, _STEPS) - _STEPS / 22
    centres = low + places[:, None] * step
    cells = np.vstack([np.full((_STRIP + _GUTTER, 2), np.nan), centres[-_STEPS:]])
    grid = np.column_stack([part.ravel() for part in np.meshgrid(*cells.T)])
    proba = model.predict_proba(
        pd.DataFrame(grid, columns=columns.names) if columns.names else grid
    )

    n_classes = proba.shape[1]
    palette = import_extra("matplotlib", "plot").colormaps["tab10" if n_classes <= 10 else "tab20"]
    colours = palette(np.arange(n_classes) % palette.N)
    image = colours[proba.argmax(axis=1)]
    image[:, 3] = 0.1 + 0.45 * (n_classes * proba.max(axis=1) - 1) / (n_classes - 1)
    image = image.reshape(len(cells), len(cells), 4)
    image[_STRIP : _STRIP + _GUTTER] = image[:, _STRIP : _STRIP + _GUTTER] = 0

    ax = given_or_new(ax, figsize=(4.5, 4.2))
    extent = np.column_stack([centres[0] - step / 2, centres[-1] + step / 2]).ravel()
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
    strip = centres[_STRIP // 2]
    points = np.where(np.isnan(values), strip, values)
    if y is None:
        ax.scatter(*points.T, s=7, color="0.25", linewidths=0)
    else:
        for label, colour in zip(model.classes_, colours, strict=True):
            rows = np.ravel(y) == label
            ax.scatter(*points[rows].T, s=7, color=0.8 * colour[:3], linewidths=0, label=str(label))
    for d, axis in enumerate((ax.xaxis, ax.yaxis)):
        ticks = [tick for tick in axis.get_ticklocs() if low[d] <= tick <= high[d]]
        axis.set_ticks([strip[d], *ticks], ["?", *(f"{tick:g}" for tick in ticks)])
        axis.set_label_text(str(columns.names[d]) if columns.names else f"column {d}")
    return ax


def kernel_repair(
    X: Any, y: Any = None, *, repair: str = "clip", axes: Any = None, **settings: Any
) -> Any:
    """Draw a kernel matrix before and after the repair of its spectrum, and both spectra.

    Parameters
    ----------
    X : DataFrame or array of shape (n_rows, n_features)
    y : array of shape (n_rows,), optional
        Labels, by which the rows are sorted.
    repair : {"clip", "flip"}, default="clip"
    axes : three matplotlib Axes, optional
    **settings
        Passed to `notatrandom.missing_kernel`.

    Returns
    -------
    array of three matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(60) % 2
    >>> X = rng.normal(size=(60, 5)) + 2 * y[:, None]
    >>> X[rng.random(X.shape) < 0.3] = np.nan
    >>> axes = nar.plots.kernel_repair(X, y)
    """
    matrices = {
        "Raw": missing_kernel(X, **settings),
        "Repaired": missing_kernel(X, repair=repair, **settings),
    }
    n_rows = len(matrices["Raw"])
    order = np.arange(n_rows) if y is None else np.argsort(np.ravel(y), kind="stable")
    if len(order) != n_rows:
        raise ValueError(f"X has {n_rows} rows and y has {len(order)}. Give one label per row.")
    low, high = np.quantile(list(matrices.values()), [0.0, 0.995])
    axes = subplots(1, 3, figsize=(10, 3.2)) if axes is None else axes
    *panels, spectra = axes
    for ax, (name, matrix), style in zip(panels, matrices.items(), ("-", "--"), strict=True):
        image = ax.imshow(matrix[np.ix_(order, order)], vmin=low, vmax=high)
        ax.set_title(f"{name} kernel")
        spectra.plot(np.linalg.eigvalsh(matrix)[::-1], style, label=name)
    spectra.figure.colorbar(image, ax=panels, shrink=0.8)
    spectra.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    spectra.set(title="Eigenvalues", xlabel="rank", yscale="symlog")
    spectra.legend(frameon=False)
    return axes
