"""Reading and writing users' files."""

from ._ratings import read_ratings
from ._table import TableFile, read_table, read_table_file
from ._writing import check_output, write_table

__all__ = [
    "TableFile",
    "check_output",
    "read_ratings",
    "read_table",
    "read_table_file",
    "write_table",
]
