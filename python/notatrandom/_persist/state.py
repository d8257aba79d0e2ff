"""An estimator as its settings and a flat, named state, which is all that a file holds of it.

A private dataclass is written as its fields, under dotted names such as `posterior.items.means`.
Its class is not written: on loading it comes from the annotation of the attribute that holds it.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from importlib import import_module
from itertools import chain
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints


class Part(dict[str, Any]):
    """The fields of a private dataclass, before it is built."""


class Saved(Part):
    """The settings and attributes of a public estimator, before it is built."""

    def __init__(self, name: str, attributes: dict[str, Any]) -> None:
        super().__init__(attributes)
        self.name = name


def lasting_state(instance: object) -> dict[str, Any]:
    """An object's attributes, less the values of its cached properties."""
    return {
        name: value
        for name, value in vars(instance).copy().items()  # another thread may add to the cache
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }


def is_setting(name: str) -> bool:
    return not (name.startswith("_") or name.endswith("_"))


def public_estimator(name: str) -> type | None:
    package = import_module("notatrandom")
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) and hasattr(found, "save") else None


def flatten(estimator: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the state. A private attribute's name loses its underscore."""
    settings: dict[str, Any] = {}
    state: dict[str, Any] = {}
    for name, value in lasting_state(estimator).items():
        if is_setting(name):
            settings[name] = value
        else:
            state.update(_leaves(name.removeprefix("_"), value))
    return settings, state


def _is_part(value: Any) -> bool:
    return is_dataclass(value) and type(value).__module__.startswith("notatrandom.")


def _holds_parts(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_parts, value.values() if isinstance(value, dict) else value))
    return _is_part(value)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not _holds_parts(value):
        yield path, value
        return
    children: Any
    if _is_part(value):
        children = [(field.name, getattr(value, field.name)) for field in fields(value)]
    elif isinstance(value, dict):
        children = [("keys", list(value)), *enumerate(value.values())]
    else:
        children = enumerate(value)
    for name, child in children:
        yield from _leaves(f"{path}.{name}", child)


def unflatten(name: str, settings: dict[str, Any], state: dict[str, Any]) -> Saved:
    tree = Part()
    for path, value in state.items():
        *parents, last = path.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, Part())
        node[last] = value
    fitted = {key if key.endswith("_") else f"_{key}": _listed(node) for key, node in tree.items()}
    return Saved(name, settings | fitted)


def _listed(node: Any) -> Any:
    """With numbered children as the lists and dicts that they came from."""
    if type(node) is not Part:
        return node
    if "0" not in node:
        return Part({name: _listed(child) for name, child in node.items()})
    items = [_listed(node[str(i)]) for i in range(len(node) - ("keys" in node))]
    return dict(zip(node["keys"], items, strict=True)) if "keys" in node else items


def build(value: Any, hint: Any = Any) -> Any:
    """`value` with each `Saved` and `Part` in it replaced by its object."""
    if isinstance(value, Saved):
        return _estimator(value)
    if isinstance(value, Part):
        cls = _class_with(set(value), hint)
        hints = get_type_hints(cls)
        return cls(**{name: build(child, hints[name]) for name, child in value.items()})
    if isinstance(value, dict):
        inner = _items_of(hint)
        return {key: build(child, inner) for key, child in value.items()}
    if isinstance(value, list | tuple):
        inner = _items_of(hint)
        items = [build(child, inner) for child in value]
        was_tuple = _holds_parts(items) and any(get_origin(one) is tuple for one in _options(hint))
        return tuple(items) if was_tuple or isinstance(value, tuple) else items
    return value


def _estimator(saved: Saved) -> Any:
    if (cls := public_estimator(saved.name)) is None:
        raise ValueError(f"it holds a {saved.name}, which this release does not know")
    hints = get_type_hints(cls)
    attributes = {name: build(value, hints.get(name, Any)) for name, value in saved.items()}
    estimator = cls(**{name: value for name, value in attributes.items() if is_setting(name)})
    vars(estimator).update(attributes)
    return estimator


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _items_of(hint: Any) -> Any:
    """The union of all that the containers in `hint` may hold."""
    items = [item for option in _options(hint) for item in get_args(option) if item is not ...]
    return Union[tuple(items)] if items else Any  # noqa: UP007


def _family(cls: Any) -> Iterator[type]:
    if isinstance(cls, type) and cls.__module__.startswith("notatrandom."):
        yield cls
        yield from chain.from_iterable(map(_family, cls.__subclasses__()))


def _class_with(names: set[str], hint: Any) -> type:
    """Among the classes in `hint` and their subclasses, the one dataclass with these fields."""
    matches = {
        cls
        for option in _options(hint)
        for cls in _family(option)
        if is_dataclass(cls) and {field.name for field in fields(cls)} == names
    }
    if len(matches) != 1:
        raise ValueError(f"{len(matches)} kinds of {hint} have the fields {sorted(names)}")
    return matches.pop()
