from numpy import ndarray

from .common import Cells

def rank_scores(
    scores: ndarray, barred: Cells, candidates: ndarray, n: int, n_threads: int
) -> tuple[ndarray, ndarray]:
    """Twin: tests/reference/ranking.py::best_items"""

def rank_table(
    table: ndarray, barred: Cells, candidates: ndarray, n: int, n_threads: int
) -> tuple[ndarray, ndarray]:
    """Twin: tests/reference/ranking.py::best_items"""

def rank_products(
    users: ndarray,
    numerators: ndarray,
    denominators: ndarray | None,
    barred: Cells,
    candidates: ndarray,
    n: int,
    n_threads: int,
) -> tuple[ndarray, ndarray]:
    """Twin: tests/reference/ranking.py::best_items"""
