from typing import TypedDict

from numpy import ndarray

from ..ratings._ordinal._gibbs import Chain, Side
from .common import Cells

class _UserTotals(TypedDict):
    moments: ndarray
    log_likelihood: float
    tau: float
    log_tau: float
    bias_score: float
    bias_information: float

class Sampler:
    def __init__(self, cells: Cells, n_items: int, n_factors: int, n_threads: int) -> None: ...
    def log_likelihoods(
        self, chain: Chain, cuts: ndarray, shift: float, stride: int, n_threads: int
    ) -> ndarray:
        """Of the ratings at each level: a row for the chain, and one with these cuts and shift.

        Twin: tests/reference/ordinal.py::log_likelihoods
        """
    def draw(
        self,
        chain: Chain,
        user_features: ndarray,
        item_features: ndarray,
        seed: int,
        overshoot: float,
        n_threads: int,
    ) -> tuple[_UserTotals, ndarray]:
        """Draws the users and the items, and returns the sums of each.

        Twin: tests/reference/ordinal.py::draw_prior
        """
    def draw_and_sum(
        self, chain: Chain, user_features: ndarray, seed: int, overshoot: float, n_threads: int
    ) -> tuple[_UserTotals, ndarray]:
        """Draws the users, and returns their totals and each item's sums of products.

        Twin: tests/reference/ordinal.py::draw_prior
        """

def draw_items_from_sums(
    items: Side, features: ndarray, sums: ndarray, seed: int, overshoot: float, n_threads: int
) -> ndarray:
    """Returns the items' moments. Twin: tests/reference/ordinal.py::item_means"""

def scores(
    users: ndarray, items: ndarray, rows: ndarray, columns: ndarray, n_threads: int
) -> ndarray:
    """Twin: tests/reference/ordinal.py::scores"""

def draw_side_prior(
    side: Side, n_rows: int, groups: ndarray, gram: ndarray, moments: ndarray, seed: int
) -> None:
    """Twin: tests/reference/ordinal.py::draw_side"""

def draw_noise_prior(chain: Chain, n_users: int, tau: float, log_tau: float, seed: int) -> None:
    """Twin: tests/reference/ordinal.py::draw_prior"""

def truncated_normal(lower: ndarray, upper: ndarray, seed: int) -> tuple[ndarray, ndarray]:
    """The log mass of each interval, and a draw from it.

    Twin: tests/ratings/test_ordinal_kernels.py::test_interval_masses_keep_their_digits_in_the_tails
    """
