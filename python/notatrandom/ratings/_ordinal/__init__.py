"""Ordered-probit factors."""

from ._model import OrdinalFactors

__all__ = ["OrdinalFactors"]
