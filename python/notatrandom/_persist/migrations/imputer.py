"""`Imputer`."""

import numpy as np
import pandas as pd

from ..state import Part
from .step import Step

_SELECTION_REPORT = ["scale", "rho", "std_error", "instrument_strength"]


def _expression(saved: Part, version: int) -> str:
    return saved["text"]


def _layout(saved: Part, version: int) -> None:
    """A column of clusters stays one of the parts, so that single fills are as they were."""
    saved["cluster_means"] = []


def _rules(saved: Part, version: int) -> None:
    clusters = [] if saved["clusters"] is None else [saved["clusters"]]
    levels = dict.fromkeys(saved.pop("cluster_values"), 0)
    saved.update(clusters=clusters, cluster_level=levels, visit=None, serials=[])


def _regression(saved: Part, version: int) -> None:
    del saved["by_cluster"]  # it is computed from the rows
    if saved["instruments"] is None:
        del saved["instruments"], saved["is_binary"]


def _ranges(layout: Part) -> np.ndarray:
    ranges = np.zeros((3, len(layout["constants"])))
    for d, part in zip(layout["places"], layout["parts"], strict=True):
        if "shares" in part:
            ranges[:, d] = part["origin"], part["origin"] + len(part["shares"]) - 1, 1
        else:
            ranges[:, d] = part["low"], part["high"], part["unit"]
    return ranges


def _plan(saved: Part, version: int) -> None:
    moved = {name: saved.pop(name) for name in ("rules", "blocks", "identities")}
    saved["constraints"] = Part(moved, ranges=_ranges(saved["design"]["layout"]))
    saved.update(models=list(saved.pop("regressions").values()), normal_visits=[], analysis=None)
    saved.update(detection=None, visit_means=None)
    saved["design"]["arms"] = {}


def _to_format_2(saved: Part) -> None:
    """Format 1 had no rules, drew from the mixture alone, and kept its rows as model cells."""
    layout, n_rows = saved.pop("_layout"), np.iinfo(np.int32).max
    if saved["_training"] is not None:
        cells, own_codes = saved["_training"]
        values, n_rows = np.tile(layout["constants"], (len(cells), 1)), len(cells)
        values[:, layout["places"]] = cells + [part.get("origin", 0.0) for part in layout["parts"]]
        saved["_training"] = values, own_codes
    rules = Part(columns=saved.pop("_columns"), carry=[], clusters=None, weights=None)
    rules.update(derived={}, applies={}, bounds={}, instruments={}, slack={}, options={})
    rules.update(units={}, cluster_values={})
    design = Part(layout=layout, n_rows=n_rows, ordered=[], logged=[], differences=[], flagged=[])
    saved["_plan"] = Part(rules=rules, design=design, from_donors=[], blocks=[], identities=[])
    saved["_plan"].update(anchors={}, couplings=[], regressions={})
    saved["selection_"] = pd.DataFrame([], [], _SELECTION_REPORT)
    _rules(rules, 2)
    _plan(saved["_plan"], 2)


def _imputer(saved: Part, version: int) -> None:
    if version == 1:
        saved["draws"] = "model"
    saved["detection"] = False
    if "_layout" in saved:
        _to_format_2(saved)
    if "_plan" in saved:
        saved["_indicated"] = np.empty(0, np.intp)
        if saved["_training"] is not None:
            saved["_training"] = Part(zip(("values", "own_codes"), saved["_training"], strict=True))


STEPS: dict[str, Step] = {
    "ImputerExpression": _expression,
    "ImputerLayout": _layout,
    "ImputerRules": _rules,
    "ImputerRegression": _regression,
    "ImputerPlan": _plan,
    "Imputer": _imputer,
}
