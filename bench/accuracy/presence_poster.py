"""The experiments of Huang and Salleb-Aouissi's poster: leaving holes open against filling them."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import notatrandom as nar
from bench.loaders.presence import UCI_TABLES, halves, uci

N_SITES, N_LAYERS, N_POSITIVES = 500, 10, 100
CANDIDATES = [4, 2, 1, 0.5, 0.25]

# The chance that a cell is hidden, from the complete table and a column that marks the positives.
SETTINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray | float]] = {
    "complete": lambda X, positive: 0.0,
    "MCAR": lambda X, positive: 0.3,
    "MAR": lambda X, positive: 0.6 * X[:, :1] * (np.arange(N_LAYERS) > 0),
    "NMAR": lambda X, positive: 0.6 * X,
    "mostly on positives": lambda X, positive: np.where(positive, 0.6, 0.05),
    "mostly elsewhere": lambda X, positive: np.where(positive, 0.05, 0.4),
}


def gaussian_fill(X: np.ndarray) -> np.ndarray:
    """Conditional means under one normal. With this many factors its covariance is unrestricted."""
    model = nar.FactorMixture(n_factors=X.shape[1] - 1, noise="isotropic", tol=1e-5, random_state=0)
    return model.fit(X).impute(X, clip=False)


def compare(
    X: np.ndarray, by_em: np.ndarray, positives: np.ndarray, seed: int, regularization: object
) -> dict[str, float]:
    """Each method's log-likelihood of the held-out half of the positives."""
    train, test = halves(positives, len(X), seed)
    overall = np.nanmean(X, axis=0)
    among_positives = pd.DataFrame(X[train]).mean().fillna(pd.Series(overall)).to_numpy()
    tables = {
        "Maxent": X,
        "mean (all)": np.where(np.isnan(X), overall, X),
        "mean (positive)": np.where(np.isnan(X), among_positives, X),
        "EM": by_em,
    }
    model = nar.Maxent(["linear"], regularization=regularization, tol=1e-5, random_state=seed)
    return {
        name: model.fit(table, train).score_samples(table[test]).sum()
        for name, table in tables.items()
    }


def synthetic_trial(setting: str, seed: int) -> dict[str, float]:
    """Correlated layers in (0, 1), and positives drawn from a log-linear density over them."""
    rng = np.random.default_rng([1, seed])
    shared = rng.normal(size=(N_SITES, 3)) @ rng.normal(0, 0.6, (3, N_LAYERS))
    X = expit(shared + rng.normal(size=shared.shape))
    density = softmax(X @ rng.normal(0, 1.5, N_LAYERS))
    positives = rng.choice(N_SITES, N_POSITIVES, replace=False, p=density)
    positive = np.isin(np.arange(N_SITES), positives)[:, None]
    X[rng.random(X.shape) < SETTINGS[setting](X, positive)] = np.nan
    return compare(X, gaussian_fill(X), positives, seed, 1.0)


def summary(trials: list[dict[str, float]]) -> dict[str, str]:
    """Maxent's mean, and each other method's paired difference from it, with standard errors."""
    scores = pd.DataFrame(trials)
    ours = scores.pop("Maxent")
    gains = scores.sub(ours, axis=0)
    return {"Maxent": f"{ours.mean():.2f} ± {ours.sem():.2f}"} | {
        name: f"{gain.mean():+.2f} ± {gain.sem():.2f}" for name, gain in gains.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", type=int, default=500, help="synthetic data sets")
    parser.add_argument("--splits", type=int, default=100, help="splits of each UCI table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nar.DataWarning)  # some rows have no known cell

    rows = {
        setting: summary([synthetic_trial(setting, seed) for seed in range(arguments.sets)])
        for setting in SETTINGS
    }
    for name in UCI_TABLES:
        X, positives = uci(arguments.data, name)
        by_em = gaussian_fill(X)
        splits = range(arguments.splits)
        rows[name] = summary([compare(X, by_em, positives, seed, CANDIDATES) for seed in splits])
    print("Test log-likelihood of Maxent, and the difference from it (above 0 is better)")
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
