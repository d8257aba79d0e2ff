"""The imputer: a search among factor models of a mixed table, and their average."""

from ._model import Imputer

__all__ = ["Imputer"]
