"""The type of a migration step."""

from collections.abc import Callable

from ..state import Part

Step = Callable[[Part, int], object]


def mixture_parameters(saved: Part, version: int) -> None:
    """Format 1 kept a fitted mixture's `_parameters` in a dict, with only those that it used."""
    if version == 1 and "_parameters" in saved:
        unused = dict.fromkeys(["response", "value_effects", "item_effects"])
        saved["_parameters"] = Part(unused | saved["_parameters"])
