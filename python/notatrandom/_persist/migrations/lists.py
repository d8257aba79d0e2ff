"""The model of who chooses what, on its own and within the rating models."""

from ..state import Part
from .step import Step


def _recommender(saved: Part, version: int) -> None:
    """No times or counts were kept, and lists go by the low rank until the first update."""
    for old in ("_response_rate", "_factors"):
        if old in saved:
            saved["_response_model"] = saved.pop(old)
    saved["_log"] = saved["_choices"] = None


_RECOMMENDERS = (
    "ConditionalRBM",
    "DirichletProcessMixture",
    "MultinomialMixture",
    "OrdinalFactors",
    "RatingEnsemble",
    "ResponseModel",
)
STEPS: dict[str, Step] = dict.fromkeys(_RECOMMENDERS, _recommender)
