"""MultiSpeciesMaxent on surveys, on spatial folds of the records, and on virtual species."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import notatrandom as nar
from bench.loaders.presence import Group, groups
from notatrandom.presence import _effort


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

    def together(**settings: object) -> pd.DataFrame:
        model = nar.MultiSpeciesMaxent(**settings).fit(group.X, group.species)
        return model.score_samples(group.survey_sites)

    maps = {
        "MultiSpeciesMaxent": together(),
        **{f"seed {seed}": together(random_state=seed) for seed in (1, 2)},
        "no trees": together(tree_weight=0),
        "effort ignored": together(effort="ignore"),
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
        sites = np.array(X, float)
        for d, levels in self.levels.items():  # it refuses a level that it has not seen
            sites[~np.isin(sites[:, d], levels), d] = levels[0]
        return self.model.predict(sites)


def matched_blocks(group: Group) -> nar.SpatialBlocks:
    """Blocks that leave a held-out record as far from the others as a typical place on the map."""
    places, recorded = group.X.index.to_frame().to_numpy(float), group.species.notna().to_numpy()
    found = places[recorded]
    wanted = np.median(KDTree(found).query(places[~recorded])[0])
    for size in np.ptp(found, axis=0).max() * 0.7 ** np.arange(16, 3, -1):
        blocks = nar.SpatialBlocks(block_size=size)
        train, test = next(blocks.split(found, groups=found))
        if np.median(KDTree(found[train]).query(found[test])[0]) >= wanted:
            break
    return blocks


def fold_scores(group: Group) -> pd.DataFrame:
    """Each species' AUC on spatial folds of the records, by `tree_weight`. No survey is used."""
    return pd.DataFrame(
        {
            (name, weight): nar.cross_validate_species(
                nar.MultiSpeciesMaxent(tree_weight=weight), group.X, group.species, cv=blocks
            )["auc"]
            for name, blocks in {"matched": matched_blocks(group), "large": None}.items()
            for weight in (0, 0.25, 0.5, 0.75, 1)
        }
    )


def virtual_groups(
    group: Group, seed: int
) -> Iterator[tuple[str, pd.DataFrame, np.ndarray, np.ndarray]]:
    """15 virtual species on a region's background, recorded in three ways, and where they occur.

    The effort follows the layers, a road, or both and much else, as the seed says.
    """
    rng = np.random.default_rng([seed, len(group.X)])
    land = group.X[group.species.isna().to_numpy()].select_dtypes("number")[:5000]
    scaled = ((land - land.mean()) / land.std()).clip(-3, 3).to_numpy()

    def gradients(n: int) -> np.ndarray:
        shape = scaled.shape[1], n
        axes = scaled @ (rng.normal(size=shape) * (rng.random(shape) < 0.4) + 0.01)
        return (axes - axes.mean(axis=0)) / axes.std(axis=0)

    optima, widths = rng.normal(rng.normal(0, 0.5, 3), 1, (15, 3)), rng.uniform(0.7, 2.5, (15, 3))
    distances = (((gradients(3)[:, None] - optima) / widths) ** 2).sum(axis=2)
    p = np.exp(0.3 * gradients(15) - distances / 2)
    p *= rng.uniform(0.2, 1, 15) / np.quantile(p, 0.99, axis=0)
    causes = np.column_stack([gradients(1), rng.normal(size=(len(land), 2))])
    land = land.assign(road=causes[:, 1])
    effort = np.exp(causes @ [[1.5, 0, 0], [0, 1.5, 0], [0.5, 0.5, 1]][seed % 3])
    effort /= effort.mean()
    for name, detection in {
        "sightings": 1 - np.exp(-0.08 * effort),
        "many sightings": 1 - np.exp(-0.5 * effort),
        "checklists": 1 - 0.5 ** rng.poisson(0.2 * effort),
    }.items():
        sites, kinds = np.nonzero(rng.random(p.shape) < np.minimum(p, 1) * detection[:, None])
        species = np.r_[kinds, np.full(len(land), np.nan)]
        yield name, pd.concat([land.iloc[sites], land]), species, rng.random(p.shape) < p


def virtual_auc(X: pd.DataFrame, species: np.ndarray, occurs: np.ndarray, richness: float) -> float:
    with patch.object(_effort, "_RICHNESS", richness):
        model = nar.MultiSpeciesMaxent(missing_in={name: [] for name in X}).fit(X, species)
    log_p = model.score_samples(X[-len(occurs) :])
    return roc_auc_score(occurs[:, model.species_.astype(int)], log_p)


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
    parser.add_argument("--only", choices=("surveys", "folds", "virtual", "simulation"))
    parser.add_argument("--elapid", action="store_true", help="score elapid too")
    arguments = parser.parse_args()
    if arguments.only in (None, "surveys"):
        scores = pd.concat(
            {g.name: survey_scores(g, arguments.elapid) for g in groups(arguments.data)}
        )
        table = scores.groupby(lambda key: key[0].split("-")[0]).mean()
        table.loc[f"all {len(scores)}"] = scores.mean()
        print("Mean AUC on the independent surveys", table.round(4).to_string(), sep="\n")
    if arguments.only in (None, "folds"):
        scores = pd.concat({group.name: fold_scores(group) for group in groups(arguments.data)})
        table = scores.groupby(lambda key: key[0].split("-")[0]).mean()
        table.loc["all"] = scores.mean()
        print("Mean AUC on spatial folds, by tree_weight", table.round(4).to_string(), sep="\n")
    if arguments.only in (None, "virtual"):
        regions = {group.name.split("-")[0]: group for group in groups(arguments.data)}
        runs = {
            (name, region, seed): {share: virtual_auc(*problem, share) for share in (0, 0.5, 1)}
            for region, group in regions.items()
            for seed in range(3)
            for name, *problem in virtual_groups(group, seed)
        }
        table = pd.DataFrame(runs).T.groupby(level=[0, 2]).mean()
        print("AUC of virtual species, by the share taken for richness", table.round(4), sep="\n")
    if arguments.only in (None, "simulation"):
        cases = [(12, 300, 0.0), (6, 100, 0.0), (12, 300, 0.25), (12, 300, 0.5), (12, 300, 1.0)]
        runs = {(*case, seed): weight_errors(*case, seed) for case in cases for seed in range(5)}
        table = pd.DataFrame(runs).T.rename_axis(["species", "records", "spread", "seed"])
        summary = table.groupby(level=[0, 1, 2]).agg(["mean", "max"])
        print("Error in the weight of the effort's layer", summary.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
