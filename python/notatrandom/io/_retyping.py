"""A table that has types of its own, under the arguments of `read_table` that are about values."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ._dates import read_dates
from ._grid import CellColumn
from ._numbers import numeric_marks
from ._options import Options
from ._reading import Reading
from ._spellings import usual_spellings
from ._typed_table import TypedTable, code_text
from ._wishes import Wishes


def blank_marks(table: TypedTable, wishes: Wishes) -> None:
    """Make gaps of the marks that the user names, by their code or by their label."""
    for position, (name, values) in enumerate(table.frame.items()):
        if not (named := wishes.named_marks(position)) or values.dtype.kind not in "iufO":
            continue
        labels = table.value_labels.get(name, {})
        numbers = numeric_marks(named)
        if values.dtype.kind == "f" and values.dtype.itemsize == 4:
            with np.errstate(over="ignore"):  # -99.9 is another number in single precision
                numbers = numbers.astype(np.float32)
        marks = [*numbers.tolist(), *(code for code, label in labels.items() if label in named)]
        marks += named if values.dtype.kind == "O" else ()
        if (gaps := values.isin(marks)).any():
            _note_kinds(table, name, values[gaps])
            nullable = values.convert_dtypes() if values.dtype.kind in "iu" else values
            table.frame.isetitem(position, nullable.mask(gaps))
        for code in marks:
            labels.pop(code, None)


def _note_kinds(table: TypedTable, name: Hashable, codes: pd.Series) -> None:
    if name in table.value_labels:
        kinds = codes.map(lambda code: table.value_labels[name].get(code, code_text(code)))
        declared = table.gap_kinds.get(name, pd.Series(None, table.frame.index, object))
        table.gap_kinds[name] = declared.astype(object).combine_first(kinds).astype("category")


def retyped(table: TypedTable, wishes: Wishes, options: Options, labelled: bool) -> pd.DataFrame:
    frame = table.frame
    for position, (name, values) in enumerate(frame.items()):
        if labelled and name in table.value_labels:
            values = table.labelled(name)
        if position in wishes.text:
            values = values.astype(str).mask(values.isna())
        elif position in wishes.dates and values.dtype.kind != "M":
            values = _as_dates(table, position, wishes, options)
        elif wishes.merge_spellings and pd.api.types.infer_dtype(values) == "string":
            counts = values.value_counts()
            usual = usual_spellings(counts.index.to_numpy(object), counts.to_numpy())
            values = values.map(dict(zip(counts.index, usual, strict=True)))
        elif name not in table.value_labels:
            continue
        frame.isetitem(position, values)
    return frame


def _as_dates(table: TypedTable, position: int, wishes: Wishes, options: Options) -> pd.Series:
    values = table.frame.iloc[:, position]
    grid = TypedTable(table.path, values.to_frame().reset_index(drop=True)).as_grid(set())
    grid.lines = pd.RangeIndex(len(values))
    reading = Reading.of(CellColumn.of_series(values.convert_dtypes()), wishes.gaps(position))
    dates = read_dates(reading, values.name, grid, options.day_first)
    return pd.Series(reading.spread(dates.values.array), values.index)


def with_gap_kinds(frame: pd.DataFrame, table: TypedTable) -> pd.DataFrame:
    """After each column with declared gaps, one that has the kind of each."""
    frame = frame.copy()
    for name, kinds in table.gap_kinds.items():
        title = f"{name}_gap"
        while title in frame:
            title += "_"
        frame.insert(frame.columns.get_loc(name) + 1, title, kinds)
    return frame


def declarations(table: TypedTable) -> dict[str, object]:
    """What an SPSS, Stata or SAS file says of its columns, for the frame's `attrs`."""
    counts = {name: kinds.value_counts().to_dict() for name, kinds in table.gap_kinds.items()}
    notes = {"column_labels": table.column_labels, "value_labels": table.value_labels}
    return {key: value for key, value in (notes | {"gap_kinds": counts}).items() if value}
