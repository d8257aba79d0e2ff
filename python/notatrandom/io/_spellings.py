"""Levels that differ only in letter case or Unicode form."""

import unicodedata
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from .._base.warnings import DataWarning, warn


def usual_spellings(texts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The commonest form of each distinct text."""
    if len(texts) > max(20, 0.9 * counts.sum()):  # names or ids, not levels
        return texts
    keys = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    if len(set(keys)) == len(keys):
        return texts
    usual: dict[str, str] = {}
    for position in np.argsort(-counts, kind="stable"):
        usual.setdefault(keys[position], texts[position])
    return np.array([usual[key] for key in keys], dtype=object)


def warn_of_spellings(path: Path, respelled: dict[Hashable, tuple[str, str]]) -> None:
    """`respelled` has, for each column, a usual spelling and a rarer one."""
    pair = next(iter(respelled.values()))
    look_alike = len({unicodedata.normalize("NFC", text) for text in pair}) == 1
    warn(
        f"{path}: the columns {list(respelled)} spell a level in more than one way, such as "
        f"{' and '.join(map(ascii if look_alike else repr, pair))}. They were kept apart.",
        DataWarning,
        ("Pass `merge_spellings=True` to make them one."),
        ("If they differ, pass `merge_spellings=False`."),
    )
