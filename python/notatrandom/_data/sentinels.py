"""Sentinels: values such as -999, 9 on a scale of 1 to 5, or "refused", that stand for missing.

The one detector serves files, frames, rating matrices and rasters. It only suspects: a fit stops
until `missing_in` says whether a value is missing, and nothing is masked unless it is named there.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from narwhals.dependencies import get_polars
from numpy.typing import ArrayLike

from .._base.checks import bad_setting
from .._base.errors import InputError
from .frames import as_table, has_names, is_polars
from .lookup import column_mask, column_position

# What a file's reader takes for missing in any column,
NA_TEXTS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", r"\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# and among numbers or dates only, since these are possible levels of a category.
NA_TEXTS_AMONG_NUMBERS = frozenset({".", "..", "-", "--", "\u2013", "\u2014", "na", "n.a."})

_NA_FOLDED = {text.casefold() for text in NA_TEXTS | NA_TEXTS_AMONG_NUMBERS}
_NO_ANSWER = re.compile(
    r"(?:-?\d+\W+)?\W*(?:do(?:es)? ?n.?t (?:know|apply|remember|recall)|can.?t (?:say|choose)"
    r"|no (?:answer|response|data|reply)|refus(?:ed|al)|declined? to|prefer not|inapplicable"
    r"|not (?:applicable|asked|answered|ascertained|available|known|stated|recorded|reported)"
    r"|wei(?:ss|ß) nicht|keine angabe|ne sait pas|no sabe)\b.*"
    r"|\W*(?:missing|unknown|skipped|dk|iap|dk\W+(?:na|ref)|n\W?[ad])\W*|\.[a-z_]"
)
_LIMIT = re.compile(r"[<>≤≥]=? ?-?[\d.,]+")

# Surveys count down from a row of nines for no answer, does not know, refused and not asked.
_NINES = [10**digits - down for digits in range(2, 11) for down in (1, 2, 3, 4)]
_REPEATED = [int(digit * length) for digit in "678" for length in range(2, 8)]
_FRACTIONS = [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_TYPE_LIMITS = [32767, 65535, 2**31 - 1, 2**32 - 1, 1e20, 9.969209968386869e36, _FLOAT32_MAX]
_HIGH = np.array([7, 8, 9, *_NINES, *_REPEATED, *_FRACTIONS, *_TYPE_LIMITS])
_LOW = np.array([*range(-9, 0), *-_HIGH, -9.9, -9.99, -999.25, -32768, -(2**31)])
# Also as single precision stores them.
_HIGH_CODES = frozenset(np.r_[_HIGH, _HIGH.astype(np.float32)].tolist())
_LOW_CODES = frozenset(np.r_[_LOW, _LOW.astype(np.float32)].tolist())
# The ends of databases' calendars, for "never" and "not yet", and the days that a 0 stands for.
_DAYS = np.array(["0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01"], "M8[D]")
_DAYS = np.r_[_DAYS, np.array(["2099-12-31", "2999-12-31", "9999-01-01", "9999-12-31"], "M8[D]")]

# A level that is as likely as one seen five times is absent by chance less than 1% of the time.
_HEAP = 5
_MANY_VALUES = 10  # distinct numbers, beyond which a column holds amounts and not levels
_MOST_SHOWN = 5

Suspects = dict[Hashable, list[Any]]


def find_sentinels(
    values: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    kind: Literal["table", "ratings", "raster"] = "table",
) -> list[int | float]:
    """The numbers among `values` that look like codes for missing, in rising order.

    A code is a customary one, lies at an end of the range, and is parted from the other values by
    a hole that chance does not explain. With `counts`, these are the frequencies of the `values`.
    """
    numbers = np.asarray(values).ravel()
    if not len(numbers) or numbers.dtype.kind not in "iuf":
        return []
    high_codes = _HIGH_CODES | {255} if kind == "raster" else _HIGH_CODES
    lowest, highest = float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
    if lowest != 0 and lowest not in _LOW_CODES and highest not in high_codes:
        return []
    finite = np.isfinite(numbers)
    only_zeros_could_be = lowest not in _LOW_CODES and highest not in high_codes
    if only_zeros_could_be and counts is None and kind == "table":  # spares most columns a sort
        zeros = numbers == 0
        if not finite.all() or not _HEAP <= zeros.sum() < len(numbers) / 3:
            return []
    if counts is None:
        distinct, tally = np.unique(numbers[finite], return_counts=True)
    else:
        finite &= np.asarray(counts) > 0
        distinct, places = np.unique(numbers[finite], return_inverse=True)
        tally = np.bincount(places, np.asarray(counts)[finite])
    distinct = distinct.astype(float)
    n_low, n_high = _n_leading(distinct, _LOW_CODES), _n_leading(distinct[::-1], high_codes)
    # Each end is judged without the other's candidates, which would stretch the range.
    end = len(distinct) - _n_beyond(distinct[n_low:], tally[n_low:], n_high)
    rest, tally = distinct[:end], tally[:end]
    start = max(_n_beyond(-rest[::-1], tally[::-1], n_low), _n_stray_negatives(rest, tally, n_low))
    if kind == "ratings" and n_low and rest[n_low:].size and 0 <= rest[n_low] <= 1:
        start = max(start, n_low * (rest[-1] > -2 * rest[0]))  # no scale runs from -1 to 5
    if end - start > 3 and rest[start] == 0:
        if kind == "ratings":
            start += _zeros_outnumber_low_ratings(tally[start:])
        elif kind == "table" and finite.all():  # a column with NaN has no need of a code
            start += _zeros_are_outliers(rest[start:], tally[start:])
    return [_as_code(code) for code in (*distinct[:start], *distinct[end:])]


def _as_code(number: float) -> int | float:
    whole = number.is_integer() and abs(number) < 2**53
    return int(number) if whole else round(float(number), 2)


def _n_leading(values: np.ndarray, codes: Collection[float]) -> int:
    return next((n for n, value in enumerate(values) if value not in codes), len(values))


def _is_scale(values: np.ndarray) -> bool:
    """Whether the values are a few consecutive integers."""
    return 1 < len(values) <= 11 and values[0] % 1 == 0 and bool((np.diff(values) == 1).all())


def _n_beyond(values: np.ndarray, counts: np.ndarray, n_candidates: int) -> int:
    """How many of the last candidates among rising values lie beyond a hole."""
    for n_codes in range(min(n_candidates, len(values) - 1), 0, -1):
        real, code, heap = values[:-n_codes], values[-n_codes], counts[-n_codes:].max()
        hole, span = code - real[-1], real[-1] - real[0]
        if abs(code) < 10:
            # Just beyond a scale from 0 or 1, and not in the thin tail of a count.
            top = counts[-n_codes - 1]
            found = _is_scale(real) and real[0] in (0, 1) and hole > 1 and code > 0
            found = found and top >= _HEAP and heap >= (3 if values[-1] == 9 else _HEAP)
            found = found and (values[-1] == 9 or (real[-1] <= 5 and 50 * top > counts.sum()))
        elif len(real) == 1:
            found = abs(code) > 900 and real[0] != 0 and hole > 2 * abs(real[0])
        else:
            # A measurement can be 99 by chance, but hardly 999, or 99 more than once.
            unlikely = heap > 1 or abs(code) > 900 or _is_scale(real) or real[-1] <= 0
            far = unlikely and hole > 2 * span
            heaped = heap > 2 and len(real) >= _MANY_VALUES and hole > 3 * np.diff(real).max()
            found = far or heaped
        if found:
            return n_codes
    return 0


def _n_stray_negatives(values: np.ndarray, counts: np.ndarray, n_candidates: int) -> int:
    """How many candidates are the only negatives of what is otherwise an amount or a scale."""
    n_codes = int(np.count_nonzero(values < 0))
    real, real_counts = values[n_codes:], counts[n_codes:]
    if not 0 < n_codes <= n_candidates or len(real) < 2 or counts[:n_codes].max() < 3:
        return 0
    nearest, heap = values[n_codes - 1], counts[:n_codes].max()
    if nearest >= -3 and real[-1] <= 2 * -values[:n_codes][values[:n_codes] >= -5].min():
        return 0  # a scale around zero, such as -2 to 2
    # A hole, where the lowest values have none. A long, thin tail has small ones by chance.
    hole = (real[0] - nearest) / np.diff(real[:6]).max()
    if hole > 3 or (hole > 1 and (_is_scale(real) or min(heap, real_counts[0]) >= 2 * _HEAP)):
        return n_codes
    # A true tail, as of temperatures, thins out through zero. A count is commonest there.
    piled = heap > 2 * real_counts[0] + _HEAP
    is_count = len(real) > 4 and (nearest, *real[:2]) == (-1, 0, 1)
    is_count = is_count and bool((np.diff(real_counts[:5]) < 0).all())
    return n_codes if (piled and n_codes < 3) or (is_count and n_codes == 1) else 0


def _zeros_outnumber_low_ratings(counts: np.ndarray) -> bool:
    """Whether ratings thin out towards zero, where they are heaped.

    On a scale of 0 to 10 the displeased do heap at the end, but five stars seldom start at 0.
    """
    (zeros, lowest), least = counts[:2], counts.sum() / (10 if len(counts) > 6 else 50)
    return bool(zeros > max(3 * lowest, least, 2 * _HEAP) and 2 * lowest < counts[2:].max())


def _zeros_are_outliers(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether zeros lie far below a measurement, as a blood pressure of 0 does.

    An amount that is truly zero at times, such as an income, also comes near zero.
    """
    if len(values) < 2 * _MANY_VALUES or counts[0] < _HEAP:
        return False
    mean = np.average(values[1:], weights=counts[1:])
    deviation = np.sqrt(np.average((values[1:] - mean) ** 2, weights=counts[1:]))
    return bool(mean > 3.5 * deviation and values[1] > deviation and counts[0] < counts.sum() / 3)


