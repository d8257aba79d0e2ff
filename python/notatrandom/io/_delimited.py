"""Text with a separator between its fields.

pandas splits the fields. It pads short rows and does not say where a row stood, so the rows are
counted and checked here first.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ._grid import Column, Grid, Row, no_rows
from ._header import SAMPLE_ROWS, find_start
from ._numbers import is_number, is_word
from ._options import WHITESPACE, Options, argument

# In order of preference: a comma is the likeliest to be part of a value.
_SEPARATORS = ("\t", "::", ";", "|", ",")
_STAND_IN = "\x1f"


class _Text:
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
            raise _QuoteError(line) from error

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


class _QuoteError(Exception):
    """Carries the line of a row whose quotes do not pair up."""


def read_delimited(content: bytes, path: Path, options: Options) -> Grid:
    content, hint = _without_wrapping(_blank_lines(content, options.skip_lines))
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table)', content):
        raise ValueError(f"{path} holds JSON, XML or HTML, not a table. Save it as CSV.")
    separator = options.separator or hint or _find_separator(content, path, options)
    try:
        return _read(_Text(_without_padding(content, separator), separator), path, options)
    except _QuoteError as error:
        raise ValueError(
            f"{path}, line {error}: a quoted field is not closed, has text after its closing "
            'quote, or is longer than 131,072 characters. Write a quote inside quotes as "", '
            f"or leave the line out with {options.skipping(error.args[0])}."
        ) from None


def _read(text: _Text, path: Path, options: Options) -> Grid:
    sample = text.sample()
    if not sample:
        raise no_rows(path)
    sample_lines, rows = [line for line, _ in sample], [row for _, row in sample]
    start, has_header = find_start(rows, sample_lines, path, options)
    body = rows[start + has_header :]
    if not body:
        text.shape(1)  # an open quote swallows the rows below it
        raise no_rows(path)
    first_line = sample_lines[start + has_header]
    lines, sizes = text.shape(first_line)
    kept = (lines >= first_line) & (sizes > 0)
    lines, sizes = lines[kept], sizes[kept]

    model, model_line = rows[start], sample_lines[start]
    if has_header and (sizes == sizes[0]).all():
        model = _fit_header(model, body)
    if (wrong := np.flatnonzero(sizes != len(model))).size:
        line, size = lines[wrong[0]], sizes[wrong[0]]
        others = f" ({len(wrong):,} lines differ in all)" if len(wrong) > 1 else ""
        cure = f"Mend it, or leave it out with {options.skipping(*lines[wrong[:5]])}."
        if 2 * len(wrong) > len(lines):
            cure = (
                f"Give line {model_line} a name for every column, or leave it out with "
                f"{options.skipping(model_line)}. If the separator is another, name it, as in "
                f"{argument('separator', ';')}."
            )
        raise ValueError(
            f"{path}, line {line}, has {size} field{'s' * int(size != 1)} separated by "
            f"{text.separator!r} where line {model_line} has {len(model)}{others}. {cure}"
        )
    return Grid(
        path,
        header=model if has_header else None,
        sample=body,
        lines=lines,
        load=lambda positions: text.columns(
            first_line, len(lines), {j: all(len(row[j]) < 8 for row in body) for j in positions}
        ),
        separator=text.separator,
    )


def _fit_header(header: Row, body: list[Row]) -> Row:
    """Allow for a separator that ends only the header, or only the other rows."""
    width = len(body[0])
    if any(cell.strip() for row in (header, *body) for cell in row[min(width, len(header)) :]):
        return header
    return (header + [""] * width)[:width]


def _blank_lines(content: bytes, numbers: list[int]) -> bytes:
    if not numbers:
        return content
    lines = content.split(b"\n", min(numbers[-1], len(content)))
    for number in numbers:
        if number < len(lines):
            lines[number - 1] = b""
    return b"\n".join(lines)


def _without_wrapping(content: bytes) -> tuple[bytes, str | None]:
    """Blank out a Markdown fence and Excel's `sep=;` line, and return what that line names."""
    if re.match(rb"\s*```", content):
        content = re.sub(rb"(?m)^```.*", b"", content)
    if hint := re.match(rb'"?sep=([ -~\t])"?[,;]*(?=\n)', content):
        return content[hint.end() :], hint[1].decode()
    return content, None


def _without_padding(content: bytes, separator: str) -> bytes:
    """Empty the lines of spaces, and drop the rows of bare separators that end a sheet's export.

    One such row alone is kept, as a row with nothing known.
    """
    space = b" " if separator == "\t" else b" \t"
    if any(byte in content and b"\n%c" % byte in b"\n" + content for byte in space):
        content = re.sub(rb"(?m)%b|^[%b]+$" % (_quoted(separator), space), rb"\1", content)
    bare = separator.encode() + b" \n"
    if content[-2:].strip(bare):
        return content
    end = content.index(b"\n", len(content.rstrip(bare)))
    padding = sum(map(bool, content[end:].split(b"\n")))
    return content[: end + 1] if padding > 1 else content


def _quoted(separator: str) -> bytes:
    """A pattern that captures a quoted field. A quote within a field, as in 5'11", opens none."""
    return rb'(?<![^\n %b])((?:"[^"]*")+)' % re.escape(separator.encode())


def _single_spaces(content: bytes) -> bytes:
    if b'"' in content:
        content = re.sub(_quoted("\t") + rb"|[ \t]+", lambda found: found[1] or b" ", content)
    else:
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
    return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").removeprefix(b" ")


def _find_separator(content: bytes, path: Path, options: Options) -> str:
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
    with suppress(_QuoteError):
        for _, row in _Text(content, separator).rows():
            rows.append(row)
    return rows


def _regularity(rows: list[Row]) -> tuple[float, int]:
    """The share of rows that have the commonest number of fields above one, and that number."""
    sizes = Counter(len(row) for row in rows if len(row) > 1)
    if not sizes or (len(rows[0]) == 1 and 2 * sizes.total() < len(rows) and len(rows[-1]) == 1):
        return 0.0, 0
    size, count = sizes.most_common(1)[0]
    return count / len(rows), size
