"""A file with nothing but numbers, which pandas parses fastest when it has the whole of it."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ._blocks import EXACT, BlockParser, Part, may_have_code

# Quotes and padding, and a letter from each of true and false, which pandas would take for 1 and 0.
_NO_NUMBERS = b'"\0\x1auUsS'


def whole_file(path: Path, first_line: int, parser: BlockParser) -> Part | None:
    """All the rows of a file in UTF-8, if each line is one, and has numbers and gaps alone."""
    gaps, delimiter = parser.plain.gaps, parser.dialect.delimiter
    if len(gaps) < parser.width or len(set(gaps.values())) > 1:
        return None
    if not (n_lines := _count_plain_lines(path, first_line, delimiter, parser.width)):
        return None
    try:
        frame = pd.read_csv(
            path,
            sep=delimiter,
            header=None,
            skiprows=first_line - 1,
            dtype=float,
            na_values=gaps[0],
            keep_default_na=False,
            decimal=parser.plain.decimal,
            compression=None,
            **EXACT,
        )
    except ValueError:  # a word, or a row that is too long
        return None
    if frame.shape != (n_lines, parser.width):
        return None
    columns = {j: values.to_numpy() for j, values in frame.items()}
    for values in columns.values():
        values.flags.writeable = True  # the frame is dropped
    return Part(columns, pd.RangeIndex(first_line, first_line + n_lines))


def _count_plain_lines(path: Path, first_line: int, delimiter: str, width: int) -> int:
    """0 unless the separators add up. Since pandas refuses a long row, none is then short."""
    n_lines, last = 0, b""
    with path.open("rb") as file:
        list(islice(file, first_line - 1))
        while block := file.read(2**19) + file.readline(2**24):
            text = np.frombuffer(block, np.uint8)
            n_ends = np.count_nonzero(text == ord("\n")) + (not block.endswith(b"\n"))
            adds_up = np.count_nonzero(text == ord(delimiter)) == n_ends * (width - 1)
            if not adds_up or any(map(block.__contains__, _NO_NUMBERS)):
                return 0
            if may_have_code(block, delimiter):
                return 0
            n_lines, last = n_lines + int(n_ends), block
    ends_in_padding = not last.rstrip(b"\r\n").rpartition(b"\n")[2].strip(f"{delimiter} ".encode())
    return 0 if ends_in_padding else n_lines
