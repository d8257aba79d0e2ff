"""Scores and thresholds from the suitability of presences and of background."""

from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import check_integer, check_number
from .._base.errors import InputError
from ._samples import presence_mask

RULES = ("minimum", "p10", "equal", "max_sss")


def boyce_index(y: Any, suitability: Any, *, window: float = 0.1, n_windows: int = 100) -> float:
    """The continuous Boyce index: how steadily presences get denser as suitability rises.

    A window slides over the range of suitability. The index is Spearman's correlation between its
    place and its share of the presences over its share of the background. A window with no
    background is left out, and equal ratios share their mean rank.

    Parameters
    ----------
    y : array of shape (sites,)
        1 for a presence and 0 for background.
    suitability : array of shape (sites,)
        As from `Maxent.predict`. Unlike AUC, the index depends on the scale.
    window : float, default 0.1
        The window's width, as a share of the range.
    n_windows : int, default 100

    Returns
    -------
    float
        From -1 to 1. It is 0 if all the ratios are equal.

    References
    ----------
    Hirzel, Le Lay, Helfer, Randin and Guisan (2006). Evaluating the ability of habitat suitability
    models to predict species presences. Ecological Modelling 199.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> suitability = np.linspace(0, 1, 5000)
    >>> y = np.random.default_rng(0).random(5000) < suitability / 2
    >>> nar.boyce_index(y, suitability) > 0.9
    True
    """
    window = check_number("window", window, high=1, strict=True)
    n_windows = check_integer("n_windows", n_windows, minimum=2)
    found, around = _apart(y, suitability)
    low, high = min(found[0], around[0]), max(found[-1], around[-1])
    width = window * (high - low)
    starts = np.linspace(low, high - width, n_windows)
    ends = np.linspace(low + width, high, n_windows)
    observed, expected = (
        np.searchsorted(part, ends, "right") - np.searchsorted(part, starts)
        for part in (found, around)
    )
    ranks = pd.Series(observed[expected > 0] / expected[expected > 0]).rank()
    return float(np.corrcoef(np.arange(len(ranks)), ranks)[0, 1]) if ranks.nunique() > 1 else 0.0


def presence_thresholds(y: Any, suitability: Any) -> pd.DataFrame:
    """The usual thresholds for turning suitability into a range map.

    A site is in the range if its suitability is at least the threshold.

    Parameters
    ----------
    y : array of shape (sites,)
        1 for a presence, and 0 for background or an absence.
    suitability : array of shape (sites,)

    Returns
    -------
    DataFrame
        The `threshold`, the share of the presences that it keeps (`sensitivity`) and the share of
        the background (`area`), for four rules. "minimum" keeps every presence, and "p10" nine in
        ten. "equal" brings sensitivity nearest to specificity, and "max_sss" maximises their sum.

    Examples
    --------
    >>> import notatrandom as nar
    >>> table = nar.presence_thresholds([1, 1, 1, 0, 0, 0], [0.9, 0.8, 0.2, 0.5, 0.3, 0.1])
    >>> table["threshold"].to_dict()
    {'minimum': 0.2, 'p10': 0.2, 'equal': 0.8, 'max_sss': 0.8}
    """
    return threshold_frame(threshold_table(*_apart(y, suitability)))


def threshold_table(found: np.ndarray, around: np.ndarray) -> np.ndarray:
    """A row of (threshold, sensitivity, area) for each rule, from sorted suitabilities."""
    sensitivity, area = (1 - np.searchsorted(v, found) / max(len(v), 1) for v in (found, around))
    chosen: list[Any] = [
        0,
        len(found) // 10,
        abs(sensitivity + area - 1).argmin(),
        (sensitivity - area).argmax(),
    ]
    return np.column_stack([found, sensitivity, area])[chosen]


def threshold_frame(table: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(table, pd.Index(RULES, name="rule"), ["threshold", "sensitivity", "area"])


def auc(scores: np.ndarray, present: np.ndarray) -> float:
    """One plain sort, where `roc_auc_score` would take longer than the prediction itself."""
    background = np.sort(scores[~present])
    below = np.searchsorted(background, scores[present], side="left")
    not_above = np.searchsorted(background, scores[present], side="right")
    return float((below + not_above).mean() / (2 * len(background)))


def _apart(y: Any, suitability: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted suitabilities of the presences, and of the background."""
    values = np.asarray(suitability, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(
            "suitability must be one finite number for each site.",
            "Pass the result of predict, for one species.",
        )
    present = presence_mask(y, len(values))
    if present.all():
        raise InputError("Every row is a presence.", "Add background rows with y = 0.")
    return np.sort(values[present]), np.sort(values[~present])
