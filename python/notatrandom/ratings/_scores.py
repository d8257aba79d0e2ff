"""Point predictions and scores from predicted distributions."""

import numpy as np

STATISTICS = ("mean", "median", "mode")
METRICS = ("mae", "mse", "nmae", "ndcg", "log_score")


def summarise(probabilities: np.ndarray, scale: np.ndarray, statistic: str) -> np.ndarray:
    values = scale.astype(float)
    if statistic == "mean":
        # Not a BLAS product, whose rounding depends on a row's place in the batch.
        return np.einsum("pv,v->p", probabilities, values)
    if statistic == "median":
        return values[np.argmax(probabilities.cumsum(axis=1) >= 0.5, axis=1)]
    return values[probabilities.argmax(axis=1)]


def mixed(responses: np.ndarray, *, rated: np.ndarray, unrated: np.ndarray) -> np.ndarray:
    """P(level) for pairs that may or may not be rated, from the two (pairs, levels) tables."""
    return responses[:, None] * rated + (1 - responses[:, None]) * unrated


def score_pairs(
    probabilities: np.ndarray, levels: np.ndarray, users: np.ndarray, scale: np.ndarray
) -> dict[str, float]:
    """The five metrics, for true `levels` and the row of each pair's user."""
    truth = scale[levels]
    means = summarise(probabilities, scale, "mean")
    mae = np.abs(summarise(probabilities, scale, "median") - truth).mean()
    return {
        "mae": float(mae),
        "mse": float(np.mean((means - truth) ** 2)),
        "nmae": float(mae / np.abs(np.subtract.outer(scale, scale)).mean()),
        "ndcg": ndcg(means, 2.0 ** (levels + 1.0) - 1, users),
        "log_score": log_score(probabilities, levels),
    }


def log_score(probabilities: np.ndarray, levels: np.ndarray) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(probabilities[np.arange(len(levels)), levels]).mean())


def ndcg(scores: np.ndarray, gains: np.ndarray, users: np.ndarray) -> float:
    """The mean over users, where items with tied scores share their discounts."""
    found, ideal = (_discounted_gain(order, gains, users) for order in (scores, gains))
    return float(np.mean(found[ideal > 0] / ideal[ideal > 0]))


def _discounted_gain(scores: np.ndarray, gains: np.ndarray, users: np.ndarray) -> np.ndarray:
    order = np.lexsort((-scores, users))
    users, scores = users[order], scores[order]
    discounts = 1 / np.log(2 + np.arange(len(users)) - np.searchsorted(users, users))
    tie = np.cumsum(np.r_[True, (np.diff(users) != 0) | (np.diff(scores) != 0)]) - 1
    shared = np.bincount(tie, discounts) / np.bincount(tie)
    return np.bincount(users, gains[order] * shared[tie])
