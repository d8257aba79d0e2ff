"""Why values are missing: describing gaps, testing them, making them, and naming mechanisms."""

from .amputation import ampute
from .diagnosis import Diagnosis, diagnose
from .little import LittlesTest, littles_test
from .mechanisms import classify_mechanism, pattern_mixture_factorization, selection_factorization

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
