from numpy import ndarray

class Model:
    def __init__(
        self, log_weights: ndarray, means: ndarray, loadings: ndarray, log_noise: ndarray
    ) -> None: ...

def classify(model: Model, rows: ndarray, n_threads: int) -> ndarray:
    """Twin: tests/reference/classify.py::class_log_proba"""

def conditional_likelihood(
    model: Model, rows: ndarray, labels: ndarray, n_threads: int
) -> tuple[float, ndarray]:
    """The labels' log-likelihood, and its gradient over the model's arrays in order.

    Twin: tests/reference/classify.py::class_log_proba
    """
