"""Multiple imputation beside scikit-learn's, calls for one row, and the cost of rules."""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import notatrandom as nar
from bench.speed.timing import seconds
from bench.speed.wide import mixed_table

_TABLES = 20


def fitted(table: pd.DataFrame, **settings: object) -> nar.Imputer:
    return nar.Imputer(random_state=0, **settings).fit(table)


def four_tables(table: pd.DataFrame, **settings: object) -> None:
    fitted(table, **settings).sample_imputations(table, 4)


def twenty_tables() -> None:
    """scikit-learn gets each category as one column of codes, which is its quickest form."""
    table = mixed_table(10_000, 10)[0]
    codes = table.apply(lambda c: c if c.dtype.kind == "f" else c.map(ord, na_action="ignore"))
    ours = seconds(lambda: fitted(table).sample_imputations(table, _TABLES))
    peers = [IterativeImputer(sample_posterior=True, random_state=k) for k in range(_TABLES)]
    theirs = sum(seconds(partial(peer.fit_transform, codes)) for peer in peers)
    print(f"twenty tables: {ours:.1f} s, {ours / theirs:.2f} of IterativeImputer's {theirs:.1f} s")


def one_row(n_rows: int, n_columns: int, method: str) -> None:
    table = mixed_table(n_rows + 200, n_columns)[0]
    imputer, new = fitted(table[:n_rows]), table[n_rows:]
    call = imputer.transform if method == "transform" else partial(imputer.sample_imputations, n=2)
    rows = np.flatnonzero(new.isna().any(axis=1))[:20]
    times = [seconds(partial(call, new[row : row + 1])) for row in rows]
    many = new if method == "transform" else table[:n_rows]
    whole = min(seconds(partial(call, many)) for _ in range(3))
    print(
        f"{method} of one row of {n_columns} columns: {1000 * np.median(times):.0f} ms, "
        f"{np.median(times) / whole:.3f} of the time for {len(many):,} rows "
        f"(slowest {max(times) / whole:.3f})"
    )


def rules() -> None:
    table = mixed_table(3000, 10)[0]
    rng = np.random.default_rng(0)
    product = table["c0"].fillna(0.5) * table["c3"].fillna(2)  # known where its inputs are not
    extras = {
        "weights": ({"w": rng.lognormal(size=3000)}, {"weights": "w"}),
        "derived": ({"d": product}, {"derived": {"d": "c0 * c3"}}),
        "applies": ({"h": table["c1"].where(table["c4"] == "a")}, {"applies": {"h": "c4 == 'a'"}}),
        "bounds": ({}, {"bounds": {"c0": (-3, 3), "c1": ("c2 - 20", None)}}),
        "clusters": ({"g": rng.integers(100, size=3000)}, {"clusters": "g"}),
    }

    plain = seconds(partial(four_tables, table))
    for name, (columns, settings) in extras.items():
        ratio = seconds(partial(four_tables, table.assign(**columns), **settings)) / plain
        print(f"a fit and four tables with {name}: {ratio:.1f} times the time without")


def censored() -> None:
    """Every column loses its lowest fifth, under a stated limit."""
    rng = np.random.default_rng(0)
    for width in (10, 40):
        whole = pd.DataFrame(rng.normal(size=(1000, 1)) + rng.normal(size=(1000, width)))
        table, bounds = whole.mask(whole < -1.2), dict.fromkeys(whole, (None, -1.2))
        plain, held = (
            seconds(partial(four_tables, table, detection=False, bounds=x)) for x in (None, bounds)
        )
        print(f"{width} censored columns: {held:.1f} s, {held / plain:.1f} times the time without")


def main() -> None:
    parts = {
        "tables": twenty_tables,
        "draws": partial(one_row, 10_000, 10, "two draws"),
        "fills": partial(one_row, 2000, 300, "transform"),
        "rules": rules,
        "censored": censored,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
