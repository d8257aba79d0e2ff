"""Categories as numbers."""

import numpy as np


def one_hot(codes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A column for each of `levels`: 1 where the code is that level, 0 elsewhere, NaN in a gap."""
    return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == levels)
