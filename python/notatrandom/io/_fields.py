"""Splitting text into rows and fields, once its separator is known."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from ._grid import Column, Row
from ._header import SAMPLE_ROWS
from ._options import WHITESPACE

_STAND_IN = "\x1f"


class FieldError(Exception):
    """The row that starts on `line` has quotes that do not pair up, or a field `too_long`."""

    def __init__(self, line: int, too_long: bool) -> None:
        self.line, self.too_long = line, too_long


class Text:
    """Content whose separator is one byte, as both parsers require."""

    def __init__(self, content: bytes, separator: str) -> None:
        self.separator = separator
        self.delimiter = separator if len(separator.encode()) == 1 else _STAND_IN
        if separator == WHITESPACE:
            content = _single_spaces(content)
        elif self.delimiter != separator:
            content = content.replace(separator.encode(), _STAND_IN.encode())
        self.content = content
        self.padded = b'"' in content and f'{self.delimiter} "'.encode() in content

    def rows(self, *, strict: bool = False) -> Iterator[tuple[int, Row]]:
        """Every row, blank ones too, with the line on which it starts."""
        stream = io.TextIOWrapper(io.BytesIO(self.content), "utf-8", newline="\n")
        reader = csv.reader(
            stream, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict
        )
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise FieldError(line, "field limit" in str(error)) from error

    def sample(self) -> list[tuple[int, Row]]:
        rows = ((line, self.restore(row)) for line, row in self.rows() if row)
        return list(islice(rows, SAMPLE_ROWS))

    def restore(self, cells: Iterable[str]) -> Row:
        if self.delimiter == self.separator:
            return list(cells)
        return [cell.replace(_STAND_IN, self.separator) for cell in cells]

    def shape(self, from_line: int) -> tuple[np.ndarray, np.ndarray]:
        """The line and the number of fields of every row. A blank line has none."""
        if self.content.find(b'"', self._from(from_line).tell()) >= 0:
            counted = ((line, len(row)) for line, row in self.rows(strict=True))
            lines, sizes = np.fromiter(counted, np.dtype((np.int64, 2))).T
            return lines, sizes
        others = bytes(set(range(256)) - {ord("\n"), ord(self.delimiter)})
        skeleton = np.frombuffer(self.content.translate(None, others), np.uint8)
        sizes = np.diff(np.flatnonzero(skeleton == ord("\n")), prepend=-1)
        if (sizes == 1).any():
            ends = np.flatnonzero(np.frombuffer(self.content, np.uint8) == ord("\n"))
            sizes[np.diff(ends, prepend=-1) == 1] = 0
        return np.arange(1, len(sizes) + 1), sizes

    def _from(self, line: int) -> io.BytesIO:
        stream = io.BytesIO(self.content)
        for _ in range(line - 1):
            stream.readline()
        return stream

    def columns(self, from_line: int, n_rows: int, short: dict[int, bool]) -> list[Column]:
        """The columns at the keys of `short`, which says whose cells may all fit in seven bytes.

        Those are hashed as 64-bit words, three times as fast as making a string of each.
        """
        try:
            frame = pd.read_csv(
                self._from(from_line),
                sep=self.delimiter,
                header=None,
                usecols=list(short),
                nrows=n_rows,
                dtype={j: "S8" if is_short else object for j, is_short in short.items()},
                na_filter=False,
                skipinitialspace=self.padded,
            )
        except pd.errors.ParserError as error:
            if "out of memory" in str(error):
                raise MemoryError from error
            raise
        found = {}
        for j, values in frame.items():
            codes, cells = pd.factorize(
                values.to_numpy("S8").view(np.uint64) if short[j] else values.to_numpy()
            )
            if short[j]:
                if cells.view(np.uint8)[7::8].any():
                    continue
                cells = [cell.decode() for cell in cells.view("S8").tolist()]
            found[j] = Column(codes.astype(np.int32), np.array(self.restore(cells), object))
        if cut := {j: False for j in short if j not in found}:
            found.update(zip(cut, self.columns(from_line, n_rows, cut), strict=True))
        return [found[j] for j in short]


def quoted_field(separator: str) -> bytes:
    """A pattern that captures a quoted field. A quote within a field, as in 5'11", opens none."""
    return rb'(?<![^\n %b])((?:"[^"]*")+)' % re.escape(separator.encode())


def _single_spaces(content: bytes) -> bytes:
    if b'"' in content:
        content = re.sub(quoted_field("\t") + rb"|[ \t]+", lambda found: found[1] or b" ", content)
    else:
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
    return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").removeprefix(b" ")
