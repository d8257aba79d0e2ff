"""Draws the two figures of docs/classification.md.

Run as `python -m bench.accuracy.classification_figures docs/images`.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import notatrandom as nar


def save(path: Path) -> None:
    pyplot.savefig(path, dpi=75)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


def draw_regions(path: Path) -> None:
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    along = rng.normal(size=(400, 1))
    X = 5 + along + np.outer(y - 0.5, [2.0, 0.2]) + 0.45 * rng.normal(size=(400, 2))
    gappy = np.flatnonzero(rng.random(400) < 0.35)
    X[gappy, rng.integers(2, size=len(gappy))] = np.nan
    _, axes = pyplot.subplots(2, 3, figsize=(9.5, 6), layout="constrained")
    strategies = ["zero", "mean", "multiple", "reduced", "augmented", "auto"]
    for ax, strategy in zip(axes.flat, strategies, strict=True):
        model = nar.MissingDataClassifier("logistic", strategy, random_state=0).fit(X, y)
        nar.plots.decision_regions(model, X, y, ax=ax).set_title(strategy)
    save(path)


def draw_kernel(path: Path) -> None:
    X, y = load_wine(return_X_y=True)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.4, np.nan, scale(X))
    nar.plots.kernel_repair(X, y, sigma=3.0, gamma=0.25)
    save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    folder = parser.parse_args().output
    draw_regions(folder / "decision_regions.png")
    draw_kernel(folder / "kernel_repair.png")


if __name__ == "__main__":
    main()
