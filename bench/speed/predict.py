"""The classifiers' time and memory.

Run as `python -m bench.speed.predict`. It needs CatBoost and LightGBM.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.metrics import log_loss

import notatrandom as nar
from bench.accuracy.regression import for_catboost
from bench.speed.timing import interleaved_medians, peak_bytes, seconds, share_of_ideal_speedup
from notatrandom._base.native import core
from notatrandom.predict._discriminant_training import Discriminant


def mixed_table(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Noisy views of three factors. Of five columns one is skewed and one has four levels."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_rows, 3))
    signal = factors @ rng.normal(size=(3, n_columns))
    X = pd.DataFrame(signal + rng.normal(size=signal.shape)).add_prefix("c")
    X[X.columns[3::5]] = np.exp(X.iloc[:, 3::5] / 2)
    for name in X.columns[4::5]:
        X[name] = "L" + pd.qcut(X[name], 4, labels=False).astype(str)
    first, second, third = factors.T
    y = first + second * third + rng.normal(0, 0.7, n_rows) > 0
    return X.where(rng.random(X.shape) >= 0.15), y.astype(int)


def default_fit(n_rows: int, n_columns: int) -> None:
    from catboost import CatBoostClassifier

    X, y = mixed_table(n_rows + 5000, n_columns)
    labelled, text = for_catboost(X, X)
    peer = CatBoostClassifier(cat_features=text, verbose=0, allow_writing_files=False)
    times, losses = [], []
    for model, table in ((nar.MissingDataClassifier(random_state=0), X), (peer, labelled)):
        times.append(seconds(partial(model.fit, table[:n_rows], y[:n_rows])))
        losses.append(log_loss(y[n_rows:], model.predict_proba(table[n_rows:])))
    print(
        f"Default classifier, {n_rows:,} x {n_columns}: {times[0]:.2f} s, "
        f"{times[0] / times[1]:.2f} of CatBoost's {times[1]:.1f} s; "
        f"log loss {losses[0]:.3f} against {losses[1]:.3f}",
        flush=True,
    )


def one_row() -> None:
    from lightgbm import LGBMClassifier

    X, y = mixed_table(1500, 100)
    text = X.columns[4::5]
    tables = {
        "20 categories": X.astype(dict.fromkeys(text, "category")),
        "all numbers": X.assign(**{name: X[name].str[1].astype(float) for name in text}).copy(),
    }
    for kind, table in tables.items():
        models = {
            "ours": nar.MissingDataClassifier(random_state=0),
            "peer": LGBMClassifier(verbose=-1),
        }
        calls = {
            name: partial(m.fit(table, y).predict_proba, table[:1]) for name, m in models.items()
        }
        times = interleaved_medians(
            {name: partial(seconds, call) for name, call in calls.items()}, 99
        )
        print(
            f"One row of 100 columns, {kind}: {1000 * times['ours']:.2f} ms, "
            f"{times['ours'] / times['peer']:.2f} of LightGBM's time"
        )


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="not used: all the tables are simulated")
    parser.add_argument("--columns", type=int, default=20)
    parts = {
        "small": lambda: default_fit(1500, arguments.columns),
        "large": lambda: default_fit(12_000, arguments.columns),
        "row": one_row,
        "gradient": discriminant_gradient,
        "nystroem": nystroem,
    }
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
