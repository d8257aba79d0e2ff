from typing import TypedDict

from numpy import ndarray

from .common import Cells

class _SlotCounts(TypedDict):
    chosen: ndarray
    random: ndarray
    withheld: ndarray

class _Sums(TypedDict):
    counts: ndarray
    sizes: ndarray
    log_likelihood: float
    log_prior: float

class Model:
    def __init__(
        self, level_offsets: ndarray, weights: ndarray, profiles: ndarray, response: ndarray | None
    ) -> None: ...

class Prior:
    def __init__(self, counts: ndarray, lean: ndarray) -> None: ...

class Expectation:
    def __init__(
        self,
        cells: Cells,
        level_offsets: ndarray,
        n_components: int,
        with_withheld: bool,
        n_threads: int,
    ) -> None: ...
    def run(self, model: Model, prior: Prior, n_threads: int) -> _Sums:
        """Twin: tests/reference/mixture.py::em_step"""

class Predictor:
    def __init__(self, model: Model, n_threads: int) -> None: ...
    def posteriors(self, cells: Cells, complete: bool, n_threads: int) -> tuple[ndarray, ndarray]:
        """The responsibilities, and each user's log-likelihood.

        Twin: tests/reference/mixture.py::posteriors
        """
    def predict(
        self,
        cells: Cells,
        complete: bool,
        responsibilities: ndarray,
        rows: ndarray,
        items: ndarray,
        given: str,
        n_threads: int,
    ) -> tuple[ndarray, ndarray]:
        """The distribution of each pair's value, and its chance of being rated.

        Twin: tests/reference/mixture.py::enumerate_cell
        """

def count_margins(cells: Cells, level_offsets: ndarray) -> _SlotCounts:
    """Twin: tests/reference/mixture.py::margins"""

def update_profiles(
    model: Model, prior: Prior, counts: ndarray, sizes: ndarray, n_threads: int
) -> tuple[ndarray, ndarray, ndarray]:
    """The new profiles, and each slot's expected numbers of withheld and of unrated cells.

    Twin: tests/reference/mixture.py::em_step
    """

def repair_profiles(
    profiles: ndarray, level_offsets: ndarray, safe: ndarray, n_threads: int
) -> None:
    """In place. Twin: tests/reference/mixture.py::repaired"""

def update_logit(
    chosen: ndarray,
    unchosen: ndarray,
    value_effects: ndarray,
    item_effects: ndarray,
    value_precision: float,
    item_precision: float,
    hold_values: bool,
    n_threads: int,
) -> tuple[ndarray, ndarray]:
    """The new effects of values and of items.

    Twin: tests/ratings/test_mixture_kernels.py::test_logit_steps_climb_to_the_posterior_mode
    """
