import numpy as np


def gaussian_classes(n_rows=120, n_columns=4, n_classes=2, missing=0.2, seed=0, apart=2.0):
    """Correlated Gaussian classes. No row is wholly missing."""
    world, rng = np.random.default_rng(7), np.random.default_rng(seed)
    means = apart * world.normal(size=(n_classes, n_columns))
    y = np.arange(n_rows) % n_classes
    X = means[y] + rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_columns))
    return with_gaps(X, missing, rng), y


def rings(n_rows, missing=0.0, seed=0):
    """Two columns whose classes no line separates."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return with_gaps(X, missing, rng), (np.hypot(*X.T) > 1.2).astype(int)


def with_gaps(X, share, rng):
    gaps = rng.random(X.shape) < share
    gaps[gaps.all(axis=1)] = False
    return np.where(gaps, np.nan, X)
