"""The thesis's nine models on Jester: error on the hidden ratings against selection strength."""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import notatrandom as nar
from bench.loaders.ratings import JESTER_USERS, divide, jester
from notatrandom.ratings._evaluation._experiment import ENTRIES

STRENGTHS = (0.0, 0.05, 0.1, 0.15, 0.2)
ANCHOR_SHARE = 0.05
STYLES = {"": "C3o-", "CPT-v": "C0s-", "Logit-vd": "C1^-", "CPT-v+": "C2D--", "E-v": "C2D--"}
CONSTANT = "best constant"


def errors(folder: Path, strength: float) -> dict[str, float]:
    kept, hidden = jester(folder, strength)
    train = nar.Ratings(kept, users=range(JESTER_USERS))
    anchor, test = divide(hidden, ANCHOR_SHARE)
    mae = {}
    for entry in ENTRIES:
        model = entry.family(selection=entry.selection, random_state=0)
        model.fit(train, random_ratings=anchor if entry.anchored else None)
        mae[entry.name] = nar.evaluate(model, test)["mae"]
    return mae | {CONSTANT: (test["rating"] - test["rating"].median()).abs().mean()}


def draw(table: pd.DataFrame, path: Path) -> None:
    figure, panels = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
    for axes, family in zip(panels, ("mixture", "DP mixture", "RBM"), strict=True):
        for name, mae in table.iterrows():
            own_family, _, selection = str(name).partition(", ")
            if own_family == family:
                axes.plot(mae, STYLES[selection], label=selection or "ignored", markersize=4)
        axes.plot(table.loc[CONSTANT], ":", color="grey", label=CONSTANT)
        axes.set(title=family, xlabel="selection strength", xticks=STRENGTHS)
        axes.legend(frameon=False, loc="upper left")
    panels[0].set_ylabel("MAE on hidden ratings")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds jester/")
    parser.add_argument("--plot", type=Path, help="draw the curves to this image")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nar.NotAtRandomWarning)
    table = pd.DataFrame({strength: errors(arguments.data, strength) for strength in STRENGTHS})
    print(table.to_string(float_format="{:.3f}".format))
    if arguments.plot:
        draw(table, arguments.plot)


if __name__ == "__main__":
    main()
