"""The columns of a frame of ratings, from whatever library it comes."""

from collections.abc import Hashable
from typing import Any

from ..._base.errors import InputError, InputTypeError
from ..._data import as_column, column_names, refuse_lazy
from ._clicks import FOR_CLICKS

ROLES = ("user", "item", "rating")


def has_columns(data: Any) -> bool:
    """Whether it is a frame or a mapping of columns."""
    return isinstance(data, dict) or hasattr(type(data), "columns")


def frame_columns(frame: Any, **labels: Hashable) -> list[Any]:
    """The columns that play the roles named in `labels`."""
    refuse_lazy(frame)
    if not hasattr(frame, "columns") and not isinstance(frame, dict):
        of_ratings = (
            "For a users x items matrix use Ratings.from_matrix, and for a file read_ratings."
        )
        raise InputTypeError(
            f"Expected Ratings, or a frame with the columns {', '.join(labels)}, not "
            f"{type(frame).__name__}.",
            f"For rows use pandas.DataFrame(rows, columns={list(labels)}).",
            of_ratings if "rating" in labels else "For a file use read_table.",
        )
    check_columns(frame, labels)
    columns = [as_column(frame[label]) for label in labels.values()]
    if any(isinstance(column, str) or not hasattr(column, "__len__") for column in columns):
        raise TypeError(
            "Each column must list a value for every row. To repeat a single one, such as a "
            "user's id, wrap the mapping in pandas.DataFrame."
        )
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"The columns {list(labels.values())} differ in length.")
    return columns


def check_columns(frame: Any, labels: dict[str, Hashable], reader: str = "Ratings") -> None:
    present = column_names(frame)
    if wrong := {role: label for role, label in labels.items() if present.count(label) != 1}:
        roles = ", ".join(f"{role}=..." for role in wrong)
        by_name = f", or name the right ones with {reader}(frame, {roles})"
        raise InputError(
            f"The frame needs exactly one column {' and one '.join(map(repr, wrong.values()))}, "
            f"and has {present[:20]}.",
            f"Rename its columns{by_name if 'rating' in labels else ''}.",
            FOR_CLICKS if list(wrong) == ["rating"] else "",
        )
    if len(set(labels.values())) < len(labels):
        raise ValueError(f"One column cannot play two roles: {labels}.")


def ordered_levels(dtype: Any) -> Any:
    """The categories of an ordered categorical, and None for other types."""
    return dtype.categories if getattr(dtype, "ordered", False) else None
