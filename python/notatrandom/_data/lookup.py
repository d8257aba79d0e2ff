"""Finding the columns that an argument names."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from .._base.errors import InputError, InputTypeError
from .frames import listed


def column_position(setting: str, key: Any, labels: Sequence[Hashable], *hints: str) -> int:
    """The column that `key` names in the argument `setting`.

    A key is a label, else a position, else text that matches one label but for case and spaces.
    The command line has only text, so "2" is a position too.
    """
    if not isinstance(key, Hashable) or isinstance(key, bool | np.bool_):
        raise InputTypeError(f"`{setting}=` must name a column, not {key!r}.")
    labels, width = list(labels), len(labels)
    if key in labels:
        return labels.index(key)
    if isinstance(key, Integral) and -width <= int(key) < width:
        return int(key) % width
    text, folded = str(key).strip().casefold(), [str(x).strip().casefold() for x in labels]
    if folded.count(text) == 1:
        return folded.index(text)
    if text.isdecimal() and int(text) < width:
        return int(text)
    close = get_close_matches(text, folded, n=1, cutoff=0.75)
    raise InputError(
        f"`{setting}=` names {key!r}, which is no column.",
        f"Did you mean {labels[folded.index(close[0])]!r}?"
        if close
        else f"The columns are {listed(labels)}.",
        *hints,
    )


def column_mask(setting: str, keys: Any, labels: Sequence[Hashable]) -> np.ndarray:
    """The columns that an argument picks: None, one key, several, or a mask."""
    if not isinstance(keys, Iterable) or isinstance(keys, str):
        keys = [] if keys is None else [keys]
    keys, width = list(keys), len(labels)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != width:
            raise InputError(f"A `{setting}=` mask needs one entry for each of {width} columns.")
        return np.array(keys)
    chosen = np.zeros(width, dtype=bool)
    chosen[[column_position(setting, key, labels) for key in keys]] = True
    return chosen
