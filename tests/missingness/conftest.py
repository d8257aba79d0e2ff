import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def normal_table():
    def draw(n_rows=300, seed=0):
        covariance = 0.5 * np.eye(4) + 0.5
        values = np.random.default_rng(seed).multivariate_normal(np.arange(4), covariance, n_rows)
        return pd.DataFrame(values, columns=list("abcd"))

    return draw
