"""Who rates what in a file of format 1: by how active the user is and how popular the item."""

from dataclasses import dataclass

import numpy as np

from .._base.cells import RANDOM, Cells


@dataclass(frozen=True, eq=False)
class ResponseRate:
    """The odds of a pair are its item's, times its user's over those of all pairs.

    It holds nothing about any user. An item of -1, or a user whose history is not complete, is
    taken to be average.
    """

    overall: float
    item_odds: np.ndarray  # the last is for an unknown item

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
        """As `ResponseFactors.of_pairs`."""
        odds = self.item_odds[items]
        if complete:
            distinct, places = np.unique(rows, return_inverse=True)
            cells = cells.take_users(distinct)
            n_chosen = np.diff(cells.where(cells.codes < RANDOM).offsets)
            odds *= _odds(n_chosen, cells.n_items, self.overall)[places] / self.item_odds[-1]
        return odds / (1 + odds)


def _odds(n_rated: np.ndarray, n_cells: int, overall: float) -> np.ndarray:
    """Shrunk to the overall odds, by a pseudo-count of one cell of the rarer kind."""
    weight = 1 / min(overall, 1 - overall)
    return (n_rated + weight * overall) / (n_cells - n_rated + weight * (1 - overall))
