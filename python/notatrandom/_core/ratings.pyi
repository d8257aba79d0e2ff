from numpy import ndarray

from .common import Cells

def factorize(values: ndarray) -> tuple[ndarray, ndarray]:
    """Each value's number, and the first row of each number.

    Twin: tests/ratings/test_data.py::test_many_scattered_ids_are_numbered
    """

def code_utf8(offsets: ndarray, bytes: ndarray) -> tuple[ndarray, ndarray]:
    """Each text's rank among the distinct ones, and a row of each rank.

    Twin: tests/ratings/test_data.py::test_text_ids_are_sorted_as_python_sorts_them
    """

def code_strings(values: ndarray) -> tuple[ndarray, ndarray] | None:
    """As `code_utf8` for objects, or None unless all are plain strings that UTF-8 can hold.

    Twin: tests/ratings/test_data.py::test_text_ids_are_sorted_as_python_sorts_them
    """

def renumber(numbers: ndarray, table: ndarray, n_threads: int) -> None:
    """In place. Twin: tests/ratings/test_data.py::test_many_scattered_ids_are_numbered"""

def assemble(
    users: ndarray, items: ndarray, codes: ndarray, n_users: int, duplicates: str, n_threads: int
) -> tuple[ndarray, ndarray, ndarray, tuple[int, int] | None]:
    """The offsets, items and codes of sorted rows, and a pair with two ratings if there is one.

    Twin: tests/ratings/test_data.py::test_rows_come_back_sorted_with_one_rating_for_each_pair
    """

def locate(cells: Cells, users: ndarray, items: ndarray, n_threads: int) -> ndarray:
    """Each pair's position among the cells, or -1.

    Twin: tests/ratings/test_times.py::test_each_pair_keeps_the_row_that_pandas_would
    """
