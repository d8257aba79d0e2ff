"""Top-n lists by a plain sort."""

import numpy as np


def best_items(scores, barred, candidates, n):
    """From users x items of scores and of bars: the lists, with -1 at the end of a short one."""
    allowed = np.where(barred, -np.inf, scores)[:, candidates]
    order = np.argsort(-allowed, axis=1, kind="stable")[:, :n]
    found = np.take_along_axis(allowed, order, axis=1) > -np.inf
    return np.where(found, candidates[order], -1)
