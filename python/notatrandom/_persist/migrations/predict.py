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


def _network(saved: Part, version: int) -> None:
    """Of two classes, only the second had a score."""
    for layers in (saved["weights"], saved["biases"]):
        if layers[-1].shape[-1] == 1:
            layers[-1] = layers[-1] * [0, 1]


def _completer(saved: Part, version: int) -> None:
    """Draws were only taken back through the warp."""
    knots, centres, scales = (saved["scaling"][name] for name in ("knots", "centres", "scales"))
    rises = knots - knots[:, :1]
    heights = rises + rises[:, -1:] * np.linspace(0, 1, knots.shape[1])
    saved.update(drawn_quantiles=(heights - centres[:, None]) / scales[:, None], quantiles=knots)


def _member(node: Part, n_features: int) -> Part:
    """A strategy was a nest of wrappers, each with the next as its `inner`."""
    patterns, flagged = np.zeros((0, n_features), bool), np.arange(0)
    if "members" in node:
        strategy, scaled = "multiple", [each["inner"] for each in node["members"]]
    elif "flagged" in node:
        strategy, scaled = "zero", [node["inner"]]
    else:
        as_it_is = Part(knots=None, centres=np.zeros(n_features), scales=np.ones(n_features))
        strategy, scaled = (
            "marginal",
            [node if "scaling" in node else {"scaling": as_it_is, "inner": node}],
        )
    first, *others = (each["inner"] for each in scaled)
    if "patterns" in first:
        strategy, patterns, others = "reduced", first["patterns"], first["models"]
        first = first["shared"]["inner"]
    elif "flagged" in first:
        flagged, first = first["flagged"], first["inner"]
        strategy = "augmented" if len(flagged) else "mean"
    return Part(
        strategy=strategy,
        scalings=[each["scaling"] for each in scaled],
        flagged=flagged,
        patterns=patterns,
        models=[first, *others],
    )


def _blend(node: Part, n_features: int) -> Part:
    completer = drawn = stack = None
    if "completer" in node:
        completer, drawn, node = node["completer"], node["columns"], node["inner"]
    members = [node]
    if "confidences" in node:
        members = node.pop("members")
        stack = Part(prior=node.pop("log_prior"), **node)
    for member in members:
        if "members" in member:
            completer = member["members"][0]["completer"]
    members = [_member(member, n_features) for member in members]
    return Part(members=members, stack=stack, completer=completer, drawn=drawn)


def _classifier(saved: Part, version: int) -> None:
    """Each indicator of a category with 3 to 32 levels was a table to look the code up in."""
    if "_predictor" not in saved:
        return
    sources, tables = saved["_features"]["sources"], dict(saved["_features"]["tables"])
    levels = np.array([1 if len(saved["_columns"]["levels"][d]) == 2 else -1 for d in sources])
    for j in [j for j, table in tables.items() if len(table) <= 32]:
        levels[j] = tables.pop(j).argmax()
    centres, scales = np.zeros(len(sources)), np.ones(len(sources))
    design = Part(sources=sources, levels=levels, centres=centres, scales=scales)
    saved["_features"] = Part(design=design, tables=tables)
    saved["_blend"] = _blend(saved.pop("_predictor"), len(sources))
    if "blend_" in saved:  # the rates of missing values are not known, so none is too high
        saved.update(class_weight_=np.ones(len(saved["classes_"])), _missing_shares=scales)


STEPS: dict[str, Step] = {
    "ClassifierTrees": _trees,
    "ClassifierNetwork": _network,
    "ClassifierCompleter": _completer,
    "MissingDataClassifier": _classifier,
    "KernelLogisticRegression": _classifier,
    "FactorDiscriminant": _classifier,
}
