from numpy import ndarray

from .common import Cells

class Data:
    def __init__(self, cells: Cells, prior: ndarray, with_selection: bool) -> None: ...

class Settings:
    def __init__(
        self,
        seed: int,
        n_split_merge: int,
        learn_concentration: bool,
        learn_response: bool,
        reassign: bool = ...,
        room: int = ...,
    ) -> None: ...

class Summary:
    n_clusters: int
    concentration: float
    log_probability: float
    log_likelihood: float
    n_splits: int
    n_merges: int
    response: list[float]

class Chain:
    """Twin: tests/reference/dirichlet.py::joint"""

    def __init__(
        self,
        data: Data,
        settings: Settings,
        labels: ndarray,
        leans: ndarray,
        concentration: float,
        response: ndarray,
        profiles: ndarray | None = ...,
    ) -> None: ...
    def labels(self) -> ndarray: ...
    def leans(self) -> list[int]: ...
    def describe(self, drawn: bool = ...) -> ndarray: ...

class Predictor:
    """Twin: tests/reference/dirichlet.py::predictive"""

    def __init__(
        self,
        offsets: ndarray,
        masses: ndarray,
        counts: ndarray,
        response: ndarray,
        n_levels: int,
        members_mix: bool,
    ) -> None: ...
    def weigh(
        self, cells: Cells, atoms: ndarray, complete: bool, rows: ndarray, n_threads: int
    ) -> ndarray: ...
    def predict(
        self,
        cells: Cells,
        atoms: ndarray,
        complete: bool,
        rows: ndarray,
        items: ndarray,
        given: str,
        n_threads: int,
    ) -> tuple[ndarray, ndarray]:
        """The distribution of each pair's value, and its chance of being rated."""

def sweep(chains: list[Chain], n_threads: int) -> list[Summary]:
    """Twin: tests/reference/dirichlet.py::joint"""
