"""The imputer: a search among factor models of a mixed table, and their average."""

from ._model import Imputer, Scenarios

__all__ = ["Imputer", "Scenarios"]
