"""A table from a format whose columns have types already."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._grid import SAMPLE_ROWS, CellColumn, Grid, Loaded, ParsedColumn, PlainColumns


def code_text(code: Any) -> str:
    return str(code).removesuffix(".0")


@dataclass
class TypedTable:
    """The `frame` has codes, not their labels. The rest is what SPSS, Stata and SAS declare."""

    path: Path
    frame: pd.DataFrame
    value_labels: dict[Hashable, dict[Any, str]] = field(default_factory=dict)
    ordinal: set[Hashable] = field(default_factory=set)
    column_labels: dict[Hashable, str] = field(default_factory=dict)
    gap_kinds: dict[Hashable, pd.Series] = field(default_factory=dict)  # why each cell is missing

    def labelled(self, name: Hashable) -> pd.Series:
        """A column as categories, if every value has a label, and not only a scale's ends."""
        values, labels = self.frame[name], self.value_labels[name]
        if not values.dropna().isin(list(labels)).all():
            return values
        uses = Counter(labels.values())
        levels = {
            code: label if uses[label] == 1 else f"{label} ({code_text(code)})"
            for code, label in sorted(labels.items())
        }
        dtype = pd.CategoricalDtype(list(levels.values()), ordered=name in self.ordinal)
        return values.astype(object).map(levels).astype(dtype)

    def as_grid(self, words: set[str]) -> Grid:
        """For a reader that judges all formats alike. Labels are used if they are its `words`."""
        frame = self.frame
        for name, labels in self.value_labels.items():
            if words & set(labels.values()):
                frame[name] = self.labelled(name)
        if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
            names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)

        def column(position: int, plain: PlainColumns) -> CellColumn | ParsedColumn:
            values = frame.iloc[:, position]
            if position == plain.time and values.dtype.kind == "M":
                return ParsedColumn(values.to_numpy("datetime64[us]"), whole=False)
            if position in plain.gaps and values.dtype in (np.int64, np.int32, np.float64):
                return ParsedColumn(values.to_numpy(), whole=values.dtype.kind == "i")
            return CellColumn.of_series(values)

        def load(positions: Sequence[int], plain: PlainColumns) -> Loaded:
            return [column(j, plain) for j in positions], pd.RangeIndex(len(frame))

        top = [CellColumn.of_series(values) for _, values in frame.head(SAMPLE_ROWS).items()]
        sample = np.column_stack([cells.written[cells.codes] for cells in top]).tolist()
        grid = Grid(
            self.path, list(map(str, frame.columns)), sample, load, unit="row", is_large=True
        )
        for j, (_, values) in enumerate(frame.items()):
            if getattr(values.dtype, "ordered", False):
                grid.declared[j] = list(map(str, values.cat.categories))
            elif pd.api.types.is_string_dtype(values):
                grid.declared[j] = "text"
        return grid
