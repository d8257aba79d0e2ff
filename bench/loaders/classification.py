"""The classification tasks. Each is a list of splits into training and test rows."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

_ASSAYS = [17, 19, 21, 23, 25]  # TSH, T3, TT4, T4U and FTI
_SIDE, _WINDOW = 28, 11


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def _split(X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> Split:
    return Split(X[~held_out], y[~held_out], X[held_out], y[held_out])


def hepatitis(folder: Path) -> list[Split]:
    """Three shuffles into ten folds. The label says whether the patient died."""
    records = np.genfromtxt(folder / "uci/hepatitis.data", delimiter=",")
    died = np.where(records[:, 0] == 1, 1, 0)
    shuffles = [np.random.default_rng(seed).permutation(len(died)) for seed in (0, 1, 2)]
    return [_split(records[:, 1:], died, order % 10 == k) for order in shuffles for k in range(10)]


def thyroid(folder: Path, name: str) -> list[Split]:
    """The published split of "allhypo" or "sick", for the patients who had at least one assay."""

    def read(part: str) -> tuple[np.ndarray, np.ndarray]:
        records = pd.read_csv(folder / f"uci/{name}.{part}", header=None, na_values="?")
        records = records.dropna(subset=_ASSAYS, how="all")
        diagnoses = [text.partition(".")[0] for text in records[29]]
        return records[_ASSAYS].to_numpy(float), np.array(diagnoses)

    return [Split(*read("data"), *read("test"))]


def mnist(folder: Path) -> list[Split]:
    """4,000 random digits, half of them for training, each known only in three square windows."""

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / f"mnist/t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content[header:], np.uint8)

    digits = read("labels-idx1", 8).astype(int)
    pixels = read("images-idx3", 16).reshape(len(digits), -1) / 255
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(digits))[:4000]
    corners = rng.integers(0, _SIDE - _WINDOW + 1, (len(chosen), 3, 2))
    offsets = np.arange(_SIDE) - corners[..., None]
    inside = (offsets >= 0) & (offsets < _WINDOW)
    seen = (inside[:, :, 0, :, None] & inside[:, :, 1, None, :]).any(axis=1)
    X = np.where(seen.reshape(len(chosen), -1), pixels[chosen], np.nan)
    return [_split(X, digits[chosen], np.arange(len(chosen)) >= 2000)]


def missing_only_at_prediction(load: Callable[..., Any]) -> list[Split]:
    """Five folds of one of scikit-learn's tables, with 30% of the test cells removed."""
    X, y = load(return_X_y=True)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return [Split(X[train], y[train], holed[test], y[test]) for train, test in folds]
