"""Reading and writing users' files."""

from ._ratings import read_ratings
from ._table import read_table

__all__ = ["read_ratings", "read_table"]
