from numpy import ndarray

def interpolate(rows: ndarray, knots: ndarray, heights: ndarray) -> ndarray:
    """Twin: tests/predict/test_learners.py::test_interpolation_matches_numpy"""
