"""MultiSpeciesMaxent at its defaults: surveys, time, and a simulation with a known effort."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import notatrandom as nar
from bench.loaders.presence import Group, groups


def problems(group: Group, at_sites: bool) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Each species' records, against the background or against the group's recorded sites."""
    recorded = group.species.notna().to_numpy()
    around = group.X[recorded & ~group.X.index.duplicated()] if at_sites else group.X[~recorded]
    found = {name: group.X[(group.species == name).to_numpy()] for name in group.survey_found}
    return {
        name: (pd.concat([rows, around]), np.repeat([1, 0], [len(rows), len(around)]))
        for name, rows in found.items()
    }


def survey_scores(group: Group, peer: bool) -> pd.DataFrame:
    def one_by_one(make: Callable[[], object], at_sites: bool) -> dict[str, np.ndarray]:
        return {
            name: np.ravel(make().fit(X, y).predict(group.survey_sites))
            for name, (X, y) in problems(group, at_sites).items()
        }

    together = nar.MultiSpeciesMaxent().fit(group.X, group.species)
    uncorrected = nar.MultiSpeciesMaxent(effort="ignore").fit(group.X, group.species)
    maps = {
        "MultiSpeciesMaxent": together.score_samples(group.survey_sites),
        "effort ignored": uncorrected.score_samples(group.survey_sites),
        "Maxent": one_by_one(nar.Maxent, False),
        "Maxent, group's sites": one_by_one(nar.Maxent, True),
    }
    if peer:
        maps["elapid, group's sites"] = one_by_one(Elapid, True)
    return pd.DataFrame(
        {
            method: {
                name: roc_auc_score(found, scores[name])
                for name, found in group.survey_found.items()
            }
            for method, scores in maps.items()
        }
    )


class Elapid:
    """elapid's default Maxent, told which layers are categories."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "Elapid":
        from elapid import MaxentModel

        codes = np.flatnonzero(X.dtypes == "category").tolist()
        self.levels = {d: np.unique(X.iloc[:, d]) for d in codes}
        self.model = MaxentModel().fit(X.to_numpy(float), y, categorical=codes or None)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        sites = X.to_numpy(float, copy=True)
        for d, levels in self.levels.items():  # it refuses a level that it has not seen
            sites[~np.isin(sites[:, d], levels), d] = levels[0]
        return self.model.predict(sites)


def seconds(group: Group) -> dict[str, float]:
    """The best of three runs. The tables for each species are made beforehand."""

    def best(run: Callable[[], object]) -> float:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return min(times)

    apart = problems(group, at_sites=False).values()
    return {
        "together": best(partial(nar.MultiSpeciesMaxent().fit, group.X, group.species)),
        "one by one": best(lambda: [nar.Maxent().fit(X, y) for X, y in apart]),
    }


def weight_errors(n_species: int, n_records: int, spread: float, seed: int) -> dict[str, float]:
    """The mean error in the species' weights on a layer on which the log effort has a slope of 1.

    Their own weights on it have a mean of 0 and this spread.
    """
    rng = np.random.default_rng(seed)
    land = rng.normal(size=(100_000, 4))
    weights = rng.normal(0, [spread, 0.7, 0.7, 0.7], (n_species, 4))
    weights[:, 0] -= weights[:, 0].mean()
    found = [rng.choice(land, n_records, p=softmax(land @ w + land[:, 0])) for w in weights]
    background = land[:10_000]
    species = np.r_[np.repeat(np.arange(n_species), n_records), np.full(len(background), np.nan)]
    model = nar.MultiSpeciesMaxent().fit(np.vstack([*found, background]), species)
    y = np.arange(n_records + len(background)) < n_records
    alone = [nar.Maxent().fit(np.vstack([rows, background]), y) for rows in found]
    slope = np.linalg.pinv(np.column_stack([background, np.ones(len(background))]))[0]
    return {
        "Maxent": np.mean([slope @ one.score_samples(background) for one in alone]),
        "MultiSpeciesMaxent": np.mean(slope @ model.score_samples(background).to_numpy()),
        "slope of effort_": slope @ model.effort_.score_samples(background),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("surveys", "time", "simulation"))
    parser.add_argument("--elapid", action="store_true", help="score elapid too")
    arguments = parser.parse_args()
    if arguments.only in (None, "surveys"):
        scores = pd.concat(
            {g.name: survey_scores(g, arguments.elapid) for g in groups(arguments.data)}
        )
        table = scores.groupby(lambda key: key[0].split("-")[0]).mean()
        table.loc[f"all {len(scores)}"] = scores.mean()
        print("Mean AUC on the independent surveys", table.round(4).to_string(), sep="\n")
    if arguments.only in (None, "time"):
        table = pd.DataFrame({group.name: seconds(group) for group in groups(arguments.data)}).T
        table.loc["all"] = table.sum()
        table["ratio"] = table["together"] / table["one by one"]
        print("Seconds to fit a group", table.round(3).to_string(), sep="\n")
    if arguments.only in (None, "simulation"):
        cases = [(12, 300, 0.0), (6, 100, 0.0), (12, 300, 0.25), (12, 300, 0.5), (12, 300, 1.0)]
        runs = {(*case, seed): weight_errors(*case, seed) for case in cases for seed in range(5)}
        table = pd.DataFrame(runs).T.rename_axis(["species", "records", "spread", "seed"])
        summary = table.groupby(level=[0, 1, 2]).agg(["mean", "max"])
        print("Error in the weight of the effort's layer", summary.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
