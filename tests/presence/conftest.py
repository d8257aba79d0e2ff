import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sites():
    """Incomplete sites of a species that likes rain, mild heat and peat. `noise` is idle."""
    rng = np.random.default_rng(0)
    n = 1500
    X = pd.DataFrame(
        {
            "rain": rng.uniform(0, 2000, n),
            "heat": rng.normal(15, 5, n),
            "noise": rng.normal(size=n),
            "soil": rng.choice(["clay", "peat", "sand"], n),
        }
    )
    liking = np.exp(X["rain"] / 500 - ((X["heat"] - 15) / 4) ** 2 + (X["soil"] == "peat"))
    y = np.zeros(n, dtype=int)
    y[rng.choice(n, 120, replace=False, p=liking / liking.sum())] = 1
    missing = rng.random(X.shape) < 0.15
    missing[missing.all(axis=1)] = False
    return X.mask(missing), y
