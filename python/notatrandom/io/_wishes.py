"""What the arguments of `read_table` ask of each column."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.checks import bad_setting
from .._base.errors import InputError
from .._data.gap_marks import GAP_MARKS, GAP_MARKS_AMONG_NUMBERS
from ._columns import position_of
from ._options import as_columns, as_marks, check_switch


@dataclass
class GapMarks:
    """The marks for a gap in one column."""

    anywhere: frozenset[str]
    among_numbers: frozenset[str]  # these as well, if all else is a number or a date


@dataclass
class Wishes:
    """The arguments, checked, with columns by their positions."""

    missing: frozenset[str] | None
    missing_in: dict[int, frozenset[str]]
    text: set[int]
    dates: set[int]  # the columns that are said to be dates
    finds_dates: bool
    categorical: set[int]  # those that are to be categories, and so no dates
    merge_spellings: bool | None
    own_codes: Collection[float]  # codes for a gap that the caller deals with

    @classmethod
    def of(
        cls,
        names: list[Hashable],
        path: Path,
        *,
        missing: Any = None,
        missing_in: Any = None,
        text_columns: Any = (),
        dates: Any = False,
        categorical: Any = (),
        merge_spellings: bool | None = None,
        own_codes: Collection[float] = (),
    ) -> "Wishes":
        def positions(setting: str, columns: Any) -> set[int]:
            return {position_of(column, names, path) for column in as_columns(setting, columns)}

        if not isinstance(missing_in, Mapping | None):
            raise bad_setting("missing_in", "marks by column, such as {'age': [99]}", missing_in)
        if isinstance(missing, Mapping):
            raise InputError("Give marks by column in `missing_in=`.")
        check_switch("merge_spellings", merge_spellings)
        return cls(
            None if missing is None else as_marks("missing", missing),
            {
                position_of(column, names, path): as_marks("missing_in", marks)
                for column, marks in (missing_in or {}).items()
            },
            positions("text_columns", text_columns),
            set() if isinstance(dates, bool) else positions("dates", dates),
            dates is True,
            positions("categorical", categorical),
            merge_spellings,
            own_codes,
        )

    def named_marks(self, position: int) -> frozenset[str]:
        return (self.missing or frozenset()) | self.missing_in.get(position, frozenset())

    def gaps(self, position: int, of_format: frozenset[str] | None = None) -> GapMarks:
        """`missing` replaces the usual marks, and so does a format that has its own."""
        named = self.named_marks(position) | {""}
        if self.missing is None and of_format is None:
            return GapMarks(named | GAP_MARKS, named | GAP_MARKS | GAP_MARKS_AMONG_NUMBERS)
        return GapMarks(named | (of_format or set()), named | (of_format or set()))
