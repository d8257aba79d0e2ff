"""Draw the figures of docs/presence.md, from the Maxent tutorial's three-toed sloth."""

import argparse
from pathlib import Path

import notatrandom as nar

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "species" / "bradypus"
    X, y = nar.read_swd(folder / "bradypus_swd.csv", folder / "background.csv")
    model = nar.Maxent(categorical=["ecoreg"]).fit(X, y)
    importance = model.permutation_importance(X, y, random_state=0)
    curves = nar.plots.response_curves(model, layers=importance.index[:4])
    curves[0].figure.savefig(IMAGES / "presence_curves.png", dpi=80)
    bars = nar.plots.permutation_importance(importance)
    bars.figure.savefig(IMAGES / "presence_importance.png", dpi=80)


if __name__ == "__main__":
    main()
