"""How numbers are spelled, and the quick reading of columns that hold only plain ones."""

import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.sentinels import NA_TEXTS, NA_TEXTS_AMONG_NUMBERS

PLAIN_INTEGER = "0|-?[1-9][0-9]*"
USUAL_NA = NA_TEXTS | NA_TEXTS_AMONG_NUMBERS

_SPACES = " \u00a0\u202f'\u2019"
_SIGN = "[-+\u2212]?"
_CELLS_AT_ONCE = 2**18
_PROBED_ROWS = 32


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


def is_word(text: str) -> bool:
    return text not in USUAL_NA and not is_number(text)


def all_match(pattern: str, texts: Collection[str]) -> bool:
    if len(texts) and not re.fullmatch(pattern, next(iter(texts))):
        return False
    # One search of the whole column is several times quicker than one for each cell.
    return not re.search(rf"\0(?!(?:{pattern})\0|\Z)", "\0".join(["", *texts, ""]))


def decimal_marks(texts: Collection[str]) -> set[str]:
    """The decimal marks under which every text is a number. 1,5 proves one, and 1,500 does not."""
    return {mark for mark, pattern in _NUMBER.items() if all_match(pattern, texts)}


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


def are_measurements(texts: Collection[str]) -> bool:
    """Whether they are plain numbers, of which some have a decimal point."""
    plain = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+][0-9]+)?"
    return all_match(plain, texts) and any("." in text for text in texts)


def plain_numbers(
    texts: dict[int, Any], na: Collection[str], decimal: str | None, separator: str | None
) -> tuple[dict[int, Any], set[str]]:
    """Those columns that Arrow can cast as they stand, and the decimal mark if they prove one.

    A few cells of each column choose the type to try. Short columns are cast together, since a
    call costs as much as a thousand cells.
    """
    if not texts:
        return {}, set()
    positions, marks = np.array(list(texts)), pa.array(list(na), pa.string())
    n_rows = len(texts[positions[0]])
    blocks = {j: [text] if isinstance(text, pa.Array) else text.chunks for j, text in texts.items()}
    rows = np.linspace(0, n_rows - 1, min(n_rows, _PROBED_ROWS)).astype(np.int64)
    if n_rows < 10_000:
        probe = _joined(blocks.values()).take(
            (rows + n_rows * np.arange(len(texts))[:, None]).ravel()
        )
    else:  # taking from chunks would first copy them all into one
        probe = pa.array(
            [text[row].as_py() for text in texts.values() for row in rows], pa.string()
        )
    probe = pc.if_else(pc.is_in(probe, marks), None, probe)

    def all_are(pattern: str) -> Any:
        found = pc.match_substring_regex(probe, f"^(?:{pattern})$").fill_null(True)
        return np.asarray(found).reshape(len(texts), -1).all(axis=1)

    whole, doubtful = all_are(r"-?\d+"), all_are(r"-?\d+|-?[1-9]\d?\d?[.,]\d\d\d")
    fits = {mark: all_are(rf"-?\d+([{mark}]\d+)?([eE][-+]\d+)?") & ~whole for mark in ".,"}
    mark = decimal or ("," if (fits[","] & ~fits["."]).any() and separator != "," else ".")
    has_commas = pc.match_substring_regex(probe, r"^[^a-zA-Z]*\d,\d").true_count
    sure = bool(decimal) or not (has_commas or separator == ";")
    fractional = fits[mark] & (sure | ~doubtful)
    size = max(1, _CELLS_AT_ONCE // n_rows)
    batches = [
        (chosen[start : start + size], kind)
        for chosen, kind in (
            (positions[whole].tolist(), ""),
            (positions[fractional].tolist(), mark),
        )
        for start in range(0, len(chosen), size)
    ]

    def cast(batch: tuple[list[int], str]) -> dict[int, Any]:
        return _cast({j: blocks[j] for j in batch[0]}, marks, batch[1])

    if n_rows * len(texts) < _CELLS_AT_ONCE:
        parts = list(map(cast, batches))
    else:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            parts = list(pool.map(cast, batches))
    found = {j: values for part in parts for j, values in part.items()}
    proving = positions[fractional & ~doubtful & ~(fits["."] & fits[","])].tolist()
    return found, {mark} if found.keys() & proving else set()


def _joined(blocks: Iterable[list[pa.Array]]) -> pa.Array:
    return pa.concat_arrays(list(chain.from_iterable(blocks)))


def _cast(texts: dict[int, list[pa.Array]], na: pa.Array, decimal: str) -> dict[int, Any]:
    """Floats with this decimal mark, or else integers. Columns that hold more are left out."""
    try:
        blocks = [_joined(texts.values())] if len(texts) > 1 else next(iter(texts.values()))
        cells = pa.chunked_array([_cast_block(block, na, decimal) for block in blocks])
    except pa.ArrowInvalid:
        pairs, half = list(texts.items()), len(texts) // 2
        halves = (pairs[:half], pairs[half:]) if half else ()
        return {j: x for part in halves for j, x in _cast(dict(part), na, decimal).items()}
    filled = cells.fill_null(0) if cells.null_count and not decimal else cells
    values = np.require(filled.to_numpy(), requirements="W").reshape(len(texts), -1)
    if decimal or not cells.null_count:
        return dict(zip(texts, values, strict=True))
    missing = np.asarray(cells.is_null()).reshape(values.shape)
    n_missing = [np.count_nonzero(row) for row in missing]
    return {
        j: pd.arrays.IntegerArray(values[d], missing[d]) if n_missing[d] else values[d]
        for d, j in enumerate(texts)
        if n_missing[d] < values.shape[1]
    }


def _cast_block(cells: pa.Array, na: pa.Array, decimal: str) -> pa.Array:
    """Numbers, with nulls for `na`, or an error if a cell is a word or a code."""
    kind = pa.float64() if decimal else pa.int64()
    _, offsets, data = cells.buffers()
    if not data or not data.size:
        return pa.nulls(len(cells), kind)
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    characters, lengths = np.frombuffer(data, np.uint8), ends[1:] - ends[:-1]
    first, known = characters.take(ends[:-1], mode="clip"), lengths > 0
    # Arrow would take 007, 0x1F and +44 for numbers, and NAN too.
    zeros = np.flatnonzero((first == ord("0")) & (lengths > 1))
    if characters[ends[zeros] + 1].tobytes().translate(None, f"{decimal}eE".encode()):
        raise pa.ArrowInvalid
    words = (first - np.uint8(ord("0")) > 9) & ((first != ord("-")) | (lengths < 3)) & known
    if len(rows := np.flatnonzero(words)):
        named = np.asarray(pc.is_in(cells.take(rows), na))
        if (first[rows[~named]] != ord("-")).any():
            raise pa.ArrowInvalid
        known[rows[named]] = False
    if decimal == ",":  # a point becomes a comma, which then fails the cast
        data = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
    validity = pa.py_buffer(np.packbits(known, bitorder="little"))
    buffers = [validity, pa.py_buffer(ends), data]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers).cast(kind)
