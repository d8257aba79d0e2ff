"""The columns of delimited text, which pandas parses a block of lines at a time.

pandas pads a short row, and does not say where a row stood. So every line gets a last field of
ours, which lands in its own column only if the line is one whole row. From the first block with any
other line, the csv module counts the rows and lines before pandas sees them.
"""

import csv
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._dialect import Dialect
from ._grid import PlainColumns, Row
from ._options import WHITESPACE

BLOCK_SIZE = 3 * 2**20
_END_OF_ROW = 7_305_918_264
_CELLS_AT_ONCE = 200_000
# Before pandas 3.1, the last digit of a float is right only on request.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}

CheckedRows = Callable[[Iterable[str], int], Iterator[tuple[int, Row]]]


@dataclass
class Part:
    """Some rows. It lacks the columns that do not go on as they start."""

    columns: dict[int, Any]
    lines: pd.Index


@dataclass
class BlockParser:
    dialect: Dialect
    width: int
    positions: Sequence[int]
    plain: PlainColumns

    def parts(self, blocks: Iterator[str], line: int, checked_rows: CheckedRows) -> Iterator[Part]:
        """The rows of `blocks`, whose first line is `line`."""
        n_threads = min(4, 1 + (os.cpu_count() or 1))  # one is often waiting for the GIL
        with ThreadPoolExecutor(n_threads) as pool:
            started = ((block, _start(pool, self._one_row_a_line, block)) for block in blocks)
            ahead = deque(islice(started, n_threads + 1))
            while ahead and (part := ahead[0][1].result()):
                yield Part(part.columns, part.lines + line)
                line += len(part.lines)
                ahead.popleft()
                ahead.extend(islice(started, 1))
        rows = checked_rows(chain((block for block, _ in ahead), blocks), line)
        while batch := list(islice(rows, 100 + _CELLS_AT_ONCE // self.width)):
            text = io.StringIO()
            writer = csv.writer(
                text, delimiter=self.dialect.delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n"
            )
            writer.writerows(row for _, row in batch)
            content = text.getvalue().encode()
            frame = self.read(content, self.dialect.delimiter, usecols=self.positions)
            columns = self._without_codes(frame, content, self.dialect.delimiter)
            yield Part(columns, pd.Index([line for line, _ in batch]))

    def _one_row_a_line(self, block: str) -> Part | None:
        delimiter = self.dialect.delimiter
        lines = self.dialect.delimited(block).encode()
        edge = re.escape(delimiter.encode())
        # pandas would drop these quotes in "a"b. In a file of one column, a blank line is no row.
        stray_quote = rb'"(?<=[^%b\n"]")(?<!%b ")[^%b\n"]' % (edge, edge, edge)
        if self.width == 1 or (b'"' in lines and re.search(stray_quote, lines)):
            return None
        end = f"{delimiter}{_END_OF_ROW}\n".encode()
        content = lines.replace(b"\n", end)
        n_lines = (len(content) - len(lines)) // (len(end) - 1)
        separator = r"\s+" if delimiter == WHITESPACE else delimiter
        try:
            frame = self.read(content, separator, usecols=[*self.positions, self.width])
        except ValueError:
            return None
        if len(frame) != n_lines or not (frame.pop(self.width).to_numpy() == _END_OF_ROW).all():
            return None
        return Part(self._without_codes(frame, content, separator), pd.RangeIndex(n_lines))

    def read(self, source: Path | bytes, separator: str, **settings: Any) -> pd.DataFrame:
        """Text, but for the columns of plain numbers or of words, whose type pandas finds."""
        gaps = self.plain.gaps
        # Marks that all columns share are set up once.
        shared = len(set(gaps.values())) == 1 and len(gaps) == len(self.positions)
        usual = {
            "dtype": dict.fromkeys({*self.positions} - {*gaps, *self.plain.words}, object) or None,
            "na_values": next(iter(gaps.values())) if shared else gaps,
            "na_filter": bool(gaps),
            "low_memory": isinstance(source, Path),
        }
        try:
            return pd.read_csv(
                source if isinstance(source, Path) else io.BytesIO(source),
                sep=separator,
                header=None,
                keep_default_na=False,
                decimal=self.plain.decimal,
                skipinitialspace=self.dialect.padded and self.dialect.separator != WHITESPACE,
                **_EXACT | usual | settings,
            )
        except pd.errors.ParserError as error:
            if "out of memory" in str(error):
                raise MemoryError from error
            raise

    def columns_of(self, frame: pd.DataFrame) -> dict[int, Any]:
        """Arrays of numbers and series of text, without those whose type came out otherwise."""
        columns: dict[int, Any] = {}
        for j, series in frame.items():
            if j in self.plain.gaps:
                if series.dtype.kind in "if":
                    columns[j] = series.to_numpy()
            elif j not in self.plain.words or pd.api.types.infer_dtype(series) == "string":
                columns[j] = series
        return columns

    def _without_codes(self, frame: pd.DataFrame, content: bytes, separator: str) -> dict[int, Any]:
        columns = self.columns_of(frame)
        numeric = [j for j in columns if j in self.plain.gaps]
        if numeric and may_have_code(content, self.dialect.delimiter):
            starts = self.read(content, separator, usecols=numeric, dtype="S2", na_filter=False)
            for j, pairs in starts.items():
                if _starts_code(*pairs.to_numpy("S2").view(np.uint8).reshape(-1, 2).T).any():
                    del columns[j]
        return columns


def _start(pool: ThreadPoolExecutor, parse: Callable[[str], Part | None], block: str) -> Future:
    try:
        return pool.submit(parse, block)
    except RuntimeError:  # no room for another thread, so the block takes the slower way
        declined: Future = Future()
        declined.set_result(None)
        return declined


def _is_digit(characters: np.ndarray) -> np.ndarray:
    return characters - np.uint8(ord("0")) < 10


def _starts_code(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """As a number, a field that starts like 007 or +44 would lose its start."""
    return ((first == ord("0")) | (first == ord("+"))) & _is_digit(second)


def may_have_code(content: bytes, delimiter: str) -> bool:
    """A quick look at pairs of bytes, which spares most blocks a look at each column."""
    text = np.frombuffer(content, np.uint8)
    openers = [mark for mark in {*f'{delimiter}\n\t "'.encode()} if mark in content]
    starts = [start for start in b"0+" if start in content]
    for offset in (0, 1):
        pairs = np.frombuffer(content, "<u2", (len(content) - offset - 1) // 2, offset)
        for opener, start in product(openers, starts):
            places = np.flatnonzero(pairs == opener + 256 * start)
            if _is_digit(text[2 * places + offset + 2]).any():
                return True
    return bool(_starts_code(text[:1], text[1:2]).any())
