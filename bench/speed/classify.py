"""The classifiers' time and memory.

Run as `python -m bench.speed.classify DATA_FOLDER`. The default's fit to MNIST takes over a minute,
and is timed only with `--parts mnist`.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

import notatrandom as nar
from bench.accuracy.classification import TASKS, make_model
from bench.speed.timing import interleaved_medians, peak_bytes, seconds, share_of_ideal_speedup
from notatrandom._base.native import core
from notatrandom.predict._discriminant_training import Discriminant


def default_fit(folder: Path, task: str) -> None:
    X, y, _, _ = TASKS[task].load(folder)[0]
    ours, peer = (
        seconds(partial(make_model(method).fit, X, y)) for method in ("Default", "LightGBM")
    )
    print(f"Default on {task}: {ours:.1f} s, {ours / peer:.0f} times one untuned LightGBM fit")


def numpy_gradient(model: Discriminant, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The discriminant's gradient by the same algebra, on arrays of rows x classes x columns."""
    L, precisions = model.loadings, ~np.isnan(X) * np.exp(-model.log_noise)
    products = (L[:, :, None] * L[:, None, :]).reshape(len(L), -1)
    M = np.eye(L.shape[1]) + (precisions @ products).reshape(len(X), L.shape[1], -1)
    residuals = np.nan_to_num(X)[:, None] - model.means
    factors = (residuals * precisions[:, None]) @ L @ np.linalg.inv(M)
    rest = residuals - factors @ L.T
    solved = rest * precisions[:, None]
    log_proba = log_softmax(model.log_weights - (solved * residuals).sum(axis=2) / 2, axis=1)
    errors = np.eye(len(model.means))[y] - np.exp(log_proba)
    pulls = errors[:, :, None] * solved
    by_loadings = np.tensordot(pulls, factors, [(0, 1), (0, 1)])
    by_log_noise = (pulls * rest).sum(axis=(0, 1)) / 2
    return Discriminant(errors.sum(0), pulls.sum(0), by_loadings, by_log_noise).flattened()


def discriminant_gradient() -> None:
    rng = np.random.default_rng(0)
    n_rows, n_columns, n_classes, n_factors = 20_000, 50, 5, 5
    shapes = n_classes, (n_classes, n_columns), (n_columns, n_factors), n_columns
    model = Discriminant(*(0.3 * rng.normal(size=shape) for shape in shapes))
    X = rng.normal(size=(n_rows, n_columns))
    X[rng.random(X.shape) < 0.3] = np.nan
    y = rng.integers(n_classes, size=n_rows, dtype=np.int32)

    ours = partial(core().discriminant.conditional_likelihood, model.native(), X, y)
    np.testing.assert_allclose(ours(1)[1], numpy_gradient(model, X, y), atol=1e-6)
    times = interleaved_medians(
        {
            "ours": lambda: seconds(lambda: ours(2)),
            "NumPy": lambda: seconds(lambda: numpy_gradient(model, X, y)),
        },
        5,
    )
    share = share_of_ideal_speedup(lambda n_threads: seconds(lambda: ours(n_threads)))
    print(
        f"Discriminant gradient: {1000 * times['ours']:.1f} ms, "
        f"{times['NumPy'] / times['ours']:.0f} times faster than NumPy; "
        f"{share:.0%} of the ideal speed-up on two threads"
    )


def nystroem() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(110_000, 30))
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0
    X[rng.random(X.shape) < 0.2] = np.nan
    model = nar.KernelLogisticRegression(random_state=0)
    taken: list[float] = []
    peak = peak_bytes(lambda: taken.append(seconds(lambda: model.fit(X[:100_000], y[:100_000]))))
    print(
        f"Kernel logistic regression, 100,000 x 30: {taken[0]:.0f} s, {peak / 1e9:.2f} GB at most, "
        f"{model.n_landmarks_} landmarks, accuracy {model.score(X[100_000:], y[100_000:]):.3f}"
    )


def main() -> None:
    others = {"gradient": discriminant_gradient, "nystroem": nystroem}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--parts", nargs="+", choices=[*TASKS, *others], default=["hepatitis", "sick", *others]
    )
    arguments = parser.parse_args()
    for part in arguments.parts:
        others.get(part, partial(default_fit, arguments.folder, part))()


if __name__ == "__main__":
    main()
