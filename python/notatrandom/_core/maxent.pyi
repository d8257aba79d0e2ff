from numpy import ndarray

class Domain:
    """Twin: tests/reference/maxent.py::expand"""

    def __init__(
        self, values: ndarray, scalings: ndarray, codes: ndarray, knots: ndarray, n_threads: int
    ) -> None: ...
    def distribution(
        self, chosen: ndarray, slopes: ndarray, offsets: ndarray, log_prior: ndarray
    ) -> tuple[float, ndarray]:
        """log Z, and p."""
    def moments(self, p: ndarray) -> tuple[ndarray, ndarray]:
        """For each feature, the mass of the sites that know it, and its sum over them."""
    def squared_deviations(self, p: ndarray, means: ndarray) -> ndarray: ...
    def covariance(
        self,
        chosen: ndarray,
        slopes: ndarray,
        offsets: ndarray,
        means: ndarray,
        p: ndarray,
        budget: float,
    ) -> ndarray: ...
    def fit_species(
        self,
        *,
        curves: ndarray,
        targets: ndarray,
        n_records: ndarray,
        log_effort: ndarray,
        prior_mean: ndarray,
        prior_precision: ndarray,
        start: ndarray,
        max_steps: int,
        tol: float,
        budget: float,
    ) -> tuple[ndarray, ndarray, ndarray, ndarray]:
        """Each species' weights, information and log Z, and the records expected at each site.

        Twin: tests/reference/maxent.py::fit_species
        """

def score(
    values: ndarray,
    scalings: ndarray,
    codes: ndarray,
    knots: ndarray,
    slopes: ndarray,
    offsets: ndarray,
    n_threads: int,
) -> ndarray:
    """Twin: tests/reference/maxent.py::expand"""

def minimise_nonnegative(hessian: ndarray, gradient: ndarray, start: ndarray) -> ndarray:
    """Twin: tests/reference/maxent.py::minimise_nonnegative"""
