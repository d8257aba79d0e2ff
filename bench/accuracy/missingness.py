"""The bias of a model that is too simple under MAR, and how often the tests of MCAR cry wolf.

python -m bench.accuracy.missingness DATA_FOLDER [--image docs/images/patterns.png]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import notatrandom as nar

PAIRS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # the values of x, and of r
P_X = np.array([0.1, 0.1, 0.7, 0.1])


def selection(beta: float) -> np.ndarray:
    """P(r | x). X1 alone is missing with chance beta where X2 is 0, and 0.1 where it is 1."""
    table = np.array([[0.1, 0.1 if x2 else beta, 0.2, 0.0] for _, x2 in PAIRS])
    table[:, 3] = 1 - table.sum(axis=1)
    return table


def estimates(joint: np.ndarray, seed: int, n_rows: int = 25_000) -> list[float]:
    """P(X1 = 1) from one sample, under the full model and under independent columns."""
    x, r = np.divmod(np.random.default_rng(seed).choice(16, n_rows, p=joint.ravel()), 4)
    table = np.where(PAIRS[r], PAIRS[x], np.nan)[r > 0]
    models = [
        nar.LatentClass(k, prior_count=0, n_init=1, tol=1e-8, random_state=seed).fit(table)
        for k in (2, 1)
    ]
    return [model.weights_ @ model.profiles_[0][1] for model in models]


def misspecification(n_samples: int = 20) -> None:
    print("| β - δ | Full model | P(X1 = 1 given R1 = 1), exact | Independent columns |")
    for step in range(1, 11):
        joint = P_X[:, None] * selection(0.1 + 0.05 * step)
        found = np.array([estimates(joint, 100 * step + seed) for seed in range(n_samples)])
        full, simple = (f"{column.mean():.4f} ± {stats.sem(column):.4f}" for column in found.T)
        exact = joint[2:, 2:].sum() / joint[:, 2:].sum()
        print(f"| {0.05 * step:.2f} | {full} | {exact:.4f} | {simple} |")


def rejections(folder: Path, n_tables: int = 300) -> None:
    rng = np.random.default_rng(0)
    credit = nar.read_table(folder / "uci/crx.data").dropna().select_dtypes("number")
    tables: dict[str, Callable[[], object]] = {
        "normal, 200 x 4": lambda: rng.normal(size=(200, 4)),
        "log-normal, 200 x 4": lambda: rng.lognormal(size=(200, 4)),
        "crx's numbers, 653 x 6": lambda: credit,
    }
    print("| Table | Mechanism | Little's test | Predictors by value |")
    for name, draw in tables.items():
        for mechanism in ("mcar", "mar"):
            alarms = []
            for seed in range(n_tables if mechanism == "mcar" else n_tables // 6):
                found = nar.diagnose(
                    nar.ampute(draw(), mechanism=mechanism, share=0.1, random_state=seed)
                )
                by_value = (found.predictors["through"] == "value").any()
                alarms.append([found.littles_test.pvalue < 0.05, by_value])
            little, predictors = np.mean(alarms, axis=0)
            print(f"| {name} | {mechanism.upper()} | {little:.1%} | {predictors:.1%} |")


def draw_patterns(path: Path) -> None:
    """A simulated trial from which patients drop out."""
    rng = np.random.default_rng(0)
    visits = pd.DataFrame(rng.normal(size=(500, 5))).add_prefix("visit ")
    visits = visits.where(np.arange(5) < rng.geometric(0.15, (500, 1)))
    table = nar.ampute(visits.assign(income=1.0), share=0.15, columns=["income"], random_state=0)
    nar.plots.missing_patterns(table).figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--image", type=Path)
    arguments = parser.parse_args()
    misspecification()
    rejections(arguments.data_folder)
    if arguments.image:
        draw_patterns(arguments.image)


if __name__ == "__main__":
    main()