def means_missing(label: str) -> bool:
    """Whether a label or a word says that there is no answer, as "Don't know" does."""
    folded = label.strip().casefold()
    return folded in _NA_FOLDED or bool(_NO_ANSWER.fullmatch(folded))


def sentinel_words(words: Sequence[str], numbers: np.ndarray) -> list[str]:
    """The words, if they stand where a number is missing. Both are a column's distinct cells."""
    if len(numbers) < 2 or not len(words):
        return []
    many = len(numbers) >= _MANY_VALUES
    measured = many and 2 * np.count_nonzero(numbers % 1) > len(numbers)
    others = [word for word in words if not means_missing(word)]
    if many or (numbers % 1 > 0).any() or any("." in word for word in others):
        others = [word for word in others if not _LIMIT.fullmatch(word)]
    if many:
        others = [word for word in others if word.casefold() != "none"]
    # Among whole numbers, other words may be levels too, as chromosomes X and Y are.
    return list(words) if len(others) <= measured * len(numbers) / _MANY_VALUES else []


def suspected_sentinels(table: Any, missing_in: Any = None, categorical: Any = None) -> Suspects:
    """The suspects in each column of a table, but those that `missing_in` or `categorical` name."""
    data = as_table(table)
    labels = list(data.columns) if isinstance(data, pd.DataFrame) else list(range(data.shape[1]))
    settled = column_mask("categorical", categorical, labels)
    settled[list(declared_sentinels(missing_in, labels))] = True
    columns = (column for _, column in data.items()) if isinstance(data, pd.DataFrame) else data.T
    triples = zip(labels, columns, settled, strict=True)
    return suspects_among({label: column for label, column, known in triples if not known})


