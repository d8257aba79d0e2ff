"""The ground that the records could have come from, as far as the layers tell it.

A group's correction takes ground with no records for ground where nobody looked, and would map it
by extrapolation. So its maps also leave out wide classes and wide ranges that hold no record.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import bdtr

from .._base.warnings import DataWarning, warn
from .._data import CATEGORY, NUMBER, Columns, listed

MUCH_OF_A_MAP = 0.25
# Effort alone is not taken to make records more than this many times rarer.
_RARER = 5


@dataclass(frozen=True, eq=False)
class Coverage:
    n_records: int
    n_missing: np.ndarray  # of the records, for each layer
    required: np.ndarray  # the layers that are known all over that ground
    unrecorded: np.ndarray  # rows of (layer, level): wide classes that hold no record
    bounded: np.ndarray  # the layers that are mapped only within the records' range

    @classmethod
    def of(
        cls, columns: Columns, values: np.ndarray, present: np.ndarray, *, is_corrected: bool
    ) -> "Coverage":
        """From the records and the background, with a warning of any ground that is left out."""
        found, around = values[present], values[~present]
        required, none = required_layers(columns.labels, found, around), np.zeros((0, 2), int)
        whole = cls(len(found), np.isnan(found).sum(axis=0), required, none, none[:, 0])
        if not is_corrected:
            return whole
        around = around[whole.contains(around.T)]
        whole = replace(whole, unrecorded=np.vstack([none, *_unrecorded(columns, found, around)]))
        return replace(whole, bounded=_bounded(columns, found, around[whole.contains(around.T)]))

    def avoids(self, shares: np.ndarray) -> np.ndarray:
        """For each layer, whether the records keep off the share of the ground that lacks it.

        A few records cannot show that beyond chance, but then know nothing of such ground either.
        """
        is_unseen = (self.n_missing == 0) & (self.n_records > 0) & (shares > MUCH_OF_A_MAP)
        return is_unseen | _is_avoided(self.n_missing, self.n_records, shares)

    def without(self, layers: list[int]) -> "Coverage":
        """What is left to decide once a mask names these layers."""
        return replace(
            self,
            required=self.required[:0],
            unrecorded=self.unrecorded[~np.isin(self.unrecorded[:, 0], layers)],
            bounded=self.bounded[~np.isin(self.bounded, layers)],
        )

    def contains(self, layers: np.ndarray, columns: Columns | None = None) -> np.ndarray:
        """For layers x sites: encoded, or if `columns` is given, with the levels themselves."""
        inside = ~np.isnan(layers[self.required]).any(axis=0)
        for d, level in self.unrecorded:
            inside &= layers[d] != (level if columns is None else columns.levels[d][level])
        return inside


def required_layers(labels: list[Any], found: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The layers that the records have, and that much of the background lacks together."""
    missing = np.isnan(around)
    shares = missing.sum(axis=0) / max(len(around), 1)
    required = np.flatnonzero(_is_avoided(np.isnan(found).sum(axis=0), len(found), shares))
    if not (names := [labels[d] for d in required]):
        return required
    lacks_any, lacks_all = missing[:, required].any(axis=1), missing[:, required].all(axis=1)
    # At sea the layers are missing together. Scattered losses mark no ground.
    is_ground = 2 * lacks_all.sum() >= lacks_any.sum() < len(around)
    warn(
        f"{lacks_any.mean():.0%} of the background lacks the layers {listed(names)}, which "
        "almost no presence does. "
        + (
            "It is taken for sea or other such ground, and left out of the fit and maps."
            if is_ground
            else "If that is sea, or other ground where nobody looked, it distorts the fit."
        ),
        DataWarning,
        f"Draw the background with `mask={names[0]!r}` to keep it on the records' ground.",
    )
    return required if is_ground else required[:0]


def _unrecorded(columns: Columns, found: np.ndarray, around: np.ndarray) -> list[tuple[int, int]]:
    """The classes that would hold some records even if they were visited far less than the rest."""
    pairs = []
    for d in columns.where(CATEGORY):
        names, label = columns.levels[d], columns.labels[d]
        counts, area = (
            np.bincount(x[~np.isnan(x)].astype(int), minlength=len(names))
            for x in (found[:, d], around[:, d])
        )
        shares = area / max(area.sum(), 1)
        is_wide = (shares >= 0.02) & _is_avoided(0, counts.sum(), shares / _RARER)
        if len(levels := np.flatnonzero(is_wide & (counts == 0))):
            pairs += [(d, level) for level in levels.tolist()]
            warn(
                f"No record is in the classes {listed([names[k] for k in levels])} of {label!r}, "
                f"which cover {shares[levels].sum():.0%} of the background. They are left out of "
                "maps.",
                DataWarning,
                f"To map them all the same, pass `mask={label!r}`.",
            )
    return pairs


def _bounded(columns: Columns, found: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The layers in which the background exceeds the records' range, if much of it does."""
    layers = columns.where(NUMBER)
    layers = layers[~np.isnan(found[:, layers]).all(axis=0)]
    found, around = found[:, layers], around[:, layers]
    beyond = (around < np.nanmin(found, axis=0)) | (around > np.nanmax(found, axis=0))
    share = beyond.any(axis=1).sum(keepdims=True) / max(len(around), 1)
    # A record at an end is beyond the others' range, so these show what chance alone would give.
    n_at_ends = len({*np.nanargmin(found, axis=0), *np.nanargmax(found, axis=0)})
    is_much = (share > MUCH_OF_A_MAP) & _is_avoided(n_at_ends, len(found), share)
    shares = beyond.sum(axis=0) / max(len(around), 1)
    return layers[is_much & _is_avoided(2, len(found), shares)]


def _is_avoided(n_there: Any, n_records: int, shares: np.ndarray) -> np.ndarray:
    """Whether records are far rarer on a share of the ground, and not by chance.

    A few records on a coast fall in cells of sea. The test is at 1%, over all the distinct shares.
    """
    level = 0.01 / max(len(np.unique(shares[shares > 0])), 1)
    return (_RARER * n_there <= shares * n_records) & (bdtr(n_there, n_records, shares) < level)
