"""Tables with a fifth of their known cells hidden, each beside the table before hiding."""

from pathlib import Path

import numpy as np
import pandas as pd

NUMERIC = ("bradypus", "nz", "thyroid", "jester")
MIXED = ("crx", "bands", "horse-colic", "500 levels")
_HIDDEN_SHARE = 0.2


def numeric_task(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of `NUMERIC`, standardised."""
    if name == "bradypus":
        table = pd.read_csv(folder / "species/bradypus/background.csv")
        table = table.iloc[:, 3:].drop(columns="ecoreg")
    elif name == "nz":
        table = pd.read_csv(folder / "species/nz/NZtest_env.csv.gz").iloc[:, 4:]
    elif name == "thyroid":
        table = pd.read_csv(folder / "uci/sick.data", header=None, na_values="?")
        table = table[[17, 19, 21, 23, 25]].dropna(how="all")
    else:
        table = pd.read_csv(folder / "jester/jester-data-1.csv.gz", header=None, na_values=[99])
        table = table.iloc[:, 1:]
    return _hide((table - table.mean()) / table.std(ddof=0))


def mixed_task(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of `MIXED` without its ids and outcomes. Categories have the category dtype."""
    if name == "500 levels":
        return _hide(_shops())
    separator = r"\s+" if name == "horse-colic" else ","
    table = pd.read_csv(
        folder / f"uci/{name}.data", header=None, sep=separator, na_values="?", dtype=str
    )
    if name == "crx":
        table, numbers = table.iloc[:, :15], [1, 2, 7, 10, 13, 14]
    elif name == "bands":
        table, numbers = table.iloc[:, 4:39].dropna(how="all"), list(range(20, 39))
    else:
        table, numbers = table.iloc[:, :22].drop(columns=2), [3, 4, 5, 15, 18, 19, 21]
    typed = pd.DataFrame(
        {
            label: pd.to_numeric(text, errors="coerce").astype(float)
            if label in numbers
            else text.str.lower().astype("category")
            for label, text in table.items()
        }
    )
    return _hide(typed.loc[:, typed.nunique() > 1])


def _shops(n_rows: int = 5000, n_shops: int = 500) -> pd.DataFrame:
    """Six numbers and two categories that depend on the row's shop and on two hidden traits."""
    rng = np.random.default_rng(1)
    shop = rng.integers(n_shops, size=n_rows)
    traits = rng.normal(size=(n_rows, 2)) + rng.normal(size=(n_shops, 2))[shop]
    numbers = traits @ rng.normal(size=(2, 6)) + 0.7 * rng.normal(size=(n_shops, 6))[shop]
    numbers += 0.5 * rng.normal(size=numbers.shape)
    numbers[:, 0] = np.exp(numbers[:, 0] / numbers[:, 0].std())
    kind = (traits @ rng.normal(size=(2, 4)) + rng.gumbel(size=(n_rows, 4))).argmax(axis=1)
    categories = {"shop": shop, "region": shop % 12, "kind": kind}
    return pd.DataFrame(numbers).assign(
        **{name: pd.Categorical(codes.astype(str)) for name, codes in categories.items()}
    )


def _hide(truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    truth = truth.reset_index(drop=True).rename(columns=lambda label: f"x{label}")
    return truth.mask(np.random.default_rng(0).random(truth.shape) < _HIDDEN_SHARE), truth
