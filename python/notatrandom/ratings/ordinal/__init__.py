"""Ordered-probit factors."""

from .model import OrdinalFactors

__all__ = ["OrdinalFactors"]
