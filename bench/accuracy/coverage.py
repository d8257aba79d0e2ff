"""How often pooled 95% intervals from `Imputer` cover the true coefficients of a regression."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import notatrandom as nar

TRUTH = pd.Series({"intercept": 1.0, "numeric": 0.5, "binary": 1.0})


def simulate(case: str, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """An outcome and two covariates. Each covariate loses 30%, more where the outcome is high."""
    trait = rng.normal(size=n_rows)
    numeric = np.exp(trait) / 2.16 if case == "skewed" else trait  # of unit variance
    binary = rng.random(n_rows) < expit(0.5 * trait)
    outcome = np.column_stack([np.ones(n_rows), numeric, binary]) @ TRUTH.to_numpy()
    outcome += rng.normal(size=n_rows)
    table = np.column_stack([outcome, numeric, binary])
    chances = expit((outcome - outcome.mean()) / outcome.std() - 1.02)
    table[:, 1:][rng.random((n_rows, 2)) < chances[:, None]] = np.nan
    return table


def regress(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares coefficients and their variances."""
    design = np.column_stack([np.ones(len(table)), table[:, 1:]])
    inverse = np.linalg.inv(design.T @ design)
    estimates = inverse @ design.T @ table[:, 0]
    residuals = table[:, 0] - design @ estimates
    return estimates, inverse.diagonal() * (residuals @ residuals) / (len(table) - len(TRUTH))


def study(case: str, n_regressions: int, n_rows: int, n_tables: int, draws: str) -> pd.DataFrame:
    outcomes = []
    for seed in range(n_regressions):
        table = simulate(case, n_rows, np.random.default_rng(seed))
        imputer = nar.Imputer(draws=draws, random_state=seed).fit(table)
        tables = imputer.sample_imputations(table, n_tables)
        estimates, variances = zip(*map(regress, tables), strict=True)
        pooled = nar.pool(estimates, variances, df_complete=n_rows - len(TRUTH))
        outcomes.append(pooled[["estimate", "std_error", "lower", "upper"]].to_numpy().T)
    estimate, std_error, lower, upper = np.swapaxes(outcomes, 0, 1)
    truth = TRUTH.to_numpy()
    return pd.DataFrame(
        {
            "coverage": ((lower <= truth) & (truth <= upper)).mean(axis=0),
            "bias": estimate.mean(axis=0) - truth,
            "spread": estimate.std(axis=0),
            "std_error": std_error.mean(axis=0),
        },
        index=TRUTH.index,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=["normal", "skewed"])
    parser.add_argument("--regressions", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--tables", type=int, default=20)
    parser.add_argument("--draws", default="auto", choices=["auto", "donors", "model"])
    arguments = parser.parse_args()
    for case in arguments.cases:
        result = study(
            case, arguments.regressions, arguments.rows, arguments.tables, arguments.draws
        )
        print(case, result.round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
