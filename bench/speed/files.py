"""The readers beside pandas.read_csv, which is told the format and checks no row.

python -m bench.speed.files DATA_FOLDER
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import notatrandom as nar
from bench.loaders.ratings import synthetic
from bench.speed.timing import interleaved_medians, seconds

_FILE_SIZE, _DISTINCT_ROWS = 10**8, 50_000


def report(label: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    measures = {"ours": lambda: seconds(ours), "pandas": lambda: seconds(theirs)}
    times = interleaved_medians(measures, repeats=5)
    ratio = times["ours"] / times["pandas"]
    print(f"{label}: {times['ours']:.2f} s, {ratio:.1f} times pandas", flush=True)


def read_and_code(path: Path) -> object:
    rows = pd.read_csv(path)
    return [pd.factorize(rows[axis]) for axis in ("user", "item")]


def measurements() -> dict[str, pd.DataFrame]:
    """Twenty columns with a tenth of their cells missing."""
    rng = np.random.default_rng(0)
    values = rng.normal(50, 20, (_DISTINCT_ROWS, 20))
    table = pd.DataFrame(values).mask(rng.random(values.shape) < 0.1).add_prefix("x")
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=len(table)), "D")
    beside = {
        "id": [f"p{n}" for n in range(len(table))],
        "site": rng.choice(["north", "south", "east, upper"], len(table)),
        "day": days,
        "visits": rng.poisson(3, len(table)),
    }
    return {
        "17 digits": table,
        "4 decimals": table.round(4),
        "4 decimals, ids and days": table.round(4).assign(id=beside["id"], day=days),
        "4 decimals, ids, quoted levels and days": table.round(4).assign(**beside),
        "whole numbers": table.round().astype("Int64"),
    }


def write_repeated(table: pd.DataFrame, path: Path) -> None:
    header, _, rows = table.to_csv(index=False).partition("\n")
    path.write_text(f"{header}\n{rows * round(_FILE_SIZE / len(rows))}")


def wide_tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    shape = (200, 5000)
    numbers = pd.DataFrame(rng.normal(size=shape)).add_prefix("x")
    levels = {name: rng.choice(list("abcd"), shape[0]) for name in numbers.columns[::5]}
    genotypes = pd.DataFrame(rng.integers(3, size=shape), dtype="Int64").add_prefix("x")
    tables = {"4 decimals": numbers.round(4), "0, 1 and 2": genotypes}
    tables["a fifth text"] = numbers.assign(**levels)
    return {label: table.mask(rng.random(shape) < 0.1) for label, table in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--only", choices=("long", "wide", "ratings"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        ours, theirs = partial(nar.read_table, path), partial(pd.read_csv, path)
        for label, table in measurements().items() if arguments.only in (None, "long") else ():
            write_repeated(table, path)
            report(f"{path.stat().st_size / 1e6:.0f} MB, {label}", ours, theirs)
        for label, table in wide_tables().items() if arguments.only in (None, "wide") else ():
            table.to_csv(path, index=False)
            report(f"200 x 5,000, {label}", ours, theirs)
        if arguments.only not in (None, "ratings"):
            return
        jester = arguments.data_folder / "jester/jester-data-1.csv.gz"
        report(
            "Jester's 2.5 million cells",
            lambda: nar.read_table(jester, missing=99),
            lambda: pd.read_csv(jester, header=None, na_values=99),
        )
        rows = synthetic(100_000, 10_000, 20)
        texts = {axis: axis + rows[axis].astype(str) for axis in ("user", "item")}
        once = [f"A{n:013X}" for n in np.random.default_rng(0).integers(2**52, size=len(rows))]
        tables = {"integer ids": rows, "text ids": rows.assign(**texts)}
        tables["text ids, each user once"] = rows.assign(user=once, item=texts["item"])
        for label, table in tables.items():
            table.sample(frac=1, random_state=0).to_csv(path, index=False)
            ours = partial(nar.read_ratings, path)
            report(f"read_ratings, 2 million, {label}", ours, theirs)
            report("    if pandas also codes the ids", ours, partial(read_and_code, path))


if __name__ == "__main__":
    main()
