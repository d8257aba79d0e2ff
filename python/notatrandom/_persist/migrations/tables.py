"""`FactorMixture`, `LatentClass` and `HeckmanRegression`."""

import numpy as np

from ..state import Part
from .step import Step, mixture_parameters


def _factor_mixture(saved: Part, version: int) -> None:
    if "weights_" in saved:
        saved["_curve"] = None


def _heckman(saved: Part, version: int) -> None:
    """Lists of columns stood for the design, which left out each category's first level."""
    if "_centres" not in saved:
        return
    saved["_outcome_name"] = "y"
    levels = saved["_columns"]["levels"]
    used = saved.pop("_outcome_columns") + saved.pop("_instrument_columns")
    terms = [
        (d, level) for d in used for level in (range(1, len(levels[d])) if levels[d] else [-1])
    ]
    sources, codes = np.array(terms, np.int64).reshape(-1, 2).T
    saved["_design"] = Part(
        sources=sources, levels=codes, centres=saved.pop("_centres"), scales=np.ones(len(terms))
    )


STEPS: dict[str, Step] = {
    "HeckmanRegression": _heckman,
    "FactorMixture": _factor_mixture,
    "LatentClass": mixture_parameters,
}
