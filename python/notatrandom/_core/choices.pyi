from numpy import ndarray

panel_width: int

def cooccurrences(offsets: ndarray, items: ndarray, n_items: int, n_threads: int) -> ndarray:
    """The upper triangle of X'X. Twin: tests/reference/choices.py::cooccurrences"""

def transitions(
    offsets: ndarray,
    items: ndarray,
    times: ndarray | None,
    n_items: int,
    n_partners: int,
    seed: int,
    n_threads: int,
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Each item's most frequent partners, their weights after it and before it, and its totals.

    Twin: tests/reference/choices.py::transitions
    """

class Catalogue:
    """The items' embedding, links and popularity, checked once."""

    def __init__(
        self,
        embedding: ndarray,
        panels: ndarray,
        weights: tuple[ndarray, ndarray, ndarray],
        transitions: tuple[ndarray, ndarray, ndarray],
        counts: ndarray,
        trends: ndarray,
        now: float,
        half_life: float,
    ) -> None: ...
    def inputs(
        self,
        offsets: ndarray,
        chosen: ndarray,
        times: ndarray | None,
        rows: ndarray,
        items: ndarray,
        n_threads: int,
    ) -> ndarray:
        """The network's inputs x pairs. Twin: tests/reference/choices.py::inputs"""

    def probabilities(
        self,
        offsets: ndarray,
        chosen: ndarray,
        times: ndarray | None,
        rows: ndarray,
        scales: ndarray,
        layers: ndarray,
        outputs: ndarray,
        n_threads: int,
    ) -> ndarray:
        """A table of rows x items. Twin: tests/reference/choices.py::probabilities"""
