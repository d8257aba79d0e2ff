"""`Maxent` and `MultiSpeciesMaxent`."""

from ..state import Part
from .step import Step


def _maxent(saved: Part, version: int) -> None:
    if version == 1:
        saved.update(thresholds_=None, _quantiles=None, _replicates=None)


STEPS: dict[str, Step] = {"Maxent": _maxent}
