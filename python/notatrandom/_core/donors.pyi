from numpy import ndarray

def select_terms(
    features: ndarray,
    rows: ndarray,
    targets: ndarray,
    *,
    candidates: ndarray,
    is_main: ndarray,
    n_forced: int,
    n_linear: int,
    n_products: int,
) -> tuple[ndarray, ndarray]:
    """The candidates that vary, most relevant first, and the pairs of them to multiply.

    Twin: tests/reference/donors.py::select_terms
    """

class Regression:
    def __init__(
        self,
        features: ndarray,
        rows: ndarray,
        targets: ndarray,
        *,
        linear: ndarray,
        pairs: ndarray,
        weights: ndarray,
        groups: ndarray,
    ) -> None: ...
    def predict(self, features: ndarray, rows: ndarray) -> ndarray:
        """Twin: tests/reference/donors.py::predict"""
    def leverages(self, features: ndarray, rows: ndarray) -> ndarray:
        """Twin: tests/reference/donors.py::predict"""

class Donors:
    def __init__(
        self,
        features: ndarray,
        rows: ndarray,
        predictions: ndarray,
        *,
        splitters: ndarray,
        sample: ndarray,
        weights: ndarray,
        cells: ndarray,
        scores: ndarray,
        is_mass: ndarray,
        outcomes: ndarray,
        codes: ndarray,
        has_scale: bool,
    ) -> None: ...
    def draw(
        self,
        features: ndarray,
        rows: ndarray,
        predictions: ndarray,
        *,
        heights: ndarray,
        uniforms: ndarray,
    ) -> tuple[ndarray, ndarray]:
        """Heights x rows: the values' positions, and the scores of those that are extrapolated.

        Twin: tests/reference/donors.py::draw
        """

def keyed_uniforms(keys: ndarray, seed: int, count: int) -> ndarray:
    """Twin: tests/tables/test_donor_kernels.py::test_uniforms_are_even_and_follow_their_keys"""
