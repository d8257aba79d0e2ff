from numpy import ndarray

def expect(rows: ndarray, precision: ndarray, n_threads: int) -> tuple[ndarray, ndarray, float]:
    """The centred rows with their missing cells' means, and the two sums of a `Completion`.

    Twin: tests/missingness/test_gaussian.py::test_rows_are_completed_by_their_regressions
    """
