"""The finite mixture of multinomials."""

from ._model import MultinomialMixture

__all__ = ["MultinomialMixture"]
