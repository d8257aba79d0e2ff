"""Bias, coverage and fidelity of multiple imputation on real tables, and a selection model."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import notatrandom as nar
from bench.loaders.populations import Study, read, scattered_gaps, study

STUDIES = ("cost", "wage", "school", "refusal")


def coverage(task: Study, n_samples: int, n_tables: int, draws: str) -> pd.DataFrame:
    """No imputer is told the analysis."""
    pooled = []
    for seed, sample in enumerate(task.samples(n_samples)):
        imputer = nar.Imputer(draws=draws, random_state=seed, **task.settings).fit(sample)
        results = [task.analyse(table) for table in imputer.sample_imputations(sample, n_tables)]
        estimates, variances = ([{k: v[i] for k, v in r.items()} for r in results] for i in (0, 1))
        pooled.append(nar.pool(estimates, variances, df_complete=task.df_complete))
    runs, report = pd.concat(pooled), {}
    for name, truth in task.truth().items():
        errors = runs.loc[name, "estimate"] - truth
        report[name] = {
            "bias": errors.mean(),
            "relative": errors.mean() / truth,
            "its error": errors.sem() / abs(truth),
            "coverage": ((runs["lower"] <= truth) & (runs["upper"] >= truth))[name].mean(),
        }
    return pd.DataFrame(report).T


def energy_distance(first: pd.DataFrame, second: pd.DataFrame, whole: pd.DataFrame) -> float:
    """Times 1,000, with each number and each level's indicator on the unit scale of `whole`."""
    units = pd.get_dummies(whole, dtype=float).std()
    a, b = (pd.get_dummies(table, dtype=float)[units.index] / units for table in (first, second))
    return 1000 * (2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean())


def fidelity(table: pd.DataFrame, whole: pd.DataFrame, n_tables: int, draws: str) -> str:
    """Half the distance between two draws is the part that their own spread accounts for."""
    tables = nar.Imputer(draws=draws, random_state=0).fit(table).sample_imputations(table, n_tables)
    distances = pd.Series([energy_distance(drawn, whole, whole) for drawn in tables])
    between = np.mean(
        [energy_distance(*tables[k : k + 2], whole) for k in range(0, n_tables - 1, 2)]
    )
    return (
        f"energy distance {distances.mean():.2f} +- {distances.sem():.2f} "
        f"(first three {distances[:3].mean():.2f}), of which spread {between / 2:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    tasks = [*STUDIES, "fidelity", "heckman"]
    parser.add_argument("--tasks", nargs="+", default=tasks, choices=tasks)
    parser.add_argument("--samples", type=int, default=150)
    parser.add_argument("--tables", type=int, default=5)
    parser.add_argument("--draws", default="auto", choices=["auto", "donors", "model"])
    arguments = parser.parse_args()
    folder, draws = arguments.folder, arguments.draws
    warnings.simplefilter("ignore")
    for name in (name for name in STUDIES if name in arguments.tasks):
        report = coverage(study(folder, name), arguments.samples, arguments.tables, draws)
        print(name, report.round(3), sep="\n", flush=True)
    if "fidelity" in arguments.tasks:
        for name in ("mroz", "wage"):
            print(name, fidelity(*scattered_gaps(folder, name), 30, draws), flush=True)
    if "heckman" in arguments.tasks:
        women, instruments = read(folder, "mroz"), ["nwifeinc", "age", "kidslt6", "kidsge6"]
        X = women[["educ", "exper", "expersq", *instruments]]
        model = nar.HeckmanRegression(instruments).fit(X, women["lwage"])
        print(f"log-likelihood {model.log_likelihood_:.3f}", model.summary().round(4), sep="\n")


if __name__ == "__main__":
    main()
