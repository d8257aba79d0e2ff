"""Dates in their usual spellings."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from ._grid import Grid
from ._numbers import all_match
from ._reading import Reading

_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_ISO = rf"\d{{4}}-\d\d?-\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:{_ZONE})?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
# With dots, a short year needs a padded day and month, or 1.2.10 would be a date.
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-/ ]?{_MONTH}[-/ ]?\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"({_DAY})(?:(,? |[T:])(\d\d?:\d\d.*))?")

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


class DateError(InputError):
    """A column looks like dates, but cannot be read as such."""


def looks_like_dates(texts: np.ndarray) -> bool:
    top = texts[:20]
    return 2 * sum(bool(_DATE.fullmatch(text)) for text in top) >= max(len(top), 1)


def read_dates(
    reading: Reading, name: object, grid: Grid, day_first: bool | None, spelling: str | None = None
) -> Dates:
    """The date of each known distinct cell. `spelling` is the one that the file declares."""
    texts = reading.texts
    spelling = spelling or next((f for p, f in _ON_REQUEST.items() if all_match(p, texts)), None)
    if spelling:
        options = [Dates(_parsed(texts, spelling, utc="%z" in spelling), spelling)]
    elif all_match(_ISO, texts):
        options = [_iso_dates(texts)]
    else:
        orders = {True: [_DAY_FIRST], False: [_MONTH_FIRST], None: [_DAY_FIRST, _MONTH_FIRST]}
        options = _spelled_dates(texts, orders[None if day_first is None else bool(day_first)])

    def first(marked: pd.Series) -> str:
        among_all = np.zeros(len(reading.known), bool)
        among_all[reading.known] = marked
        row, text = reading.first_of(among_all)
        return f"{grid.place(row)}: {text!r} in column {name!r}"

    whole = [dates for dates in options if not dates.values.hasnans]
    if not whole:
        best = max(options, key=lambda dates: dates.values.count())
        raise DateError(
            f"{first(best.values.isna())} is not a date spelled like the others.",
            ("Mend it, or if it marks a gap, name it in `missing_in=`."),
        )
    if (swapped := whole[0].values != whole[-1].values).any():
        raise DateError(
            f"{first(swapped)} could have its day or its month first.",
            ("Pass `day_first=True` or `day_first=False`."),
        )
    dates = whole[0]
    ahead = dates.values.dt.year > datetime.date.today().year + 1
    if "%y" in (dates.spelling or "") and ahead.any():
        warn(
            f"{first(ahead)} has no century, and was put in the future, as 00 to 68 are 2000 to "
            "2068.",
            DataWarning,
            "If it is in the past, save the years with four digits.",
        )
    return dates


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
