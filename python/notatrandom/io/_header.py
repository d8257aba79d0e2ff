"""Which rows are no data: titles, the header, further headings, totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import dropwhile, islice, pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from .._base.errors import InputError
from .._data.sentinels import NA_TEXTS, means_missing
from ._cells import FileOptions, Row, Table
from ._numbers import all_match, is_number, is_word, parse

_MOST_TITLE_ROWS = 50
_MOST_CELLS, _MOST_COLUMNS = 2000, 200  # that are judged
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b")
TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|average|avg|mean):?")
_NOTE = re.compile(r"(?i)(sources?|notes?|quelle|fuente)\s*:|[*©†]|(\S+ ){3,}\S+\.$")


def find_start(
    rows: list[Row], lines: Sequence[int], path: Path, options: FileOptions
) -> tuple[int, bool]:
    """The number of title rows among a file's first `rows`, and whether a header comes next."""
    rows = [list(map(str.strip, row)) for row in rows[: 10 + _MOST_CELLS // len(rows[-1])]]
    start = _count_titles(rows, lines)
    if start and not options.header and lines[start] == lines[start - 1] + 1:
        # With no header for it to stand over, a sparse row of full width is data.
        while start and len(rows[start - 1]) == len(rows[start]) and _filled(rows[start - 1]):
            start -= 1
    if options.header != "auto":
        return start, bool(options.header)
    first, *body = (row[:_MOST_COLUMNS] for row in rows[start:])
    if (header := options.judge_header(first)) is None:
        header = _is_header(first, body)
    if header is None:
        raise InputError(
            f"{path}, line {lines[start]}, could be column names or data.",
            "Pass `header=True` or `header=False`.",
        )
    if header and len(body) > 2 and _is_second_header(body[0], body[1:]):
        upper, *lower = lines[start : start + 2 + _is_second_header(body[1], body[2:])]
        raise InputError(
            f"{path}: lines {upper} and {lower[0]} both look like headings, as names and units do.",
            f"Keep one, with {options.skipping(*lower)} or {options.skipping(upper, *lower[1:])}.",
            f"Or read line {lower[0]} as data with `header=True`.",
        )
    return start, header


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _count_titles(rows: list[Row], lines: Sequence[int]) -> int:
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    usual = max(_filled(row) for row in rows if len(row) == width)
    comments = 0
    while comments < len(rows) - 1 and _is_comment(rows[comments], width):
        comments += 1
    for start in range(comments + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        above, row = rows[comments:start], rows[start]
        if _filled(above[-1]) and not any(map(is_word, above[-1])):
            break
        if any(row[width:]) and len(above[-1]) == width:
            break  # a row with a field too many, not a header below a title
        if _filled(row) < usual - 1 or _filled(row) <= max(map(_filled, above)):
            continue
        set_apart = lines[start] > lines[start - 1] + 1 or not _filled(above[-1])
        # A line with no separator in it cannot be a row of the table.
        if all(len(title) == 1 for title in above) and (set_apart or " " in above[0][0]):
            return start
        lone_cells = max(map(_filled, above)) == 1
        words, numbers = _votes(row, rows[start + 1 :])
        too_short = max(map(len, above)) < width - 1  # for a row, or for a header without row names
        if (set_apart and (lone_cells or too_short)) or words > numbers:
            return start
        is_full = all(row[1:]) or _filled(row) == usual
        if (set_apart or lone_cells) and is_full and _is_header(row, rows[start + 1 :]):
            return start
        if is_full:
            break
    return comments


def _is_comment(row: Row, width: int) -> bool:
    if not _filled(row):
        return len(row) != width
    return row[0].startswith(("#", "%")) and row[0] not in NA_TEXTS and len(row) != width


def _columns(first: Row, body: list[Row]) -> list[list[str]]:
    """The known cells below each cell of `first`."""
    return [
        [row[j] for row in body if j < len(row) and row[j] not in NA_TEXTS]
        for j in range(len(first))
    ]


def _votes(first: Row, body: list[Row]) -> tuple[int, int]:
    """Among the columns of numbers or dates, how many have a word on top, and how many a value."""
    others = [row for row in body if row != first]  # joined files repeat their header
    n_words = n_values = 0
    for top, cells in zip(first, _columns(first, others), strict=True):
        is_value = _is_date if cells and _is_date(cells[-1]) else is_number
        if sum(map(is_value, cells)) > 3 * sum(is_word(x) and not is_value(x) for x in cells):
            n_values += is_value(top)
            n_words += is_word(top) and not is_value(top)
    return n_words, n_values


def _is_date(text: str) -> bool:
    return bool(_DATE.match(text))


def _is_second_header(row: Row, body: list[Row]) -> bool:
    if re.fullmatch(r"[-=:]+", "".join(row)):  # a rule, unless dashes stand for missing values
        return not any({*row} & {*other} - {""} for other in body)
    words, numbers = _votes(row, body)
    unnamed = not row[0] and all(other[0] for other in body)  # every row of data has an id
    repeats = any(
        is_word(top) and top in cells for top, cells in zip(row, _columns(row, body), strict=True)
    )
    is_answer = words == 1 and all(row) and (len(body) < 10 or any(map(means_missing, row)))
    return words > 0 and not numbers and (unnamed or not (repeats or is_answer or len(row) == 1))


def _is_header(first: Row, body: list[Row]) -> bool | None:
    """None if the rows do not tell."""
    words, numbers = _votes(first, body)
    columns = _columns(first, body)
    if words > numbers or _counts_columns(first, columns) or _ends_in_years(first) > 3:
        return True
    if words or _ends_in_years(first):
        return None  # names such as `id,10,25`, or a stray word in a row of data
    if numbers or (any(map(is_number, first)) and not any(map(is_word, first))):
        return False
    pairs = list(zip(first, columns, strict=True))
    if any(top in NA_TEXTS and cells and all(map(is_number, cells)) for top, cells in pairs):
        return False
    recurring = sum(top in cells for top, cells in pairs)
    if recurring == 0:
        return True
    return False if 2 * recurring >= _filled(first) or "?" in first else None


def _ends_in_years(first: Row) -> int:
    """How many evenly rising years follow the words of a row, as in `country,code,2000,2001`."""
    cells = list(filter(None, first))
    tops = list(dropwhile(is_word, cells))
    if not 1 < len(tops) < len(cells) or not all_match(r"(18|19|20)\d\d", tops):
        return 0
    steps = {int(after) - int(before) for before, after in pairwise(tops)}
    return len(tops) if steps in ({1}, {5}, {10}) else 0


def _counts_columns(first: Row, columns: list[list[str]]) -> bool:
    """Whether the row numbers its columns, as 0, 1, 2, ... or with years or ids."""
    labelled = 0 if first[0].isdecimal() else 1
    keys, tops, columns = columns[0], first[labelled:], columns[labelled:]
    if len(tops) < 2 or not all(top.isdecimal() and len(top) < 7 for top in tops):
        return False
    values = list(map(int, tops))
    steps = {after - before for before, after in pairwise(values)}
    if not first[0] and min(steps) > 0 and len(set(keys)) == len(keys) >= max(map(len, columns)):
        return True  # a pivot table, with its corner empty
    years = min(steps) > 0 and values[0] >= 1800 and values[-1] <= 2200
    if not years and (steps != {1} or values[0] > 1):
        return False
    if len(values) > 5 and (is_word(first[0]) or values[0] != 1):
        return True
    if not years and (labelled or values[0] == 1):
        return False
    return all(_is_unlike(value, cells) for value, cells in zip(values, columns, strict=True))


def _is_unlike(value: int, cells: list[str]) -> bool:
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return True
    below = parse(cells, ".")
    return len(below) > 0 and value > 1000 and not below.min() - 100 <= value <= below.max() + 100


def refuse_repeated_header(table: Table, options: FileOptions) -> None:
    """Files that were joined end to end each bring their header."""
    if table.is_typed or not table.header or not all(x.text is not None for x in table.columns[:2]):
        return
    found = pc.indices_nonzero(pc.equal(table.columns[0].text, table.header[0])).to_pylist()
    rows = [n for n in found[:100] if len(table.columns) > 1 and _repeats_header(table, n)]
    if rows:
        raise InputError(
            f"{table.place(rows[0])}, repeats the header, as in files that were joined.",
            f"Leave it out with {options.skipping(*table.lines[rows])}.",
        )


def _repeats_header(table: Table, row: int) -> bool:
    pairs = zip(table.columns, table.header or (), strict=False)
    return all((x.spelled(slice(row, row + 1))[0].as_py() or "") == name for x, name in pairs)


def refuse_footer(table: Table, position: int, options: FileOptions, hint: str) -> None:
    """A spreadsheet often ends in totals or notes, which only the column of labels tells apart."""
    text = table.columns[position].text
    if table.is_typed or text is None or len(text) < 3 or len(table.columns) < 2:
        return

    def is_alone(row: int) -> bool:
        others = (
            x.spelled(slice(row, row + 1)) for j, x in enumerate(table.columns) if j != position
        )
        return not any(cells[0].as_py() for cells in others)

    rows = [*takewhile(is_alone, range(len(text) - 1, 0, -1)[:_MOST_TITLE_ROWS])][::-1]
    labels = [(text[row].as_py() or "").strip() for row in rows]
    # A name with nothing known is a row. A note is marked, is a sentence, or is set apart.
    notes = [n for n, x in enumerate(labels) if _NOTE.match(x) or (" " in x and "" in labels[:n])]
    if notes and position == 0:
        start = labels.index("") if "" in labels[: notes[0]] else notes[0]
        raise InputError(
            f"{table.place(rows[notes[0]])}, looks like a note below the table.",
            f"Leave it out with {options.skipping(*table.lines[rows[start:]])}.",
            hint,
        )
    label = text[-1].as_py() or ""
    if TOTAL.fullmatch(label.strip()) and pc.sum(pc.equal(text, label)).as_py() == 1:
        partial = pc.match_substring_regex(text, r"(?i)\b(sub-?)?total$")  # as in North Total
        raise _totals_error(table, [-1, *pc.indices_nonzero(partial).to_pylist()], options, hint)


def refuse_sums(table: Table, columns: Iterable[Any], options: FileOptions, hint: str) -> None:
    """Whatever its label, a first or last row holds totals if it adds up two columns."""

    def is_sum(values: np.ndarray, row: int) -> bool:
        total = np.nansum(values) - values[row]
        # Published figures are rounded, so they need not add up exactly.
        return bool(abs(total - values[row]) < total / 1000 and np.sum(values > 0) > 5)

    numeric = (x for x in columns if x.dtype.kind in "iuf" and len(x) <= 10**5)
    numbers = [pd.Series(x).to_numpy(float, na_value=np.nan) for x in islice(numeric, 10)]
    for row in () if table.is_typed else (-1, 0):
        with np.errstate(all="ignore"):
            if sum(is_sum(values, row) for values in numbers) > 1:
                raise _totals_error(table, [row], options, hint)


def _totals_error(table: Table, rows: list[int], options: FileOptions, hint: str) -> InputError:
    return InputError(
        f"{table.place(rows[0])}, looks like a row of totals.",
        f"Leave it out with {options.skipping(*table.lines[rows])}.",
        hint,
    )
