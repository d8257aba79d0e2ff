"""A file with no quotes and no codes, which pandas parses fastest when it has the whole of it."""

import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ._blocks import BlockParser, Part, may_have_code

_QUOTES_AND_PADDING = b'"\0\x1a'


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
            adds_up = np.count_nonzero(text == ord(delimiter)) == n_ends * (width - 1)
            if not adds_up or any(map(block.__contains__, _QUOTES_AND_PADDING)):
                return 0
            if may_have_code(block, delimiter):
                return 0
            n_lines, last = n_lines + int(n_ends), block
    ends_in_padding = not last.rstrip(b"\r\n").rpartition(b"\n")[2].strip(f"{delimiter} ".encode())
    return 0 if ends_in_padding else n_lines
