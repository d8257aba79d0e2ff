import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def normal_table():
    def draw(n_rows=300, seed=0):
        covariance = 0.5 * np.eye(4) + 0.5
        # The default factors the matrix by SVD, whose result differs from one LAPACK to another.
        rng = np.random.default_rng(seed)
        values = rng.multivariate_normal(np.arange(4), covariance, n_rows, method="cholesky")
        return pd.DataFrame(values, columns=list("abcd"))

    return draw
