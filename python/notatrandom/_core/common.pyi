from numpy import ndarray

class Cells:
    def __init__(
        self, offsets: ndarray, items: ndarray, codes: ndarray, n_items: int, n_levels: int
    ) -> None: ...

def draw(name: str, parameters: list[float], count: int, seed: int, keyed: bool) -> ndarray:
    """Draws from the core's random streams.

    Twin: tests/base/test_random_streams.py::test_continuous_draws_follow_their_law
    """

def squared_motion(first: ndarray, second: ndarray, third: ndarray, n_threads: int) -> list[float]:
    """Twin: tests/reference/squarem.py::squared_motion"""

def extrapolate(
    first: ndarray, second: ndarray, third: ndarray, step: float, n_threads: int
) -> ndarray:
    """Twin: tests/reference/squarem.py::extrapolate"""
