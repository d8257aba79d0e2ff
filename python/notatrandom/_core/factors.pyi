from typing import TypedDict

from numpy import ndarray

class _Arrays(TypedDict):
    log_weights: ndarray
    means: ndarray
    loadings: ndarray
    log_noise: ndarray

class Model:
    def __init__(
        self,
        log_weights: ndarray,
        means: ndarray,
        loadings: ndarray,
        log_noise: ndarray,
        curve: ndarray | None = None,
    ) -> None: ...

class Prior:
    def __init__(
        self, count: float, spreads: ndarray, noise_floors: ndarray, isotropic: bool
    ) -> None: ...

def expect(
    model: Model, rows: ndarray, weights: ndarray, n_threads: int
) -> tuple[float, ndarray, ndarray]:
    """The log-likelihood, the moments and a curve's sums.

    Twin: tests/reference/factors.py::moments
    """

def maximise(
    moments: ndarray, n_columns: int, n_factors: int, prior: Prior, n_threads: int
) -> _Arrays:
    """Twin: tests/tables/test_factor_mixture.py::test_complete_data_match_factor_analysis"""

def log_prior(model: Model, prior: Prior) -> float:
    """Twin: tests/reference/factors.py::log_prior"""

def score(model: Model, rows: ndarray, n_threads: int) -> tuple[ndarray, ndarray, ndarray]:
    """Log densities, responsibilities and factors. Twin: tests/reference/factors.py::conditional"""

def impute(model: Model, rows: ndarray, n_threads: int) -> tuple[ndarray, ndarray]:
    """Means and variances. Twin: tests/reference/factors.py::conditional"""

def sample(
    model: Model, rows: ndarray, keys: ndarray, seed: int, n_draws: int, n_threads: int
) -> ndarray:
    """Twin: tests/reference/factors.py::conditional"""

def row_keys(rows: ndarray) -> ndarray:
    """Twin: tests/base/test_kernels.py::test_rows_share_a_key_only_if_they_are_equal"""

def level_probabilities(
    model: Model, rows: ndarray, first: int, codes: ndarray, log_shares: ndarray, n_threads: int
) -> ndarray:
    """Twin:
    tests/tables/test_imputer.py::test_level_probabilities_are_those_of_discriminant_analysis
    """

def draw_levels(chances: ndarray, keys: ndarray, seed: int) -> ndarray:
    """Twin: tests/base/test_kernels.py::test_levels_are_drawn_by_their_chances"""
