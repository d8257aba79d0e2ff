"""Twenty imputations beside miceforest's, and the fit of a table with many-levelled categories."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.populations import scattered_gaps
from bench.loaders.tables import MIXED, NUMERIC, mixed_task, numeric_task
from bench.speed.timing import seconds

_TABLES = 20
_SCATTERED = ("mroz", "wage")


def by_imputer(table: pd.DataFrame) -> None:
    nar.Imputer(random_state=0).fit(table).sample_imputations(table, _TABLES)


def by_miceforest(table: pd.DataFrame, n_tables: int) -> None:
    import miceforest

    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    matching = {name: "fast" if c.dtype == "category" else "normal" for name, c in table.items()}
    kernel = miceforest.ImputationKernel(table, num_datasets=n_tables, mean_match_strategy=matching)
    kernel.mice(3)


def levelled_table(levels: tuple[int, ...]) -> pd.DataFrame:
    """1,500 x 20 with 15% missing. Three traits drive all, and each level moves every number."""
    rng = np.random.default_rng(0)
    traits, width = rng.normal(size=(1500, 3)), 20 - len(levels)
    table = pd.DataFrame(traits @ rng.normal(size=(3, width)) + rng.normal(size=(1500, width)))
    for count in levels:
        codes = (2 * traits @ rng.normal(size=(3, count)) + rng.gumbel(size=(1500, count))).argmax(
            1
        )
        table.iloc[:, :width] += 1.5 * rng.normal(size=(count, width))[codes]
        table[table.shape[1]] = pd.Categorical(codes.astype(str))
    table.iloc[:, :3] = np.exp(table.iloc[:, :3] / table.iloc[:, :3].std())
    return table.mask(rng.random(table.shape) < 0.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    names = [*_SCATTERED, *NUMERIC, *MIXED]
    parser.add_argument("--tables", nargs="*", default=["mroz", "crx", "bradypus"], choices=names)
    parser.add_argument(
        "--peer-tables", type=int, default=_TABLES, help="miceforest's time is scaled up from these"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.tables:
        load = (
            scattered_gaps if name in _SCATTERED else mixed_task if name in MIXED else numeric_task
        )
        table, count = load(arguments.folder, name)[0], arguments.peer_tables
        ours = seconds(partial(by_imputer, table))
        theirs = seconds(partial(by_miceforest, table, count)) * _TABLES / count
        print(f"{name:10} Imputer {ours:.1f} s, miceforest {theirs:.1f} s", flush=True)
    for levels in ((3, 3, 4, 4, 5, 5), (12, 15, 25, 40, 60, 80)):
        taken = seconds(partial(nar.Imputer(random_state=0).fit, levelled_table(levels)))
        print(f"fit with categories of {levels} levels: {taken:.1f} s", flush=True)


if __name__ == "__main__":
    main()
