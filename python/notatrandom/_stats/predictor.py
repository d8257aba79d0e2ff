"""What every fitted part of a classifier does."""

from abc import ABC, abstractmethod

import numpy as np


class Predictor(ABC):
    @abstractmethod
    def log_proba(self, X: np.ndarray) -> np.ndarray:
        """The log probability of each class, for each row."""
