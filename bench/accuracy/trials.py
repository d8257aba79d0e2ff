"""Bias and coverage in simulated trials and cohorts, and reference-based draws in a real trial."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

import notatrandom as nar
from bench.accuracy.inference import coverage
from bench.loaders.populations import Results, Study

_STRATEGIES = ("at_random", "jump_to_reference", "copy_reference", "copy_increments")


def trial(_: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """300 patients. Those who do badly leave, far more often from the drug's arm."""
    visit, drug = np.arange(5), np.arange(300) % 2
    deviations = 4 + 0.75 * visit
    errors = rng.multivariate_normal(np.zeros(5), 0.8 ** abs(visit[:, None] - visit), 300)
    scores = 20 - visit * (1 + 0.75 * drug[:, None]) + deviations * errors
    excess = ((scores - 20 + visit) / deviations)[:, 1:4]
    log_odds = np.where(drug[:, None], 1.2 * excess - 1.3, 0.3 * excess - 2.6)
    scores[:, 2:][np.logical_or.accumulate(rng.logistic(size=(300, 3)) < log_odds, axis=1)] = np.nan
    patients = pd.DataFrame({"id": np.arange(300), "drug": drug, "base": scores[:, 0]})
    table = patients.merge(pd.DataFrame({"visit": visit[1:]}), how="cross")
    return table.assign(y=scores[:, 1:].ravel())


def last_effect(table: pd.DataFrame) -> Results:
    last = table[table["visit"] == table["visit"].max()]
    fit = sm.OLS(last["y"], sm.add_constant(last[["drug", "base"]].astype(float))).fit()
    return {"effect": (fit.params["drug"], fit.bse["drug"] ** 2)}


def cohort(_: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """1,000 people with the log hazard 0.5 x + 0.5 z + 0.7 x z, of whom 40% lack x."""
    table = pd.DataFrame(rng.normal(size=(1000, 6)), columns=[*"xabcde"])
    x, z = table["x"], rng.integers(2, size=1000)
    death = rng.exponential(size=1000) / np.exp(0.5 * x + 0.5 * z + 0.7 * x * z)
    time = np.minimum(death, rng.exponential(1.5, 1000))
    is_missing = rng.random(1000) < expit(0.7 * (death == time) + 0.4 * z - 1)
    return table.assign(x=x.mask(is_missing), z=z, time=time, died=death == time)


def interaction(table: pd.DataFrame) -> Results:
    terms = np.column_stack([table["x"], table["z"], table["x"] * table["z"]])
    fit = sm.PHReg(table["time"].to_numpy(), terms, table["died"].to_numpy()).fit()
    return {"x z": (fit.params[2], fit.bse[2] ** 2)}


def antidepressant(folder: Path, n_tables: int) -> None:
    """The file has no rows for the visits after dropout."""
    names = {"PATIENT": "id", "THERAPY": "drug", "BASVAL": "base", "VISIT": "visit", "CHANGE": "y"}
    table = pd.read_csv(folder / "trial/antidepressant.csv")[list(names)].rename(columns=names)
    table["drug"] = table["drug"] == "DRUG"
    imputer = nar.Imputer(subject="id", visit="visit", random_state=0).fit(table)
    for strategy in _STRATEGIES:
        draws = imputer.sample_imputations(
            table, n_tables, after_dropout=strategy, reference={"drug": False}
        )
        pooled = nar.pool(*np.transpose([last_effect(draw)["effect"] for draw in draws]))
        print(strategy, pooled[["estimate", "std_error", "mc_error"]].iloc[0].round(3).to_dict())


def main() -> None:
    cox = {"analysis": "time ~ x * z", "event": "died"}
    studies = {
        "trials": Study(pd.DataFrame(), trial, last_effect, 297, {}, {"effect": -3}),
        "cohorts": Study(pd.DataFrame(), cohort, interaction, 10**6, cox, {"x z": 0.7}),
        "plain-cohorts": Study(pd.DataFrame(), cohort, interaction, 10**6, {}, {"x z": 0.7}),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    tasks = [*studies, "antidepressant"]
    parser.add_argument("--tasks", nargs="+", default=tasks, choices=tasks)
    parser.add_argument("--samples", type=int, default=150)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.tasks:
        if name in studies:
            print(name, coverage(studies[name], arguments.samples, 5, "auto").round(3), sep="\n")
        else:
            antidepressant(arguments.folder, 300)


if __name__ == "__main__":
    main()
