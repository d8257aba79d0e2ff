"""One band of a file as numbers, with NaN where GDAL masks it."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.warnings import DataWarning, warn
from ._grid import Window
from ._samples import NO_DATA

# What programs write for NoData, and often fail to declare.
_USUAL_CODES = (
    -(2**31),
    1 - 2**31,
    -99999,
    -32768,
    -32767,
    -999,
    255,
    32767,
    65535,
    2**31 - 1,
    2**32 - 1,
)


class Band(NamedTuple):
    path: Path
    number: int
    nodata: float | None  # besides what the file declares


def alpha_bands(file: Any) -> list[int]:
    return [number for number, role in enumerate(file.colorinterp, 1) if role.name == "alpha"]


def layer_bands(file: Any) -> list[int]:
    """All but the alpha bands. One that was given a name of its own is meant as a layer too."""
    alphas = alpha_bands(file)
    names = enumerate(file.descriptions, 1)
    return [n for n, name in names if n not in alphas or (name or "alpha").lower() != "alpha"]


class BandReader:
    """Reads windows of a band, and looks out for a NoData value that the file does not declare."""

    def __init__(self, file: Any, band: Band) -> None:
        self._file, self._band = file, band
        flags = {flag.name for flag in file.mask_flag_enums[band.number - 1]}
        # A mask reads the band again, which is idle if its NoData is missing here anyway.
        declared = file.nodatavals[band.number - 1]
        is_idle = flags == {"nodata"} and (declared == NO_DATA or not abs(declared) < 3.4e38)
        self._has_mask = "all_valid" not in flags and not is_idle
        # GDAL's mask leaves out an alpha band of floats, or one beside a NoData value.
        self._alphas = [] if "alpha" in flags else alpha_bands(file)
        self._codes: set[float] = set()
        self._low, self._high = np.inf, -np.inf  # of the other values

    def read(self, window: Window, out: np.ndarray) -> None:
        file, number = self._file, self._band.number
        try:
            stored = file.read(number, window=window)
            # The ends of float32 stand for NoData too, declared or not.
            holes = (stored == NO_DATA) | (abs(stored) > np.float32(3e38))
            if self._has_mask:
                holes |= file.read_masks(number, window=window) == 0
            for alpha in self._alphas:
                holes |= file.read(alpha, window=window) == 0
        except OSError as error:
            raise OSError(
                f"{file.name} is damaged or cut short: {error.__cause__ or error}"
            ) from None
        if self._band.nodata is not None:
            holes |= stored == self._band.nodata
        out[:] = stored
        np.copyto(out, np.nan, where=holes)
        self._note_range(out)
        scale, offset = file.scales[number - 1], file.offsets[number - 1]
        if (scale, offset) != (1, 0):
            out[:] = out * scale + offset

    def warn_of_codes(self, name: Hashable) -> None:
        """A code is further from the other values than half their range."""
        for code in sorted(self._codes):
            if max(self._low - code, code - self._high) > (self._high - self._low) / 2 > 0:
                warn(
                    f"The layer {name!r} holds {code:.0f}, far from its other values "
                    f"({self._low:g} to {self._high:g}), and {self._band.path.name} does not "
                    "declare that as NoData.",
                    DataWarning,
                    (f"If it marks a gap, pass `nodata={int(code)!r}`."),
                )

    def _note_range(self, values: np.ndarray) -> None:
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if codes := {end for end in (low, high) if end in _USUAL_CODES}:
            self._codes |= codes
            self._note_range(np.where(np.isin(values, list(codes)), np.nan, values))
        else:
            self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)
