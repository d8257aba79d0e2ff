"""Whether pairs that are predicted as unrated were in fact chosen by their users."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .._base.warnings import SelectionWarning, warn

FEWEST_PAIRS, MOST_PAIRS = 30, 2000  # that are looked at
_CLEAR, _CONTRARY = 3.0, -2.0  # in standard errors

ALL_UNRATED = ContextVar("all_unrated", default=False)


@contextmanager
def all_unrated() -> Iterator[None]:
    """A predictor that is scored over all pairs must not know which of them were rated."""
    token = ALL_UNRATED.set(True)
    try:
        yield
    finally:
        ALL_UNRATED.reset(token)


def warn_if_chosen(responses: np.ndarray, rate: float, value_ratios: np.ndarray | None) -> None:
    """By the pairs' likelihood ratio, as rated against as unrated, and that of any known values.

    Random ratings are often asked of popular items only, so the values must not say the contrary.
    """
    terms = _log(responses) - _log(1 - responses) - _log(rate) + _log(1 - rate)
    by_value = 0 * terms if value_ratios is None else _log(value_ratios)
    if _z(terms + by_value) > _CLEAR and _z(by_value) > _CONTRARY:
        warn(
            "These pairs look like ones that users chose to rate, as in a held-out split. They "
            "were predicted as unrated pairs, with a correction that they do not need.",
            SelectionWarning,
            "Pass `given='rated'`.",
            "If the users did not choose them, pass `given='unrated'`.",
        )


def _log(probabilities: np.ndarray | float) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-12))


def _z(terms: np.ndarray) -> float:
    return float(terms.mean() * np.sqrt(len(terms)) / (terms.std() + 1e-12))
