"""Maxent at its defaults, on the UCI tables and on the plants of New Zealand."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import notatrandom as nar
from bench.loaders.presence import UCI_TABLES, Species, halves, new_zealand, uci

CATEGORIES = ["age", "toxicats"]


def uci_scores(folder: Path, name: str) -> dict[str, float]:
    X, positives = uci(folder, name)
    scores = []
    for seed in range(50):
        train, test = halves(positives, len(X), seed)
        scores.append(nar.Maxent(["linear"]).fit(X, train).score_samples(X[test]).sum())
    return {"Maxent": np.mean(scores), "uniform": -len(test) * np.log(len(X))}


def auc(species: Species, peer: bool = False) -> float:
    """On the survey. With no presence left to learn from, a half."""
    if not species.y.any():
        return 0.5
    if peer:
        from elapid import MaxentModel

        model = MaxentModel(feature_types=["linear", "quadratic", "hinge"])
    else:
        model = nar.Maxent(categorical=CATEGORIES)
    model.fit(species.X, species.y)
    return roc_auc_score(species.survey_found, model.predict(species.survey_sites))


def species_scores(whole: Species, holed: Species, peer: bool) -> dict[str, float]:
    fills = holed.X.mean().to_dict() | holed.X[CATEGORIES].mode().iloc[0].to_dict()
    filled = holed._replace(X=holed.X.fillna(fills))
    kept = holed.X.notna().all(axis=1).to_numpy()
    scores = {
        "presences": whole.y.sum(),
        "complete": auc(whole),
        "20% hidden": auc(holed),
        "imputed": auc(filled),
        "rows dropped": auc(holed._replace(X=holed.X[kept], y=holed.y[kept])),
    }
    if peer:
        scores |= {"elapid, complete": auc(whole, True), "elapid, imputed": auc(filled, True)}
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--elapid", action="store_true", help="score elapid too")
    arguments = parser.parse_args()
    folder = arguments.data
    warnings.simplefilter("ignore", nar.DataWarning)  # some UCI rows have no known cell

    print("Mean test log-likelihood over 50 splits, linear features")
    print(pd.DataFrame({name: uci_scores(folder, name) for name in UCI_TABLES}).round(2))

    print("\nAUC on the independent survey")
    pairs = zip(new_zealand(folder, 0.0), new_zealand(folder, 0.2), strict=True)
    table = pd.DataFrame({a.name: species_scores(a, b, arguments.elapid) for a, b in pairs}).T
    means = pd.DataFrame({"first 12": table[:12].mean(), "all 32": table.mean()}).T
    print(pd.concat([table, means]).round(4).to_string())

    print("\nMean AUC with other draws of the hidden 20%")
    for seed in range(1, 6):
        scores = [auc(species) for species in new_zealand(folder, 0.2, seed)]
        print(f"seed {seed}: first 12 {np.mean(scores[:12]):.4f}, all 32 {np.mean(scores):.4f}")


if __name__ == "__main__":
    main()
