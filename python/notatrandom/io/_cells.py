"""What every format is read into: a table of cells, before any text is given a type."""

import codecs
import datetime
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._base.checks import bad_setting, check_choice, check_integer
from .._base.errors import InputError
from .._data import column_position
from ._numbers import is_number

Row = list[str]
SAMPLE_ROWS = 200
WHITESPACE = " "
_MOST_COLUMNS = 500_000
_TEXT_DTYPE = pd.Series([""]).dtype  # object before pandas 3
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", r"\t": "\t"}
_SEPARATOR_NAMES |= {"space": WHITESPACE, r"\s+": WHITESPACE}


@dataclass(kw_only=True)
class FileOptions:
    """The arguments that say how a file is spelled. "auto" and None leave it to the reader."""

    separator: str | None = None
    header: bool | str | None = "auto"
    decimal: str | None = None
    encoding: str | None = None
    quoting: bool | None = None
    skip_lines: Any = ()
    sheet: str | int | None = None
    day_first: bool | None = None
    # What a reader can tell from the first row alone, before the general rules are tried.
    judge_header: Callable[[Row], bool | None] = lambda _: None
    # What is missing among measurements, if the caller needs only their values and not their text.
    na_among_numbers: frozenset[str] | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            if not isinstance(self.separator, str) or not re.fullmatch('[^"\r\n]+', self.separator):
                raise bad_setting("separator", "text such as ',', 'tab' or '::'", self.separator)
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
        if self.header is None:
            self.header = False
        if not isinstance(self.header, bool) and self.header != "auto":
            raise InputError(
                bad_setting("header", "True, False or 'auto'", self.header).cause,
                "Use `skip_lines=` for lines above the column names.",
            )
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                wanted = "a name such as 'utf-8' or 'cp1251'"
                raise bad_setting("encoding", wanted, self.encoding) from None
        if isinstance(self.skip_lines, str) or not isinstance(self.skip_lines, Iterable):
            raise bad_setting("skip_lines", "a list of line numbers, as [1, 2]", self.skip_lines)
        self.skip_lines = sorted({check_integer("A line to skip", n) for n in self.skip_lines})
        check_switches(day_first=self.day_first, quoting=self.quoting)

    def skipping(self, *lines: int) -> str:
        """The argument that leaves out these lines too."""
        return f"`skip_lines={sorted({*self.skip_lines, *map(int, lines)})}`"


def check_switches(**switches: Any) -> None:
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_ | None):
            raise bad_setting(name, "True or False", value)


@dataclass
class Distinct:
    """A column of text with each distinct cell once. The code of an empty cell is -1."""

    codes: np.ndarray
    array: pa.Array

    @classmethod
    def of(cls, text: pa.Array | pa.ChunkedArray) -> "Distinct":
        """In the order in which they first appear."""
        coded = pc.dictionary_encode(text)
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        indices = coded.indices.fill_null(-1) if coded.null_count else coded.indices
        return cls(indices.to_numpy(), coded.dictionary).tidied()

    def tidied(self) -> "Distinct":
        """Without the spaces around a cell, and with one kind of line end within it."""
        tidy = pc.utf8_trim_whitespace(self.array)
        if (data := tidy.buffers()[2]) and b"\r" in data.to_pybytes():
            tidy = pc.replace_substring_regex(tidy, "\r\n?", "\n")
        return (self if tidy.equals(self.array) else self.respelled(tidy)).without([""])

    @cached_property
    def texts(self) -> list[str]:
        return self.array.to_pylist()

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.array) + 1)[1:]

    def top(self, count: int) -> list[str]:
        """The first few, which spares a column of ids being turned into Python's strings."""
        return self.texts[:count] if len(self.array) < 1000 else self.array[:count].to_pylist()

    def respelled(self, texts: Any) -> "Distinct":
        """Each cell as another text, or as None for an empty one."""
        coded = pc.dictionary_encode(pa.array(texts, self.array.type))
        places = np.append(coded.indices.fill_null(-1).to_numpy(), np.int32(-1))
        return Distinct(places[self.codes], coded.dictionary)

    def without(self, marks: Iterable[str]) -> "Distinct":
        if len(self.array) < 1000:
            if (marks := frozenset(marks)).isdisjoint(self.texts):
                return self
            return self.respelled([None if text in marks else text for text in self.texts])
        marked = pc.is_in(self.array, pa.array(list(marks), self.array.type))
        return self.respelled(pc.if_else(marked, None, self.array)) if marked.true_count else self

    def first(self, marked: Sequence[bool] | np.ndarray) -> tuple[int, str]:
        """The first row that holds one of the `marked` distinct cells, and that cell."""
        row = int(np.append(marked, False)[self.codes].argmax())
        return row, self.texts[self.codes[row]]

    def spread(self, values: Any) -> Any:
        """A value for each row, from one for each distinct cell."""
        return pd.api.extensions.take(values, self.codes, allow_fill=True)

    def as_text(self) -> Any:
        """In the dtype that this pandas has for text."""
        if not isinstance(_TEXT_DTYPE, pd.StringDtype):
            return self.spread(np.array(self.texts, object))
        cells = self.array.cast(pa.large_string()).take(pa.array(self.codes, mask=self.codes < 0))
        return _TEXT_DTYPE.__from_arrow__(cells)


