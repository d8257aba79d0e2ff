"""A pair's chance of being rated, from how active its user is and how popular its item."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from .._base.cells import RANDOM
from .._multinomial import Margins
from .._saving import savable
from ._model import RatingModel
from ._request import Audience


@savable("ResponseRate")
@dataclass(frozen=True, eq=False)
class ResponseRate:
    """The odds of a pair are its item's, times its user's over those of all pairs.

    It holds nothing about any user. An item of -1, or a user whose history is not complete, is
    taken to be average.
    """

    overall: float
    item_odds: np.ndarray  # the last is for an unknown item

    @classmethod
    def of(cls, margins: Margins) -> "ResponseRate":
        overall = margins.response_rate()
        odds = _odds(margins.item_responses(), margins.n_users, overall)
        return cls(overall, np.append(odds, overall / (1 - overall)))

    def of_pairs(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        odds = self.item_odds[items]
        if audience.complete:
            distinct, places = np.unique(rows, return_inverse=True)
            cells = audience.cells.take_users(distinct)
            n_chosen = np.diff(cells.where(cells.codes < RANDOM).offsets)
            odds *= _odds(n_chosen, cells.n_items, self.overall)[places] / self.item_odds[-1]
        return odds / (1 + odds)


class RateModel(RatingModel):
    """A model of ratings given that they are rated or not, with a `ResponseRate` for which."""

    _response_rate: ResponseRate | None  # None if selection is ignored

    def _responses(self, audience: Audience, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return cast(ResponseRate, self._response_rate).of_pairs(audience, rows, items)


def mixed(responses: np.ndarray, *, rated: np.ndarray, unrated: np.ndarray) -> np.ndarray:
    """P(level) for pairs that may or may not be rated, from the two (pairs, levels) tables."""
    return responses[:, None] * rated + (1 - responses[:, None]) * unrated


def _odds(n_rated: np.ndarray, n_cells: int, overall: float) -> np.ndarray:
    """Shrunk to the overall odds, by one imagined cell of the rarer kind."""
    imagined = 1 / min(overall, 1 - overall)
    return (n_rated + imagined * overall) / (n_cells - n_rated + imagined * (1 - overall))
