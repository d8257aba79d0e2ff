"""Each column's decimal mark. A cell such as 1,5 proves it, and one such as 1,500 does not."""

import re
from collections.abc import Hashable, Mapping

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from . import _numbers
from ._grid import Grid, PlainColumns
from ._options import Options
from ._reading import Reading

_PLAIN = r"-?(?:0|[1-9][0-9]*)(?:{}[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_SETTLE: str = "Pass `decimal=','` or `decimal='.'`."


def plain_columns(grid: Grid, gaps: dict[int, frozenset[str]], options: Options) -> PlainColumns:
    """Among the columns with these marks for a gap, those whose first rows leave no doubt."""
    tops = {j: set(grid.top(j)) - marks for j, marks in gaps.items()}
    marks = {j: _numbers.decimal_marks(top) for j, top in tops.items()}
    has_commas = {","} in marks.values()
    decimal = options.decimal or ("," if has_commas and grid.separator != "," else ".")
    sure = bool(options.decimal) or (grid.separator != ";" and not has_commas)
    plain = PlainColumns(decimal=decimal, doubts_fractions=not sure)
    for j, top in tops.items():
        proves = marks[j] == {decimal}
        if _numbers.all_match(_numbers.PLAIN_INTEGER, top):
            plain.gaps[j] = gaps[j]
            plain.whole.add(j)
        elif (sure or proves) and _numbers.all_match(_PLAIN.format(re.escape(decimal)), top):
            plain.gaps[j] = gaps[j]
            plain.proves_decimal |= proves
        elif all(_numbers.is_word(text) and text.lower() not in ("true", "false") for text in top):
            plain.words.add(j)
    return plain


def decimal_marks(
    readings: Mapping[Hashable, Reading], proven: set[str], grid: Grid, options: Options
) -> dict[Hashable, str]:
    """The mark of each column of numbers, by name. `proven` are the marks of those not listed."""
    if options.decimal:
        return {name: options.decimal for name, r in readings.items() if options.decimal in r.marks}
    found = {name: min(r.marks) for name, r in readings.items() if len(r.marks) == 1}
    proven = proven | set(found.values())
    doubts = {}
    for name, reading in readings.items():
        if len(reading.marks) < 2:
            continue
        if not reading.first_with("[.,]"):  # whole numbers
            found[name] = max(proven, default=".")
        elif _point_is_customary(reading, proven, grid):
            found[name] = "."
        else:
            found[name], doubts[name] = _borrowed(reading, proven, grid), reading
    if doubts:
        _warn_of_borrowing(doubts, min(proven), grid)
    if len(proven) == 2:
        commas = [name for name, mark in found.items() if mark == ","]
        _warn_of_both(commas, readings[commas[0]] if commas else None, grid)
        if grid.separator != ";":
            return {name: mark for name, mark in found.items() if mark == "."}
    return found


def _point_is_customary(reading: Reading, proven: set[str], grid: Grid) -> bool:
    """Whether nothing in the file suggests that a decimal comma is in use."""
    if "," in proven or grid.separator == ";":
        return False
    return grid.separator == "," or not reading.first_with(",")


def _borrowed(reading: Reading, proven: set[str], grid: Grid) -> str:
    """The mark of the other columns, unless this one speaks against it, as 52,000 and 900 do."""
    if len(proven) == 1:
        (mark,) = proven
        texts = reading.cells.texts[reading.spelled]
        ends_in_zero = [text.endswith("0") for text in texts if mark in text]
        mixed = len(ends_in_zero) < len(texts)
        if not ends_in_zero or not (any(ends_in_zero) if mixed else all(ends_in_zero)):
            return mark
    row, text = reading.first_with("[.,]") or (0, "")
    raise InputError(
        f"{grid.place(row)}: {text!r} could have a decimal mark or a thousands mark.", _SETTLE
    )


def _warn_of_borrowing(doubts: dict[Hashable, Reading], mark: str, grid: Grid) -> None:
    row, text = next(iter(doubts.values())).first_with("[.,]") or (0, "")
    warn(
        f"{grid.place(row)}: {text!r} could have a decimal mark or a thousands mark, and nothing "
        f"in the columns {list(doubts)} tells. It was read as "
        f"{_numbers.parse([text], mark)[0]}, with the decimal mark of the other columns.",
        DataWarning,
        _SETTLE,
    )


def _warn_of_both(commas: list[Hashable], example: Reading | None, grid: Grid) -> None:
    """Beside decimal points, 2,4 is as likely to be a list of two choices."""
    found = example.first_with("[.,]") if example else None
    place = f"{grid.place(found[0])}: {found[1]!r}" if found else f"{grid.path}: a column"
    outcome = "Each has its own" if grid.separator == ";" else f"{commas} were read as text"
    warn(
        f"{place} seems to have a decimal comma, and another column a decimal point. {outcome}.",
        DataWarning,
        ("Name the true one, as in `decimal=','`."),
        ("Name a column that holds no amounts in `text_columns=`."),
    )
