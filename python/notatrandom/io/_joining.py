"""Whole columns, from the parts that were parsed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ._blocks import BlockParser, Part
from ._dialect import Dialect
from ._grid import CellColumn, ParsedColumn, PlainColumns


def joined(
    parts: Iterable[Part], parser: BlockParser, expected_rows: int
) -> tuple[dict[int, CellColumn | ParsedColumn], pd.Index]:
    """The columns, except those that must be read again as text, and the rows' lines."""
    texts: dict[int, list[Any]] = {j: [] for j in parser.positions if j not in parser.plain.gaps}
    # Numbers are moved into place at once, so that the next part reuses their memory.
    numbers: dict[int, np.ndarray] = {j: np.empty(0, np.int64) for j in parser.plain.gaps}
    lines, n_rows = [], 0
    for part in parts:
        texts = {j: [*pieces, part.columns[j]] for j, pieces in texts.items() if j in part.columns}
        numbers = {
            j: _extended(values, n_rows, part.columns[j], expected_rows)
            for j, values in numbers.items()
            if j in part.columns
        }
        lines.append(part.lines)
        n_rows += len(part.lines)
    columns: dict[int, CellColumn | ParsedColumn] = {
        j: _as_cells(texts.pop(j), parser.dialect) for j in list(texts)
    }
    for j, values in numbers.items():
        if column := _as_numbers(values[:n_rows], j, parser.plain):
            columns[j] = column
    return columns, lines[0].append(lines[1:])


def _extended(values: np.ndarray, n_used: int, piece: np.ndarray, expected: int) -> np.ndarray:
    if not n_used and len(piece) > expected / 2:
        piece.flags.writeable = True  # pandas lends it read-only, from a frame that is dropped
        return piece
    end, dtype = n_used + len(piece), np.result_type(values, piece)
    if end > len(values) or dtype != values.dtype:
        kept, values = values[:n_used], np.empty(expected if end <= expected else 2 * end, dtype)
        values[:n_used] = kept
    values[n_used:end] = piece
    return values


def _as_cells(pieces: list[pd.Series], dialect: Dialect) -> CellColumn:
    codes, written = pd.factorize(pd.concat(pieces, ignore_index=True))
    restored = np.array(dialect.restored(written.to_numpy(object)), object)
    return CellColumn(codes.astype(np.int32), restored, escaped=True)


def _as_numbers(values: np.ndarray, position: int, plain: PlainColumns) -> ParsedColumn | None:
    if values.dtype.kind == "i" or position not in plain.whole:
        return ParsedColumn(values, whole=values.dtype.kind == "i")
    known = values[~np.isnan(values)]
    if not len(known) or np.abs(known).max() >= 2**53:
        return None
    whole = bool((known == np.rint(known)).all())
    return ParsedColumn(values, whole) if whole or not plain.doubts_fractions else None
