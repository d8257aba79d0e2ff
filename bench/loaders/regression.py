"""Three regression tables, each split into three quarters for training and one for testing."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

NAMES = ("pupils", "boys", "terrain")


class Split(NamedTuple):
    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    X_degraded: pd.DataFrame  # the test rows, with 30% of their cells removed


def load(folder: Path, name: str) -> Split:
    """Pupils and boys have their own missing values. The terrain loses high values more often."""
    rng = np.random.default_rng(0)
    if name == "terrain":
        sites = pd.read_csv(folder / "species/nz/NZtest_env.csv.gz").sample(6000, random_state=0)
        X, y = sites.iloc[:, 4:].drop(columns="rain"), sites["rain"]
        X = X.where(rng.random(X.shape) >= X.rank(pct=True) / 2)
    else:
        file, target = ("brandsma", "lpo") if name == "pupils" else ("boys", "age")
        rows = pd.read_csv(folder / f"populations/{file}.csv").dropna(subset=target)
        X, y = rows.drop(columns=[target, "sch", "pup"], errors="ignore"), rows[target]
    held_out = rng.random(len(X)) < 0.25
    degraded = X[held_out].where(rng.random((held_out.sum(), X.shape[1])) >= 0.3)
    return Split(X[~held_out], y[~held_out], X[held_out], y[held_out], degraded)
