"""The flags by which `impute` is told what the user knows of a table."""

import re
from argparse import Namespace
from collections.abc import Hashable
from typing import Any

from .._base.errors import InputError
from .._data import column_position

_BY_COLUMN = (
    "derived",
    "applies",
    "bounds",
    "not_at_random",
    "shift",
    "factor",
    "mean",
    "total",
    "reference",
)
_LEVEL = re.compile(r"(.+)\[(.*)\]")


def rules_of(arguments: Namespace, frame: Any) -> dict[str, Any]:
    """The flags that were given, as the arguments of `Imputer` and `sample_imputations`."""
    labels, given = list(frame.columns), vars(arguments)

    def label(setting: str, name: str) -> Hashable:
        return labels[column_position(setting, name, labels)]

    single = ("weights", "subject", "visit", "event")
    rules: dict[str, Any] = {k: label(k, given[k]) for k in single if k in given}
    rules |= {k: [label(k, name) for name in given[k]] for k in ("carry", "clusters") if k in given}
    rules |= {
        k: given[k] for k in ("analysis", "after_dropout", "carry_shift", "n_cycles") if k in given
    }
    if "detection" in given:
        rules["detection"] = {"on": True, "off": False}.get(given["detection"], "auto")
    for setting in _BY_COLUMN:
        for name, rule in given.get(setting, []):
            rule = [label(setting, x) for x in rule] if setting == "not_at_random" else rule
            target = rules.setdefault(setting, {})
            if setting == "shift" and name not in labels and (found := _LEVEL.fullmatch(name)):
                target = target.setdefault(label(setting, found[1]), {})
                levels = {
                    str(level): level for level in frame[label(setting, found[1])].dropna().unique()
                }
                key = levels.get(found[2], levels.get(f"{found[2]}.0", found[2]))
            else:
                key = label(setting, name)
            if not isinstance(target, dict) or key in target:
                raise InputError(f"`{setting}` is given twice for {name!r}.")
            target[key] = rule
    return rules
