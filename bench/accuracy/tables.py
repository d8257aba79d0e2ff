"""The error of `Imputer()` on hidden cells of real tables, beside miceforest's with --peer."""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.tables import MIXED, NUMERIC, mixed_task, numeric_task

Fill = Callable[[pd.DataFrame, int], pd.DataFrame]


def by_imputer(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    return nar.Imputer(random_state=seed).fit_transform(table)


def by_miceforest(table: pd.DataFrame, seed: int, **options: int) -> pd.DataFrame:
    import miceforest

    # Its default matching takes log odds, and fails on a rare level whose probability is 0.
    matching = {name: "fast" if c.dtype == "category" else "normal" for name, c in table.items()}
    kernel = miceforest.ImputationKernel(
        table, mean_match_strategy=matching, random_state=seed, **options
    )
    kernel.mice(3)
    return kernel.complete_data()


def by_miceforest_means(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The forests' own predictions, which have less error than the default's matched draws."""
    return by_miceforest(table, seed, mean_match_candidates=0)


def errors(filled: pd.DataFrame, table: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """RMSE in standard deviations over the hidden numbers, and the share of wrong categories."""
    hidden = table.isna() & truth.notna()
    numbers = truth.select_dtypes("number").columns
    misses = (filled[numbers] - truth[numbers]) / truth[numbers].std(ddof=0)
    result = {"rmse": np.sqrt(np.mean(misses.to_numpy()[hidden[numbers]] ** 2))}
    if len(categories := truth.columns.drop(numbers)):
        wrong = filled[categories].to_numpy(object) != truth[categories].to_numpy(object)
        result["wrong"] = wrong[hidden[categories]].mean()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=NUMERIC + MIXED, choices=NUMERIC + MIXED)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    methods: dict[str, Fill] = {"Imputer": by_imputer}
    if arguments.peer:
        methods |= {"miceforest": by_miceforest, "miceforest, no matching": by_miceforest_means}
    for name in arguments.tables:
        table, truth = (numeric_task if name in NUMERIC else mixed_task)(arguments.folder, name)
        for method, fill in methods.items():
            start = time.process_time()
            runs = pd.DataFrame(
                errors(fill(table, seed), table, truth) for seed in range(arguments.seeds)
            )
            cost = (time.process_time() - start) / arguments.seeds
            figures = (f"{k} {v.mean():.3f} ({v.min():.3f}-{v.max():.3f})" for k, v in runs.items())
            print(f"{name:12} {method:24}", *figures, f"{cost:.1f} CPU s", sep="  ", flush=True)


if __name__ == "__main__":
    main()
