"""How numbers and gaps are spelled."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from .._data.gap_marks import GAP_MARKS, GAP_MARKS_AMONG_NUMBERS

PLAIN_INTEGER = "0|-?[1-9][0-9]*"

_SPACES = " \u00a0\u202f'\u2019"
_SIGN = "[-+\u2212]?"


def _pattern(decimal: str, thousands: str) -> str:
    point = re.escape(decimal)
    plain = rf"(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+(?:{point}\d+)?"
    return rf"{_SIGN}(?:{plain}|{grouped}|(?ai:inf(?:inity)?))"


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_EITHER = re.compile("|".join(_NUMBER.values()))
_TO_PYTHON = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}


def is_number(text: str, decimal: str | None = None) -> bool:
    return bool(re.fullmatch(_NUMBER[decimal], text) if decimal else _EITHER.fullmatch(text))


def among(texts: np.ndarray, marks: Collection[str]) -> np.ndarray:
    return np.fromiter(map(marks.__contains__, texts), bool, len(texts))


def is_word(text: str) -> bool:
    return text not in GAP_MARKS and text not in GAP_MARKS_AMONG_NUMBERS and not is_number(text)


def all_match(pattern: str, texts: Collection[str]) -> bool:
    if len(texts) and not re.fullmatch(pattern, next(iter(texts))):
        return False
    # One search of the whole column is several times quicker than one for each cell.
    return not re.search(rf"\0(?!(?:{pattern})\0|\Z)", "\0".join(["", *texts, ""]))


def decimal_marks(texts: Collection[str]) -> set[str]:
    """The decimal marks under which every text is a number."""
    return {mark for mark, pattern in _NUMBER.items() if all_match(pattern, texts)}


def numeric_marks(marks: Iterable[str]) -> np.ndarray:
    """The marks for a gap that are numbers, since -999 also stands for -999.0."""
    return parse([mark for mark in marks if is_number(mark, ".")], ".")


def parse(texts: Collection[str], decimal: str, *, floats: bool = False) -> np.ndarray:
    """Integers if all are written so, as Python's own where 64 bits are too few. Else floats."""
    joined = "\0".join(texts).translate(_TO_PYTHON[decimal])
    plain = joined.split("\0") if len(texts) else []
    if floats or re.search(r"[.eEiI]", joined):
        return np.array(list(map(float, plain)))
    if max(map(len, plain), default=0) > 4000:  # beyond what int() will convert
        return np.array(plain, dtype=object)
    integers = list(map(int, plain))
    try:
        return np.array(integers, dtype=np.int64)
    except OverflowError:
        return np.array(integers, dtype=object)
