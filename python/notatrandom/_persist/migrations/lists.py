"""The model of who chooses what, on its own and within the rating models."""

import numpy as np

from ..state import Part
from .step import Step


def _recommender(saved: Part, version: int) -> None:
    """No times or counts were kept, and lists go by the low rank until the first update."""
    for old in ("_response_rate", "_factors"):
        if old in saved:
            saved["_response_model"] = saved.pop(old)
    saved["_log"] = saved["_choices"] = None


def _side_features(saved: Part, version: int) -> None:
    """Every column had a term, and a category one for each level."""
    columns = saved["columns"]
    terms = [
        (place, level)
        for place, (kind, levels) in enumerate(
            zip(columns["kinds"], columns["levels"], strict=True)
        )
        for level in (range(len(levels)) if kind == "category" else [-1])
    ]
    sources, levels = np.array(terms, np.int64).reshape(-1, 2).T.copy()
    centres, scales = saved.pop("centre"), saved.pop("spread")
    saved.update(
        tags=[], design=Part(sources=sources, levels=levels, centres=centres, scales=scales)
    )


_RECOMMENDERS = (
    "ConditionalRBM",
    "DirichletProcessMixture",
    "MultinomialMixture",
    "OrdinalFactors",
    "RatingEnsemble",
    "ResponseModel",
)
STEPS: dict[str, Step] = {
    **dict.fromkeys(_RECOMMENDERS, _recommender),
    "SideFeatures": _side_features,
}
