"""The fitted model of who rates what. It holds nothing about any user."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..._base.cells import Cells
from ..._base.process import serial_blas
from ._calibration import ResponseCalibration
from ._spectrum import EachPart, ItemSums, ResponseSpectrum

_GROWTH = 1.1  # in the ratings, after which an update fits it again


@dataclass(frozen=True, eq=False)
class ResponseFactors:
    """The probability that a pair is rated, given all the other cells.

    In each method `rows` index `cells`, and an item of -1 is an unknown one. Cells that are not
    `complete` list only some of what their users chose. Cells are `fitted` if the model was fitted
    to them.
    """

    spectrum: ResponseSpectrum
    calibration: ResponseCalibration
    seed: int

    def of_pairs(
        self,
        cells: Cells,
        rows: np.ndarray,
        items: np.ndarray,
        *,
        complete: bool,
        fitted: bool,
        n_threads: int,
    ) -> np.ndarray:
        spectrum, calibration = self.spectrum, self.calibration
        order = np.argsort(rows)
        items = items[order] % (spectrum.n_items + 1)
        pairs = spectrum.evidence(cells, rows[order], items, fitted, n_threads)
        counts, own, mean, lift = spectrum.completion(pairs.user_counts, complete)
        affinities = own * pairs.affinities + mean * spectrum.mean_affinities[items]
        log_odds = calibration.correction(
            calibration.affinity(affinities)
            + (calibration.of_activity(counts) + lift)
            + calibration.of_popularity(pairs.item_counts, spectrum.n_users)
        )
        result = np.empty(len(rows))
        is_cold = (pairs.user_counts == 0) & (not complete)
        result[order] = np.where(is_cold, spectrum.item_log_odds[items], log_odds)
        return expit(result)

    def updated(self, cells: Cells, old_items: np.ndarray, n_threads: int) -> "ResponseFactors":
        """The model for `cells`, which hold the old ones. Old item i is at `old_items[i]`."""
        sums = ItemSums.of(cells, n_threads)
        if sums.counts.sum() > _GROWTH * self.calibration.n_rated:
            return fit_responses(cells, self.seed, n_threads)
        return replace(self, spectrum=self.spectrum.extended(cells, sums, old_items, n_threads))


def fit_responses(cells: Cells, seed: int, n_threads: int) -> ResponseFactors:
    """Chosen and withheld cells count as rated, and random ones do not."""
    return fit_responses_in_parts(lambda function: [function(cells, n_threads)], seed)


def fit_responses_in_parts(each: EachPart, seed: int) -> ResponseFactors:
    """Nine calls of `each`, whose results are sums by item or a small sample of pairs."""
    sums = ItemSums.over(each)
    with serial_blas():
        spectrum = ResponseSpectrum.fit(each, sums, seed)
        return ResponseFactors(spectrum, ResponseCalibration.fit(each, spectrum, seed), seed)
