"""Reading who chose what from a user's file."""

from collections.abc import Collection, Hashable, Iterable

import pandas as pd

from .._base.errors import InputError
from .._persist import PathLike
from ._bytes import naming_memory_errors
from ._formats import open_grid
from ._options import Options
from ._rating_cells import RatingCells
from ._roles import click_columns, judge_click_header


def read_clicks(
    path: PathLike,
    *,
    user: Hashable | None = None,
    item: Hashable | None = None,
    separator: str | None = None,
    header: bool | str = "auto",
    decimal: str | None = None,
    encoding: str | None = None,
    skip_lines: Iterable[int] = (),
    sheet: str | int | None = None,
    text_axes: Collection[str] = (),
) -> pd.DataFrame:
    """The columns user and item, as `read_ratings` would find them.

    The rows are labelled by their lines. Any other column is passed over. The ids of the
    `text_axes` are strings even if all are written as integers.
    """
    options = Options(
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        skip_lines=skip_lines,
        sheet=sheet,
        judge_header=judge_click_header,
    )
    with naming_memory_errors(path):
        grid = open_grid(path, options)
        roles = click_columns(grid, {"user": user, "item": item})
        columns, _ = RatingCells(grid, options, text_axes=set(text_axes)).long_table(roles)
    for axis in ("user", "item"):
        if (gaps := columns[axis].isna()).any():
            raise InputError(
                f"{grid.path}, {grid.unit} {gaps.idxmax()}, has no {axis} id.",
                (f"Fill it in, or leave it out with {options.skipping(gaps.idxmax())}."),
            )
    return pd.DataFrame(columns)
