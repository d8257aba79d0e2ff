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
from bench.speed.timing import interleaved_medians, peak_bytes, seconds

_FILE_SIZE, _DISTINCT_ROWS = 10**8, 50_000


def report(label: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    measures = {"ours": lambda: seconds(ours), "pandas": lambda: seconds(theirs)}
    times = interleaved_medians(measures, repeats=5)
    peak, their_peak = peak_bytes(ours), peak_bytes(theirs)
    print(
        f"{label}: {times['ours']:.2f} s, {times['ours'] / times['pandas']:.1f} times pandas; "
        f"peak {peak / 1e6:,.0f} MB, {peak / their_peak:.1f} times pandas",
        flush=True,
    )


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
    }


def write_repeated(table: pd.DataFrame, path: Path) -> None:
    header, _, rows = table.to_csv(index=False).partition("\n")
    path.write_text(f"{header}\n{rows * round(_FILE_SIZE / len(rows))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    jester = parser.parse_args().data_folder / "jester/jester-data-1.csv.gz"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for label, table in measurements().items():
            write_repeated(table, path)
            label = f"read_table, {path.stat().st_size / 1e6:.0f} MB, {label}"
            report(label, partial(nar.read_table, path), partial(pd.read_csv, path))
        report(
            "read_table, Jester's 2.5 million cells",
            lambda: nar.read_table(jester, missing=99),
            lambda: pd.read_csv(jester, header=None, na_values=99),
        )
        synthetic(100_000, 10_000, 100).to_csv(path, index=False)
        report(
            "read_ratings, 10 million lines",
            lambda: nar.read_ratings(path),
            lambda: nar.Ratings(pd.read_csv(path)),
        )


if __name__ == "__main__":
    main()
