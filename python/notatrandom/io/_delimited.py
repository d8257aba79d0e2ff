"""Text with a separator between its fields.

Arrow's reader splits it into cells. The csv module splits only the first lines, to find the
separator and the header, and the whole file only to tell on which line a row stands.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._base.errors import InputError
from ._bytes import Content, check_file_memory
from ._cells import SAMPLE_ROWS, WHITESPACE, Column, FileOptions, Row, Table, check_width, no_rows
from ._header import find_start
from ._numbers import are_measurements, decimal_marks, is_number, is_word

# In order of preference: a comma is the likeliest to be part of a value.
_SEPARATORS = ("\t", "::", ";", "|", ",")
_STAND_IN = "\x1f"  # for a separator that is not one byte, which no parser takes
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
_LONG_COLUMN = 2**18  # in bytes
_BYTES_AT_ONCE = 2**18  # what NumPy compares within the cache
_SAMPLE_CELLS = 2000
_LONGEST_LINE = 20_000_000
_BYTES_PER_CELL = 13  # its offset among the cells, and its value
_BYTES_PER_LINE = 24  # while one column is typed


def read_delimited(text: Content, path: Path, options: FileOptions) -> Table:
    first_line = _start(text, path, 1)
    hint = re.match(rb'"?sep=([ -~\t])"?[,;]*(?=[\r\n])', text)  # Excel's
    text = text[hint.end() :] if hint else text
    separator = options.separator or (hint and hint[1].decode()) or _separator(text, path, options)
    if options.quoting is not None:
        return _Text.of(text, path, options, separator, bool(options.quoting)).table()
    try:
        return _Text.of(text, path, options, separator, True).table()
    except SplitError:
        # Tab-separated text is often not quoted at all, as its header then shows.
        if separator in ("\t", "::") and b'"' not in first_line:
            with suppress(InputError):
                return _Text.of(text, path, options, separator, False).table()
        raise


def blank_lines(text: Content, numbers: list[int]) -> Content:
    """The text with these lines empty, so that the others keep their numbers."""
    if not numbers:
        return text
    skipped = set(numbers)
    lines = [match[0] for match in islice(_LINE.finditer(text), min(max(numbers), len(text)))]
    kept = (b"\r\n" if n in skipped else line for n, line in enumerate(lines, 1))
    return b"".join([*kept, memoryview(text)[sum(map(len, lines)) :]])


class SplitError(InputError):
    """With its quotes, a file does not split into rows of one width."""


@dataclass
class _Text:
    content: Content
    path: Path
    options: FileOptions
    separator: str
    delimiter: str  # the one byte that stands for it in the content
    quoting: bool

    @classmethod
    def of(
        cls, text: Content, path: Path, options: FileOptions, separator: str, quoting: bool
    ) -> "_Text":
        """Fields may be parted by several bytes, as they are if spaces precede a quote."""
        quoting = quoting and text.find(b'"') >= 0
        mark = separator.encode()
        padded = quoting and mark + b' "' in text[: 2**20]
        if len(mark) == 1 and separator != WHITESPACE and not padded:
            return cls(text, path, options, separator, separator, quoting)
        stand_in, between = _STAND_IN.encode(), re.escape(mark) + b" *" * padded
        if separator == WHITESPACE:
            text, between = re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", text), rb"[ \t]+"
        if quoting:
            quoted = rb'(?<![^\s%b])"(?:[^"]|"")*+"' % re.escape(mark[-1:])
            text = re.sub(b"(%b)|%b" % (quoted, between), lambda m: m[1] or stand_in, text)
        else:
            text = re.sub(between, stand_in, text)
        return cls(text, path, options, separator, _STAND_IN, quoting)

    def rows(self, *, strict: bool = True, first_line: int = 1) -> Iterator[tuple[int, Row]]:
        """The rows that are not blank lines, each with the line on which it starts."""
        lines = io.TextIOWrapper(pa.BufferReader(self.content), "utf-8", newline="")
        quoting: Any = csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE
        reader = csv.reader(
            islice(lines, first_line - 1, None),
            delimiter=self.delimiter,
            quoting=quoting,
            strict=strict,
        )
        line = first_line
        try:
            for row in reader:
                # In a file of one column, "" is a missing value.
                if len(row) > 1 or (row and not row[0].isspace()):
                    yield line, row
                line = first_line + reader.line_num
        except csv.Error as error:
            fault = "a quoted field is not closed, or has text after its closing quote"
            if "field limit" in str(error):
                fault = f"a field is longer than {csv.field_size_limit():,} characters"
                fault += ", or its quote is not closed" * self.quoting
            raise self._quote_error(line, fault) from None

    def _quote_error(self, line: int, fault: str, *hints: str) -> SplitError:
        return SplitError(
            f"{self.path}, line {line}: {fault}.",
            f"Mend it, or leave the line out with {self.options.skipping(line)}.",
            "If quotes are part of the text, pass `quoting=False`." * self.quoting,
            *hints,
        )

    def table(self) -> Table:
        n_cells, sample = 0, []
        end = self._end_of_rows()
        self.content = self.content[:end] if self.content[end:].strip() else self.content
        for line, row in islice(self.rows(strict=False), SAMPLE_ROWS):
            check_width(len(row), self.path)
            sample.append((line, row))
            if (
                (n_cells := n_cells + len(row)) > _SAMPLE_CELLS
                and len(row) > 1
                and n_cells > 8 * len(row)
            ):
                break
        if not sample:
            raise no_rows(self.path)
        lines, rows = [line for line, _ in sample], [row for _, row in sample]
        top, has_header = find_start(rows, lines, self.path, self.options)
        if not (below := rows[top + has_header :]):
            list(self.rows())  # an open quote swallows what follows
            raise no_rows(self.path)
        # R's write.table quotes its text, and gives the column of row names no heading.
        from_r = self.quoting and self.separator in (WHITESPACE, "\t")
        model = _fit_header(rows[top], below, from_r) if has_header else rows[top]
        first_line, width = lines[top + has_header], len(model)
        start = sum(len(match[0]) for match in islice(_LINE.finditer(self.content), first_line - 1))
        if not len(text := np.frombuffer(self.content, np.uint8)[start:end]):
            raise no_rows(self.path)
        line_end = "\n" if self.content.find(b"\n") >= 0 else "\r"
        n_lines = sum(map(np.count_nonzero, _marked(text, line_end))) + (
            int(text[-1]) not in b"\r\n"
        )
        check_file_memory(
            2 * end + n_lines * (_BYTES_PER_LINE + _BYTES_PER_CELL * width), self.path
        )

        def find_lines() -> list[int]:
            return self._lines_of_rows(first_line, width, lines[top])

        # Arrow would drop the quotes of "a"b, and close an open one at the end of the file.
        are_regular, span_lines = self._quotes(text) if self.quoting else (True, False)
        if not are_regular:
            find_lines()
        try:
            cells = self._split(text, self._measured(below, width), span_lines)
        except pa.ArrowInvalid as error:
            find_lines()
            raise InputError(f"{self.path} could not be split into cells ({error}).") from None
        columns = [
            Column(x)
            if x.type == pa.string()
            else Column(values=pd.Series(np.require(x.to_numpy(), requirements="W"), copy=False))
            for x in cells.columns
        ]
        if not len(cells):
            raise no_rows(self.path)
        header = model if has_header else None
        if len(cells) == n_lines:
            one_a_line = range(first_line, first_line + len(cells))
            return Table(self.path, header, columns, lambda: one_a_line, separator=self.separator)
        table = Table(self.path, header, columns, find_lines, separator=self.separator)
        if span_lines and self.options.quoting is None and width > 1:
            self._refuse_swallowed_rows(table, width)
        return table

    def _end_of_rows(self) -> int:
        """Where the blank lines and the rows of bare separators that end a sheet's export start.

        One such row alone is kept, as a row with nothing known.
        """
        content, bare = self.content, f"{self.delimiter} \t\r\n".encode()
        tail = content[-(2**16) :].rstrip(bare)
        filled = max(len(content) - 2**16, 0) + len(tail) if tail else len(content[:].rstrip(bare))
        end = _LINE.match(content, filled).end()  # type: ignore[union-attr]
        n_bare = sum(self.delimiter.encode() in line for line in content[end:].splitlines())
        return len(content) if n_bare == 1 else end

    def _quotes(self, text: np.ndarray) -> tuple[bool, bool]:
        """Whether quotes only enclose fields or are doubled, and whether they may span lines."""
        quotes, edges = _positions(text, '"'), f'{self.delimiter}"\r\n'.encode()
        beside = text.take(np.append(quotes[::2] - 1, quotes[1::2] + 1), mode="clip")
        if len(quotes) % 2 or beside.tobytes().translate(None, edges):
            return False, True
        ends = (x for x in "\n\r" if self.content.find(x.encode()) >= 0)
        return True, any((np.searchsorted(quotes, _positions(text, x)) % 2).any() for x in ends)

    def _measured(self, sample: list[Row], width: int) -> list[bool]:
        """Which columns to convert as they are split, which saves a third of the time."""
        na, rows = self.options.na_among_numbers, [row for row in sample if len(row) == width]
        if (
            na is None
            or self.separator not in (",", "\t")
            or len(self.content) < _LONG_COLUMN * width
        ):
            return [False] * width
        columns = ({row[j] for row in rows} - na - {""} for j in range(width))
        return [
            are_measurements(x) and (self.separator == "," or decimal_marks(x) == {"."})
            for x in columns
        ]

    def _split(self, text: np.ndarray, measured: list[bool], span_lines: bool) -> pa.Table:
        width, bare = len(measured), f"{self.delimiter} \t"
        names = list(map(str, range(width)))
        read = partial(
            pyarrow.csv.read_csv,
            pa.py_buffer(text),
            # A block costs time in each column, and must hold the longest row.
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=min(2**22 + 8000 * width, 2**28)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quoting and '"',
                newlines_in_values=span_lines,  # which takes twice as long
                invalid_row_handler=lambda row: "error" if row.text.strip(bare) else "skip",
            ),
        )
        as_text = dict.fromkeys(names, pa.string())
        if any(measured) and width > 1:
            types = as_text | dict.fromkeys(compress(names, measured), pa.float64())
            na = ["", *(self.options.na_among_numbers or ())]
            with suppress(pa.ArrowInvalid):  # a word further down, which needs its text
                return read(
                    pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, null_values=na)
                )
        cells = read(pyarrow.csv.ConvertOptions(check_utf8=False, column_types=as_text))
        if width == 1:
            return cells.filter(pc.invert(pc.utf8_is_space(cells[0])))
        return cells

    def _lines_of_rows(self, first_line: int, width: int, model_line: int) -> list[int]:
        """The line of each row, or an error that names the first with another width."""
        lines, wrong = [], {}
        for line, row in self.rows(first_line=first_line):
            if len(row) == width:
                lines.append(line)
            elif any(map(str.strip, row)):
                wrong[line] = len(row)
        if not wrong:
            return lines
        line, size = next(iter(wrong.items()))
        others = f" ({len(wrong):,} lines differ in all)" if len(wrong) > 1 else ""
        hint = f"Mend it, or leave it out with {self.options.skipping(*islice(wrong, 5))}."
        if len(wrong) > len(lines):
            hint = (
                f"Give line {model_line} a name for every column, that of any row names too, or "
                f"leave it out with {self.options.skipping(model_line)}. If the separator is "
                "another, name it, as in `separator=';'`."
            )
        raise (SplitError if self.quoting else InputError)(
            f"{self.path}, line {line}, has {size} field{'s' * (size != 1)} separated by "
            f"{self.separator!r} where line {model_line} has {width}{others}.",
            hint,
        )

    def _refuse_swallowed_rows(self, table: Table, width: int) -> None:
        """Two stray quotes make one field of the lines between them, each of which is a row."""
        mark = self.separator
        for j, column in enumerate(table.columns):
            if column.text is None:
                continue
            broken = pc.indices_nonzero(pc.match_substring(column.text, "\n"))
            for row, cell in zip(
                broken.to_pylist(), pc.take(column.text, broken).to_pylist(), strict=True
            ):
                lines = [line.split(mark) for line in cell.split("\n")]
                if [len(line) for line in lines] != [width - j, *[width] * (len(lines) - 2), j + 1]:
                    continue
                # Two lines of prose may have that many separators by chance, but no numbers.
                beside = [*lines[0][1:], *lines[-1][:-1]]
                if len(lines) > 3 or any(is_number(x.strip()) for x in beside):
                    raise self._quote_error(
                        table.lines[row],
                        f"a quote opens a field of {len(lines):,} lines that could each be a row",
                        "If it is one field, pass `quoting=True`.",
                    )


def _marked(text: np.ndarray, character: str) -> Iterator[np.ndarray]:
    steps = range(0, len(text), _BYTES_AT_ONCE)
    return (text[at : at + _BYTES_AT_ONCE] == ord(character) for at in steps)


def _positions(text: np.ndarray, character: str) -> np.ndarray:
    blocks = enumerate(_marked(text, character))
    return np.concatenate([n * _BYTES_AT_ONCE + np.flatnonzero(marks) for n, marks in blocks])


def _fit_header(header: Row, body: list[Row], may_name_rows: bool) -> Row:
    """Allow for a separator that ends only the header or only the other rows, and for row names."""
    width = len(body[0])
    if any(len(row) != width for row in body):
        return header
    beyond = chain.from_iterable(row[min(width, len(header)) :] for row in (header, *body))
    if not any(map(str.strip, beyond)):
        return (header + [""] * width)[:width]
    are_names = may_name_rows and len({row[0] for row in body}) == len(body) > 2
    return ["", *header] if are_names and len(header) == width - 1 else header


def _start(text: Content, path: Path, n_lines: int) -> bytes:
    """The first lines that are not blank, and fewer if they are long."""
    lines, size = [], 0
    for number, match in enumerate(_LINE.finditer(text), 1):
        if match.end() - match.start() >= _LONGEST_LINE:
            raise InputError(
                f"{path}, line {number}, is longer than {_LONGEST_LINE // 10**6} MB.",
                "Check that each row has a line of its own.",
            )
        if match[0].strip():
            lines.append(match[0].rstrip(b"\r\n") + b"\n")
            size += len(match[0])
        if len(lines) == n_lines or (size > 2**16 and len(lines) > 4):
            break
    return b"".join(lines)


def _separator(text: Content, path: Path, options: FileOptions) -> str:
    """The separator that splits most of the first lines into the same number of fields."""
    start = _start(text, path, SAMPLE_ROWS)
    start = re.sub(rb"(?m)^[#%] .*\n", b"", start) or start
    if options.decimal == "," and b'"' not in start:
        start = start.replace(b",", b".")

    def split(separator: str) -> list[Row]:
        rows: list[Row] = []
        sample = _Text.of(start, path, options, separator, options.quoting is not False)
        with suppress(SplitError):
            rows.extend(row for _, row in sample.rows(strict=False))
        return rows

    shares = {s: _regularity(split(s) if s.encode() in start else []) for s in _SEPARATORS}
    best = max(_SEPARATORS, key=lambda separator: shares[separator][0])
    separating_comma = re.search(rb"\D,|,\D|,\d+,", start)  # as no decimal comma stands
    if separating_comma and best != "\t" and shares[","] > shares[best]:
        best = ","
    if shares[best][0] == 1 and (best != "," or separating_comma):
        return best
    spaced = split(WHITESPACE)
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
    if spaced_share and (numeric or ".csv" not in path.name.lower()):
        return WHITESPACE
    return "\t" if ".tsv" in path.name.lower() else ","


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
