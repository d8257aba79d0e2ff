"""The classifiers."""

import numpy as np

from ..state import Part
from .step import Step


def _trees(saved: Part, version: int) -> Part:
    """Leaves were numbered among the splits, and all was in double precision."""
    links, thresholds = saved["links"], saved["thresholds"]
    is_split = links[:, 0] >= 0
    numbers = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split)).astype(np.int32)
    exact = thresholds[is_split]
    single = exact.clip(-3e38, 3e38).astype(np.float32)
    if saved["log_odds"] is None:  # a forest compared single-precision cells with these
        single = np.where(single > exact, np.nextafter(single, np.float32(-np.inf)), single)
    trees = Part(
        roots=numbers[saved["roots"]],
        links=np.hstack([links[is_split, :1], numbers[links[is_split, 1:]]]),
        thresholds=single,
        values=saved["values"][~is_split].astype(np.float32),
    )
    if saved["log_odds"] is None:
        return Part(trees=trees)
    return Part(trees=trees, start=saved["log_odds"])


STEPS: dict[str, Step] = {"ClassifierTrees": _trees}
