"""Plots of the package's results. They need the `plot` extra, and return matplotlib axes."""

from ._missingness import missing_patterns

__all__: list[str] = [
    "missing_patterns",
]
