"""Text with a separator between its fields: where its table starts, and what is no row of it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice

from .._base.errors import InputError
from ._blocks import BLOCK_SIZE, BlockParser, Part
from ._bytes import check_fit_memory
from ._dialect import Dialect, FieldError, find_separator
from ._grid import SAMPLE_ROWS, Grid, Loaded, PlainColumns, Row, check_width, no_rows
from ._header import find_start
from ._joining import joined
from ._options import Options
from ._text import Text
from ._whole_file import whole_file

# The least memory that reading takes.
_BYTES_PER_LINE, _BYTES_PER_CELL, _BYTES_PER_DISTINCT_CELL = 24, 12, 110
# A smaller file is kept as text, so that a message can list every mark that it uses for a gap.
_SMALL_FILE = 2**18
_CHARACTERS_PER_COLUMN = 4000  # in a block, or a wide table is slow


def read_delimited(text: Text, options: Options) -> Grid:
    start = next(text.blocks(BLOCK_SIZE), "")
    if hint := re.match(r'"?sep=([ -~\t])"?[,;]*\n', start):  # Excel's
        text.skip([1])
    dialect = Dialect.of(options.separator or (hint[1] if hint else find_separator(text)), start)
    with _naming_field_errors(text):
        sample = list(islice(dialect.rows(_without_padding(text.blocks(), dialect)), SAMPLE_ROWS))
        if not sample:
            raise no_rows(text.path)
        check_width(len(sample[-1][1]), text.path)
        lines, rows = [line for line, _ in sample], [dialect.restored(row) for _, row in sample]
        top, has_header = find_start(rows, lines, text.path, options)
        below = rows[top + has_header :]
        if not below:
            list(dialect.rows(text.blocks(), strict=True))  # an open quote swallows what follows
            raise no_rows(text.path)
    model = _fit_header(rows[top], below) if has_header else rows[top]
    expected_lines = (
        text.source.size * start.count("\n") / len(start.encode(text.encoding, "replace"))
    )
    body = _Body(text, dialect, lines[top + has_header], len(model), lines[top], expected_lines)
    if any(len(row) != len(model) for row in below):
        with _naming_field_errors(text):  # refused, unless they are rows of bare separators
            list(islice(body.checked_rows(body.blocks(), body.first_line), SAMPLE_ROWS))
    body.sample = [row for row in below if len(row) == len(model)]
    if not body.sample:
        raise no_rows(text.path)
    header, is_large = model if has_header else None, text.source.size >= _SMALL_FILE
    return Grid(text.path, header, body.sample, body.load, dialect.separator, is_large=is_large)


@dataclass
class _Body:
    """The rows from `first_line` on, which are to have the `width` of the one on `model_line`."""

    text: Text
    dialect: Dialect
    first_line: int
    width: int
    model_line: int
    expected_lines: float
    sample: list[Row] = field(default_factory=list)

    def blocks(self) -> Iterator[str]:
        size = max(BLOCK_SIZE, min(_CHARACTERS_PER_COLUMN * self.width, 8 * BLOCK_SIZE))
        return _without_padding(self.text.blocks(size, self.first_line), self.dialect)

    def load(self, positions: Sequence[int], plain: PlainColumns) -> Loaded:
        self._require_room(positions, plain)
        parser = BlockParser(self.dialect, self.width, positions, plain)
        with _naming_field_errors(self.text):
            columns, lines = joined(self._parts(parser), parser, int(1.02 * self.expected_lines))
        if doubtful := [j for j in positions if j not in columns]:
            columns.update(zip(doubtful, self.load(doubtful, PlainColumns())[0], strict=True))
        return [columns[j] for j in positions], lines

    def _parts(self, parser: BlockParser) -> Iterable[Part]:
        text, dialect = self.text, self.dialect
        as_saved = text.source.content is None and max(text.skipped, default=0) < self.first_line
        is_usual = text.encoding.lower().startswith("utf-8") and dialect.separator in set(",;\t|")
        if as_saved and is_usual and (part := whole_file(text.path, self.first_line, parser)):
            return [part]
        return parser.parts(self.blocks(), self.first_line, self.checked_rows)

    def _require_room(self, positions: Sequence[int], plain: PlainColumns) -> None:
        # Distinct fractions are measurements. Distinct ids may well recur further down.
        tops = ({row[j] for row in self.sample} for j in positions if j not in plain.gaps)
        n_measured = sum(
            2 * sum(bool(re.match(r"-?\d+[.,]\d{5}", cell)) for cell in top) > len(self.sample)
            for top in tops
        )
        cells = _BYTES_PER_CELL * len(positions) + _BYTES_PER_DISTINCT_CELL * n_measured
        check_fit_memory(self.expected_lines * (_BYTES_PER_LINE + cells), self.text.path)

    def checked_rows(self, blocks: Iterable[str], first_line: int) -> Iterator[tuple[int, Row]]:
        rows = self.dialect.rows(blocks, first_line, strict=True)
        for line, row in rows:
            if len(row) == self.width:
                yield line, row
            elif any(map(str.strip, row)):
                raise self._misshapen(line, len(row), rows)

    def _misshapen(self, line: int, size: int, rest: Iterator[tuple[int, Row]]) -> InputError:
        wrong, last = [line], line
        for last, row in rest:
            if len(row) != self.width:
                wrong.append(last)
        options = self.text.options
        others = f" ({len(wrong):,} lines differ in all)" if len(wrong) > 1 else ""
        hint: str = f"Mend it, or leave it out with {options.skipping(*wrong[:5])}."
        if 2 * len(wrong) > last - self.first_line + 1:
            hint = (
                f"Give line {self.model_line} a name for every column, or leave it out "
                f"with {options.skipping(self.model_line)}. If the separator is another, "
                "name it, as in `separator=';'`."
            )
        return InputError(
            f"{self.text.path}, line {line}, has {size} field{'s' * (size != 1)} separated by "
            f"{self.dialect.separator!r} where line {self.model_line} has {self.width}{others}.",
            hint,
        )


@contextmanager
def _naming_field_errors(text: Text) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        fault, hint = (
            (f"a field is longer than {csv.field_size_limit():,} characters, or its quote is not "
             "closed.", "Mend it")
            if error.too_long
            else ("a quoted field is not closed, or has text after its closing quote.",
                  'Write a quote inside quotes as ""')
        )  # fmt: skip
        raise InputError(
            f"{text.path}, line {error.line}: {fault}",
            (f"{hint}, or leave the line out with {text.options.skipping(error.line)}."),
        ) from None


def _fit_header(header: Row, body: list[Row]) -> Row:
    """Allow for a separator that ends only the header, or only the other rows."""
    width = len(body[0])
    beyond = chain.from_iterable(row[min(width, len(header)) :] for row in (header, *body))
    if any(len(row) != width for row in body) or any(map(str.strip, beyond)):
        return header
    return (header + [""] * width)[:width]


def _without_padding(blocks: Iterable[str], dialect: Dialect) -> Iterator[str]:
    """Drop the blank lines and the rows of bare separators that end a sheet's export.

    One such row alone is kept, as a row with nothing known.
    """
    bare, held = dialect.separator + " \t\n", ""
    for block in blocks:
        if not (filled := len(block) if block[-2:].strip(bare) else len(block.rstrip(bare))):
            held += block
            continue
        end = block.index("\n", filled - 1) + 1
        yield held + block[:end]
        held = block[end:]
    if sum(dialect.separator in line for line in held.split("\n")) == 1:
        yield held
