"""Who chooses what next: the model behind every list."""

from ._model import ChoiceFit, ChoiceModel

__all__ = ["ChoiceFit", "ChoiceModel"]
