"""Ratings as the models take them: ids, scale and cells."""

from ._ratings import Ratings

__all__ = ["Ratings"]
