"""What a fitted model says about its layers, in the user's own names and units."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._base.loop import progress_bar
from .._data import Columns
from ._features import HINGE, KINDS, LEVEL, PRODUCT, FeatureSet
from ._metrics import auc

_MOST_QUANTILES = 1000


def describe(features: FeatureSet, columns: Columns) -> pd.DataFrame:
    """A row for each feature."""
    labels = columns.labels
    rows = []
    for (kind, layer, other), knot in zip(features.codes, features.knots, strict=True):
        centre, gain = features.scalings[layer, :2]
        place = columns.levels[layer][int(knot)] if kind == LEVEL else float(centre + knot / gain)
        second = labels[other] if kind == PRODUCT else None
        rows.append((KINDS[kind], labels[layer], second, place if kind >= HINGE else None))
    return pd.DataFrame(rows, columns=["kind", "layer", "other", "knot"], dtype=object)


def typical_site(presences: np.ndarray, columns: Columns) -> np.ndarray:
    """Each layer's mean over the presences, or its commonest level."""
    site = np.full(len(columns), np.nan)
    for layer, n_levels in enumerate(columns.n_levels):
        known = presences[~np.isnan(presences[:, layer]), layer]
        if len(known) and n_levels:
            site[layer] = np.bincount(known.astype(int)).argmax()
        elif len(known):
            site[layer] = (known / len(known)).sum()
    return site


def sweeps(
    columns: Columns, features: FeatureSet, typical: np.ndarray, layers: Any, n_points: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Copies of the typical site with one layer varied, and a row that describes each."""
    rows, sites = [], [np.empty((0, len(columns)))]
    for layer in _positions(layers, columns.labels, features):
        levels = columns.levels[layer]
        low, high = features.scalings[layer, 2:]
        grid = np.arange(len(levels)) if levels else np.linspace(low, high, n_points)
        rows += [(columns.labels[layer], value, bool(levels)) for value in levels or grid.tolist()]
        sites.append(np.tile(typical, (len(grid), 1)))
        sites[-1][:, layer] = grid
    return pd.DataFrame(rows, columns=["layer", "value", "categorical"]), np.concatenate(sites)


def _positions(layers: Any, labels: list[Hashable], features: FeatureSet) -> list[int]:
    if layers is None:
        return np.unique(features.codes[:, 1:]).tolist()
    names = (
        list(layers) if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    )
    if unknown := [name for name in names if name not in labels]:
        raise ValueError(f"The model has no layers {unknown}. Choose from {labels}.")
    return [labels.index(name) for name in names]


def importance(
    log_p: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    present: np.ndarray,
    labels: list[Hashable],
    n_repeats: int,
    seed: int,
    verbose: bool,
) -> pd.DataFrame:
    """The fall in AUC from shuffling each column of `values`. Missing values stay in place."""
    if present.all():
        raise ValueError("Permutation importance needs background rows, with y = 0, to compare to.")
    rng = np.random.default_rng(seed)
    baseline = auc(log_p(values), present)
    falls = np.zeros((len(labels), n_repeats))
    with progress_bar(falls.size, "Maxent: importance", verbose) as bar:
        for layer, column in enumerate(values.T):
            known = ~np.isnan(column)
            original = column[known]
            for repeat in range(n_repeats):
                column[known] = rng.permutation(original)
                falls[layer, repeat] = baseline - auc(log_p(values), present)
                bar.update()
            column[known] = original
    means = falls.mean(axis=1)
    positive = np.maximum(means, 0)
    return pd.DataFrame(
        {
            "importance": means,
            "std": falls.std(axis=1),
            "percent": 100 * positive / (positive.sum() or 1),
        },
        index=pd.Index(labels, name="layer", tupleize_cols=False),
    ).sort_values("importance", ascending=False, kind="stable")


def quantiles_of(values: np.ndarray) -> list[np.ndarray]:
    """Each layer's known values in order, or of many, a thousand evenly spaced in rank."""
    layers = [np.sort(column[~np.isnan(column)]) for column in values.T]
    return [
        layer[np.linspace(0, len(layer) - 1, min(len(layer), _MOST_QUANTILES)).round().astype(int)]
        for layer in layers
    ]


def similarities(
    quantiles: list[np.ndarray], columns: Columns, values: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    """Sites x layers: Elith, Kearney and Phillips's (2010) similarity, or NaN if unknown.

    Within a layer's range it is twice the percentage of training values on the nearer side, with
    ties counted as half. Beyond it, it is minus the distance as a percentage of the range. A new
    level counts as -100.
    """
    result = np.full(values.shape, np.nan)
    for layer, (known, x) in enumerate(zip(quantiles, values.T, strict=True)):
        if not len(known):
            continue
        if columns.levels[layer]:
            similarity = np.where(np.isin(x, known), 100.0, -100.0)
        elif known[0] == known[-1]:
            similarity = np.where(x == known[0], 100.0, -100.0)
        else:
            below = (np.searchsorted(known, x) + np.searchsorted(known, x, "right")) / (
                2 * len(known)
            )
            inside = np.minimum(x - known[0], known[-1] - x) / (known[-1] - known[0])
            similarity = 100 * np.where(inside >= 0, 2 * np.minimum(below, 1 - below), inside)
        result[:, layer] = np.where(np.isnan(x), np.nan, similarity)
    result[unseen] = -100
    return result
