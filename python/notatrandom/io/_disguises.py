"""Gaps in disguise: words among numbers, and codes such as -999. They are named, never guessed."""

import re
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._base.warnings import DataWarning, warn
from .._data.gap_codes import gap_codes
from ._grid import Grid
from ._numbers import among, is_number
from ._reading import Reading
from ._wishes import GapMarks, Wishes

_AMOUNT = re.compile(r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,]* ?[%$€£¥]?[-)]?")
_LIMIT = re.compile(r"[<>≤≥]=? ?-?[\d.,]+")
_STATA_GAP = re.compile(r"\.[a-zA-Z_]")
_MOST_JUDGED, _MOST_LISTED, _FEW_WORDS = 5000, 30, 5


def warn_of_words(
    reading: Reading,
    name: Hashable,
    decimal: str | None,
    grid: Grid,
    gaps: GapMarks,
    in_use: Collection[str] | None,
    own_codes: Collection[str],
) -> None:
    """Point out words that turn a column of numbers into text, however many rows have them.

    `in_use` are the marks for a gap that the file has, if all are known. `own_codes` are gaps too.
    """
    texts, counts = reading.texts[:_MOST_JUDGED], reading.counts[:_MOST_JUDGED]
    judged = ~among(texts, own_codes)
    texts, counts = texts[judged], counts[judged]
    amounts = np.array([_is_amount(text) for text in texts], bool)
    n_words = sum(not _LIMIT.fullmatch(t) and not _STATA_GAP.fullmatch(t) for t in texts[~amounts])
    n_amounts = amounts.sum()
    few_words = n_amounts and n_words <= (max(_FEW_WORDS, n_amounts / 2) if n_amounts > 1 else 1)
    if not few_words and counts[amounts].sum() < 0.7 * counts.sum():
        return
    cells = reading.cells.texts
    odd = reading.spelled & ~among(cells, gaps.among_numbers)
    # Each may be a number, but not under one decimal mark.
    mark = decimal or ("." if all(map(is_number, cells[odd])) else None)
    if not (odd := odd & [not is_number(text, mark) for text in cells]).any():
        return
    as_text = f"If the column is text, pass `text_columns={[name]!r}`."
    words = odd & [not _is_amount(text) for text in cells]
    row, word = reading.first_of(words if words.any() else odd)
    cause = f"{grid.place(row)}: {word!r} is not a number, so column {name!r} was read as text."
    if not words.any():
        hint = "Save the amounts with one decimal mark, and without signs such as % or $."
        warn(cause, DataWarning, hint, as_text)
        return
    marks = cells[words].tolist()
    marks = list(dict.fromkeys(marks)) if len(marks) <= _MOST_LISTED else [word]
    others = ", ".join(repr(mark) for mark in marks if mark != word)
    if in_use is not None:  # a dash is a gap once the rest are numbers
        in_use = {*in_use, *cells[among(cells, gaps.among_numbers)]}
    is_limit = any(map(_LIMIT.fullmatch, marks))
    warn(
        cause + (f" Its other words are {others}." if others else ""),
        DataWarning,
        (f"Mend it, or if it marks a gap, pass {_naming({name: marks}, in_use)}."),
        ("A value beyond a limit is a gap that is imputed within `bounds=`.") if is_limit else "",
        as_text,
    )


def _is_amount(text: str) -> bool:
    """Not a version or an address, which has several points."""
    return is_number(text) or (bool(_AMOUNT.fullmatch(text)) and text.count(".") < 2)


def warn_of_codes(
    frame: pd.DataFrame, path: object, wishes: Wishes, in_use: Collection[str] | None
) -> None:
    """Point out numbers that stand apart like codes. Naming a column's marks settles it."""
    numeric = {
        name: values.to_numpy()
        if isinstance(values.dtype, np.dtype)
        else values.dropna().to_numpy()
        for name, values in frame.items()
        if values.dtype.kind in "iuf"
    }
    settled = set(frame.columns[list(wishes.missing_in)])
    found = {}
    for name in (name for name in numeric if name not in settled):
        if codes := [code for code in gap_codes(numeric[name]) if code not in wishes.own_codes]:
            found[name] = codes
    if not found:
        return
    every = sorted({code for codes in found.values() for code in codes})
    real_elsewhere = any(
        np.isin(values, [code for code in every if code not in found.get(name, ())]).any()
        for name, values in numeric.items()
    )
    shown = [f"{' and '.join(map(str, codes))} in {name!r}" for name, codes in found.items()]
    more = f" and {len(shown) - 5:,} more columns" * (len(shown) > 5)
    warn(
        f"{path}: some numbers stand apart from the others, like codes for a gap, and were read as "
        f"values: {', '.join(shown[:5])}{more}.",
        DataWarning,
        (f"If they mark gaps, pass {_naming(found, None if real_elsewhere else in_use)}."),
        (f"If they are values, say so as in `missing_in={ {next(iter(found)): []}!r}`."),
    )


def _naming(marks: dict[Hashable, list[Any]], in_use: Collection[str] | None) -> str:
    """`missing` replaces the usual marks, so the hint keeps those that the file uses."""
    if in_use is None:
        by_column = f"`missing_in={dict(list(marks.items())[:_MOST_LISTED])!r}`"
        return f"{by_column}, or for every column list all the marks in `missing=`"
    every = dict.fromkeys(mark for listed in marks.values() for mark in listed)
    return f"`missing={[*sorted(set(in_use) - {''}), *every]!r}`"
