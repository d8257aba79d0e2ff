"""The Dirichlet process mixture."""

from ._model import DirichletProcessMixture

__all__ = ["DirichletProcessMixture"]
