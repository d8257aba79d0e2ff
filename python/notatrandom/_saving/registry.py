"""The classes that a model file may hold, each under a name that never changes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from .upgrades import Attributes, Upgrade

_Class = TypeVar("_Class", bound=type)
_Builder = TypeVar("_Builder", bound=Callable[[Attributes], Any])

SAVED_NAMES: dict[type, str] = {}
_CLASSES: dict[str, tuple[type, list[Upgrade]]] = {}
_RETIRED: dict[str, Callable[[Attributes], Any]] = {}


def savable(name: str, *upgrades: Upgrade) -> Callable[[_Class], _Class]:
    """Let a class's instances be saved under `name`, and loaded from older formats.

    `name` and the instances' attribute names are part of the format. The class's own name is not.
    """

    def register(cls: _Class) -> _Class:
        _claim(name)
        _CLASSES[name] = cls, sorted(upgrades, key=lambda upgrade: upgrade.to)
        SAVED_NAMES[cls] = name
        return cls

    return register


def retired(name: str) -> Callable[[_Builder], _Builder]:
    """Register a function that turns the attributes of a class that is gone into its successor."""

    def register(build: _Builder) -> _Builder:
        _claim(name)
        _RETIRED[name] = build
        return build

    return register


def _claim(name: str) -> None:
    if name in _CLASSES or name in _RETIRED:
        raise ValueError(f"Two classes are saved under the name {name!r}.")


def restore(name: str, attributes: Attributes, version: int) -> Any:
    """The object that format `version` saved under `name`. No `__init__` is run."""
    if name in _RETIRED:
        return _RETIRED[name](attributes)
    if name not in _CLASSES:
        raise ValueError(f"it holds a {name}, which this version of notatrandom does not know")
    cls, upgrades = _CLASSES[name]
    is_unfitted = hasattr(cls, "fit") and all(map(_is_setting, attributes))
    for upgrade in upgrades:
        if upgrade.to > version:
            attributes = upgrade.apply(attributes)
    if is_unfitted:  # it takes the new settings, and not what a fit would have added
        attributes = {key: value for key, value in attributes.items() if _is_setting(key)}
    instance: Any = object.__new__(cls)
    vars(instance).update(attributes)
    return instance


def _is_setting(name: str) -> bool:
    return not (name.startswith("_") or name.endswith("_"))


def lasting_state(instance: object) -> Attributes:
    """An object's attributes, less the values of its cached properties."""
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }
