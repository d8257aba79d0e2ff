from typing import TypedDict

from numpy import ndarray

class _Moments(TypedDict):
    sums: ndarray
    slopes: ndarray
    by_cell: ndarray
    by_user: ndarray

class Terms:
    def __init__(self, log_odds: ndarray, slopes: ndarray) -> None: ...

def moments(
    offsets: ndarray,
    user_slots: ndarray,
    item_slots: ndarray,
    levels: ndarray,
    weights: ndarray,
    affinities: ndarray,
    predicted: ndarray,
    users: Terms,
    items: Terms,
    odds: ndarray,
    basis: ndarray,
    affinity_weight: float,
    n_threads: int,
) -> _Moments:
    """See cpp/tilt/moments.hpp. Twin: tests/reference/tilt.py::moments"""
