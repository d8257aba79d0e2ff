from typing import TypedDict

from numpy import ndarray

from .common import Cells

class _Arrays(TypedDict):
    weights: ndarray
    hidden_bias: ndarray
    tilt: ndarray

class Settings:
    def __init__(
        self,
        batch_size: int,
        cd_steps: int,
        momentum: float,
        weight_decay: float,
        roughness: float,
        damping: float,
    ) -> None: ...

class Trainer:
    def __init__(
        self,
        cells: Cells,
        settings: Settings,
        weights: ndarray,
        hidden_bias: ndarray,
        tilt: ndarray,
    ) -> None: ...
    def run_epoch(self, learning_rate: float, seed: int, n_threads: int) -> _Arrays:
        """Twin: tests/reference/rbm.py::log_likelihood_gradient"""

class Predictor:
    def __init__(
        self, weights: ndarray, hidden_bias: ndarray, tilt: ndarray, n_threads: int
    ) -> None: ...
    def infer_hidden(self, cells: Cells, n_threads: int) -> ndarray:
        """Twin: tests/reference/rbm.py::hidden_given_cells"""
    def predict(
        self, hidden: ndarray, rows: ndarray, items: ndarray, chosen: bool, n_threads: int
    ) -> ndarray:
        """Twin: tests/reference/rbm.py::last_cell_given_others"""
