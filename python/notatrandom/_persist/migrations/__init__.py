"""Formats 1 and 2 as today's state. No other code reads them.

Those formats named every object's class. A step takes the attributes of one such object, with those
within it already migrated, and the file's version. It edits them in place, or returns what replaces
the object. Steps work on plain data and import no model, so a change to a model cannot change them.
"""

from typing import Any

from ..state import Part, Saved, is_setting, public_estimator
from . import imputer, lists, ordinal, predict, presence, ratings, tables

_AREAS = (lists, ordinal, ratings, imputer, tables, predict, presence)


def migrate(name: str, attributes: dict[str, Any], version: int) -> Any:
    """What format `version` saved under the class name `name`."""
    saved = Saved(name, attributes) if public_estimator(name) else Part(attributes)
    is_unfitted = isinstance(saved, Saved) and all(map(is_setting, saved))
    for area in _AREAS:
        if name in area.STEPS and (successor := area.STEPS[name](saved, version)) is not None:
            saved = successor
    if is_unfitted:  # as in an ensemble's settings: it takes new settings, and nothing else
        return Saved(name, {key: value for key, value in saved.items() if is_setting(key)})
    return saved
