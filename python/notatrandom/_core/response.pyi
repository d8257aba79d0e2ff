from numpy import ndarray

from .common import Cells

strip_width: int

def item_sums(cells: Cells) -> tuple[ndarray, ndarray]:
    """How many users chose each item, and the Gram matrix's diagonal.

    Twin: tests/reference/response.py::gram
    """

def gram_product(cells: Cells, basis: ndarray, n_threads: int) -> ndarray:
    """The Gram matrix times `basis`. Twin: tests/reference/response.py::gram"""

def user_sums(
    cells: Cells, rows: ndarray, basis: ndarray, n_threads: int
) -> tuple[ndarray, ndarray]:
    """The sum of `basis` over each user's chosen items, and their number.

    Twin: tests/reference/response.py::user_sums
    """

def pair_scores(
    cells: Cells,
    rows: ndarray,
    items: ndarray,
    basis: ndarray,
    strengths: ndarray,
    item_tails: ndarray,
    fitted: bool,
    n_threads: int,
) -> tuple[ndarray, ndarray, ndarray]:
    """Each pair's score from the other cells, whether it was rated, and its user's count.

    Twin: tests/reference/response.py::pair_scores
    """
