from numpy import ndarray

def grow(
    donors: ndarray,
    recipients: ndarray,
    *,
    ranks: ndarray,
    classes: ndarray,
    n_guides: int,
    leaf_rows: int,
    fewest_rows: int,
    significance: float,
    n_threads: int,
) -> tuple[ndarray, ndarray, ndarray]:
    """The donors' order, the nodes' links and the recipients' leaves.

    Twin: tests/reference/donors.py::leaves
    """

def draw(
    order: ndarray,
    links: ndarray,
    leaves: ndarray,
    *,
    weights: ndarray,
    outcomes: ndarray,
    donor_leanings: ndarray,
    recipient_leanings: ndarray,
    uniforms: ndarray,
    height: int,
) -> ndarray:
    """Twin: tests/reference/donors.py::draw"""

def keyed_uniforms(keys: ndarray, seed: int) -> ndarray:
    """Twin: tests/tables/test_donor_kernels.py::test_uniforms_are_even_and_follow_their_keys"""
