"""Dates in their usual spellings."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._base.errors import InputError
from ._cells import Distinct, Table
from ._numbers import all_match

_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_ISO = rf"\d{{4}}-\d\d?-\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:{_ZONE})?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
# With dots, a short year needs a padded day and month, or 1.2.10 would be a date.
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-/ ]?{_MONTH}[-/ ]?\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"({_DAY})(?:(,? |[T:])(\d\d?:\d\d.*))?")

_YEARS_AHEAD = 10
_YEARS = ("%Y", "%y")
_PLAIN_DAYS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{m}{month}{m}{y}" for m in (" ", "-", "/", "") for month in ("%b", "%B") for y in _YEARS),
    *(f"{month} %d{comma} %Y" for month in ("%b", "%B") for comma in (",", "")),
]
_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in _YEARS]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in _YEARS]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p"]
# As likely to be numbers or codes, so tried only in a column that is said to hold dates.
_ON_REQUEST = {r"\d{8}": "%Y%m%d", r"\d{4}-\d\d": "%Y-%m", r"\d{4}": "%Y", r"\d\d?/\d{4}": "%m/%Y"}


@dataclass
class Dates:
    values: pd.Series  # NaT where a text is no date
    spelling: str | None = None  # for strftime; None for ISO 8601 with a time


def looks_like_dates(cells: Distinct) -> bool:
    """In a spelling that is read. A zone such as GMT+1 after the clock is not."""
    top = cells.top(20)
    spelling = re.compile(rf"{_ISO}|(?:{_DAY})(?:(?:,? |[T:])\d\d?:[\d:.]+(?i: ?[ap]m)?)?")
    return 2 * sum(bool(spelling.fullmatch(text)) for text in top) >= max(len(top), 1)


def read_dates(
    cells: Distinct,
    table: Table,
    position: int,
    day_first: bool | None,
    spelling: str | None = None,
) -> Dates:
    """The date of each distinct cell. `spelling` is the one that the file declares."""
    texts, name = np.array(cells.texts, object), table.names[position]
    spelling = spelling or next((f for p, f in _ON_REQUEST.items() if all_match(p, texts)), None)
    if spelling:
        readings = [Dates(_parsed(texts, spelling, utc="%z" in spelling), spelling)]
    elif all_match(_ISO, texts):
        readings = [_iso_dates(texts)]
    else:
        orders = {True: [_DAY_FIRST], False: [_MONTH_FIRST], None: [_DAY_FIRST, _MONTH_FIRST]}
        readings = _spelled_dates(texts, orders[None if day_first is None else bool(day_first)])

    def refusal(marked: pd.Series, fault: str, hint: str) -> InputError:
        row, text = cells.first(marked.to_numpy())
        return InputError(
            f"{table.place(row)}: {text!r} in column {name!r} {fault}.",
            hint,
            f"Or keep the column as text with `text_columns={[name]!r}`.",
        )

    whole = [dates for dates in readings if not dates.values.hasnans]
    if not whole:
        best = max(readings, key=lambda dates: dates.values.count())
        hint = "Mend it, or if it means missing, name it in `missing_in=`."
        raise refusal(best.values.isna(), "is not a date spelled like the others", hint)
    if (swapped := whole[0].values != whole[-1].values).any():
        hint = "Pass `day_first=True` or `day_first=False`."
        raise refusal(swapped, "could have its day or its month first", hint)
    # strptime puts the years 00 to 68 in this century, where a date of birth does not belong.
    ahead = whole[0].values.dt.year > datetime.date.today().year + _YEARS_AHEAD
    if "%y" in (whole[0].spelling or "") and ahead.any():
        raise refusal(ahead, "has no century", "Save the years with four digits.")
    return whole[0]


def _parsed(texts: np.ndarray, spelling: str, utc: bool = False) -> pd.Series:
    series = pd.Series(texts, dtype=object)
    return pd.to_datetime(series, format=spelling, errors="coerce", utc=utc).dt.as_unit("us")


def _iso_dates(texts: np.ndarray) -> Dates:
    longest = max(map(len, texts), default=0)
    if longest <= len("2024-01-31"):
        return Dates(_parsed(texts, "%Y-%m-%d"), "%Y-%m-%d")
    if not re.search(rf":\d\d(?:\.\d+)?{_ZONE}", "\n".join(texts)):
        return Dates(_parsed(texts, "ISO8601"))
    # Among times with a zone, one without is no known moment.
    zoned = [text.replace("UTC", "Z") if re.search(rf":.*{_ZONE}$", text) else "" for text in texts]
    return Dates(_parsed(np.array(zoned, object), "ISO8601", utc=True))


def _spelled_dates(texts: np.ndarray, orders: list[list[str]]) -> list[Dates]:
    """The dates under each order of day and month. Days and clocks repeat more than their pairs."""
    matches = (_DATE.fullmatch(text.replace("Sept ", "Sep ")) for text in texts)
    pieces = np.array([match.groups("") if match else ("", "", "") for match in matches], object)
    days, joints, clocks = pieces.T
    timed = clocks != ""
    since_midnight = np.zeros(len(texts), "timedelta64[us]")
    ending = ""
    if timed.any():
        clock = _first_fit(clocks[timed], _CLOCKS)
        since_midnight[timed] = clock.values - clock.values.dt.normalize()
        ending = f"{joints[timed][0]}{clock.spelling}"
    found = [_first_fit(days, [*order, *_PLAIN_DAYS]) for order in orders]
    return [Dates(day.values + since_midnight, f"{day.spelling}{ending}") for day in found]


def _first_fit(texts: np.ndarray, spellings: list[str]) -> Dates:
    """Each text under the first spelling that fits it, and the spelling that most have."""
    codes, distinct = pd.factorize(texts)
    values = np.full(len(distinct), "NaT", "datetime64[us]")
    uses = {}
    for spelling in spellings:
        if (unread := np.isnat(values)).any():
            values[unread] = _parsed(distinct[unread], spelling)
            uses[spelling] = np.count_nonzero(~np.isnat(values[unread]))
    return Dates(pd.Series(values[codes]), max(uses, key=uses.__getitem__))
