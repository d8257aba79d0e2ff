"""Plots of the package's results. They need the `plot` extra, and return matplotlib axes."""

__all__: list[str] = []
