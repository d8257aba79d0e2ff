"""From a command's arguments to its data and settings, and from a table to standard output."""

import inspect
import io
import os
from argparse import Namespace
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._data import column_position
from .._persist import PathLike
from ..io import read_ratings, read_table
from ..io._bytes import local_path
from ..io._ratings import read_exposures
from ..io._roles import names_ratings
from ..io._table import TableFile, read_table_file
from ..io._writing import check_writable, format_of, write_text
from ..ratings import Ratings
from ..ratings._model import RatingModel
from ._console import STREAM, announce, standard_output


def settings_for(function: Callable[..., Any], arguments: Namespace) -> dict[str, Any]:
    """The flags that set keyword-only arguments of `function`."""
    return {
        name: getattr(arguments, name)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name in arguments
    }


def check_apart(output: PathLike, *inputs: str | None) -> None:
    """Refuse, before any long work, an output that cannot be written or that is an input."""
    check_writable(output)
    target = local_path(output)
    for source in (local_path(input_path(name)) for name in inputs if name):
        if target.exists() and source.exists() and os.path.samefile(source, target):
            raise ValueError(f"{output} is also the input, and would be lost. Give another name.")


def check_table_output(output: str | None, *inputs: str | None) -> None:
    if output is not None and output != STREAM:
        check_apart(output, *inputs)
        format_of(output)


def table_of(arguments: Namespace) -> tuple[TableFile, list[Hashable]]:
    """The table, and the columns that are said to be categories."""
    name = input_path(arguments.table)
    announce(f"reading {name}", arguments)
    settings = settings_for(read_table, arguments) | {"categorical": arguments.categorical}
    source = read_table_file(name, **settings)
    names = list(source.frame.columns)
    if names_ratings(names) and not source.frame.isna().any(axis=None):
        raise ValueError(
            f"{name} has a rating on each line, so what was not rated has no cell to fill. "
            "'notatrandom fit' and 'compare' take such a file."
        )
    for column, values in source.frame.select_dtypes("floating").items():
        if (infinite := np.isinf(values.to_numpy(float, na_value=np.nan))).any():
            row = int(infinite.argmax())
            place = source.table.place(row)
            marks = f"`missing_in={ {column: [str(values.iloc[row])]}!r}`"
            raise InputError(
                f"{place}: column {column!r} holds an infinity.",
                f"Mend it, or if it means missing, pass {marks}.",
            )
    return source, [names[column_position("categorical", x, names)] for x in arguments.categorical]


def ratings_of(arguments: Namespace) -> tuple[Ratings, Ratings | None]:
    """The chosen ratings and any random ones, read alike."""
    settings = settings_for(read_ratings, arguments)

    def read(name: str, like: Ratings | None) -> Ratings:
        announce(f"reading {input_path(name)}", arguments)
        return read_ratings(input_path(name), like=like, **settings)

    if arguments.random_ratings is None:
        return read(arguments.ratings, None), None
    if isinstance(settings.get("bins"), int):
        raise InputError("Both files need the same bins, so give their edges: `bins=[-10, 0, 10]`.")
    chosen = read(arguments.ratings, None)
    return chosen, read(arguments.random_ratings, chosen)


def exposures_of(arguments: Namespace, chosen: Ratings | RatingModel) -> Any:
    """Their ids take the types of the ratings'. Of the other flags, only the encoding applies."""
    if arguments.exposures is None:
        return None
    announce(f"reading {input_path(arguments.exposures)}", arguments)
    text_axes = {ids.axis for ids in (chosen._users, chosen._items) if ids.are_text}
    encoding = vars(arguments).get("encoding")
    return read_exposures(input_path(arguments.exposures), text_axes=text_axes, encoding=encoding)


def input_path(name: str) -> str:
    return "/dev/stdin" if name == STREAM else name


def show_table(table: pd.DataFrame, like: TableFile | None, escape_formulas: bool) -> None:
    with standard_output() as stream:
        if isinstance(stream, io.TextIOWrapper):  # this is data, whatever the terminal can show
            stream.reconfigure(encoding="utf-8", newline="")
        write_text(table, stream, "", like, escape_formulas)
