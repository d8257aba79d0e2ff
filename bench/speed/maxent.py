"""Maxent beside elapid, its passes on two threads, and its memory on large inputs."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import notatrandom as nar
from bench.loaders.presence import Species, new_zealand
from bench.speed.timing import peak_bytes, seconds, share_of_ideal_speedup
from notatrandom.presence._features import FeatureSet

CLASSES = ["linear", "quadratic", "hinge"]
N_LAYERS = 20


def beside_elapid(folder: Path) -> None:
    from elapid import MaxentModel

    def fit_and_predict(model: nar.Maxent | MaxentModel, species: Species) -> None:
        model.fit(species.X, species.y)
        model.predict(species.survey_sites)

    models = nar.Maxent(CLASSES, n_jobs=2), MaxentModel(feature_types=CLASSES, n_cpus=2)
    with threadpool_limits(2):
        times = [
            [seconds(partial(fit_and_predict, model, species)) for model in models]
            for species in islice(new_zealand(folder, 0.0), 12)
        ]
    ours, theirs = np.mean(times, axis=0)
    print(
        f"a species: {1e3 * ours:.0f} ms, elapid {theirs:.2f} s, {theirs / ours:.0f} times faster"
    )


def made_up_sites(n_background: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Correlated layers with a fifth of their cells hidden, and 1,000 presences."""
    rng = np.random.default_rng(0)
    n = n_background + 1000
    X = rng.normal(size=(n, N_LAYERS)) + rng.normal(size=(n, 1))
    liking = X[:, 0] - X[:, 1] ** 2 + np.sin(2 * X[:, 2]) - 0.3 * np.abs(X[:, 3:8]).sum(axis=1)
    y = np.isin(np.arange(n), np.argsort(liking + rng.gumbel(size=n))[-1000:])
    X[rng.random(X.shape) < 0.2] = np.nan
    return pd.DataFrame(X).add_prefix("layer"), y


def typical_run(work: Callable[[int], object], n_threads: int) -> float:
    """Short work is repeated for a tenth of a second, since its first run wakes the threads."""
    times: list[float] = []
    while sum(times) < 0.1:
        times.append(seconds(partial(work, n_threads)))
    return statistics.median(times)


def on_two_threads(X: pd.DataFrame, y: np.ndarray) -> None:
    values = np.ascontiguousarray(X)
    features = FeatureSet.of(values, np.zeros(N_LAYERS), CLASSES, 10)
    domains = {n: features.over(values, n) for n in (1, 2)}
    chosen = np.arange(0, len(features.knots), 7)
    small, p = np.full(len(chosen), 0.1), np.full(len(y), 1 / len(y))
    passes = {
        "objective": lambda n: domains[n].distribution(chosen, small, small, p),
        "gradient": lambda n: domains[n].moments(p),
        "Hessian": lambda n: domains[n].covariance(chosen, small, small, small, p, 50_000),
        "whole fit": lambda n: nar.Maxent(n_jobs=n).fit(X, y),
    }
    for name, work in passes.items():
        share = share_of_ideal_speedup(partial(typical_run, work))
        print(f"{name}, {len(y):,} sites: {share:.0%} of the ideal speed-up on two threads")


def report_cost(name: str, work: Callable[[], object]) -> None:
    times = []
    peak = peak_bytes(lambda: times.append(seconds(work)))
    print(f"{name}: {times[0]:.1f} s, {peak / 1e6:.0f} MB beyond the input")


def write_layers(folder: Path, names: list[str], side: int) -> None:
    import rasterio

    rng = np.random.default_rng(0)
    grid = rasterio.Affine(100, 0, 1.5e6, 0, -100, 5.5e6)
    cells = rng.standard_normal((side, side), dtype=np.float32)
    cells[rng.random(cells.shape) < 0.2] = -9999
    for shift, name in enumerate(names):
        path = folder / f"{name}.tif"
        with rasterio.open(
            path, "w", "GTiff", side, side, 1, "EPSG:2193", grid, "float32", -9999
        ) as file:
            file.write(np.roll(cells, shift, axis=0), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    beside_elapid(parser.parse_args().data)
    on_two_threads(*made_up_sites(200_000))

    X, y = made_up_sites(1_000_000)
    model = nar.Maxent(n_jobs=2)
    report_cost(f"a million background points, {N_LAYERS} layers", lambda: model.fit(X, y))
    with TemporaryDirectory() as name:  # takes 2 GB of disk
        folder = Path(name)
        write_layers(folder, list(X.columns), 5000)
        work = partial(model.predict_raster, folder, folder / "map.tif")
        report_cost(f"a map of 5,000 x 5,000 cells, {N_LAYERS} layers", work)


if __name__ == "__main__":
    main()
