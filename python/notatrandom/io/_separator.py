"""Which separator a file of text uses."""

import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ._fields import FieldError, Text
from ._grid import Row
from ._header import SAMPLE_ROWS
from ._numbers import is_number, is_word
from ._options import WHITESPACE, Options

# In order of preference: a comma is the likeliest to be part of a value.
_SEPARATORS = ("\t", "::", ";", "|", ",")


def find_separator(content: bytes, path: Path, options: Options) -> str:
    """The separator that splits most of the first lines into the same number of fields."""
    lines = list(islice((line for line in io.BytesIO(content) if line.strip()), SAMPLE_ROWS))
    start = b"".join(lines[: 10 + 2**17 // max(map(len, lines), default=1)])
    start = re.sub(rb"(?m)^[#%] .*\n", b"", start) or start
    if options.decimal == "," and b'"' not in start:
        start = start.replace(b",", b".")
    splits = {separator: _split(start, separator) for separator in _SEPARATORS}
    shares = {separator: _regularity(rows) for separator, rows in splits.items()}
    best = max(_SEPARATORS, key=lambda separator: shares[separator][0])
    separating_comma = re.search(rb"\D,|,\D|,\d+,", start)
    if separating_comma and best != "\t" and shares[","] > shares[best]:
        best = ","
    spaced = _split(start, WHITESPACE)
    cells = [cell for row in spaced[1:] or spaced for cell in row]
    spaced_share = _regularity(spaced)[0]
    likelier = spaced_share > shares[","][0] or (spaced_share and all(map(is_number, cells)))
    if best == "," and not separating_comma and likelier:
        return WHITESPACE
    if shares[best][0] > 0 and (shares[best][0] >= 0.5 or shares[best][0] >= spaced_share):
        return best
    numeric = 2 * sum(map(is_word, cells)) < len(cells)
    if spaced_share and (numeric or ".csv" not in path.name.lower()):
        return WHITESPACE
    return "\t" if ".tsv" in path.name.lower() else ","


def _split(content: bytes, separator: str) -> list[Row]:
    rows = []
    with suppress(FieldError):
        for _, row in Text(content, separator).rows():
            rows.append(row)
    return rows


def _regularity(rows: list[Row]) -> tuple[float, int]:
    """The share of rows that have the commonest number of fields above one, and that number."""
    sizes = Counter(len(row) for row in rows if len(row) > 1)
    if not sizes or (len(rows[0]) == 1 and 2 * sizes.total() < len(rows) and len(rows[-1]) == 1):
        return 0.0, 0
    size, count = sizes.most_common(1)[0]
    return count / len(rows), size
