"""`OrdinalFactors`."""

from ..state import Part
from .step import Step


def _ordinal_factors(saved: Part, version: int) -> None:
    if version == 1:
        saved.update(tilt="off", _tilt=None, _posterior=None)
        saved.update(_user_features=None, _item_features=None)


STEPS: dict[str, Step] = {"OrdinalFactors": _ordinal_factors}
