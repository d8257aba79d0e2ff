"""Data that stay on Dask workers, and sums over them."""

from .workers import Held, current_workers, partitions_of

__all__ = ["Held", "current_workers", "partitions_of"]
