from typing import TypedDict

from numpy import ndarray

from .common import Cells

n_factors: int

class _Tastes(TypedDict):
    users: ndarray
    contrasts: ndarray
    usable: ndarray
    scores: ndarray
    pair_scores: ndarray

def adjusted_outcomes(
    cells: Cells, outcomes: ndarray, item_counts: ndarray, item_sums: ndarray
) -> tuple[ndarray, ndarray]:
    """See cpp/selection/instruments.hpp. Twin: tests/reference/tilt.py::adjusted_outcomes"""

def tastes(
    cells: Cells,
    outcomes: ndarray,
    only_stored: bool,
    folds: ndarray,
    n_folds: int,
    start: ndarray,
    n_iterations: int,
    pair_users: ndarray,
    pair_items: ndarray,
    n_threads: int,
) -> _Tastes:
    """See cpp/selection/instruments.hpp. Twin: tests/reference/tilt.py::tastes"""
