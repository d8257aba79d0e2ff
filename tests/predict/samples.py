import numpy as np

from notatrandom.predict._paths import Sample


def gaussian_classes(n_rows=120, n_columns=4, n_classes=2, missing=0.2, seed=0, apart=2.0):
    """Correlated Gaussian classes. No row is wholly missing."""
    world, rng = np.random.default_rng(7), np.random.default_rng(seed)
    means = apart * world.normal(size=(n_classes, n_columns))
    y = np.arange(n_rows) % n_classes
    X = means[y] + rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_columns))
    return with_missing(X, missing, rng), y


def rings(n_rows, missing=0.0, seed=0):
    """Two columns whose classes no line separates."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return with_missing(X, missing, rng), (np.hypot(*X.T) > 1.2).astype(int)


def with_missing(X, share, rng):
    missing = rng.random(X.shape) < share
    missing[missing.all(axis=1)] = False
    return np.where(missing, np.nan, X)


def as_sample(X, y, n_classes=0, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return Sample(X, y, n_classes, weights, np.arange(len(y)), seed=0)


def curved_target(n_rows, missing=0.0, seed=0):
    """Four correlated columns, and a number that is noisier where the last is high."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)) + 0.7 * rng.normal(size=(n_rows, 1))
    noise = np.where(X[:, 3] > 0, 0.6, 0.2) * rng.normal(size=n_rows)
    return with_missing(X, missing, rng), 100 + 2 * X[:, 0] + np.abs(X[:, 1]) + noise
