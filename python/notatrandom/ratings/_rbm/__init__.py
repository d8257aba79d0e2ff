"""The conditional restricted Boltzmann machine."""

from ._model import ConditionalRBM

__all__ = ["ConditionalRBM"]
