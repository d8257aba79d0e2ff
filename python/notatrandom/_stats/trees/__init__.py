"""Ensembles of decision trees, for classifiers and tables."""

from .ensemble import Nodes, Trees, binned, export_forest

__all__ = ["Nodes", "Trees", "binned", "export_forest"]
