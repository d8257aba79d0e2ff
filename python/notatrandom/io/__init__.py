"""Reading and writing users' files.

Every file takes one route: bytes and text (`_bytes`), cells (`_cells`, from a module for each
format), typed columns (`_typing`), and for ratings their roles (`_roles`).
"""

from ._ratings import read_ratings
from ._table import read_table

__all__ = ["read_ratings", "read_table"]
