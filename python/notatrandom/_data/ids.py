"""Columns that name a row or its subject, and so measure nothing."""

import re

import numpy as np

from .columns import CATEGORY, NUMBER, Columns

# A count or a score has about one tie for every two pairs of consecutive values. The probability
# of this many such pairs and no tie is exp(-15).
_CONSECUTIVE_PAIRS = 30
# A column such as "ward_id" with fewer values is a category's code.
_FEWEST_NAMED_IDS = 33
_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "identifier", "rowid", "caseid", "patientid"}
_ID_WORDS |= {"rownames", "seqn", "subjid", "usubjid"}  # of R, NHANES and CDISC
_SAVED_INDEX = "Unnamed: 0"  # as pandas reads it back
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def id_columns(columns: Columns, values: np.ndarray) -> list[int]:
    """The columns of serial numbers, and those of many codes whose name calls them ids.

    `values` is the encoded table. The order of its rows plays no part.
    """
    found = []
    for d in columns.where(NUMBER, CATEGORY).tolist():
        known = values[~np.isnan(values[:, d]), d]
        if (known % 1).any():
            continue
        steps = np.diff(np.sort(known))
        is_serial = steps.all() and np.count_nonzero(steps == 1) >= _CONSECUTIVE_PAIRS
        has_many = np.count_nonzero(steps) >= _FEWEST_NAMED_IDS - 1
        if is_serial or (has_many and is_named_as_id(columns.labels[d])):
            found.append(d)
    return found


def is_named_as_id(label: object) -> bool:
    """Serial numbers under another name may also be years, days or doses."""
    return str(label).startswith(_SAVED_INDEX) or not words(label).isdisjoint(_ID_WORDS)


def words(label: object) -> set[str]:
    return {word.lower() for word in _WORD.findall(str(label))}
