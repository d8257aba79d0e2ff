"""Reading and writing users' files."""

from ._writing import check_output, write_table
from .ratings import read_ratings
from .table import TableFile, read_table, read_table_file

__all__ = [
    "TableFile",
    "check_output",
    "read_ratings",
    "read_table",
    "read_table_file",
    "write_table",
]
