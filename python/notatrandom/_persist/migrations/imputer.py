"""`Imputer`."""

import numpy as np
import pandas as pd

from ..state import Part
from .step import Step

_SELECTION_REPORT = ["scale", "rho", "std_error", "instrument_strength"]


def _imputer(saved: Part, version: int) -> None:
    if version > 1:
        return
    saved["draws"] = "model"
    if (layout := saved.pop("_layout", None)) is None:
        return
    rules = Part(columns=saved.pop("_columns"), carry=[], clusters=None, weights=None)
    rules.update(derived={}, applies={}, bounds={}, instruments={}, slack={}, options={})
    rules.update(units={}, cluster_values={})
    design = Part(layout=layout, n_rows=0, ordered=[], logged=[], differences=[], flagged=[])
    saved["_plan"] = Part(rules=rules, design=design, from_donors=[], blocks=[], identities=[])
    saved["_plan"].update(anchors={}, couplings=[], regressions={})
    saved["selection_"] = pd.DataFrame([], [], _SELECTION_REPORT)
    if saved["_training"] is not None:
        cells, own_codes = saved["_training"]
        values = np.tile(layout["constants"], (len(cells), 1))
        values[:, layout["places"]] = cells + [part.get("origin", 0.0) for part in layout["parts"]]
        saved["_training"] = values, own_codes


STEPS: dict[str, Step] = {"Imputer": _imputer}