def suspects_among(columns: Mapping[Hashable, Any]) -> Suspects:
    """Each column is a Series, or an array of numbers."""
    found: Suspects = {}
    floored = []
    for label, column in columns.items():
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            column = _as_numbers_if_all_are(column)
        if column.dtype.kind in "iuf":
            plain = isinstance(column.dtype, np.dtype)
            values = np.asarray(column) if plain else column.to_numpy(float, na_value=np.nan)
            found[label] = find_sentinels(values)
            floored += [label] * _has_detection_floor(values)
        elif isinstance(column.dtype, pd.CategoricalDtype):
            # Without an order, "Don't know" is a level like any other.
            levels = column.dropna().unique() if column.cat.ordered else ()
            found[label] = [x for x in levels if isinstance(x, str) and means_missing(x)]
        elif column.dtype.kind == "M":
            found[label] = _sentinel_days(pd.Series(column).dropna())
        elif column.dtype.kind in "OU":
            found[label] = _words_among_numbers(column)
    if len(floored) > 2:
        found |= {label: sorted({0, *found[label]}) for label in floored}
    return {label: codes for label, codes in found.items() if codes}


def _days(times: pd.Series) -> np.ndarray:
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy().astype("M8[D]")


def _sentinel_days(times: pd.Series) -> list[str]:
    """Customary days that lie further from the other times than those span."""
    days = _days(times)
    real = days[~np.isin(days, _DAYS)]
    if not len(real):
        return []
    span = max(np.ptp(real), np.timedelta64(3650, "D"))
    far = _DAYS[(real.min() - span > _DAYS) | (real.max() + span < _DAYS)]
    return [str(day) for day in far if day in days]


