"""Which separator a file of text uses, and its rows as the csv module splits them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ._grid import SAMPLE_ROWS, Row
from ._numbers import is_number, is_word
from ._options import WHITESPACE
from ._text import Text, lines_of

# In order of preference: a comma is the likeliest to be part of a value.
_SEPARATORS = ("\t", "::", ";", "|", ",")
STAND_IN = "\x1f"  # for a separator of more than one byte, which no parser takes


class FieldError(Exception):
    """The row that starts on `line` has quotes that do not pair up, or a field `too_long`."""

    def __init__(self, line: int, too_long: bool) -> None:
        self.line, self.too_long = line, too_long


@dataclass
class Dialect:
    separator: str
    padded: bool  # whether spaces after a separator are passed over, as they must be before a quote

    @classmethod
    def of(cls, separator: str, start: str) -> "Dialect":
        return cls(separator, separator == WHITESPACE or f'{separator} "' in start)

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else STAND_IN

    def delimited(self, block: str) -> str:
        same = self.delimiter == self.separator
        return block if same else block.replace(self.separator, STAND_IN)

    def restored(self, cells: Iterable[str]) -> Row:
        same = self.delimiter == self.separator
        return list(cells) if same else [cell.replace(STAND_IN, self.separator) for cell in cells]

    def rows(
        self, blocks: Iterable[str], first_line: int = 1, *, strict: bool = False
    ) -> Iterator[tuple[int, Row]]:
        """The rows that are not blank lines, each with the line on which it starts."""
        lines = lines_of(map(self.delimited, blocks))
        if self.separator == WHITESPACE:
            lines = (line.replace("\t", " ").rstrip(" \n") + "\n" for line in lines)
        reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict
        )
        line = first_line
        try:
            for row in reader:
                # In a file of one column, "" is a gap.
                if len(row) > 1 or (row and not row[0].isspace()):
                    yield line, row
                line = first_line + reader.line_num
        except csv.Error as error:
            raise FieldError(line, "field limit" in str(error)) from error


def find_separator(text: Text) -> str:
    """The separator that splits most of the first lines into the same number of fields."""
    filled = (line for line in text.lines() if line.strip())
    lines = list(islice(filled, 10))
    lines += islice(filled, min(SAMPLE_ROWS - 10, 2**17 // max(map(len, lines), default=1)))
    start = "".join(lines)
    start = re.sub(r"(?m)^[#%] .*\n", "", start) or start
    if text.options.decimal == "," and '"' not in start:
        start = start.replace(",", ".")
    shares = {separator: _regularity(_split(start, separator)) for separator in _SEPARATORS}
    best = max(_SEPARATORS, key=lambda separator: shares[separator][0])
    separating_comma = re.search(r"\D,|,\D|,\d+,", start)
    if separating_comma and best != "\t" and shares[","] > shares[best]:
        best = ","
    spaced = _split(start, WHITESPACE)
    cells = [cell for row in spaced[1:] or spaced for cell in row]
    spaced_share = _regularity(spaced)[0]
    likelier = spaced_share > shares[","][0] or (spaced_share and all(map(is_number, cells)))
    if best == "," and not separating_comma and likelier:
        return WHITESPACE
    if shares[best][0] < 1 and best != "\t" and _has_numbers_between_spaces(spaced):
        return WHITESPACE
    if shares[best][0] > 0 and (shares[best][0] >= 0.5 or shares[best][0] >= spaced_share):
        return best
    numeric = 2 * sum(map(is_word, cells)) < len(cells)
    name = text.path.name.lower()
    if spaced_share and (numeric or ".csv" not in name):
        return WHITESPACE
    return "\t" if ".tsv" in name else ","


def _split(start: str, separator: str) -> list[Row]:
    rows = []
    with suppress(FieldError):
        for _, row in Dialect.of(separator, start).rows([start]):
            rows.append(row)
    return rows


def _has_numbers_between_spaces(rows: list[Row]) -> bool:
    """Whether the rows, below a title if any, are alike and have two columns of numbers."""
    if len(rows) < 4 or len(set(map(len, rows[1:]))) > 1:
        return False
    columns = zip(*rows[2:], strict=True)
    return sum(any(map(is_number, cells)) and not any(map(is_word, cells)) for cells in columns) > 1


def _regularity(rows: list[Row]) -> tuple[float, int]:
    """The share of rows that have the commonest number of fields above one, and that number."""
    sizes = Counter(len(row) for row in rows if len(row) > 1)
    if not sizes or (len(rows[0]) == 1 and 2 * sizes.total() < len(rows) and len(rows[-1]) == 1):
        return 0.0, 0
    size, count = sizes.most_common(1)[0]
    return count / len(rows), size
