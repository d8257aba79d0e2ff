from numpy import ndarray

missing_bin: int

class Growth:
    def __init__(
        self,
        first_tree: int,
        n_trees: int,
        max_depth: int,
        columns_per_split: int,
        min_leaf_rows: int,
        row_share: float,
        prior_weight: float,
        leaf_factor: float,
        seed: int,
    ) -> None: ...

def sum_leaves(
    roots: ndarray,
    links: ndarray,
    thresholds: ndarray,
    values: ndarray,
    rows: ndarray,
    n_threads: int,
) -> ndarray:
    """Twin: tests/predict/test_trees.py::leaves_reached"""

def extra_trees(
    columns: ndarray,
    outputs: ndarray,
    n_outputs: int,
    values: ndarray,
    weights: ndarray,
    growth: Growth,
    n_threads: int,
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Roots, links, thresholds and values.

    Twin: tests/predict/test_trees.py::test_a_leaf_is_its_rows_mean_shrunk_toward_its_ancestors
    """

def boost(
    bins: ndarray,
    edges: ndarray,
    are_classes: bool,
    targets: ndarray,
    weights: ndarray,
    scores: ndarray,
    growth: Growth,
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Roots, links, thresholds and values.

    Twin: tests/predict/test_trees.py::test_a_stump_is_the_best_of_all_splits
    """