@dataclass
class Column:
    """A column's `text`, and the `values` that the format stores with a type.

    Delimited text has only text, and Parquet only values. A sheet has one or the other in a cell.
    """

    text: pa.Array | pa.ChunkedArray | None = None
    values: pd.Series | None = None
    is_text: bool = False  # whether the format says that its text is no number
    # What SPSS, Stata and SAS declare.
    value_labels: dict[Any, str] | None = None
    is_ordinal: bool = False
    label: str | None = None
    missing_kinds: pd.Series | None = None  # why each cell is missing
    as_times: Callable[[pd.Series], pd.Series] | None = None  # the values count from an epoch

    @classmethod
    def of_cells(cls, cells: Sequence[Any]) -> "Column":
        """From cells that each have a type, or are None. Several types make all of them text."""
        kinds = {type(cell) for cell in cells} - {str, type(None)}
        typed = [None if isinstance(cell, str) else cell for cell in cells]
        values = None
        if kinds in ({int}, {bool}) and all(abs(cell or 0) < 2**63 for cell in typed):
            values = pd.Series(typed, dtype="Int64" if int in kinds else "boolean")
        elif float in kinds and kinds <= {int, float}:
            values = pd.Series(typed, dtype=float)
        elif kinds in ({datetime.datetime}, {datetime.timedelta}):
            values = pd.Series(
                np.array(typed, "M8[us]" if datetime.datetime in kinds else "m8[us]")
            )
        spelled = (cell if values is None or isinstance(cell, str) else None for cell in cells)
        return cls(pa.array([as_text(cell) or None for cell in spelled], pa.string()), values)

    def spelled(self, rows: slice = slice(None)) -> pa.Array | pa.ChunkedArray:
        """Every cell as text."""
        if self.values is None:
            return self.text[rows]  # type: ignore[index]
        values = self.values.iloc[rows]
        if (
            isinstance(values.dtype, pd.StringDtype)
            or values.dtype.kind in "iu"
            or values.dtype == np.float32
        ):
            stored = pa.array(values).cast(pa.large_string())
        else:
            pairs = zip(values, values.isna(), strict=True)
            stored = pa.array([None if na else as_text(x) for x, na in pairs], pa.large_string())
        if self.text is None:
            return stored
        return pc.coalesce(self.text[rows].cast(pa.large_string()), stored)


def as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


@dataclass
class Table:
    """A file's rows, without its titles and blank lines."""

    path: Path
    header: Sequence[Hashable] | None
    columns: list[Column]
    find_lines: Callable[[], Any]
    unit: str = "line"
    separator: str | None = None  # of delimited text
    index: pd.Index | None = None  # that pandas saved with it
    is_typed: bool = False  # whether whole columns have types, and exact names

    def __post_init__(self) -> None:
        # A separator at the end of every line makes no column.
        while len(self.columns) > 1 and not self.title(len(self.columns) - 1):
            if len(Distinct.of(self.columns[-1].spelled()).array):
                break
            self.columns.pop()

    @classmethod
    def of_frame(cls, path: Path, frame: pd.DataFrame) -> "Table":
        if frame.empty:
            raise no_rows(path)
        columns = [Column(values=values.reset_index(drop=True)) for _, values in frame.items()]
        rows = pd.RangeIndex(len(frame))
        return cls(path, list(frame), columns, lambda: rows, "row", None, frame.index, True)

    @cached_property
    def lines(self) -> pd.Index:
        """Where each row stands in the file."""
        return pd.Index(self.find_lines(), name=self.unit)

    @cached_property
    def names(self) -> list[Hashable]:
        """Distinct names: an empty one becomes `column_3`, and a second `age` becomes `age_2`."""
        if self.header is None:
            return list(range(len(self.columns)))
        if self.is_typed and len(set(self.header)) == len(self.columns):
            return list(self.header)
        titles = [self.title(j) for j in range(len(self.columns))]
        written = set(titles)
        names: dict[Hashable, None] = {}
        for j, title in enumerate(titles):
            name = stem = title or f"column_{j}"
            copy = 1
            while name in names or (name != title and name in written):
                copy += 1
                name = f"{stem}_{copy}"
            names[name] = None
        return list(names)

    def title(self, position: int) -> str:
        return unescape_formula(str(self.header[position]).strip()) if self.header else ""

    def position(self, setting: str, key: Any) -> int:
        try:
            return column_position(setting, key, self.names)
        except InputError as error:
            raise error.prefixed(f"{self.path}: ") from None

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def top(self, position: int) -> Row:
        """The first cells of a column."""
        cells = self.columns[position].spelled(slice(SAMPLE_ROWS)).to_pylist()
        return [(cell or "").strip() for cell in cells]


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it. A number is none, nor are signs alone, as - and ++."""
    # Apostrophes do not count, so that text which starts with one survives the round trip too.
    if not re.match(r"'*\s*[-+=@]", text):
        return False
    bare = text.strip().strip("'").strip()
    return bool(bare.strip("-+=@")) and not is_number(bare)


def escape_formula(text: str) -> str:
    return f"'{text}" if is_formula(text) else text


def unescape_formula(text: str) -> str:
    return text[1:].strip() if text.startswith("'") and is_formula(text) else text


def no_rows(path: Path) -> InputError:
    return NoRowsError(f"{path} has no rows of data.", "Check that it was exported in full.")


class NoRowsError(InputError):
    """A file is empty, or has only a header."""


def check_width(width: int, path: Path) -> None:
    if width > _MOST_COLUMNS:
        raise InputError(
            f"{path} has {width:,} columns, and at most {_MOST_COLUMNS:,} are read.",
            "Check that each row has a line of its own. Ratings can be given one on each line.",
        )
