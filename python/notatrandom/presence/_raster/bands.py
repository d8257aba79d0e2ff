"""One band of a file as numbers, with NaN where GDAL masks it."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._base.errors import InputError
from ..._data import find_sentinels
from .files import NO_DATA
from .grid import RasterGrid, Window

_SAMPLE_CELLS = 1024  # of each window, in the search for an undeclared NoData value
_LEAST_CODE = 99  # a smaller number is as likely to be a class


class Band(NamedTuple):
    path: Path
    number: int
    alphas: list[int]  # the file's bands that mask this one
    nodata: tuple[float, ...] = ()  # besides what the file declares
    is_settled: bool = False  # whether the user has said which of its values are real


def alpha_bands(file: Any) -> list[int]:
    """The bands that are masks and no layers. A band with a name of its own is a layer.

    GDAL calls the last of four byte bands alpha unasked, so that one must also look like a mask.
    """
    names = dict(enumerate(file.descriptions, 1))
    alphas = [n for n, role in enumerate(file.colorinterp, 1) if role.name == "alpha"]
    if alphas == [4] and file.dtypes == ("uint8",) * 4 and not names[4]:
        values: set[int] = set()
        for window in RasterGrid.of(file).windows():
            values.update(np.unique(file.read(4, window=window)).tolist())
            if values - {0, 255}:
                return []
        return alphas if 255 in values else []
    return [n for n in alphas if (names[n] or "alpha").lower() == "alpha"]


class BandReader:
    """Reads windows of a band, and looks out for a NoData value that the file does not declare."""

    def __init__(self, file: Any, band: Band) -> None:
        self._file, self._band = file, band
        flags = {flag.name for flag in file.mask_flag_enums[band.number - 1]}
        # A mask reads the band again, which is idle if its NoData is missing here anyway.
        declared = file.nodatavals[band.number - 1]
        is_idle = flags == {"nodata"} and (declared == NO_DATA or not abs(declared) < 3.4e38)
        self._has_mask = not flags & {"all_valid", "alpha"} and not is_idle
        self._samples: list[np.ndarray] = []

    def read(self, window: Window, out: np.ndarray) -> None:
        file, number = self._file, self._band.number
        try:
            stored = file.read(number, window=window)
            # The ends of float32 stand for NoData too, declared or not.
            missing = (stored == NO_DATA) | (abs(stored) > np.float32(3e38))
            if self._has_mask:
                missing |= file.read_masks(number, window=window) == 0
            for alpha in self._band.alphas:
                missing |= file.read(alpha, window=window) == 0
        except OSError as error:
            raise OSError(
                f"{file.name} is damaged or cut short: {error.__cause__ or error}"
            ) from None
        for code in self._band.nodata:
            missing |= stored == code
        out[:] = stored
        np.copyto(out, np.nan, where=missing)
        ends = np.fmin.reduce(out, axis=None), np.fmax.reduce(out, axis=None)
        self._samples.append(np.r_[ends, out.ravel()[:: 1 + out.size // _SAMPLE_CELLS]])
        if len(self._samples) > 256:
            ordered = np.sort(np.concatenate(self._samples))
            ordered = ordered[~np.isnan(ordered)]
            self._samples = [np.r_[ordered[:: 1 + len(ordered) // 2**16], ordered[-1:]]]
        scale, offset = file.scales[number - 1], file.offsets[number - 1]
        if (scale, offset) != (1, 0):
            out[:] = out * scale + offset

    def suspects(self) -> list[float]:
        """What looks like NoData among the stored values that were read."""
        if self._band.is_settled or not self._samples:
            return []
        codes = find_sentinels(np.concatenate(self._samples), kind="raster")
        return [code for code in codes if abs(code) >= _LEAST_CODE]


def undeclared_nodata(suspects: Mapping[Hashable, list[Any]]) -> InputError:
    held = " and ".join(f"{name!r} holds {', '.join(map(str, v))}" for name, v in suspects.items())
    return InputError(
        f"The layer {held}, far from its other values and not declared as NoData.",
        f"If that marks a missing cell, pass `nodata={suspects!r}`.",
        f"If it is a real value, pass `nodata={ {name: [] for name in suspects}!r}`.",
        "A mask or a bias must declare it in its own file.",
    )
