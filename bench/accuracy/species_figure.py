"""The guide's figure: a virtual species, its maps with and without the correction, the effort."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import notatrandom as nar

SIDE = 150


def main() -> None:
    rng = np.random.default_rng(3)
    north, east = np.indices((SIDE, SIDE)) / SIDE
    roads = abs(north - 0.25 - 0.12 * np.sin(7 * east)), abs(east - 0.3 - 0.1 * np.sin(5 * north))
    layers = {name: gaussian_filter(rng.normal(size=north.shape), 10) for name in ("rain", "heat")}
    land = pd.DataFrame({name: cells.ravel() for name, cells in layers.items()})
    land = land.assign(road=np.minimum(*roads).ravel()).pipe(lambda t: (t - t.mean()) / t.std())
    climate, log_effort = land[["rain", "heat"]].to_numpy(), -1.5 * land["road"].to_numpy()
    niches = [-((climate - best) ** 2).sum(axis=1) / 2 for best in rng.choice(climate, 12)]
    found = [rng.choice(len(land), 120, p=softmax(niche + log_effort)) for niche in niches]
    background = rng.choice(len(land), 10_000, replace=False)

    species = np.r_[np.repeat(np.arange(12), 120), np.full(len(background), np.nan)]
    group = nar.MultiSpeciesMaxent().fit(land.iloc[np.concatenate([*found, background])], species)
    rows = np.r_[found[0], background]
    alone = nar.Maxent().fit(land.iloc[rows], np.arange(len(rows)) < 120)
    panels = {
        "Truth": np.exp(niches[0]),
        "Maxent": alone.predict(land),
        "MultiSpeciesMaxent": group[0].predict(land),
        "effort_": group.effort_.predict(land),
    }
    figure, axes = pyplot.subplots(1, 4, figsize=(10, 2.8), layout="constrained")
    for ax, (title, cells) in zip(axes, panels.items(), strict=True):
        ax.imshow(cells.reshape(SIDE, SIDE), origin="lower", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[])
    axes[0].scatter(found[0] % SIDE, found[0] // SIDE, s=6, color="white", edgecolors="k", lw=0.4)
    figure.savefig("docs/images/species_effort.png", dpi=80)


if __name__ == "__main__":
    main()
