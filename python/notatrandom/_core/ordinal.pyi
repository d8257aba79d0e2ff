from numpy import ndarray

from .common import Cells

def predict(
    items: ndarray, cuts: ndarray, users: ndarray, rows: ndarray, columns: ndarray, n_threads: int
) -> ndarray:
    """From the samples of a format-1 file. Twin: tests/reference/ordinal.py::level_probabilities"""

def fold_in(
    items: ndarray,
    cuts: ndarray,
    coefficients: ndarray,
    precisions: ndarray,
    noise: ndarray,
    cells: Cells,
    features: ndarray,
    seed: int,
    n_threads: int,
) -> ndarray:
    """Samples of new users, one under each of those of a format-1 file.

    Twin: tests/ratings/test_ordinal_kernels.py::test_folding_in_samples_the_new_users_posterior
    """

def truncated_normal(lower: ndarray, upper: ndarray, seed: int) -> tuple[ndarray, ndarray]:
    """The log mass of each interval, and a draw from it.

    Twin: tests/ratings/test_ordinal_kernels.py::test_interval_masses_keep_their_digits_in_the_tails
    """
