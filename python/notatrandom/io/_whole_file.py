"""A file with a row on each line and no codes, which pandas parses fastest if it has it whole."""

import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ._blocks import BlockParser, Part, may_have_code

_PADDING = b"\0\x1a"


def whole_file(path: Path, first_line: int, parser: BlockParser) -> Part | None:
    """All the rows of a file in UTF-8, if each line is one, and all its columns are wanted."""
    delimiter = parser.dialect.delimiter
    if not parser.plain.gaps or len(parser.positions) < parser.width:
        return None
    if not (n_lines := _count_plain_lines(path, first_line, delimiter, parser.width)):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = parser.read(path, delimiter, skiprows=first_line - 1, compression=None)
    except ValueError:  # a row that is too long
        return None
    if frame.shape != (n_lines, parser.width):
        return None
    return Part(parser.columns_of(frame), pd.RangeIndex(first_line, first_line + n_lines))


def _count_plain_lines(path: Path, first_line: int, delimiter: str, width: int) -> int:
    """0 unless the separators add up. Since pandas refuses a long row, none is then short."""
    n_lines, last = 0, b""
    with path.open("rb") as file:
        list(islice(file, first_line - 1))
        while block := file.read(2**19) + file.readline(2**24):
            text = np.frombuffer(block, np.uint8)
            n_ends = np.count_nonzero(text == ord("\n")) + (not block.endswith(b"\n"))
            if (quoted := _within_quotes(block, delimiter)) is None:
                return 0
            n_marks = np.count_nonzero(text == ord(delimiter)) - quoted.count(ord(delimiter))
            if n_marks != n_ends * (width - 1) or any(map(block.__contains__, _PADDING)):
                return 0
            if may_have_code(block, delimiter):
                return 0
            n_lines, last = n_lines + int(n_ends), block
    ends_in_padding = not last.rstrip(b"\r\n").rpartition(b"\n")[2].strip(f"{delimiter} ".encode())
    return 0 if ends_in_padding else n_lines


def _within_quotes(block: bytes, delimiter: str) -> bytes | None:
    """All the quoted text. None unless quotes enclose whole fields, each within its line."""
    if b'"' not in block:
        return b""
    text = np.frombuffer(b"\n%b\n" % block, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    opening, closing = quotes[::2], quotes[1::2]
    beside = text[np.r_[opening - 1, closing + 1]].tobytes()
    if len(quotes) % 2 or beside.translate(None, f'{delimiter}"\r\n'.encode()):
        return None
    is_quoted = np.repeat(np.arange(len(quotes) + 1) % 2 == 1, np.diff(np.r_[0, quotes, len(text)]))
    quoted = text[is_quoted].tobytes()
    return None if b"\n" in quoted or b"\r" in quoted else quoted