def _has_detection_floor(values: np.ndarray) -> bool:
    """Whether zeros stand beside nothing under 10,000, as in a mass spectrometer's intensities."""
    if not all(x == 0 or x > 1e4 for x in values[:20].tolist()) or values.min() != 0:
        return False
    positive = values[values > 0]
    n_zeros = len(values) - len(positive)
    return bool(n_zeros >= _HEAP and len(set(positive)) > _MANY_VALUES and positive.min() > 1e4)


def _words_among_numbers(column: pd.Series) -> list[str]:
    known = column.dropna()
    if not any(re.match(r"\s*[-+.]?\d", str(cell)) for cell in known.iloc[:: 1 + len(known) // 50]):
        return []
    cells = pd.Series(known.astype(str).unique(), dtype=object)
    if cells.str.match(r"0\d").any():  # codes such as 01.1
        return []
    numbers = pd.to_numeric(cells, errors="coerce")
    words = sentinel_words(cells[numbers.isna()].tolist(), numbers.dropna().to_numpy(float))
    return [word for word in words if known.eq(word).any()]  # and no other object's spelling


def _as_numbers_if_all_are(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) == "boolean":
        return column
    try:
        numbers = pd.to_numeric(column.astype(object).where(column.notna(), np.nan))
    except (TypeError, ValueError):
        return column
    return numbers if numbers.count() == column.count() else column


def describe_sentinels(suspects: Suspects) -> tuple[str, str, str]:
    """A message's cause, and its two hints."""
    shown = [
        f"{' and '.join(map(repr, codes[:_MOST_SHOWN]))} in {label!r}"
        for label, codes in list(suspects.items())[:_MOST_SHOWN]
    ]
    more = f" and {len(suspects) - len(shown):,} more columns" * (len(suspects) > len(shown))
    values: Suspects = {label: [] for label in suspects}
    return (
        f"Some values look like codes for missing: {', '.join(shown)}{more}.",
        f"If they are, pass `missing_in={suspects!r}`.",
        f"If they are real values, pass `missing_in={values!r}`.",
    )


def check_sentinels(table: Any, missing_in: Any, categorical: Any = None) -> Any:
    """A training table with its declared sentinels masked. One with a suspect is refused."""
    table = mask_sentinels(table, missing_in)
    if suspects := suspected_sentinels(table, missing_in, categorical):
        raise InputError(*describe_sentinels(suspects))
    return table


def declared_sentinels(missing_in: Any, labels: Sequence[Hashable]) -> dict[int, list[Any]]:
    """The argument `missing_in`, checked, by the position of each column."""
    if not isinstance(missing_in, Mapping | None):
        raise bad_setting("missing_in", "values by column, such as {'age': [99]}", missing_in)
    return {
        column_position("missing_in", key, labels): as_sentinels("missing_in", codes)
        for key, codes in (missing_in or {}).items()
    }


def as_sentinels(setting: str, codes: Any) -> list[Any]:
    """One value that means missing, or several."""
    several = isinstance(codes, Iterable) and not isinstance(codes, str | Mapping)
    listed = list(codes) if several else [codes]
    if not all(isinstance(code, str | Real | Decimal) for code in listed):
        raise bad_setting(setting, "a value such as 'NA' or -99, or a list of them", codes)
    return listed


def mask_sentinels(table: Any, missing_in: Any, labels: Sequence[Hashable] | None = None) -> Any:
    """The table, or a copy in which the values that `missing_in` names are missing.

    After a fit, give the fitted `labels`, which the keys refer to.
    """
    if missing_in is None:
        return table
    data = as_table(table)
    own = list(data.columns) if isinstance(data, pd.DataFrame) else list(range(data.shape[1]))
    labels = own if labels is None else labels
    frame, masked = pd.DataFrame(data).copy(deep=False), []
    for d, codes in declared_sentinels(missing_in, labels).items():
        place = own.index(labels[d]) if labels[d] in own else d
        if place < len(own) and (found := is_sentinel(frame.iloc[:, place], codes)).any():
            frame.isetitem(place, without_sentinels(frame.iloc[:, place], found))
            masked.append(place)
    if not masked:
        return table
    if is_polars(table):
        return table.with_columns(_as_polars(table.to_series(d), frame.iloc[:, d]) for d in masked)
    if has_names(table):
        return frame
    if isinstance(data, np.ndarray):
        return frame.to_numpy(data.dtype if data.dtype.kind == "f" else float, na_value=np.nan)
    return frame.to_numpy(object)


def is_sentinel(column: pd.Series, codes: Collection[Any]) -> np.ndarray:
    """Which cells hold one of the codes, as a number or as text."""
    texts = [str(code).strip() for code in codes]
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").dropna().to_numpy()
    if column.dtype.kind == "M":  # a day names every time in it
        days, places = np.unique(_days(column), return_inverse=True)
        return (np.isin(days.astype(str), texts) & ~np.isnat(days))[places]
    if column.dtype.kind == "f":
        with np.errstate(over="ignore"):  # -99.9 is another number in single precision
            numbers = numbers.astype(f"f{column.dtype.itemsize}")
    if column.dtype.kind in "iuf":
        return column.isin(numbers).to_numpy(bool)
    places, distinct = pd.factorize(column.astype(str).where(column.notna()))
    cells = pd.Series(distinct, dtype=object).str.strip()
    named = cells.isin(texts) | pd.to_numeric(cells, errors="coerce").isin(numbers)
    return np.append(named, False)[places]


def without_sentinels(column: pd.Series, found: np.ndarray) -> pd.Series:
    """Integers stay integers, and text becomes numbers if only the sentinels were words."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[found].unique().tolist())
    masked = (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(found)
    if column.dtype.kind == "M":
        return masked
    were_words = pd.to_numeric(column[found].astype(object), errors="coerce").hasnans
    return _as_numbers_if_all_are(masked) if were_words else masked


def _as_polars(original: Any, masked: pd.Series) -> Any:
    polars = get_polars()
    kept = original.set(polars.Series(masked.isna().to_numpy()), None)
    were_text = original.dtype == polars.String and masked.dtype.kind in "iuf"
    return kept.str.strip_chars().cast(polars.Float64) if were_text else kept
