"""How an object that an older format saved becomes the object of today."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 2

Attributes = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Upgrade:
    """What changed in a class's attributes between format `to - 1` and format `to`.

    The four parts apply in this order. `added` gives each new setting or attribute the value that
    reproduces the old behaviour, which need not be its default. `convert` edits the attributes in
    place; the objects among them are already upgraded. An estimator may be unfitted, as those in
    an ensemble's settings are.
    """

    to: int
    renamed: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)
    convert: Callable[[Attributes], None] | None = None
    removed: Collection[str] = ()

    def __post_init__(self) -> None:
        if not 1 < self.to <= FORMAT_VERSION:
            raise ValueError(f"There is no step to format {self.to}. Raise FORMAT_VERSION.")

    def apply(self, saved: Attributes) -> Attributes:
        attributes = copy.deepcopy(dict(self.added))
        attributes.update((self.renamed.get(name, name), value) for name, value in saved.items())
        if self.convert is not None:
            self.convert(attributes)
        return {name: value for name, value in attributes.items() if name not in self.removed}
