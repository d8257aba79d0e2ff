"""Why values are missing: describing, testing and simulating it, and naming mechanisms."""

from ._amputation import ampute
from ._diagnosis import Diagnosis, diagnose
from ._little import LittlesTest, littles_test
from ._mechanisms import classify_mechanism, pattern_mixture_factorization, selection_factorization

__all__ = [
    "Diagnosis",
    "LittlesTest",
    "ampute",
    "classify_mechanism",
    "diagnose",
    "littles_test",
    "pattern_mixture_factorization",
    "selection_factorization",
]
