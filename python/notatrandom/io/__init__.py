"""Reading and writing users' files.

Reading is one road. `_bytes` unpacks and `_text` decodes. A module for each format, chosen in
`_formats`, gives a `Grid` of cells, or a `TypedTable` if the format has types of its own. `_typing`
turns cells into columns, and `_roles` finds the users, items and ratings among them.
"""

from ._ratings import read_ratings
from ._table import read_table

__all__ = ["read_ratings", "read_table"]
