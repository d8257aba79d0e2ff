"""The row of totals that often ends a spreadsheet."""

import re
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from ._grid import CellColumn, Grid
from ._options import Options


def warn_of_totals(grid: Grid, columns: list[CellColumn], options: Options) -> None:
    if _ends_in_totals(columns):
        cause = f"{grid.place(-1)}, looks like a row of totals, and was read as data."
        warn(cause, DataWarning, _leave_out(grid, options))


def refuse_totals(grid: Grid, columns: list[CellColumn], values: Any, options: Options) -> None:
    """Sums would stretch the scale. Within it, the row may be that of a user named Total."""
    if values.dtype.kind == "f" and _ends_in_totals(columns):
        highest = np.fmax.reduce(values[:-1], axis=None, initial=-np.inf)
        if np.any(values[-1] > highest):
            cause = f"{grid.place(-1)}, looks like a row of totals, not of ratings."
            raise InputError(cause, _leave_out(grid, options))
    warn_of_totals(grid, columns, options)


def _ends_in_totals(columns: list[CellColumn]) -> bool:
    return any(
        re.fullmatch(r"(?i)((grand )?totals?|sum):?", column.texts[column.codes[-1]])
        and np.count_nonzero(column.codes == column.codes[-1]) == 1
        for column in columns
    )


def _leave_out(grid: Grid, options: Options) -> str:
    return f"Leave it out with {options.skipping(grid.lines[-1])}."
