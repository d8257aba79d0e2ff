from numpy import ndarray

missing_bin: int

def sum_leaves(
    roots: ndarray,
    links: ndarray,
    thresholds: ndarray,
    values: ndarray,
    rows: ndarray,
    n_threads: int,
) -> ndarray:
    """Twin: tests/predict/test_learners.py::test_exported_forest_predicts_as_scikit_learn_does"""

def grow(
    bins: ndarray,
    edges: ndarray,
    gradients: ndarray,
    curvatures: ndarray,
    rows: ndarray,
    *,
    max_depth: int,
    columns_per_split: int,
    min_leaf_rows: int,
    ridge: float,
    seed: int,
) -> tuple[ndarray, ndarray, ndarray]:
    """Links, thresholds and values.

    Twin: tests/predict/test_learners.py::test_a_stump_is_the_best_of_all_splits
    """
