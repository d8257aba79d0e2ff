"""Text with a separator between its fields.

pandas splits the fields. It pads short rows and does not say where a row stood, so the rows are
counted and checked here first.
"""

import re
from pathlib import Path

import numpy as np

from ._fields import QuoteError, Text, quoted_field
from ._grid import Grid, Row, no_rows
from ._header import find_start
from ._options import Options
from ._separator import find_separator


def read_delimited(content: bytes, path: Path, options: Options) -> Grid:
    content, hint = _without_wrapping(_blank_lines(content, options.skip_lines))
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table)', content):
        raise ValueError(f"{path} holds JSON, XML or HTML, not a table. Save it as CSV.")
    separator = options.separator or hint or find_separator(content, path, options)
    try:
        return _read(Text(_without_padding(content, separator), separator), path, options)
    except QuoteError as error:
        raise ValueError(
            f"{path}, line {error}: a quoted field is not closed, has text after its closing "
            'quote, or is longer than 131,072 characters. Write a quote inside quotes as "", '
            f"or leave the line out with {options.skipping(error.args[0])}."
        ) from None


def _read(text: Text, path: Path, options: Options) -> Grid:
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
        content = re.sub(rb"(?m)%b|^[%b]+$" % (quoted_field(separator), space), rb"\1", content)
    bare = separator.encode() + b" \n"
    if content[-2:].strip(bare):
        return content
    end = content.index(b"\n", len(content.rstrip(bare)))
    padding = sum(map(bool, content[end:].split(b"\n")))
    return content[: end + 1] if padding > 1 else content
