"""Whether the data support a model of selection that no random ratings anchor.

Each check returns a sentence that gives its reason for doubt, or None.
"""

import numpy as np
from scipy.special import chdtrc

from .margins import Margins

_SIGNIFICANCE = 1e-3
_LARGEST_MISFIT = 0.1  # of an item's implied audience
_LARGEST_ERROR = 0.3  # of the log ratio between mu at the two ends of the scale
_LARGEST_VARIANCE_RATIO = 2.0


def doubt_about_selection(
    margins: Margins, mu: np.ndarray, weights: np.ndarray, profiles: np.ndarray
) -> str | None:
    """`mu` is (levels,) for CPT-v or (items, levels) for Logit-vd; `profiles` is slots x groups."""
    profiles = profiles.reshape(margins.n_items, -1, len(weights))
    by_item = np.broadcast_to(mu, profiles.shape[:2])
    contradiction = _items_disagree(margins, mu) if mu.ndim == 1 else None
    contradiction = contradiction or _activity_disagrees(margins, by_item, weights, profiles)
    if contradiction:
        return f"The data contradict the fitted selection: {contradiction}."
    weakness = _items_too_alike(margins, by_item)
    if mu.ndim == 2:
        weakness = weakness or _groups_too_alike(margins, by_item, weights, profiles)
    return weakness and f"The data barely identify the fitted selection: {weakness}."


def _weighted_shares(margins: Margins, mu: np.ndarray) -> tuple[np.ndarray, float]:
    """Phi / mu, whose rows the model says sum to 1, and the sampling variance of those sums."""
    known = margins.by_item(margins.chosen)
    seen = known.sum(axis=1)
    shares = (
        known * (margins.item_responses() / np.maximum(seen, 1))[:, None] / margins.n_users / mu
    )
    second_moment = (shares / mu).sum() / shares.sum()
    return shares, max(second_moment - 1, 1e-12) / margins.n_users


def _items_disagree(margins: Margins, mu: np.ndarray) -> str | None:
    shares, variance = _weighted_shares(margins, mu)
    mean_square = np.mean((shares.sum(axis=1) - 1) ** 2)
    p_value = chdtrc(margins.n_items, margins.n_items * mean_square / variance)
    if p_value > _SIGNIFICANCE or mean_square - variance < _LARGEST_MISFIT**2:
        return None
    return (
        "items differ in popularity by more than their ratings explain "
        f"(it is typically off by {np.sqrt(mean_square):.0%})"
    )


def _activity_disagrees(
    margins: Margins, mu: np.ndarray, weights: np.ndarray, profiles: np.ndarray
) -> str | None:
    rates = np.einsum("dv,dvk->dk", mu, profiles)
    means = rates.sum(axis=0)
    implied = weights @ ((rates * (1 - rates)).sum(axis=0) + (means - weights @ means) ** 2)
    mean = margins.item_responses().sum() / margins.n_users
    seen = max(margins.squared_activity / margins.n_users - mean**2, 0.0)
    above = chdtrc(margins.n_users, margins.n_users * seen / implied)
    if min(above, 1 - above) > _SIGNIFICANCE or (
        1 / _LARGEST_VARIANCE_RATIO < seen / implied < _LARGEST_VARIANCE_RATIO
    ):
        return None
    return (
        f"users' numbers of ratings have a standard deviation of {np.sqrt(seen):.3g}, "
        f"where it implies {np.sqrt(implied):.3g}"
    )


def _items_too_alike(margins: Margins, mu: np.ndarray) -> str | None:
    """Phi (1 / mu) = 1 shows a trend in mu only so far as the items' mean ratings differ."""
    n_levels = mu.shape[1]
    if margins.n_items < n_levels:
        return f"there are fewer items ({margins.n_items}) than rating values ({n_levels})"
    shares, variance = _weighted_shares(margins, mu)
    position = np.linspace(0, 1, n_levels)
    totals = shares.sum(axis=1)
    centred = position - (totals @ shares @ position) / (totals @ totals)
    noise = ((shares / mu) @ centred**2).sum() / margins.n_users
    if _is_clear(np.sum((shares @ centred) ** 2) / variance, noise / variance, margins.n_items):
        return None
    return "the items' ratings are too alike, or too few, to show how value affects selection"


def _groups_too_alike(
    margins: Margins, mu: np.ndarray, weights: np.ndarray, profiles: np.ndarray
) -> str | None:
    """With an effect for each item, only groups that disagree about an item show a trend in mu."""
    position = np.linspace(0, 1, mu.shape[1])
    joint = mu[:, :, None] * profiles
    rates = joint.sum(axis=1)
    means, squares = (np.einsum("v,dvk->dk", position**power, joint) / rates for power in (1, 2))
    counts = margins.n_users * weights * rates
    overall = (counts * means).sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
    signal = np.sum(counts * (1 - rates) * (means - overall) ** 2)
    noise = np.sum((1 - rates) * (squares - means**2) * counts / (counts + 2 * len(position)))
    if _is_clear(signal, noise, counts.size):
        return None
    return "item effects absorb popularity, and the groups of users differ too little to replace it"


def _is_clear(signal: float, noise: float, n_terms: int) -> bool:
    """Whether information of `signal`, of which chance gives `noise`, pins the trend down."""
    return bool(signal - noise * (1 + 3 * np.sqrt(2 / n_terms)) > 1 / _LARGEST_ERROR**2)
