"""Whether test ratings that are scored as unrated pairs were in fact chosen by their users."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.cells import RANDOM
from .._base.warnings import SelectionWarning, holding_warnings, warn

if TYPE_CHECKING:
    from ._model import RatingModel

_FEWEST, _MOST = 30, 5000  # of the ratings that are looked at
_CLEAR, _CONTRARY = 3.0, -2.0  # in standard errors


def warn_if_chosen(
    model: "RatingModel",
    users: np.ndarray,
    items: np.ndarray,
    levels: np.ndarray,
    options: dict[str, Any],
) -> None:
    """By the likelihood ratio of their pairs and their values, as rated against as unrated.

    Random ratings are often asked of popular items only, so the values must not say the contrary.
    """
    cells = model._cells
    if len(levels) < _FEWEST or not model._models_response or not len(cells.codes):
        return
    some = slice(None, None, len(levels) // _MOST + 1)
    pairs, truth = (users[some], items[some]), (np.arange(len(levels[some])), levels[some])
    with holding_warnings():  # the prediction itself has given them
        responses = model.predict_response(*pairs, **options)
        rated, unrated = (
            model.predict_proba(*pairs, given=given, **options)[truth]
            for given in ("rated", "unrated")
        )
    rate = cells.code_counts[:RANDOM].sum() / cells.n_users / cells.n_items
    by_value = _log(rated) - _log(unrated)
    by_pair = _log(responses) - _log(1 - responses) - _log(rate) + _log(1 - rate)
    if _z(by_value + by_pair) > _CLEAR and _z(by_value) > _CONTRARY and by_value.any():
        warn(
            "These test ratings look like ones that users chose to give, but they were scored "
            "against predictions for unrated pairs, which are corrected for selection.",
            SelectionWarning,
            ("Pass `given='rated'`."),
            ("If they were asked for at random, pass `given='unrated'`."),
        )


def _log(chances: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(chances, 1e-12))


def _z(terms: np.ndarray) -> float:
    return float(terms.mean() * np.sqrt(len(terms)) / (terms.std() + 1e-12))
