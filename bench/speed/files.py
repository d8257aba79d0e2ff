"""The readers beside pandas.read_csv, which is told the format and checks no row.

python -m bench.speed.files DATA_FOLDER
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import notatrandom as nar
from bench.loaders.ratings import synthetic
from bench.speed.timing import interleaved_medians, peak_bytes, seconds


def report(label: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    measures = {"ours": lambda: seconds(ours), "pandas": lambda: seconds(theirs)}
    times = interleaved_medians(measures, repeats=3)
    print(
        f"{label}: {times['ours']:.1f} s, {times['ours'] / times['pandas']:.1f} times pandas; "
        f"peak {peak_bytes(ours) / 1e6:,.0f} MB against {peak_bytes(theirs) / 1e6:,.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    jester = parser.parse_args().data_folder / "jester/jester-data-1.csv.gz"
    report(
        "read_table, Jester's 2.5 million cells",
        lambda: nar.read_table(jester),
        lambda: pd.read_csv(jester, header=None),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        synthetic(100_000, 10_000, 100).to_csv(path, index=False)
        report(
            "read_ratings, 10 million lines",
            lambda: nar.read_ratings(path),
            lambda: nar.Ratings(pd.read_csv(path)),
        )


if __name__ == "__main__":
    main()
