"""A group's fit and maps on two threads: with trees, without them, and by elapid.

Each cell of the layers is a background point drawn at random. Neighbours then share nothing, which
is the worst case for the trees.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio

import notatrandom as nar
from bench.accuracy.species import Elapid, problems
from bench.loaders.presence import Group, groups
from bench.speed.timing import seconds

SIDE = 500


def write_layers(group: Group, folder: Path) -> list[Path]:
    land = group.X[group.species.isna().to_numpy()].astype("float32")
    cells = np.random.default_rng(0).integers(len(land), size=(SIDE, SIDE))
    grid = rasterio.Affine(100, 0, 1.5e6, 0, -100, 5.5e6)
    paths = [folder / f"{name}.tif" for name in land]
    for path, (_, layer) in zip(paths, land.items(), strict=True):
        with rasterio.open(
            path, "w", "GTiff", SIDE, SIDE, 1, "EPSG:2193", grid, "float32", -9999
        ) as file:
            file.write(layer.to_numpy()[cells], 1)
    return paths


def ours(group: Group, layers: list[Path], folder: Path, **settings: float) -> dict[str, float]:
    model = nar.MultiSpeciesMaxent(n_jobs=2, **settings)
    fit = min(seconds(partial(model.fit, group.X, group.species)) for _ in range(2))
    draw = partial(model[model.species_[0]].predict_raster, layers, folder / "one.tif")
    return {
        "fit": fit,
        "one map": min(seconds(draw) for _ in range(2)),
        "all maps": seconds(partial(model.predict_rasters, layers, folder)),
    }


def elapids(group: Group, layers: list[Path], folder: Path) -> dict[str, float]:
    """One species of middling size against the group's sites, times the number of species."""
    from elapid import apply_model_to_rasters

    tables = sorted(problems(group, at_sites=True).values(), key=lambda table: table[1].sum())
    peer = Elapid()
    fit = seconds(partial(peer.fit, *tables[len(tables) // 2]))
    draw = seconds(partial(apply_model_to_rasters, peer, layers, folder / "peer.tif", quiet=True))
    return {"fit": fit * len(tables), "one map": draw, "all maps": draw * len(tables)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--groups", nargs="+", default=["NSW-nb", "NZ", "SWI"])
    arguments = parser.parse_args()
    for group in groups(arguments.data):
        if group.name not in arguments.groups:
            continue
        with TemporaryDirectory() as name:
            task = group, write_layers(group, Path(name)), Path(name)
            times = {
                "default": ours(*task),
                "no trees": ours(*task, tree_weight=0),
                "elapid": elapids(*task),
            }
        print(f"{group.name}, in seconds", pd.DataFrame(times).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
