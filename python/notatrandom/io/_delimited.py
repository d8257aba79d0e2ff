"""Text with a separator between its fields.

pandas splits the fields. It pads short rows and does not say where a row stood, so the rows are
counted and checked here first.
"""

import csv
import io
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ._bytes import require_room
from ._fields import FieldError, Text, quoted_field
from ._grid import Column, Grid, Row, check_width, no_rows
from ._header import SAMPLE_ROWS, find_start
from ._numbers import is_number
from ._options import Options
from ._separator import find_separator

_LONGEST_LINE = 20_000_000
# The least memory that reading takes, besides the text itself.
_BYTES_PER_LINE, _BYTES_PER_CELL, _BYTES_PER_DISTINCT_CELL = 40, 12, 110


def read_delimited(content: bytes, path: Path, options: Options) -> Grid:
    content, hint = _without_wrapping(_blank_lines(content, options.skip_lines))
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table)', content):
        raise ValueError(f"{path} holds JSON, XML or HTML, not a table. Save it as CSV.")
    if content.endswith(b"\n\n"):
        content = content.rstrip(b"\n") + b"\n"
    _check_size(content, path, options)
    separator = options.separator or hint or find_separator(content, path, options)
    try:
        return _read(Text(_without_padding(content, separator), separator), path, options)
    except FieldError as error:
        fault = (
            f"a field is longer than {csv.field_size_limit():,} characters, or its quote is not "
            "closed. Mend it"
            if error.too_long
            else "a quoted field is not closed, or has text after its closing quote. Write a quote "
            'inside quotes as ""'
        )
        raise ValueError(
            f"{path}, line {error.line}: {fault}, or leave the line out with "
            f"{options.skipping(error.line)}."
        ) from None


def _check_size(content: bytes, path: Path, options: Options) -> None:
    """Refuse at once what would otherwise be split at length under every separator."""
    require_room(len(content) + _BYTES_PER_LINE * content.count(b"\n"), path)
    stream = io.BytesIO(content)
    for number in range(1, SAMPLE_ROWS + 1):
        if len(stream.readline(_LONGEST_LINE + 1)) > _LONGEST_LINE:
            raise ValueError(
                f"{path}, line {number}, is longer than {_LONGEST_LINE // 10**6} MB. Check that "
                f"each row has a line of its own, or leave it out with {options.skipping(number)}."
            )


def _load(
    text: Text, path: Path, lines: np.ndarray, sample: list[Row], positions: Sequence[int]
) -> list[Column]:
    cells = {j: [row[j] for row in sample] for j in positions}
    short = {j: max(map(len, column)) < 8 for j, column in cells.items()}
    n_measured = sum(not short[j] and _seldom_repeat(cells[j]) for j in positions)
    row_bytes = _BYTES_PER_CELL * len(positions) + _BYTES_PER_DISTINCT_CELL * n_measured
    require_room(len(text.content) + row_bytes * len(lines), path)
    return text.columns(int(lines[0]), len(lines), short)


def _seldom_repeat(cells: Row) -> bool:
    """Distinct fractions are measurements. Distinct ids may well recur further down."""
    return 2 * sum(is_number(cell) and not cell.isdecimal() for cell in set(cells)) > len(cells)


def _read(text: Text, path: Path, options: Options) -> Grid:
    sample = text.sample()
    if not sample:
        raise no_rows(path)
    check_width(len(sample[-1][1]), path)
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
                f"separator=';'."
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
        load=partial(_load, text, path, lines, body),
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
        content = re.sub(rb"(?m)%b|^[%b]+$" % (quoted_field(separator), space), rb"\1", content)
    bare = separator.encode() + b" \n"
    if content[-2:].strip(bare):
        return content
    end = content.index(b"\n", len(content.rstrip(bare)))
    padding = sum(map(bool, content[end:].split(b"\n")))
    return content[: end + 1] if padding > 1 else content
