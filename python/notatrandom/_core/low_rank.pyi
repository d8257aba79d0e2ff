from numpy import ndarray

from .common import Cells

class Rows:
    def __init__(self, means: ndarray, variances: ndarray, noise: ndarray) -> None: ...

def level_probabilities(
    users: Rows, items: Rows, cuts: ndarray, rows: ndarray, columns: ndarray, n_threads: int
) -> ndarray:
    """Twin: tests/reference/low_rank.py::level_probabilities"""

def mean_ratings(
    users: Rows,
    items: Rows,
    cuts: ndarray,
    values: ndarray,
    weights: ndarray,
    rows: ndarray,
    columns: ndarray,
    n_threads: int,
) -> ndarray:
    """Twin: tests/reference/low_rank.py::mean_ratings"""

def rank_by_rating(
    users: Rows,
    items: Rows,
    cuts: ndarray,
    values: ndarray,
    weights: ndarray,
    grid_means: ndarray,
    first_score: float,
    score_step: float,
    first_log_variance: float,
    log_variance_step: float,
    rows: ndarray,
    barred: Cells,
    candidates: ndarray,
    n: int,
    n_threads: int,
) -> tuple[ndarray, ndarray]:
    """Twin: tests/reference/ranking.py::best_items, of the mean ratings"""

def rank_by_liking(
    users: Rows,
    items: Rows,
    cut: float,
    chances: ndarray,
    rows: ndarray,
    barred: Cells,
    candidates: ndarray,
    n: int,
    n_threads: int,
) -> tuple[ndarray, ndarray]:
    """Twin: tests/reference/ranking.py::best_items, of the chances times the upper levels' mass"""

class Inference:
    """Twin: tests/reference/low_rank.py::posterior_of_row"""

    def __init__(
        self,
        start: Rows,
        partners: Rows,
        cuts: ndarray,
        shift: float,
        settled: Cells,
        fresh: Cells,
        covariance: ndarray,
        moments: ndarray,
        noise_count: float,
    ) -> None: ...
    def rows(self, n_threads: int) -> tuple[ndarray, ndarray, ndarray]: ...
    def leaving_out_each(self) -> tuple[tuple[ndarray, ndarray, ndarray], ndarray]: ...
