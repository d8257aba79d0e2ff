"""The model of who chooses what, on its own and within the rating models."""

from ..state import Part
from .step import Step


def _rename_response_model(saved: Part, version: int) -> None:
    if "_response_rate" in saved:
        saved["_response_model"] = saved.pop("_response_rate")


STEPS: dict[str, Step] = {
    "OrdinalFactors": _rename_response_model,
    "ConditionalRBM": _rename_response_model,
}
